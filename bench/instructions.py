"""Counts the instructions on the recorder's main paths. As a program, it holds each to its budget."""

import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from measure import Tool, print_row
from workloads import Workloads

ITERATIONS = 500_000


class RecorderPath(NamedTuple):
    workload: str
    # With glibc's instructions and the loop's, as Debian 12's GCC makes them for x86-64.
    budget: int
    variables: Mapping[str, str] = {}


PATHS = {
    "one mutex": RecorderPath("one_mutex", 107),
    "a hold that is timed": RecorderPath("one_mutex", 1555, {"MUTRACE_TIME_EVERY_HOLD": "1"}),
    "three mutexes, nested": RecorderPath("nested_mutexes", 432),
    "rwlock read": RecorderPath("rwlock_read", 114),
    "rwlock write": RecorderPath("rwlock_write", 191),
    "recursive, twice": RecorderPath("recursive_mutex", 552),
    "process-shared": RecorderPath("shared_mutex", 288),
    "spinlock": RecorderPath("spinlock", 151),
    "197,412 mutexes": RecorderPath("many_mutexes", 119),
    "init to destroy": RecorderPath("churn", 756),
    "new std::mutex": RecorderPath("new_std_mutex", 641),
    "new condition variable": RecorderPath("new_condition", 585),
    "failed try": RecorderPath("failed_try", 90),
    "wait that times out": RecorderPath("timed_out_wait", 1730),
    "condition wait, the same": RecorderPath("timed_out_sleep", 2440),
    "signal to nobody": RecorderPath("unheard_signal", 83),
    "post and take": RecorderPath("semaphore", 222),
    "take and post": RecorderPath("semaphore_lock", 273),
    "syscall()": RecorderPath("system_call", 33),
    "pthread_once": RecorderPath("finished_once", 14),
}


def executions_in(callgrind_output: str) -> Counter[tuple[str, str]]:
    """Of each instruction, by its function and address."""
    executions: Counter[tuple[str, str]] = Counter()
    function = ""
    for before, line in pairwise(callgrind_output.splitlines()):
        if line.startswith("fn="):
            function = line
        elif line.startswith("0x") and not before.startswith("calls="):
            address, count = line.split()
            executions[function, address] += int(count)
    return executions


def count_instructions(workloads: Workloads, tool: Tool, path: RecorderPath) -> float:
    """In a usual iteration. What few iterations do, such as timing a hold, depends on the clock.

    Each instruction is counted to the nearest half, since a loop may do two iterations in a round.
    """
    counts = workloads.scratch / f"callgrind.{path.workload}{len(path.variables)}"
    options = ["--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no"]
    options += ["--zero-before=benchmark::State::StartKeepRunning()", f"--callgrind-out-file={counts}"]
    tool.run(
        ["valgrind", "--tool=callgrind", *options, *workloads.small_command(path.workload)],
        WORKLOAD_ITERATIONS=str(ITERATIONS),
        # Valgrind cannot start the reporter unseen, and the recording path is the same without it.
        MUTRACE_REPORTER="none",
        # Some keys hold a length of time, so in a small table the collisions differ from run to run.
        MUTRACE_HASH_SIZE="1024",
        **path.variables,
    )
    executions = executions_in(counts.read_text())
    # Whether a wait lasts long enough for that function depends on how fast Valgrind runs.
    usual = [count for (function, _), count in executions.items() if "::note_wait_in(" not in function]
    return sum(round(2 * count / ITERATIONS) for count in usual) / 2


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    ours = Tool("mutrace", {"LD_PRELOAD": str(build / "libmutrace.so")})
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        workloads = Workloads(build / "bench", Path(scratch))
        counts = list(pool.map(partial(count_instructions, workloads, ours), PATHS.values()))
    print_row("Instructions", ["counted", "budget"])
    over = []
    for (title, path), count in zip(PATHS.items(), counts):
        print_row(title, [f"{count:.1f}", str(path.budget)])
        if count > path.budget:
            over.append(title)
    if over:
        sys.exit(f"Over the budget in bench/instructions.py: {', '.join(over)}")


if __name__ == "__main__":
    main()
