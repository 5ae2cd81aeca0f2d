"""Measures mutrace's cost, distortion and accuracy. docs/overhead.md explains the tables."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from accuracy import Accuracy
from instructions import PATHS, count_instructions
from measure import (
    NATIVE,
    Tool,
    Workload,
    adopt_orphans,
    collect_orphans,
    cpu_seconds_of_children,
    in_turns,
    print_row,
    ratios,
    spread,
)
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


def with_cpu_time(workload: Workload, cpu: dict[str, list[float]], tool: Tool) -> float:
    """Notes the CPU time of all processes of a run: the program, its clients and its reporters."""
    before = cpu_seconds_of_children()
    result = workload(tool)
    cpu.setdefault(tool.name, []).append(cpu_seconds_of_children() - before)
    return result


def cpu_seconds_of_reporters() -> float:
    """Of those that we have adopted, and that still run."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    reporters = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "mutrace\n"]
    threads = [path for pid in reporters for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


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

    def small(self) -> None:
        print()
        quick = [tool for tool in self.tools + self.peers if not tool.is_slow]
        slow = [tool for tool in self.peers if tool.is_slow]
        names = [tool.name for tool in quick + slow]
        print_row("Time over native", ["native", *names, "mutrace over bare"])
        for title, name in SMALL.items():
            workload = partial(self.workloads.small, name)
            native, *results = in_turns(workload, [NATIVE, *quick], self.rounds)
            cells = [spread(ratios(own, native), "x") for own in results + in_turns(workload, slow, 1)]
            over_bare = spread(ratios(results[0], results[1]), "x")
            print_row(title, [f"{statistics.median(native):.2f} ns", *cells, over_bare])

    def real_programs(self) -> Iterator[tuple[str, Workload]]:
        for title, program, workload in [
            ("Erlang VM", "erl", self.workloads.erlang),
            ("RocksDB db_bench", "db_bench", self.workloads.rocksdb),
            ("memcached", "memcached", self.workloads.memcached),
            ("MariaDB", "sysbench", self.workloads.mariadb),
            ("Apache", "apache2", self.workloads.apache),
        ]:
            if shutil.which(program):
                yield title, workload
            else:
                print_row(title, [f"skipped: no {program}"])

    def real(self) -> None:
        print()
        tools = self.tools + [tool for tool in self.peers if not tool.is_slow]
        print_row("Time over native", ["native", *(tool.name for tool in tools), "mutrace's CPU time"])
        for title, workload in self.real_programs():
            cpu: dict[str, list[float]] = {}
            timed = partial(with_cpu_time, workload, cpu)
            workload(NATIVE)
            native, *results = in_turns(timed, [NATIVE, *tools], self.rounds)
            cells = [spread(ratios(own, native), "x") for own in results]
            cells.append(spread(ratios(cpu[self.ours.name], cpu[NATIVE.name]), "x"))
            print_row(title, [f"{statistics.median(native):.2f} s", *cells])

    def variant(self, name: str, **variables: str) -> Tool:
        return Tool(name, {**self.ours.environment, **variables})

    def timeline(self) -> None:
        print()
        print_row("Time over mutrace's", ["with a timeline"])
        tools = [self.ours, self.variant("timeline", MUTRACE_TIMELINE=str(self.scratch / "trace"))]
        for title, workload in self.real_programs():
            usual, own = in_turns(workload, tools, self.rounds)
            print_row(title, [spread(ratios(own, usual), "x")])

    def paused(self) -> None:
        print()
        tools = [self.paused_tool, self.bare]
        print_row("Time over native", [tool.name for tool in tools])
        for title, name in SMALL.items():
            workload = partial(self.workloads.small, name)
            native, *results = in_turns(workload, [NATIVE, *tools], (self.rounds + 1) // 2)
            print_row(title, [spread(ratios(own, native), "x") for own in results])

    def instructions(self) -> None:
        print()
        tools = [NATIVE, *self.tools, self.paused_tool]
        print_row("Instructions", [tool.name for tool in tools])
        for title, path in PATHS.items():
            print_row(title, [f"{count_instructions(self.workloads, tool, path):.0f}" for tool in tools])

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
        print_row("Contended share", ["bare wrapper", "mutrace", "ratio", "time", "the wrapper's time"])
        for title, name in LOADS.items():
            share = partial(self.contended_share, name)
            bare, ours = in_turns(share, [self.bare, self.ours], self.rounds)
            workload = partial(self.workloads.small, name)
            native, *others = in_turns(workload, [NATIVE, self.ours, self.bare], self.rounds)
            cells = [spread(bare, "%"), spread(ours, "%"), spread(ratios(ours, bare), "")]
            print_row(title, cells + [spread(ratios(own, native), "x") for own in others])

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
        for title, kind in (("start and exit, 1 thread", "lone"), ("the same, 2 threads", "pair")):
            workload = partial(self.seconds_of_scale, kind)
            times = in_turns(workload, [NATIVE, self.ours], 101)
            print_row(title, [f"{statistics.median(own) * 1e3:.2f} ms" for own in times])

    def seconds_of_scale(self, kind: str, tool: Tool) -> float:
        return self.run_scale(tool, kind, 0)[0]

    def reporter(self) -> None:
        print()
        print_row("Peak memory", ["recorder", "reporter"])
        for kind, count in (("names", 1_000_000), ("waits", 200_000), ("stacks", 100_000)):
            collect_orphans()
            arena = self.run_scale(self.ours, kind, count)[1][0]
            peak = max(used.ru_maxrss for used in collect_orphans())
            print_row(f"{count:,} {kind}", [f"{arena // 1024} MiB", f"{peak // 1024} MiB"])
        self.profile_sizes()
        self.idle_reporters()

    def profile_sizes(self) -> None:
        print()
        print_row("16,000 rows, saved", ["size", "reading and a report", "peak memory"])
        full = self.scratch / "full.json"
        self.run_scale(self.variant("saving", MUTRACE_SAVE=str(full)), "rows", 16_000)
        for name in ("full.json", "full.json.gz", "compact.json"):
            flags = ["--compact"] if name.startswith("compact") else []
            path = self.scratch / name
            if path != full:
                NATIVE.run([self.command, "report", str(full), f"--save={path}", *flags])
            collect_orphans()
            started = time.perf_counter()
            NATIVE.start([self.command, "report", str(path), "--output=/dev/null"])
            peak = collect_orphans()[0].ru_maxrss
            seconds = time.perf_counter() - started
            print_row(name, [f"{path.stat().st_size / 1e6:.1f} MB", f"{seconds:.2f} s", f"{peak // 1024} MiB"])

    def idle_reporters(self) -> None:
        workers, settling, seconds = 50, 5, 5
        command = [str(self.workloads.programs / "scale"), "sleep", str(settling + seconds + 2)]
        programs = [self.ours.start(command) for _ in range(workers)]
        time.sleep(settling)
        before = cpu_seconds_of_reporters()
        time.sleep(seconds)
        share = (cpu_seconds_of_reporters() - before) / seconds
        for program in programs:
            program.communicate()
        print(f"\nThe reporters of {workers} idle programs take {share:.2%} of a CPU.")

    def accuracy(self) -> None:
        runs = (self.rounds + 3) // 4
        Accuracy(self.command, self.ours, self.workloads.programs, self.scratch, runs).run()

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
    "accuracy": Bench.accuracy,
    "scale": Bench.scale,
    "reporter": Bench.reporter,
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
    adopt_orphans()
    with tempfile.TemporaryDirectory(prefix="mutrace-bench-") as scratch:
        bench = Bench(arguments.build, Path(scratch), arguments.libraries, arguments.rounds)
        if not arguments.no_peers:
            bench.peers = installed_peers()
        for part in arguments.only or PARTS:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
