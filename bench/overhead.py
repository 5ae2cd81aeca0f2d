"""The time that the library adds, and how much it changes the contention that it measures."""

import json
import math
import shutil
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from instructions import PATHS, count_instructions
from measure import (
    NATIVE,
    Tool,
    Workload,
    cpu_seconds_of_children,
    in_turns,
    preload,
    print_row,
    ratios,
    spread,
    until_precise,
)
from tables import CALLS, CONTENDED, MEAN_TARGET, PROGRAMS, Row
from workloads import Workloads


def with_cpu_time(workload: Workload, cpu: dict[str, list[float]], tool: Tool) -> float:
    """Notes the CPU time of all processes of a run: the program, its clients and its reporters."""
    before = cpu_seconds_of_children()
    result = workload(tool)
    cpu.setdefault(tool.name, []).append(cpu_seconds_of_children() - before)
    return result


def target_of(row: Row) -> str:
    return f"{row.target}x" if row.target else ""


class Overhead:
    """`seconds` is the most that a row of real programs takes. The smaller rows get a part of that."""

    def __init__(self, build: Path, scratch: Path, others: Sequence[Path], seconds: float) -> None:
        self.workloads = Workloads(build / "bench", scratch)
        self.scratch = scratch
        self.seconds = seconds
        self.with_settings = partial(preload, library=build / "libmutrace.so")
        self.ours = self.with_settings("mutrace")
        self.paused = self.with_settings("paused", MUTRACE_PAUSED="1")
        self.bare = preload("bare wrapper", build / "bench" / "libbare_wrapper.so")
        self.others = [preload(path.name, path) for path in others]

    def workload_of(self, row: Row) -> Workload:
        workload: Workload = getattr(self.workloads, row.workload, None) or partial(self.workloads.small, row.workload)
        return workload

    def table(self, title: str, rows: Sequence[Row], tools: Sequence[Tool], seconds: float) -> None:
        print()
        print_row(title, ["native", "target", *(tool.name for tool in tools)])
        for row in rows:
            native, *results = until_precise(self.workload_of(row), [NATIVE, *tools], seconds)
            cells = [spread(ratios(own, native), "x") for own in results]
            print_row(row.title, [f"{statistics.median(native):,.1f} ns", target_of(row), *cells])

    def calls(self) -> None:
        self.table("With no contention", CALLS, [self.ours, self.paused, self.bare], self.seconds / 20)

    def contended(self) -> None:
        self.table("Under contention", CONTENDED, [self.ours, self.bare, *self.others], self.seconds / 6)

    def programs(self) -> None:
        print()
        tools = [self.ours, self.bare, *self.others]
        print_row("Real programs", ["native", "target", *(tool.name for tool in tools), "CPU time"])
        medians = []
        for row in PROGRAMS:
            if missing := self.workloads.missing_for(row.workload):
                print_row(row.title, [f"skipped: no {missing}"])
                continue
            cpu: dict[str, list[float]] = {}
            workload = self.workload_of(row)
            workload(NATIVE)
            native, *results = until_precise(partial(with_cpu_time, workload, cpu), [NATIVE, *tools], self.seconds)
            cells = [spread(ratios(own, native), "x") for own in results]
            cells.append(spread(ratios(cpu[self.ours.name], cpu[NATIVE.name]), "x"))
            print_row(row.title, [f"{statistics.median(native):.2f} s", target_of(row), *cells])
            if row.target:
                medians.append([statistics.median(ratios(own, native) or [math.inf]) for own in results])
        means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*medians)]
        print_row("geometric mean, where a target is", ["", f"{MEAN_TARGET}x", *means])

    def settings(self) -> None:
        print()
        tools = [
            self.ours,
            self.with_settings("--timeline", MUTRACE_TIMELINE=str(self.scratch / "trace")),
            self.with_settings("--recording", MUTRACE_RECORDING=str(self.scratch / "recording")),
            self.with_settings("--pprof-dir", MUTRACE_PPROF_DIR=str(self.scratch), MUTRACE_PPROF_EVERY="1s"),
            self.paused,
        ]
        print_row("Settings", [tool.name for tool in tools])
        wanted = ("mutex/50/200", "queue/1/100", "memcached_many_keys", "rocksdb_shard")
        for row in (row for row in CONTENDED + PROGRAMS if row.workload in wanted):
            if not self.workloads.missing_for(row.workload):
                native, *results = until_precise(self.workload_of(row), [NATIVE, *tools], self.seconds / 2)
                print_row(row.title, [spread(ratios(own, native), "x") for own in results])

    def starts(self) -> None:
        print()
        tools = [self.ours, self.with_settings("with -o", MUTRACE_OUTPUT=str(self.scratch / "report")), self.bare]
        print_row("A script", ["native", "targets", *(tool.name for tool in tools)])
        native, *results = until_precise(self.workloads.short_programs, [NATIVE, *tools], self.seconds / 2)
        cells = [spread(ratios(own, native), "x") for own in results]
        print_row("2,000 short programs", [f"{statistics.median(native):.2f} s", "1.15x, 1.5x", *cells])

    def peers(self) -> None:
        """LTTng's wrapper has no session, and so records nothing. DRD gets one short run."""
        rows = [row for row in CALLS + CONTENDED if row.workload in ("one_mutex", "mutex/20/100")]
        for wrapper in sorted(Path("/usr/lib").glob("*/liblttng-ust-pthread-wrapper.so*"))[:1]:
            self.table("Other tools", rows, [preload("LTTng", wrapper)], self.seconds / 20)
        if shutil.which("valgrind"):
            drd = Tool("DRD", prefix=["valgrind", "--tool=drd", "--quiet"], is_slow=True)
            for row in rows:
                native, slow = in_turns(self.workload_of(row), [NATIVE, drd], 1)
                print_row(f"{row.title}, DRD", ["", "", spread(ratios(slow, native), "x")])

    def instructions(self) -> None:
        print()
        tools = [NATIVE, self.ours, self.bare, self.paused]
        print_row("Instructions", [tool.name for tool in tools])
        for title, path in PATHS.items():
            print_row(title, [f"{count_instructions(self.workloads, tool, path):.0f}" for tool in tools])

    def contended_share(self, name: str, tool: Tool) -> float:
        saved = self.scratch / "counts"
        variables = {"MUTRACE_FORMAT": "json", "MUTRACE_OUTPUT": str(saved)}
        tool.run(self.workloads.small_command(name), BARE_WRAPPER_OUTPUT=str(saved), **variables)
        if tool == self.bare:
            acquired, contended = map(int, saved.read_text().split())
        else:
            locks = json.loads(saved.read_text())["locks"]
            acquired, contended = max((lock["locked"], lock["contended"]) for lock in locks)
        return 100 * contended / acquired

    def distortion(self) -> None:
        print()
        print_row("Contended share", ["bare wrapper", "mutrace", "ratio"])
        for row in (row for row in CONTENDED if row.workload.startswith("mutex/")):
            share = partial(self.contended_share, row.workload)
            bare, ours = until_precise(share, [self.bare, self.ours], self.seconds / 8)
            print_row(row.title, [spread(bare, "%"), spread(ours, "%"), spread(ratios(ours, bare), "")])
