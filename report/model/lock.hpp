#pragma once

// One row of a profile.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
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

  [[nodiscard]] Nanoseconds unranked() const { return less(wait, ranked); }

  static void fields(auto&& io, auto&... waiter) {
    io({"stack", kRequired | kIdentifies}, waiter.stack...);
    io({"count", kRequired | kAdds}, waiter.count...);
    io({"wait_ns", kRequired | kWeighs}, waiter.wait...);
    io({"ranked_ns", kIfSet | kAdds}, waiter.ranked...);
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
  }
};

/// The sleep at `stack` that was ended by threads that had slept themselves, and where they had.
struct Woken {
  StackId stack{};
  StackId waker_slept_at{};
  std::uint64_t count = 0;
  Nanoseconds wait{};

  static void fields(auto&& io, auto&... woken) {
    io({"stack", kRequired | kIdentifies}, woken.stack...);
    io({"waker_slept_at", kRequired | kIdentifies}, woken.waker_slept_at...);
    io({"count", kAdds}, woken.count...);
    io({"wait_ns", kRequired | kWeighs}, woken.wait...);
  }
};

/// Waiting by the number of the Profile::step in which it happened. Empty steps are left out.
using Series = std::map<std::uint32_t, Nanoseconds>;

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

/// The waiting during which a sampled lock named one thread as its holder.
struct HoldingThread {
  std::int32_t tid = 0;
  std::string name;
  Nanoseconds wait{};

  static void fields(auto&& io, auto&... thread) {
    io({"tid", kIdentifies}, thread.tid...);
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

template <typename T>
Nanoseconds total_wait(const std::vector<T>& items) {
  Nanoseconds total{};
  for (const T& item : items) total += item.wait;
  return total;
}

/// The figures of one mode, exclusive or shared.
struct Usage {
  std::uint64_t acquired = 0;
  std::uint64_t contended = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};
  Nanoseconds hold{};
  Nanoseconds hold_max{};
};

/// What only the kinds that are no locks have.
struct Wakes {
  std::uint64_t signals = 0;
  std::uint64_t broadcasts = 0;
  /// Signals that found nobody asleep.
  std::uint64_t unheard = 0;
  /// Sleeps begun beside another, and the spells with two or more sleepers.
  std::uint64_t crowded_waits = 0;
  Nanoseconds crowded{};
  Nanoseconds crowded_max{};
};

/// Where a static lock lies, as the module's file has it.
struct StaticPlace {
  std::string module;
  std::uint64_t offset = 0;

  static void fields(auto&& io, auto&... place) {
    io({"module", kRequired}, place.module...);
    io({"offset", kRequired}, place.offset...);
  }
};

/// Of a row's instances. These two tell whether they are evenly spaced, as in an array.
struct Addresses {
  /// It wraps.
  std::uint64_t sum = 0;
  std::uint64_t highest = 0;

  static void fields(auto&& io, auto&... addresses) {
    io({"sum", kAdds}, Hex{addresses.sum}...);
    io({"highest", kLargest}, Hex{addresses.highest}...);
  }
};

/// One lock, or the unnamed locks that one line makes. Also a condition variable, semaphore,
/// barrier or futex, whose `acquired` counts calls, `contended` those that slept and did not time
/// out, and whose `holders` are the wakers.
struct Lock {
  enum class Variety {
    plain,
    recursive,
    error_checking,
    adaptive,
    prefers_readers,
    prefers_writers,
    prefers_writers_nonrecursive
  };
  enum class Protocol { none, inherit, protect };
  enum class Naming { origin, variable, given };

  struct Member {
    /// That of a static one; `[17]` in an array on the heap; or empty.
    std::string name;
    std::uint64_t address = 0;
    Nanoseconds wait{};
    /// Zero if unknown.
    std::uint64_t waits = 0;
    std::optional<StaticPlace> static_place = {};

    static void fields(auto&& io, auto&... member) {
      io({"name"}, member.name...);
      io({"address"}, Hex{member.address}...);
      io({"wait_ns"}, member.wait...);
      io({"waits", kIfSet}, member.waits...);
      io({"static_place", kIfSet}, member.static_place...);
    }
  };

  /// In order of first appearance.
  std::uint64_t id = 0;
  std::string name;
  Naming naming{};
  /// For a variable: the source file that defines it, if known.
  std::string defined_in;
  Kind kind{};
  /// Such as `Rust's Mutex` or `malloc`, where the frames tell.
  std::string implementation;
  /// A futex that may or may not be a lock.
  bool is_unclear = false;
  Variety variety{};
  Protocol protocol{};
  bool robust = false;
  bool process_shared = false;
  bool real_time_use = false;
  bool normal_use = false;
  /// Of the first instance.
  std::uint64_t address = 0;
  std::optional<StaticPlace> static_place;
  std::optional<Addresses> addresses;
  StackId origin{};
  bool origin_is_init = false;
  std::uint64_t instances = 0;
  std::uint64_t destroyed = 0;

  Usage exclusive;
  Usage shared;
  std::uint64_t owner_changes = 0;
  std::uint64_t failed_tries = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t open_waits = 0;
  std::uint64_t open_holds = 0;
  Nanoseconds wall{};
  bool wall_estimated = false;
  bool hold_estimated = false;
  /// The waiting comes from samples, which tell neither the number of waits nor their lengths.
  bool wait_estimated = false;
  /// No call shows when such a lock is taken without a wait.
  bool locked_unknown = false;
  bool hold_unknown = false;
  Histogram waits;
  Histogram holds;
  Series over_time;
  Wakes wakes;

  std::vector<Waiter> waiters;
  std::vector<ThreadWaits> waits_by_thread;
  std::vector<ThreadSleeps> sleeps_by_thread;
  std::vector<Woken> woken_by;
  std::vector<Holder> holders;
  std::vector<HoldingThread> holding_threads;
  std::vector<Inside> inside;
  std::uint64_t inside_samples = 0;
  std::vector<Tries> tries;
  std::vector<Link> holders_waited_for;
  std::vector<Misuse> misuse;
  /// Of several instances, the few that were waited for most.
  std::vector<Member> members;
  /// Of a lock with neither name nor init: some stacks that took it, which tell what it is one of.
  std::vector<StackId> taken_at;
  /// Of a row with several origin stacks: a row for each. They add up to it, so that it can be
  /// taken apart when more is known of the code. Whatever changes its figures must drop them.
  std::vector<Lock> paths;

  [[nodiscard]] std::optional<Member> hottest() const {
    return members.empty() ? std::nullopt : std::optional(members[0]);
  }
  [[nodiscard]] bool is_lock() const { return mutrace::is_lock(kind); }
  /// Only the sleep was seen, and analysis found out that it is a lock.
  [[nodiscard]] bool is_made_of_sleep() const {
    return is_lock() && (kind >= Kind::futex_lock || wait_estimated);
  }
  [[nodiscard]] bool owner_changes_unknown() const {
    return locked_unknown || hold_unknown || is_made_of_sleep();
  }
  [[nodiscard]] std::uint64_t acquired() const { return exclusive.acquired + shared.acquired; }
  [[nodiscard]] std::uint64_t contended() const { return exclusive.contended + shared.contended; }
  [[nodiscard]] std::uint64_t wait_count() const { return contended() + timeouts + open_waits; }
  [[nodiscard]] Nanoseconds wait() const { return exclusive.wait + shared.wait; }
  [[nodiscard]] Nanoseconds wait_max() const {
    return std::max(exclusive.wait_max, shared.wait_max);
  }
  /// Makes `inside` add up to the waiting.
  void fill_inside() {
    if (const Nanoseconds rest = less(wait(), total_wait(inside));
        rest > Nanoseconds{} && is_lock())
      inside.push_back({.wait = rest});
    for (Lock& path : paths) path.fill_inside();
  }
  [[nodiscard]] Nanoseconds hold() const { return exclusive.hold + shared.hold; }
  [[nodiscard]] Nanoseconds hold_max() const {
    return std::max(exclusive.hold_max, shared.hold_max);
  }

  static void fields(auto&& io, auto&... lock) {
    io({"id"}, lock.id...);
    io({"name", kRequired}, lock.name...);
    io({"named_by"}, lock.naming...);
    io({"defined_in", kIfSet}, lock.defined_in...);
    io({"kind"}, lock.kind...);
    io({"implementation", kIfSet | kAdds}, lock.implementation...);
    io({"address"}, Hex{lock.address}...);
    io({"static_place", kIfSet}, lock.static_place...);
    io({"addresses", kIfSet | kAdds}, lock.addresses...);
    io({"origin", kRequired}, lock.origin...);
    io({"origin_is_init"}, lock.origin_is_init...);
    io({"instances", kRequired | kAdds}, lock.instances...);
    io({"destroyed", kAdds}, lock.destroyed...);
    io({"real_time_use", kAdds}, lock.real_time_use...);
    io({"normal_use", kAdds}, lock.normal_use...);
    io({"failed_tries", kAdds}, lock.failed_tries...);
    io({"timeouts", kAdds}, lock.timeouts...);
    io({"open_waits", kAdds}, lock.open_waits...);
    if ((lock.is_lock() && ...)) {
      lock_fields(io, lock...);
    } else {
      sleeper_fields(io, lock...);
    }
    io({"wait_estimated", kAdds}, lock.wait_estimated...);
    io({"waited_wall_ns"}, lock.wall...);
    io({"waited_wall_estimated", kAdds}, lock.wall_estimated...);
    io({"over_time", kIfSet | kAdds}, lock.over_time...);
    io({"wait_median_ns", kDerived}, lock.waits.quantile(0.5)...);
    io({"wait_p99_ns", kDerived}, lock.waits.quantile(0.99)...);
    io({"wait_histogram", kAdds}, lock.waits...);
    io({"waiters", kRequired | kAdds}, lock.waiters...);
    // A lock that is made of sleep has these until its groups have been added up.
    io({"sleeps_by_thread", kIfSet | kAdds}, lock.sleeps_by_thread...);
    io({"members", kIfSet | kAdds}, lock.members...);
    io({"taken_at", kIfSet | kAdds}, lock.taken_at...);
    io({"paths", kIfSet}, lock.paths...);
  }

  static void lock_fields(auto& io, auto&... lock) {
    io({"variety"}, lock.variety...);
    io({"protocol"}, lock.protocol...);
    io({"robust"}, lock.robust...);
    io({"process_shared"}, lock.process_shared...);
    io({"locked", kRequired | kAdds}, lock.exclusive.acquired...);
    io({"read_locked", kAdds}, lock.shared.acquired...);
    io({"contended", kRequired | kAdds}, lock.exclusive.contended...);
    io({"read_contended", kAdds}, lock.shared.contended...);
    io({"owner_changes", kAdds}, lock.owner_changes...);
    io({"open_holds", kAdds}, lock.open_holds...);
    io({"read_wait_ns", kAdds}, lock.shared.wait...);
    io({"wait_ns", kRequired | kAdds}, OfBoth{lock.exclusive.wait, lock.shared.wait, true}...);
    io({"wait_max_ns"}, OfBoth{lock.exclusive.wait_max, lock.shared.wait_max}...);
    io({"read_wait_max_ns", kLargest}, lock.shared.wait_max...);
    io({"write_wait_max_ns", kLargest}, lock.exclusive.wait_max...);
    io({"locked_unknown", kIfSet | kAdds}, lock.locked_unknown...);
    io({"contended_unknown", kIfSet | kDerived}, lock.wait_estimated...);
    io({"owner_changes_unknown", kIfSet | kDerived}, lock.owner_changes_unknown()...);
    io({"hold_unknown", kIfSet | kAdds}, lock.hold_unknown...);
    io({"read_hold_ns", kAdds}, lock.shared.hold...);
    io({"hold_ns", kRequired | kAdds}, OfBoth{lock.exclusive.hold, lock.shared.hold, true}...);
    io({"hold_max_ns"}, OfBoth{lock.exclusive.hold_max, lock.shared.hold_max}...);
    io({"read_hold_max_ns", kLargest}, lock.shared.hold_max...);
    io({"write_hold_max_ns", kLargest}, lock.exclusive.hold_max...);
    io({"hold_estimated", kAdds}, lock.hold_estimated...);
    io({"hold_median_ns", kDerived}, lock.holds.quantile(0.5)...);
    io({"hold_p99_ns", kDerived}, lock.holds.quantile(0.99)...);
    io({"hold_histogram", kAdds}, lock.holds...);
    io({"holders", kRequired | kAdds}, lock.holders...);
    io({"holding_threads", kIfSet | kAdds}, lock.holding_threads...);
    io({"inside", kAdds}, lock.inside...);
    io({"inside_samples", kIfSet | kAdds}, lock.inside_samples...);
    io({"triers", kAdds}, lock.tries...);
    io({"holders_waited_for", kAdds}, lock.holders_waited_for...);
    io({"misuse", kAdds}, lock.misuse...);
    io({"hottest", kIfSet}, lock.hottest()...);
    io({"waits_by_thread", kIfSet | kAdds}, lock.waits_by_thread...);
  }

  static void sleeper_fields(auto& io, auto&... lock) {
    io({"wait_ns", kAdds}, lock.exclusive.wait...);
    io({"wait_max_ns", kLargest}, lock.exclusive.wait_max...);
    io({"waits", kAdds}, lock.exclusive.acquired...);
    io({"woken", kAdds}, lock.exclusive.contended...);
    io({"signals", kAdds}, lock.wakes.signals...);
    io({"unheard_signals", kAdds}, lock.wakes.unheard...);
    io({"broadcasts", kAdds}, lock.wakes.broadcasts...);
    io({"crowded_waits", kAdds}, lock.wakes.crowded_waits...);
    io({"crowded_ns", kAdds}, lock.wakes.crowded...);
    io({"crowded_max_ns", kLargest}, lock.wakes.crowded_max...);
    io({"unclear", kIfSet | kAdds}, lock.is_unclear...);
    io({"wakers", kIfSet | kAdds}, lock.holders...);
    io({"woken_by", kIfSet | kAdds}, lock.woken_by...);
    // Symbols may yet show that an unclear one is a lock.
    io({"inside", kIfSet | kAdds}, lock.inside...);
    io({"inside_samples", kIfSet | kAdds}, lock.inside_samples...);
  }
};

/// The row's paths, or the row itself if it has one origin.
template <typename Row>
std::span<Row> paths_of(Row& row) {
  return row.paths.empty() ? std::span<Row>(&row, 1) : std::span<Row>(row.paths);
}

}  // namespace mutrace
