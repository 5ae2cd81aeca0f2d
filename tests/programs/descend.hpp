#pragma once

// Very many different stacks, for the tests and the benchmarks.

inline void (*at_the_bottom)() = nullptr;

/// Each base-4 digit of `path` picks one of four calls, so each path is another stack.
[[gnu::noinline]] inline void descend(long path, int depth) {
  static volatile int way = 0;
  if (depth == 0) {
    at_the_bottom();
    way = 4;
  } else if (path % 4 == 0) {
    descend(path / 4, depth - 1);
    way = 0;
  } else if (path % 4 == 1) {
    descend(path / 4, depth - 1);
    way = 1;
  } else if (path % 4 == 2) {
    descend(path / 4, depth - 1);
    way = 2;
  } else {
    descend(path / 4, depth - 1);
    way = way + 3;
  }
}
