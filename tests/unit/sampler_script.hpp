#pragma once

// Plays threads and their mutexes to the whole sampler, and makes a profile of what it found.

#include <gmock/gmock.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "preload/common/populate.hpp"
#include "report/sampler/looks.hpp"
#include "report/stages/stages.hpp"
#include "tests/unit/scripted_kernel.hpp"

namespace mutrace::test {

using namespace std::chrono_literals;

/// A function for a scripted stack, which no other is folded into.
#define PLACE(name) \
  [[gnu::noinline]] inline void name() { asm volatile("" : : "r"(#name)); }
PLACE(serve)
PLACE(post_entry)
PLACE(ask_backend)
PLACE(take_a_nap)

class SamplerScript : public ::testing::Test {
 protected:
  using Actor = ScriptedKernel::Thread;
  using Length = Kernel::Length;

  void SetUp() override {
#if !defined(__x86_64__)
    GTEST_SKIP() << "the scripted stacks are those of x86-64";
#endif
    header().tag = layout::Tag::of_this_build();
    header().capacity = arena_.size();
    header().used.store(sizeof(layout::Header));
    header().process = {
        .pid = kernel.pid, .started = kernel.read_clocks(), .cpus = 2, .is_attached = 1};
    header().sampling.wanted_since = header().process.started.ticks;
  }

  static void give(pthread_mutex_t& mutex, const Actor* owner) {
    mutex.__data.__lock = owner != nullptr ? 2 : 0;
    mutex.__data.__nusers = owner != nullptr ? 1 : 0;
    mutex.__data.__owner = owner != nullptr ? owner->tid : 0;
  }
  static void wait_for(Actor& actor, pthread_mutex_t& mutex) {
    actor.sleep("pthread_mutex_lock", SYS_futex,
                {reinterpret_cast<std::uint64_t>(&mutex), FUTEX_WAIT_PRIVATE}, {post_entry, serve});
  }
  static void poll(Actor& actor) { actor.sleep("ppoll", SYS_ppoll, {}, {ask_backend, serve}); }
  static void nap(Actor& actor) {
    actor.sleep("clock_nanosleep", SYS_clock_nanosleep, {}, {take_a_nap, serve});
  }

  Snapshot snapshot_after(Length length) {
    settings_.set(settings::Id::no_timers, "1");
    Rounds rounds(kernel, arena_, header().process, settings_, files_);
    kernel.sleep_for({});
    if (header().process.is_attached != 0) rounds.take_census();
    Looks looks(kernel, rounds, settings_.number(settings::Id::sample_rate));
    for (Length paid = kernel.own_cpu_time(); kernel.elapsed() < length;) {
      const Length rest = looks.step(1, paid);
      kernel.sleep_for(std::min(rest, length - kernel.elapsed()));
    }
    rounds.finish();
    const ClockReading end = kernel.read_clocks();
    return take_snapshot(arena_, {end.ticks, {end, 0}});
  }

  Report watch(Length length) {
    Symbolizer symbolizer("/", files_, {});
    return report_on(snapshot_after(length), symbolizer, settings_, std::nullopt);
  }

  /// How many threads waited, on average.
  static double waiters_in(const Report& profile) {
    return share_of(profile.wait(), profile.runtime);
  }

  /// Of the first lock's waiting.
  static double share(const Report& profile, Activity activity, const std::string& function = "") {
    Nanoseconds total{};
    for (const Inside& inside : profile.locks.at(0).inside) {
      if (inside.activity == activity &&
          functions(profile, inside.stack).find(function) != std::string::npos)
        total += inside.wait;
    }
    return share_of(total, profile.locks[0].wait());
  }

  static std::string functions(const Report& profile, StackId stack) {
    std::string names;
    for (const FrameId frame : profile[stack]) names += profile[frame].function + ";";
    return names;
  }

  layout::Header& header() { return *reinterpret_cast<layout::Header*>(arena_.data()); }

  /// A record in the arena, as the recorder would make one.
  template <typename T>
  std::pair<layout::Ref<T>, T&> make() {
    const std::uint64_t offset = layout::round_up(header().used.load(), layout::kCacheLine);
    header().used.store(offset + sizeof(T));
    return {layout::Ref<T>::at(offset), *reinterpret_cast<T*>(&arena_[offset])};
  }

  ScriptedKernel kernel;

 private:
  struct alignas(layout::kCacheLine) Line {
    std::array<std::byte, layout::kCacheLine> zeros;
  };
  std::vector<Line> room_{(8 << 20) / sizeof(Line)};
  std::span<std::byte> arena_ = std::as_writable_bytes(std::span(room_));
  settings::Values settings_;
  ModuleFiles files_{getpid()};
};

}  // namespace mutrace::test
