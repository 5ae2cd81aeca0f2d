"""Measures mutrace's cost, distortion and accuracy. docs/overhead.md explains the tables."""

import argparse
import tempfile
from pathlib import Path

from accuracy import Accuracy
from footprint import Footprint
from measure import adopt_orphans
from overhead import Overhead
from remedies import Remedies

OF_OVERHEAD = ("programs", "contended", "distortion", "calls", "settings", "starts", "peers", "instructions")
OF_FOOTPRINT = ("sampler", "scale", "reporter", "soak")
PARTS = (*OF_OVERHEAD, *OF_FOOTPRINT, "accuracy", "remedies")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("libraries", nargs="*", type=Path, help="other preloads to compare with under contention")
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    parser.add_argument("--seconds", type=float, default=120, help="the most to spend on a real program (default 120)")
    parser.add_argument("--runs", type=int, default=6, help="of each case of accuracy (default 6)")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    arguments = parser.parse_args()
    for library in arguments.libraries:
        if not library.is_file():
            parser.error(f"{library} is no file")
    adopt_orphans()
    with tempfile.TemporaryDirectory(prefix="mutrace-bench-") as name:
        scratch = Path(name)
        overhead = Overhead(arguments.build, scratch, arguments.libraries, arguments.seconds)
        footprint = Footprint(arguments.build, scratch)
        for part in arguments.only or PARTS:
            if part == "accuracy":
                Accuracy(footprint.command, footprint.ours, footprint.programs, scratch, arguments.runs).run()
            elif part == "remedies":
                Remedies(footprint.command, footprint.programs, scratch).run()
            else:
                getattr(overhead if part in OF_OVERHEAD else footprint, part)()


if __name__ == "__main__":
    main()
