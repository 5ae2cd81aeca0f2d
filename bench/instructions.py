"""Counts the instructions on the recorder's main paths. As a program, it holds each to its budget."""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measure import Tool, print_row
from workloads import Workloads

# A small workload, and its budget for one iteration. That includes glibc's instructions and the
# loop's, as Debian 12's GCC makes them for x86-64.
PATHS = {
    "one mutex": ("one_mutex", 113),
    "rwlock read": ("rwlock_read", 116),
    "rwlock write": ("rwlock_write", 209),
    "spinlock": ("spinlock", 998),
    "197,412 mutexes": ("many_mutexes", 120),
    "init to destroy": ("churn", 790),
    "failed try": ("failed_try", 809),
    "wait that times out": ("timed_out_wait", 1790),
    "signal to nobody": ("unheard_signal", 442),
    "post and take": ("semaphore", 1340),
    "syscall()": ("system_call", 33),
    "pthread_once": ("finished_once", 14),
}


def count_instructions(workloads: Workloads, tool: Tool, name: str) -> float:
    """For one iteration: the difference of a long run and a short one."""

    def count(iterations: int) -> int:
        counts = workloads.scratch / f"callgrind.{name}"
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}"]
        # Valgrind cannot start the reporter unseen, and the recording path is the same without it.
        tool.run(
            callgrind + workloads.small_command(name),
            WORKLOAD_ITERATIONS=str(iterations),
            MUTRACE_REPORTER="none",
        )
        return int(re.findall(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[0])

    return (count(400_000) - count(200_000)) / 200_000


def least_count(workloads: Workloads, tool: Tool, path: tuple[str, int]) -> float:
    """Keys that collide in a table, and holds that the clock has us time, add up to a tenth to a run."""
    name, budget = path
    counts = [count_instructions(workloads, tool, name)]
    while counts[-1] > budget and len(counts) < 5:
        counts.append(count_instructions(workloads, tool, name))
    return min(counts)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    ours = Tool("mutrace", {"LD_PRELOAD": str(build / "libmutrace.so")})
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        workloads = Workloads(build / "bench", Path(scratch))
        counts = list(pool.map(partial(least_count, workloads, ours), PATHS.values()))
    print_row("Instructions", ["counted", "budget"])
    over = []
    for (title, (_, budget)), count in zip(PATHS.items(), counts):
        print_row(title, [f"{count:.1f}", str(budget)])
        if count > budget:
            over.append(title)
    if over:
        sys.exit(f"Over the budget in bench/instructions.py: {', '.join(over)}")


if __name__ == "__main__":
    main()
