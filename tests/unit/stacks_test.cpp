#include "preload/unwind/stacks.hpp"
#include "preload/base/real.hpp"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <gnu/lib-names.h>
#include <gtest/gtest.h>
#include <search.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>
#include <vector>

#include "preload/state/process.hpp"

namespace mutrace {
namespace {

using Addresses = std::vector<std::uintptr_t>;

/// The plain name may be a sanitizer's, which adds a frame.
const auto glibc_backtrace =
    reinterpret_cast<decltype(&backtrace)>(dlsym(dlopen(LIBC_SO, RTLD_LAZY), "backtrace"));

struct Walker {
  StackTaker taker;
  Slab slab;
  StackBounds bounds{};
  int compared = 0;
};
thread_local Walker* walker = nullptr;

/// Compares from its own caller on. An interrupted frame's address is no return address, hence the
/// tolerance of one.
[[gnu::noinline]] void compare_with_backtrace() {
  const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  const auto frames = frames_of(walker->taker.take(caller, walker->bounds, walker->slab));
  std::array<void*, 200> buffer{};
  const int depth = glibc_backtrace(buffer.data(), buffer.size());
  Addresses expected(reinterpret_cast<std::uintptr_t*>(buffer.data()),
                     reinterpret_cast<std::uintptr_t*>(buffer.data() + depth));
  expected.erase(expected.begin(), std::ranges::find(expected, caller));
  std::erase(expected, 0);
#if defined(__aarch64__)
  // The kernel's code for the return from a handler gets no frame of ours.
  std::erase_if(expected, [](std::uintptr_t address) {
    return *reinterpret_cast<const std::uint32_t*>(address) == 0xd280'1168;
  });
#endif
  Addresses found;
  for (const layout::Frame frame : frames) {
    if (!found.empty() || frame.address() + 1 == caller) found.push_back(frame.address() + 1);
  }
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    ASSERT_LE(found[i] - expected[i], 1) << "frame " << i;
  ++walker->compared;
}

void descend(std::uint64_t path);

void keep(const volatile void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

[[gnu::noinline]] void plain_frame(std::uint64_t path) {
  descend(path);
  keep(nullptr);
}

/// The same size as plain_frame, so that only the return addresses tell the two apart.
[[gnu::noinline]] void twin_frame(std::uint64_t path) {
  descend(path);
  keep(&walker);
}

[[gnu::noinline]] void variable_frame(std::uint64_t path) {
  const void* const memory = alloca(16 + path % 7 * 16);
  descend(path);
  keep(memory);
}

[[gnu::noinline]] void realigned_frame(std::uint64_t path) {
  alignas(128) const std::array<char, 128> aligned{};
  const void* const memory = alloca(16 + path % 3 * 16);
  keep(&aligned);
  descend(path);
  keep(memory);
}

[[gnu::noinline]] void library_frame(std::uint64_t path) {
  std::size_t one = 1;
  lfind(&path, &path, &one, sizeof path, [](const void* first, const void*) {
    descend(*static_cast<const std::uint64_t*>(first));
    return 0;
  });
}

[[gnu::noinline]] void descend(std::uint64_t path) {
  constexpr std::array kFrames{plain_frame, twin_frame, variable_frame, realigned_frame,
                               library_frame};
  if (path == 0) {
    compare_with_backtrace();
  } else {
    kFrames[path % kFrames.size()](path / kFrames.size());
  }
  keep(nullptr);
}

class Stacks : public ::testing::Test {
 protected:
  void SetUp() override {
    this_process = {};
    image.most_frames = 200;
    ASSERT_TRUE(create_recording(64 << 20, getpid(), {}));
  }

  /// Few enough paths that most walks are answered from a trail.
  static void walk_random_paths(unsigned seed, bool knows_bounds) {
    Walker own;
    walker = &own;
    if (knows_bounds) own.bounds = {0, reinterpret_cast<std::uintptr_t>(&own)};
    std::mt19937_64 random(seed);
    for (int i = 0; i < 1500; ++i) descend(i % 10 == 0 ? random() % 1'000'000 : random() % 60);
    EXPECT_EQ(own.compared, 1500);
    walker = nullptr;
  }
};

TEST_F(Stacks, MatchBacktraceThroughEveryKindOfFrame) {
  walk_random_paths(1, true);
  walk_random_paths(2, false);
}

TEST_F(Stacks, MatchBacktraceWhereOnePlaceHasThousands) {
  Walker own;
  walker = &own;
  own.bounds = {0, reinterpret_cast<std::uintptr_t>(&own)};
  std::mt19937_64 random(1);
  for (int i = 0; i < 6000; ++i) {
    // Only the first two kinds of frame, which have one size.
    std::uint64_t path = 1;
    for (int depth = 0; depth < 11; ++depth) path = path * 5 + random() % 2;
    descend(path);
  }
  EXPECT_EQ(own.compared, 6000);
  walker = nullptr;
}

TEST_F(Stacks, MatchBacktraceInRacingThreads) {
  // As the library does when it is loaded.
  RealSymbol::resolve();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) threads.emplace_back(walk_random_paths, seed, true);
}

TEST_F(Stacks, MatchBacktraceThroughASignalFrame) {
  Walker own;
  walker = &own;
  std::signal(SIGUSR1, [](int) { descend(7); });
  for (int i = 0; i < 3; ++i) raise(SIGUSR1);
  EXPECT_EQ(own.compared, 3);
  walker = nullptr;
}

std::array<void* volatile, 2> return_addresses;
StackRef sample;

/// It makes no frame, so on AArch64 its return address is in a register only.
[[gnu::noinline]] void spin_until_sampled() {
  return_addresses[0] = __builtin_return_address(0);
  while (return_addresses[0] != nullptr && !sample) keep(&sample);
}

[[gnu::noinline]] void call_spinner() {
  return_addresses[1] = __builtin_return_address(0);
  spin_until_sampled();
  keep(nullptr);
}

TEST_F(Stacks, GoOnThroughALeafThatASignalHasInterrupted) {
  Walker own;
  walker = &own;
  sample = {};
  return_addresses[0] = nullptr;
  std::signal(SIGALRM, [](int) {
    if (return_addresses[0] == nullptr || sample) return;
    sample = walker->taker.take(0, walker->bounds, walker->slab);
  });
  ualarm(1000, 1000);
  call_spinner();
  ualarm(0, 0);
  const auto frames = frames_of(sample);
  ASSERT_GT(frames.size(), 3);
  // A sanitizer makes the leaf call functions of its own, where the signal may find it.
  const auto is_return = [&](std::size_t frame, std::size_t which) {
    return frames[frame].address() + 1 == reinterpret_cast<std::uintptr_t>(return_addresses[which]);
  };
  std::size_t caller = 1;
  while (caller + 2 < frames.size() && !is_return(caller, 0)) ++caller;
  EXPECT_TRUE(is_return(caller, 0));
  EXPECT_TRUE(is_return(caller + 1, 1));
  walker = nullptr;
}

}  // namespace
}  // namespace mutrace
