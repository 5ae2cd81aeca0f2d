// readers LOCKS INSIDE OUTSIDE: two threads read under one of some rwlocks, with that many steps of
// work inside and outside.

#include "tests/programs/scenario.hpp"

struct alignas(128) Shelf {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
};
std::array<Shelf, 64> shelves;

static std::uint64_t stirred(std::uint64_t state, long steps) {
  for (; steps >= 0; --steps) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
  }
  return state;
}

int main(int argc, char** argv) {
  arguments.assign(argv + 1, argv + argc);
  in_threads(2, [locks = number_argument(0), in = number_argument(1), out = number_argument(2)] {
    std::uint64_t state = gettid();
    for (long left = 400'000'000 / (in + out + 30); left > 0; --left) {
      pthread_rwlock_t& lock = shelves.at(state % locks).lock;
      pthread_rwlock_rdlock(&lock);
      state = stirred(state, in);
      pthread_rwlock_unlock(&lock);
      state = stirred(state, out);
    }
  });
}
