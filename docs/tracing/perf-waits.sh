#!/usr/bin/env bash
# Records a command with perf, and prints its waits of at least so many microseconds with their
# stacks, and then a histogram of those waits. Give 0 for all. The stacks need no frame pointers.
#
#     sudo ./perf-waits.sh /usr/local/lib/libmutrace.so 1000 ./program
set -euo pipefail
if (($# < 3)); then
  echo "usage: $0 LIBRARY MICROSECONDS PROGRAM..." >&2
  exit 2
fi
library=$(realpath "$1")
least_ns=$(($2 * 1000))
shift 2

perf buildid-cache --add "$library"
perf probe --quiet --exec "$library" --add sdt_mutrace:wait_end
trap 'perf probe --quiet --del sdt_mutrace:wait_end' EXIT
# perf counts the arguments from 1, so the time waited is arg3.
perf record --quiet --clockid CLOCK_MONOTONIC --call-graph dwarf --output waits.perf \
  --event sdt_mutrace:wait_end --filter "arg3 >= $least_ns" -- env LD_PRELOAD="$library" "$@"

perf script --input waits.perf --no-inline --fields comm,tid,time,trace,ip,sym | awk '
  !/mutrace::/
  match($0, /arg3=[0-9]+/) {
    bound = 1
    while (bound * 1000 <= substr($0, RSTART + 5, RLENGTH - 5) + 0) bound *= 2
    waits[bound]++
  }
  END { for (bound = 1; bound < 2^31; bound *= 2) if (bound in waits) printf "under %10d us: %d\n", bound, waits[bound] }'
