#pragma once

// One row of a profile.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/profile/units.hpp"

namespace mutrace {

/// Lengths in bins of a quarter of a doubling. Each bin keeps its sum, and so its mean.
class Histogram {
 public:
  struct Bin {
    std::uint64_t count = 0;
    Nanoseconds total{};
  };

  void add(std::uint64_t count, Nanoseconds total);
  void add(const Histogram& other);
  [[nodiscard]] Nanoseconds quantile(double fraction) const;
  [[nodiscard]] const std::map<int, Bin>& bins() const { return bins_; }

 private:
  std::map<int, Bin> bins_;
};

struct Waiter {
  StackId stack{};
  std::uint64_t count = 0;
  Nanoseconds wait{};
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
};

struct Trier {
  StackId stack{};
  std::uint64_t failed = 0;
  /// At the same call.
  std::uint64_t succeeded = 0;
};

/// Waiting that a lock's holders caused while they themselves waited for another.
struct Link {
  LockId lock{};
  Nanoseconds wait{};
};

struct Misuse {
  enum class Kind { unlock_of_free, unlock_by_other, destroy_of_held };
  Kind kind{};
  StackId stack{};
  std::uint64_t count = 0;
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

/// What only condition variables, semaphores and barriers have.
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

/// One lock, or all unnamed locks of one origin. Also a condition variable, semaphore or barrier,
/// whose `acquired` counts calls, and `contended` those that slept and did not time out.
struct Lock {
  enum class Kind { mutex, rwlock, spinlock, custom, condition, semaphore, barrier };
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
    std::string name;
    std::uint64_t address = 0;
    Nanoseconds wait{};
  };

  /// In order of first appearance.
  std::uint64_t id = 0;
  std::string name;
  Naming naming{};
  /// For a variable: the source file that defines it, if known.
  std::string defined_in;
  Kind kind{};
  Variety variety{};
  Protocol protocol{};
  bool robust = false;
  bool process_shared = false;
  bool real_time_use = false;
  bool normal_use = false;
  /// Of the first instance.
  std::uint64_t address = 0;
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
  Histogram waits;
  Histogram holds;
  Series over_time;
  Wakes wakes;

  std::vector<Waiter> waiters;
  std::vector<ThreadWaits> waits_by_thread;
  std::vector<Holder> holders;
  std::vector<Trier> triers;
  std::vector<Link> holders_waited_for;
  std::vector<Misuse> misuse;
  /// Of several instances, the one waited for most.
  std::optional<Member> hottest;

  [[nodiscard]] bool is_lock() const { return kind < Kind::condition; }
  [[nodiscard]] std::uint64_t acquired() const { return exclusive.acquired + shared.acquired; }
  [[nodiscard]] std::uint64_t contended() const { return exclusive.contended + shared.contended; }
  [[nodiscard]] std::uint64_t wait_count() const { return contended() + timeouts + open_waits; }
  [[nodiscard]] Nanoseconds wait() const { return exclusive.wait + shared.wait; }
  [[nodiscard]] Nanoseconds wait_max() const {
    return std::max(exclusive.wait_max, shared.wait_max);
  }
  [[nodiscard]] Nanoseconds hold() const { return exclusive.hold + shared.hold; }
  [[nodiscard]] Nanoseconds hold_max() const {
    return std::max(exclusive.hold_max, shared.hold_max);
  }
};

}  // namespace mutrace
