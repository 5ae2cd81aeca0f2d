"""Measures what mutrace costs and how much it distorts. docs/overhead.md explains the tables."""

import argparse
import json
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from measure import NATIVE, Tool, Workload, in_turns, print_row, spread
from workloads import Workloads

SMALL = {
    "one mutex": "one_mutex",
    "rwlock read": "rwlock_read",
    "two threads fighting": "fight/20/100",
    "197,412 mutexes": "many_mutexes",
    "init to destroy": "churn",
}
PASSED_ON = {"syscall()": "system_call", "pthread_once": "finished_once"}
LOADS = {
    "light (200 in, 10000 out)": "jostle/200/10000",
    "medium (200 in, 1000 out)": "jostle/200/1000",
    "heavy (20 in, 100 out)": "jostle/20/100",
}


def preload(name: str, library: Path) -> Tool:
    return Tool(name, {"LD_PRELOAD": str(library.resolve())})


def installed_peers() -> list[Tool]:
    wrappers = sorted(Path("/usr/lib").glob("*/liblttng-ust-pthread-wrapper.so*"))
    peers = [preload("LTTng, no session", wrapper) for wrapper in wrappers[:1]]
    if shutil.which("valgrind"):
        peers.append(Tool("DRD", prefix=["valgrind", "--tool=drd", "--quiet"], is_slow=True))
    return peers


class Bench:
    def __init__(self, build: Path, scratch: Path, others: Sequence[Path], rounds: int) -> None:
        self.workloads = Workloads(build / "bench", scratch)
        self.scratch = scratch
        self.command = str(build / "mutrace")
        self.rounds = rounds
        self.ours = preload("mutrace", build / "libmutrace.so")
        self.bare = preload("bare wrapper", build / "bench" / "libbare_wrapper.so")
        self.tools = [self.ours, self.bare, *(preload(path.name, path) for path in others)]
        self.peers: list[Tool] = []
        self.paused_tool = self.variant("paused", MUTRACE_PAUSED="1")

    def print_ratios(self, title: str, workload: Workload, unit: str, rounds: int) -> None:
        tools = self.tools + self.peers
        quick = [tool for tool in tools if not tool.is_slow]
        native, *results = in_turns(workload, [NATIVE, *quick], rounds)
        if unit == " ns":
            results += in_turns(workload, tools[len(quick) :], 1)
        cells = [spread([a / b for a, b in zip(own, native)], "x") for own in results]
        print_row(title, [f"{statistics.median(native):.2f}{unit}", *cells])

    def print_heading(self, title: str) -> None:
        print()
        print_row(title, ["native", *(tool.name for tool in self.tools + self.peers)])

    def small(self) -> None:
        self.print_heading("Time over native")
        for title, name in SMALL.items():
            self.print_ratios(title, partial(self.workloads.small, name), " ns", self.rounds)

    def real_programs(self) -> Iterator[tuple[str, Workload]]:
        for title, program, workload in [
            ("Erlang VM", "erl", self.workloads.erlang),
            ("RocksDB db_bench", "db_bench", self.workloads.rocksdb),
            ("memcached", "memcached", self.workloads.memcached),
        ]:
            if shutil.which(program):
                yield title, workload
            else:
                print_row(title, [f"skipped: no {program}"])

    def real(self) -> None:
        self.print_heading("Time over native")
        for title, workload in self.real_programs():
            self.print_ratios(title, workload, " s", (self.rounds + 1) // 2)

    def variant(self, name: str, **variables: str) -> Tool:
        return Tool(name, {**self.ours.environment, **variables})

    def timeline(self) -> None:
        print()
        print_row("Time over mutrace's", ["with a timeline"])
        tools = [self.ours, self.variant("timeline", MUTRACE_TIMELINE=str(self.scratch / "trace"))]
        for title, workload in self.real_programs():
            usual, own = in_turns(workload, tools, self.rounds)
            print_row(title, [spread([a / b for a, b in zip(own, usual)], "x")])

    def paused(self) -> None:
        print()
        tools = [self.paused_tool, self.bare]
        print_row("Time over native", [tool.name for tool in tools])
        for title, name in SMALL.items():
            workload = partial(self.workloads.small, name)
            native, *results = in_turns(workload, [NATIVE, *tools], (self.rounds + 1) // 2)
            print_row(title, [spread([a / b for a, b in zip(own, native)], "x") for own in results])

    def count_instructions(self, tool: Tool, name: str, iterations: int) -> int:
        counts = self.scratch / "callgrind.out"
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}"]
        # Valgrind cannot start the reporter unseen, and the recording path is the same without it.
        tool.run(
            callgrind + self.workloads.small_command(name),
            WORKLOAD_ITERATIONS=str(iterations),
            MUTRACE_REPORTER="none",
        )
        return int(re.findall(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[0])

    def instructions(self) -> None:
        print()
        tools = [NATIVE, *self.tools, self.paused_tool]
        print_row("Instructions per pair", [tool.name for tool in tools])
        extra = 400_000
        for title, name in (SMALL | PASSED_ON).items():
            if name.startswith("fight"):
                continue
            cells = [
                self.count_instructions(tool, name, 200_000 + extra)
                - self.count_instructions(tool, name, 200_000)
                for tool in tools
            ]
            print_row(title, [f"{cell / extra:.0f}" for cell in cells])

    def passed_on(self) -> None:
        print()
        print_row("Calls that are passed on", ["native", "mutrace adds"])
        for title, name in PASSED_ON.items():
            workload = partial(self.workloads.small, name)
            native, own = in_turns(workload, [NATIVE, self.ours], self.rounds)
            added = spread([a - b for a, b in zip(own, native)], " ns")
            print_row(title, [f"{statistics.median(native):.1f} ns", added])

    def sampler(self) -> None:
        print()
        loads = ["idle", "busy", "malloc"]
        print_row("Sampler, share of a CPU", loads)
        program = str(self.workloads.programs / "sampled")
        for threads in (10, 1000, 10_000):
            commands = [[program, str(threads), load] for load in loads]
            runs = [self.ours.run(command, MALLOC_ARENA_MAX="1") for command in commands]
            print_row(f"{threads:,} threads", [f"{float(output):.2f}%" for _, output in runs])
            runs = [NATIVE.run([*each, self.command], MALLOC_ARENA_MAX="1") for each in commands]
            print_row("  attached", [f"{float(output):.2f}%" for _, output in runs])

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
        print_row("Contended share", ["bare wrapper", "mutrace", "ratio of medians", "time"])
        for title, name in LOADS.items():
            share = partial(self.contended_share, name)
            bare, ours = in_turns(share, [self.bare, self.ours], self.rounds)
            ratio = statistics.median(ours) / max(statistics.median(bare), 1e-9)
            time = partial(self.workloads.small, name)
            native, profiled = in_turns(time, [NATIVE, self.ours], self.rounds)
            slowdown = spread([a / b for a, b in zip(profiled, native)], "x")
            print_row(title, [spread(bare, "%"), spread(ours, "%"), f"{ratio:.2f}", slowdown])

    def run_scale(self, tool: Tool, kind: str, count: int) -> tuple[float, list[int]]:
        seconds, output = tool.run([str(self.workloads.programs / "scale"), kind, str(count)])
        return seconds, [int(line) for line in output.split()]

    def scale(self) -> None:
        print()
        print_row("Scale, report included", ["native", "mutrace", "recorder memory"])
        sizes = {"locks": 197_412, "threads": 100, "idle": 100, "stacks": 10_000}
        for kind, size in sizes.items():
            for count in (size, 10 * size):
                native = min(self.run_scale(NATIVE, kind, count)[0] for _ in range(3))
                seconds, memory = min(self.run_scale(self.ours, kind, count) for _ in range(3))
                cells = [f"{native:.2f} s", f"{seconds:.2f} s", f"{memory[0]:,} KiB"]
                print_row(f"{count:,} {kind}", cells)
        times = in_turns(lambda tool: self.run_scale(tool, "lone", 0)[0], [NATIVE, self.ours], 101)
        print_row("start and exit, 1 thread", [f"{statistics.median(t) * 1e3:.2f} ms" for t in times])

    def soak(self) -> None:
        memory = self.run_scale(self.ours, "soak", 20)[1]
        print("\nRecorder KiB during 20 s of thread, lock and fork churn:", *memory)


PARTS: dict[str, Callable[[Bench], None]] = {
    "small": Bench.small,
    "real": Bench.real,
    "timeline": Bench.timeline,
    "paused": Bench.paused,
    "instructions": Bench.instructions,
    "passed-on": Bench.passed_on,
    "sampler": Bench.sampler,
    "distortion": Bench.distortion,
    "scale": Bench.scale,
    "soak": Bench.soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("libraries", nargs="*", type=Path, help="other preloads to compare with")
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--no-peers", action="store_true", help="leave out LTTng and DRD")
    parser.add_argument("--rounds", type=int, default=21, help="pairs of runs (default 21)")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    arguments = parser.parse_args()
    for library in arguments.libraries:
        if not library.is_file():
            parser.error(f"{library} is no file")
    with tempfile.TemporaryDirectory(prefix="mutrace-bench-") as scratch:
        bench = Bench(arguments.build, Path(scratch), arguments.libraries, arguments.rounds)
        if not arguments.no_peers:
            bench.peers = installed_peers()
        for part in arguments.only or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
