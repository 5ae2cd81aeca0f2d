"""What the recorder, the sampler and the reporter take, in processes of many sizes."""

import os
import statistics
import time
from functools import partial
from pathlib import Path

from measure import NATIVE, Tool, collect_orphans, in_turns, preload, print_row


def cpu_seconds_of_reporters() -> float:
    """Of those that we have adopted, and that still run."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    reporters = [pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "mutrace\n"]
    threads = [path for pid in reporters for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


class Footprint:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.programs = build / "bench"
        self.scratch = scratch
        self.command = str(build / "mutrace")
        self.library = build / "libmutrace.so"
        self.ours = preload("mutrace", self.library)

    def sampler(self) -> None:
        print()
        loads = ["idle", "busy", "malloc"]
        print_row("Sampler, share of a CPU", loads)
        program = str(self.programs / "sampled")
        for threads in (10, 1000, 10_000):
            commands = [[program, str(threads), load] for load in loads]
            runs = [self.ours.run(command, MALLOC_ARENA_MAX="1") for command in commands]
            print_row(f"{threads:,} threads", [f"{float(output):.2f}%" for _, output in runs])
            runs = [NATIVE.run([*each, self.command], MALLOC_ARENA_MAX="1") for each in commands]
            print_row("  attached", [f"{float(output):.2f}%" for _, output in runs])

    def run_scale(self, tool: Tool, kind: str, count: int) -> tuple[float, list[int]]:
        seconds, output = tool.run([str(self.programs / "scale"), kind, str(count)])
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
        self.workers()
        for title, kind in (("start and exit, 1 thread", "lone"), ("the same, 2 threads", "pair")):
            workload = partial(self.seconds_of_scale, kind, 0)
            times = in_turns(workload, [NATIVE, self.ours], 101)
            print_row(title, [f"{statistics.median(own) * 1e3:.2f} ms" for own in times])

    def workers(self) -> None:
        tools = [NATIVE, self.ours, preload("tree", self.library, MUTRACE_TREE="1")]
        for title, kind, count in (
            ("workers", "workers", 100),
            ("brief workers", "brief", 100),
            ("brief workers", "brief", 1000),
        ):
            times = in_turns(partial(self.seconds_of_scale, kind, count), tools, 11)
            native, apart, together = (f"{statistics.median(own):.3f} s" for own in times)
            print_row(f"{count:,} {title}", [native, apart])
            print_row("  with --tree", [native, together])

    def seconds_of_scale(self, kind: str, count: int, tool: Tool) -> float:
        return self.run_scale(tool, kind, count)[0]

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
        print_row("16,000 rows, saved", ["size", "reading and a report", "speed", "peak memory"])
        full = self.scratch / "full.json"
        self.run_scale(preload("saving", self.library, MUTRACE_SAVE=str(full)), "rows", 16_000)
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
            size = path.stat().st_size / 1e6
            speed = "" if name.endswith(".gz") else f"{size / seconds:.0f} MB/s"
            print_row(name, [f"{size:.1f} MB", f"{seconds:.2f} s", speed, f"{peak // 1024} MiB"])

    def idle_reporters(self) -> None:
        workers, settling, seconds = 50, 5, 5
        command = [str(self.programs / "scale"), "sleep", str(settling + seconds + 2)]
        programs = [self.ours.start(command) for _ in range(workers)]
        time.sleep(settling)
        before = cpu_seconds_of_reporters()
        time.sleep(seconds)
        share = (cpu_seconds_of_reporters() - before) / seconds
        for program in programs:
            program.communicate()
        print(f"\nThe reporters of {workers} idle programs take {share:.2%} of a CPU.")

    def soak(self) -> None:
        memory = self.run_scale(self.ours, "soak", 20)[1]
        print("\nRecorder KiB during 20 s of thread, lock and fork churn:", *memory)
