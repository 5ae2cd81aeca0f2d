"""Running a workload with and without a tool, in turns, and summing up the ratios."""

import contextlib
import ctypes
import itertools
import math
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

LONGEST_RUN_SECONDS = 60
# Two intervals of this half width tell 1.03x from 1.06x.
PRECISION = 0.012
FEWEST_ROUNDS = 7


def finish(process: "subprocess.Popen[str]") -> tuple[str, str]:
    """Returns its two outputs. One that takes too long is killed, and TimeoutExpired is raised."""
    try:
        return process.communicate(timeout=LONGEST_RUN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
        raise


@dataclass(frozen=True)
class Tool:
    """A way to run a program: natively, under a preload, or inside another program."""

    name: str
    environment: Mapping[str, str] = field(default_factory=dict)
    prefix: Sequence[str] = ()
    # Too slow for anything but a few short runs of the small workloads.
    is_slow: bool = False

    def start(self, command: Sequence[str], **variables: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [*self.prefix, *command],
            env={**os.environ, **self.environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, command: Sequence[str], **variables: str) -> tuple[float, str]:
        """Returns the seconds that the whole process took, and its standard output."""
        started = time.perf_counter()
        process = self.start(command, **variables)
        output, errors = finish(process)
        seconds = time.perf_counter() - started
        if process.returncode != 0:
            raise RuntimeError(f"{command[0]} failed under {self.name}:\n{errors}")
        return seconds, output


NATIVE = Tool("native")


def preload(name: str, library: Path, **variables: str) -> Tool:
    return Tool(name, {"LD_PRELOAD": str(library.resolve()), **variables})


Workload = Callable[[Tool], float]


def take_turns(workload: Workload, tools: Sequence[Tool]) -> Iterator[list[list[float]]]:
    """After each round, each tool's results up to a run that timed out. The order flips to cancel drift."""
    results: list[list[float]] = [[] for _ in tools]
    for round_number in itertools.count():
        turns = list(zip(tools, results))
        for tool, own in reversed(turns) if round_number % 2 else turns:
            if len(own) == round_number:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    own.append(workload(tool))
        yield results


def in_turns(workload: Workload, tools: Sequence[Tool], rounds: int) -> list[list[float]]:
    return next(itertools.islice(take_turns(workload, tools), rounds - 1, None))


def until_precise(workload: Workload, tools: Sequence[Tool], seconds: float) -> list[list[float]]:
    """Takes turns until the second tool's ratio to the first is known to within PRECISION, or the time is up."""
    deadline = time.monotonic() + seconds
    for results in take_turns(workload, tools):
        if len(results[0]) >= FEWEST_ROUNDS:
            middle, low, high = median_with_interval(ratios(results[1], results[0]))
            if high - low <= 2 * PRECISION * middle or time.monotonic() > deadline:
                break
    return results


def median_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The median, and the ranks around it that have the true one between them 19 times in 20."""
    ordered = sorted(values)
    rank = max(0, round((len(ordered) - 1.96 * math.sqrt(len(ordered))) / 2) - 1)
    return statistics.median(ordered), ordered[rank], ordered[-1 - rank]


def spread(values: Sequence[float], unit: str) -> str:
    if len(values) < 2:
        return f"{values[0]:.3g}{unit}" if values else f"over {LONGEST_RUN_SECONDS} s"
    middle, low, high = median_with_interval(values)
    return f"{middle:.2f}{unit} ({low:.2f}-{high:.2f})"


def ratios(values: Sequence[float], bases: Sequence[float]) -> list[float]:
    return [value / base for value, base in zip(values, bases)]


def adopt_orphans() -> None:
    """Reporters then become our children, so that what they use can be counted."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def collect_orphans() -> list[resource.struct_rusage]:
    """Waits for every child that is left."""
    used = []
    with contextlib.suppress(ChildProcessError):
        while True:
            used.append(os.wait4(-1, 0)[2])
    return used


def cpu_seconds_of_children() -> float:
    collect_orphans()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def print_row(title: str, cells: Sequence[str]) -> None:
    print(f"{title:<34}" + "".join(f"{cell:>22}" for cell in cells), flush=True)
