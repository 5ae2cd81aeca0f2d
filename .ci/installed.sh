# shellcheck shell=bash
# Moves to a scratch directory with a fresh clone, and the example built outside that.

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
git clone --quiet "file://$checkout" clone
g++ -std=c++20 -O2 -g clone/docs/example/shop.cpp -o shop

# expect_reports PREFIX
expect_reports() {
  LD_PRELOAD=libmutrace.so ./shop 2>report
  grep 'Long holds: PriceList::refresh' report
  "$1/bin/mutrace" ./shop 2>report
  grep 'Long holds: PriceList::refresh' report
}
