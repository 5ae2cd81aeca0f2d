"""How far each estimate is from the truth, over many runs."""

import json
import re
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from measure import NATIVE, Tool, print_row

Profile = dict[str, Any]

PARTS = ("first_part", "second_part", "third_part")
SECONDS = 3
# The lock, the threads, and the microseconds inside and outside.
HOLDS = {
    "mutex, 20 ms, blocking": "mutex 4 20000 200 blocking",
    "rwlock, the same": "rwlock 4 20000 200 blocking",
    "semaphore, the same": "semaphore 4 20000 200 blocking",
    "futex, the same": "futex 4 20000 200 blocking",
    "flag, the same": "flag 4 20000 200 blocking",
    "stdio, the same": "stream 4 20000 200 blocking",
    "mutex, one crowded CPU": "mutex 4 20000 200 crowded",
    "mutex, 100 us": "mutex 4 100 0",
    "futex, 100 us": "futex 4 100 0",
    "mutex, 100 us, 2 threads": "mutex 2 100 60",
    "futex, 100 us, 60 outside": "futex 4 100 60",
}
WAITS = {
    "4 threads, 20 ms": "mutex 4 20000 200 blocking",
    "2 threads, 100 us": "mutex 2 100 60",
    "4 threads, 2 us": "mutex 4 2 2",
    "16 threads, 2 us": "mutex 16 2 2",
    "64 threads, 2 us": "mutex 64 2 2",
}
# The threads, and the microseconds inside and outside. Each then sleeps for 5 ms.
LIVES = {
    "2 threads, 100 us, 1 ms": "2 100 1000",
    "8 threads, 2 ms, 100 us": "8 2000 100",
    "6 threads, 100 us, 4 ms": "6 100 4000",
    "64 threads, 50 us, 200 us": "64 50 200",
}
CALLS = {
    "OpenSSL digests": "digests",
    "1 rwlock, nothing else": "readers 1 0 0",
    "1 rwlock, 5 in, 50 out": "readers 1 5 50",
    "1 rwlock, 30 in, 100 out": "readers 1 30 100",
    "1 rwlock, 200 in, 200 out": "readers 1 200 200",
    "16 rwlocks, 5 in, 20 out": "readers 16 5 20",
}


def error_text(errors: Sequence[float], unit: str) -> str:
    """The mean, which is the bias, and the range."""
    return f"{statistics.mean(errors):+.1f}{unit} ({min(errors):+.0f} to {max(errors):+.0f})"


def waiters_in(profile: Profile) -> float:
    """How many threads waited for the first lock, on average."""
    return float(profile["locks"][0]["wait_ns"] / profile["runtime_ns"])


def share_behind(profile: Profile, function: str) -> float:
    lock = profile["locks"][0]
    return float(
        sum(
            entry["wait_ns"]
            for entry in lock["inside"]
            if any(function in frame["function"] for frame in profile["stacks"][entry["stack"]])
        )
        / lock["wait_ns"]
    )


@dataclass(frozen=True)
class Accuracy:
    command: str
    ours: Tool
    programs: Path
    scratch: Path
    runs: int

    def known_holds(self, load: str, seconds: int = SECONDS) -> list[str]:
        words = load.split()
        return [str(self.programs / "known_holds"), *words[:4], str(seconds), *words[4:]]

    def saved(self, name: str = "profile") -> Profile:
        profile: Profile = json.loads((self.scratch / name).read_text())
        return profile

    def profiled(self, command: Sequence[str], *flags: str) -> tuple[list[float], Profile]:
        """The numbers that the program prints, and its profile."""
        _, output = NATIVE.run([self.command, f"--save={self.scratch / 'profile'}", *flags, *command])
        return [float(word) for word in output.split()], self.saved()

    def attached(self, pid: int) -> Profile:
        flags = [f"--duration={SECONDS}s", f"--save={self.scratch / 'profile'}"]
        NATIVE.run([self.command, "attach", str(pid), *flags])
        return self.saved()

    def print_errors(self, title: str, unit: str, errors_of_a_run: Callable[[], list[float]]) -> None:
        columns = zip(*(errors_of_a_run() for _ in range(self.runs)))
        print_row(title, [error_text(column, unit) for column in columns])

    def shares(self, load: str) -> list[float]:
        flags = ["--no-timers", "--as-lock=FlagLock::lock"]
        (_, *truth), profile = self.profiled(self.known_holds(load), *flags)
        errors = [share_behind(profile, part) - true for part, true in zip(PARTS, truth)]
        return [100 * error for error in [*errors, share_behind(profile, "outside")]]

    def sampled_waiting(self, load: str) -> list[float]:
        (truth, *_), profile = self.profiled(self.known_holds(load))
        return [100 * (waiters_in(profile) / truth - 1)]

    def attached_waiting(self, load: str) -> list[float]:
        program = NATIVE.start(self.known_holds(load, SECONDS + 1))
        time.sleep(0.5)
        found = waiters_in(self.attached(program.pid))
        return [100 * (found / float(program.communicate()[0].split()[0]) - 1)]

    def attached_to_rocksdb(self, threads: int) -> list[float]:
        """The truth is what the library records meanwhile."""
        common = ["db_bench", "--num=50000", "--compression_type=none", f"--db={self.scratch / 'db'}"]
        if not (self.scratch / "db").exists():
            NATIVE.run([*common, "--benchmarks=fillseq,compact"])
        reads = ["--benchmarks=readrandom", "--use_existing_db", f"--duration={SECONDS + 10}"]
        one_shard = ["--cache_numshardbits=0", "--cache_size=1000000", f"--threads={threads}"]
        server = self.ours.start([*common, *reads, *one_shard])
        try:
            time.sleep(1)
            flags = ["--pid", str(server.pid), f"--duration={SECONDS}s", "--format=json"]
            inside = NATIVE.start([self.command, "report", "--lock=LRUCacheShard", *flags])
            outside = self.attached(server.pid)
            exact = json.loads(inside.communicate()[0])
        finally:
            server.terminate()
            server.communicate()
        outside["locks"] = [lock for lock in outside["locks"] if "LRUCache" in lock["name"]]
        return [100 * (waiters_in(outside) / waiters_in(exact) - 1)]

    def time_held(self, period: int) -> list[float]:
        (truth,), profile = self.profiled([str(self.programs / "rhythm"), str(period)])
        return [100 * (profile["locks"][0]["hold_ns"] / truth - 1)]

    def thread_time(self, load: str) -> list[float]:
        program = [str(self.programs / "own_clocks"), "shares", *load.split()]
        _, output = NATIVE.run([self.command, f"--save={self.scratch / 'profile'}", *program])
        lives, running, waited, idle = (float(word) for word in output.split()[1::2])
        own = {"running": running, "waiting_for_cpu": lives - running - waited - idle, "lock_wait": waited, "idle": idle}
        parts = self.saved()["thread_time"]
        return [100 * (parts[f"{key}_ns"] / sum(parts.values()) - own[key] / lives) for key in own]

    def time_in_calls(self, load: str) -> list[float]:
        """The truth is the share of perf's samples of the same run."""
        name, *arguments = load.split()
        samples = str(self.scratch / "samples")
        ours = [self.command, "--no-timers", f"--save={self.scratch / 'profile'}"]
        NATIVE.run(["perf", "record", "-o", samples, *ours, str(self.programs / name), *arguments])
        _, table = NATIVE.run(["perf", "report", "-i", samples, "--stdio", "--sort=comm,symbol"])
        rows = re.findall(rf"([0-9.]+)% +{name} +(.*)", table)
        in_calls = sum(float(share) for share, symbol in rows if re.search("pthread_rwlock_|_in_second_go<", symbol))
        truth = in_calls / sum(float(share) for share, _ in rows)
        profile = self.saved()
        found = sum(lock.get("call_cpu_ns", 0) for lock in profile["locks"])
        return [100 * (found / profile["clocks"]["on_cpu_ns"] / truth - 1)]

    def run(self) -> None:
        print()
        print_row("Inside the hold, in points", ["60% part", "30% part", "10% part", "work outside"])
        for title, load in HOLDS.items():
            self.print_errors(title, "", partial(self.shares, load))
        print()
        print_row("Waiting", ["error"])
        self.print_errors("stdio's lock, 1 ms", "%", partial(self.sampled_waiting, "stream 4 1000 500"))
        for title, load in WAITS.items():
            self.print_errors(f"attach: {title}", "%", partial(self.attached_waiting, load))
        for threads in (4, 16, 32):
            title = f"attach: RocksDB, {threads}"
            if shutil.which("db_bench"):
                self.print_errors(title, "%", partial(self.attached_to_rocksdb, threads))
            else:
                print_row(title, ["skipped: no db_bench"])
        print()
        print_row("Time held", ["error"])
        for period in (2, 8):
            self.print_errors(f"one in {period} is long", "%", partial(self.time_held, period))
        print()
        print_row("The threads' time, in points", ["running", "without a CPU", "waiting for locks", "idle"])
        for title, load in LIVES.items():
            self.print_errors(title, "", partial(self.thread_time, load))
        print()
        print_row("CPU time in lock calls", ["against perf"])
        for title, load in CALLS.items():
            if shutil.which("perf"):
                self.print_errors(title, "%", partial(self.time_in_calls, load))
            else:
                print_row(title, ["skipped: no perf"])
