"""For each finding, a program that gets it, and what each of its remedies gains there."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import NATIVE, Tool, collect_orphans, in_turns, print_row, ratios, spread

ROUNDS = 9
INTERPRETED = """
import concurrent.futures as pools, sys, time
def count(limit):
    while limit: limit -= 1
with (pools.ProcessPoolExecutor if sys.argv[2:] else pools.ThreadPoolExecutor)(2) as pool:
    start = time.perf_counter()
    list(pool.map(count, [8_000_000] * 2))
    print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Ailment:
    finding: str
    # Its name in ailments.cpp.
    name: str
    # Each one's argument there, and what the finding calls it.
    remedies: Mapping[str, str]


# The remedies that only change how the same program is run, with their variables.
FROM_OUTSIDE: Mapping[str, Mapping[str, str]] = {
    "quota": {},
    "arenas": {},
    "jemalloc": {"LD_PRELOAD": "libjemalloc.so.2"},
}
MOVE = {"move": "move the call out"}
AILMENTS = (
    Ailment("blocking_under_lock", "blocking", MOVE),
    Ailment("computing_under_lock", "computing", MOVE),
    Ailment("long_holds", "computing", {"move": "move slow work out"}),
    Ailment("allocating_under_lock", "allocating", {"move": "allocate outside"}),
    Ailment("chain", "chain", {"apart": "hold one at a time"}),
    Ailment("starved_writers", "starved_writers", {"prefer": "prefer writers"}),
    Ailment(
        "many_short_holds",
        "many_short_holds",
        {"batch": "batch", "thread": "keep it per thread", "atomic": "an atomic"},
    ),
    Ailment("many_short_holds", "short_lookups", {"shard": "shard"}),
    Ailment("handovers", "handovers", {"batch": "more each time"}),
    Ailment("hot_shard", "hot_shard", {"hash": "a better hash"}),
    Ailment("preempted_holder", "displaced", {"nice": "keep other work off", "cpus": "allow more CPUs"}),
    Ailment("throttled_holder", "computing", {"quota": "raise the limit"}),
    Ailment("priority_inversion", "priority_inversion", {"inherit": "inherit priority"}),
    Ailment("spinning_tries", "spinning_tries", {"block": "block"}),
    Ailment("costly_calls", "costly_calls", {"batch": "take it less often", "thread": "a lock per thread"}),
    Ailment("malloc_arenas", "one_arena", {"reuse": "reuse the memory", "arenas": "unset the maximum"}),
    Ailment("malloc_arenas", "foreign_frees", {"own": "free your own", "jemalloc": "preload jemalloc"}),
    Ailment("shared_random", "shared_random", {"own": "rand_r()"}),
    Ailment("time_zone", "time_zone", {"keep": "keep the result"}),
    Ailment("shared_stream", "shared_stream", {"buffer": "gather lines"}),
    Ailment("loader", "loader", {"keep": "keep the result"}),
    Ailment("gil", "interpreted", {"processes": "use processes"}),
    Ailment("slow_initializer", "slow_initializer", {"early": "run it first"}),
)


@contextlib.contextmanager
def cpu_quota() -> Iterator[Sequence[str]]:
    """A prefix that gives a command a quarter of a CPU."""
    old_root = Path("/sys/fs/cgroup/cpu")
    group = (old_root if old_root.exists() else old_root.parent) / f"mutrace-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("cpu.cfs_quota_us" if old_root.exists() else "cpu.max")).write_text("25000")
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(group)]
    finally:
        collect_orphans()
        group.rmdir()


@dataclass(frozen=True)
class Remedies:
    command: str
    programs: Path
    scratch: Path

    def compare(self, ailment: Ailment, prefix: Sequence[str], speed: Mapping[str, str]) -> None:
        is_interpreted = ailment.name == "interpreted"
        program = [sys.executable, "-c", INTERPRETED] if is_interpreted else [str(self.programs / "ailments")]
        variables = {"MALLOC_ARENA_MAX": "1"} if ailment.name == "one_arena" else {}
        sick = Tool("", variables, prefix)
        sick.run([self.command, f"--save={self.scratch / 'profile'}", *program, ailment.name], **speed)
        findings = json.loads((self.scratch / "profile").read_text())["findings"]
        is_found = any(finding["kind"] == ailment.finding for finding in findings)

        def seconds(tool: Tool) -> float:
            argument = [] if tool is sick or tool.name in FROM_OUTSIDE else [tool.name]
            return float(tool.run([*program, ailment.name, *argument], **speed)[1].split()[-1])

        cured = [Tool(name, FROM_OUTSIDE.get(name, variables)) for name in ailment.remedies]
        before, *afters = in_turns(seconds, [sick, *cured], ROUNDS)
        for title, after in zip(ailment.remedies.values(), afters):
            print_row(ailment.finding, ["yes" if is_found else "NO", title, " " + spread(ratios(before, after), "x")])

    def run(self) -> None:
        print()
        print_row("Remedies", ["is found", "remedy", "times as fast"])
        speed = {"STEPS_IN_A_US": NATIVE.run([str(self.programs / "ailments"), "computing"])[1].split()[0]}
        for ailment in AILMENTS:
            try:
                with cpu_quota() if "quota" in ailment.remedies else contextlib.nullcontext(()) as prefix:
                    self.compare(ailment, prefix, speed)
            except (OSError, RuntimeError) as error:
                # A quota and a real-time thread need privileges.
                print_row(ailment.finding, [f"skipped: {error}"])
