#pragma once

// The entries of a row's lists.

#include <string>
#include <vector>

#include "preload/common/kinds.hpp"
#include "report/model/fields.hpp"
#include "report/model/histogram.hpp"

namespace mutrace {

struct Waiter {
  StackId stack{};
  std::uint64_t count = 0;
  Nanoseconds wait{};
  /// Of a sleep: the part that a lock's row has too.
  Nanoseconds ranked{};
  /// And the part after which its thread did what the taker of a lock does.
  Nanoseconds like_taker{};

  [[nodiscard]] Nanoseconds unranked() const { return less(wait, ranked); }

  static void fields(auto&& io, auto&... waiter) {
    io({"stack", kRequired | kIdentifies}, waiter.stack...);
    io({"count", kRequired | kAdds}, waiter.count...);
    io({"wait_ns", kRequired | kWeighs}, waiter.wait...);
    io({"ranked_ns", kIfSet | kAdds}, waiter.ranked...);
    io({"like_taker_ns", kIfSet | kAdds}, waiter.like_taker...);
  }
};

/// One thread's part of a Waiter, in one mode.
struct ThreadWaits {
  ThreadId thread{};
  StackId stack{};
  bool shared = false;
  /// Those that are neither contended acquisitions nor timeouts are still open.
  std::uint64_t count = 0;
  std::uint64_t contended = 0;
  std::uint64_t timeouts = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};

  static void fields(auto&& io, auto&... waits) {
    io({"thread", kRequired | kIdentifies}, waits.thread...);
    io({"stack", kRequired | kIdentifies}, waits.stack...);
    io({"shared", kIfSet | kIdentifies}, waits.shared...);
    io({"count", kRequired | kAdds}, waits.count...);
    io({"contended", kAdds}, waits.contended...);
    io({"timeouts", kIfSet | kAdds}, waits.timeouts...);
    io({"wait_ns", kRequired | kWeighs}, waits.wait...);
    io({"wait_max_ns", kLargest}, waits.wait_max...);
  }
};

/// The same for sleep. It describes its thread, since the profile lists only those that waited.
struct ThreadSleeps {
  std::int32_t tid = 0;
  std::string name;
  Nanoseconds life{};
  StackId stack{};
  std::uint64_t count = 0;
  std::uint64_t woken = 0;
  std::uint64_t timeouts = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};
  bool shared = false;
  Nanoseconds like_taker{};

  static void fields(auto&& io, auto&... sleeps) {
    io({"tid", kIdentifies}, sleeps.tid...);
    io({"name", kIdentifies}, sleeps.name...);
    io({"life_ns", kIdentifies}, sleeps.life...);
    io({"stack", kRequired | kIdentifies}, sleeps.stack...);
    io({"shared", kIfSet | kIdentifies}, sleeps.shared...);
    io({"count", kAdds}, sleeps.count...);
    io({"woken", kAdds}, sleeps.woken...);
    io({"timeouts", kIfSet | kAdds}, sleeps.timeouts...);
    io({"wait_ns", kRequired | kWeighs}, sleeps.wait...);
    io({"wait_max_ns", kLargest}, sleeps.wait_max...);
    io({"like_taker_ns", kIfSet | kAdds}, sleeps.like_taker...);
  }
};

/// The sleep at `stack` that was ended by threads that had slept themselves, and where they had.
struct Woken {
  StackId stack{};
  StackId waker_slept_at{};
  std::uint64_t count = 0;
  Nanoseconds wait{};
  /// The sleeper's, or zero if it is not known.
  std::int32_t tid = 0;

  static void fields(auto&& io, auto&... woken) {
    io({"stack", kRequired | kIdentifies}, woken.stack...);
    io({"waker_slept_at", kRequired | kIdentifies}, woken.waker_slept_at...);
    io({"tid", kIfSet | kIdentifies}, woken.tid...);
    io({"count", kAdds}, woken.count...);
    io({"wait_ns", kRequired | kWeighs}, woken.wait...);
  }
};

/// Waiting by the number of the Profile::step in which it happened. Empty steps are left out.
using Series = boost::container::flat_map<std::uint32_t, Nanoseconds>;

struct Holder {
  /// At release.
  StackId stack{};
  StackId acquired_at{};
  std::uint64_t count = 0;
  /// The waiting that these holds caused.
  Nanoseconds wait{};
  /// Of all holds begun at `acquired_at`, waited for or not.
  Nanoseconds mean_hold{};

  static void fields(auto&& io, auto&... holder) {
    io({"stack", kRequired | kIdentifies}, holder.stack...);
    io({"acquired_at", kRequired | kIdentifies}, holder.acquired_at...);
    io({"count", kRequired | kAdds}, holder.count...);
    io({"wait_ns", kRequired | kWeighs}, holder.wait...);
    io({"mean_hold_ns", kMean}, holder.mean_hold...);
  }
};

/// The waiting during which a sampled lock named one thread as its holder, or that another process
/// has caused or ended.
struct HoldingThread {
  std::int32_t tid = 0;
  std::string name;
  Nanoseconds wait{};
  bool is_process = false;

  static void fields(auto&& io, auto&... thread) {
    io({"tid", kIdentifies}, thread.tid...);
    io({"is_process", kIfSet | kIdentifies}, thread.is_process...);
    io({"name", kIdentifies}, thread.name...);
    io({"wait_ns", kRequired | kWeighs}, thread.wait...);
  }
};

/// The waiting during which holders were doing one thing at one stack. It comes from samples.
struct Inside {
  enum class State { running, blocked, preempted };

  StackId stack{};
  Activity activity{};
  /// The system call, or the name of the lock that the holder waited for. Empty if unknown.
  std::string detail;
  /// Where the holder was is not known, and `stack` is where it had taken the lock.
  bool unplaced = false;
  Nanoseconds wait{};
  /// `stack` has the latest calls that the holder had made: it was in the innermost, or in the code
  /// after that. A first frame at the start of its function only says what was called.
  bool in_or_after = false;

  [[nodiscard]] State state() const {
    return activity <= Activity::running    ? State::running
           : activity < Activity::preempted ? State::blocked
                                            : State::preempted;
  }

  static void fields(auto&& io, auto&... inside) {
    io({"stack", kRequired | kIdentifies}, inside.stack...);
    io({"state", kDerived}, inside.state()...);
    io({"activity", kRequired | kIdentifies}, inside.activity...);
    io({"detail", kIfSet | kIdentifies}, inside.detail...);
    io({"unplaced", kIfSet | kIdentifies}, inside.unplaced...);
    io({"in_or_after", kIfSet | kIdentifies}, inside.in_or_after...);
    io({"wait_ns", kRequired | kWeighs}, inside.wait...);
  }
};

/// The CPU time of the calls that took a lock at one stack without a wait, and of their releases.
/// It comes from samples.
struct Caller {
  StackId stack{};
  std::uint64_t count = 0;
  Nanoseconds cpu{};

  static void fields(auto&& io, auto&... caller) {
    io({"stack", kRequired | kIdentifies}, caller.stack...);
    io({"count", kAdds}, caller.count...);
    io({"cpu_ns", kRequired | kWeighs}, caller.cpu...);
  }
};

/// Fewer failed tries than this are no spinning.
inline constexpr std::uint64_t kManyFailedTries = 1000;

/// The tries that failed at one stack.
struct Tries {
  StackId stack{};
  std::uint64_t failed = 0;
  /// At the same call.
  std::uint64_t succeeded = 0;

  static void fields(auto&& io, auto&... tries) {
    io({"stack", kRequired | kIdentifies}, tries.stack...);
    io({"failed", kWeighs}, tries.failed...);
    io({"succeeded", kAdds}, tries.succeeded...);
  }
};

/// Waiting that a lock's holders caused while they themselves waited for another.
struct Link {
  LockId lock{};
  Nanoseconds wait{};
  /// Among that lock's paths, the one with most of it.
  std::uint32_t path = 0;

  static void fields(auto&& io, auto&... link) {
    io({"lock", kRequired | kIdentifies}, link.lock...);
    io({"wait_ns", kWeighs}, link.wait...);
    io({"path", kIfSet}, link.path...);
  }
};

struct Misuse {
  MisuseKind kind{};
  StackId stack{};
  std::uint64_t count = 0;

  static void fields(auto&& io, auto&... misuse) {
    io({"kind", kRequired | kIdentifies}, misuse.kind...);
    io({"stack", kRequired | kIdentifies}, misuse.stack...);
    io({"count", kWeighs}, misuse.count...);
  }
};

Nanoseconds total_wait(const auto& items) {
  Nanoseconds total{};
  for (const auto& item : items) total += item.wait;
  return total;
}

}  // namespace mutrace
