#pragma once

// The rows of a profile: locks, and what threads sleep on.

#include <span>

#include "report/model/entries.hpp"

namespace mutrace {

/// The figures of one mode, exclusive or shared.
struct Usage {
  std::uint64_t acquired = 0;
  std::uint64_t contended = 0;
  Nanoseconds wait{};
  Nanoseconds wait_max{};
};

struct Held {
  Nanoseconds total{};
  Nanoseconds longest{};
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

/// What locks and sleep have in common. It is one object, or the unnamed ones that one line makes.
struct Row {
  enum class Naming { origin, variable, given };
  struct Member {
    /// That of a static one; `[17]` in an array on the heap; or empty.
    std::string name;
    std::uint64_t address = 0;
    Nanoseconds wait{};
    /// Zero if unknown.
    std::uint64_t waits = 0;
    std::optional<StaticPlace> static_place = {};
    /// Exclusively. Zero if unknown.
    Nanoseconds held{};

    static void fields(auto&& io, auto&... member) {
      io({"name"}, member.name...);
      io({"address"}, Hex{member.address}...);
      io({"wait_ns"}, member.wait...);
      io({"waits", kIfSet}, member.waits...);
      io({"static_place", kIfSet}, member.static_place...);
      io({"hold_ns", kIfSet}, member.held...);
    }
  };

  /// In order of first appearance.
  std::uint64_t id = 0;
  std::string name;
  /// For a variable: the source file that defines it, if known.
  std::string defined_in;
  /// Such as `Rust's Mutex` or `malloc`, where the frames tell.
  std::string implementation;
  /// Of the first instance.
  std::uint64_t address = 0;
  std::optional<StaticPlace> static_place;
  std::optional<Addresses> addresses;
  Naming naming{};
  StackId origin{};
  Kind kind{};
  bool origin_is_init = false;
  bool real_time_use = false;
  bool normal_use = false;
  /// Samples estimate the waiting, and tell neither the number of waits nor their lengths.
  Certainty waiting{};
  /// Unknown where no call shows that a lock is taken without a wait.
  Certainty counting{};
  std::uint64_t instances = 0;
  std::uint64_t destroyed = 0;

  Usage exclusive;
  Usage shared;
  std::uint64_t failed_tries = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t open_waits = 0;
  /// The time with at least one waiter.
  Time wall;
  Histogram waits;
  Series over_time;
  std::vector<Waiter> waiters;
  std::vector<Inside> inside;
  std::uint64_t inside_samples = 0;
  /// Of several instances, the few that were waited for most.
  std::vector<Member> members;
  /// Of a row with neither name nor init: some stacks that took it, which tell what it is one of.
  std::vector<StackId> taken_at;
  std::vector<HoldingThread> holding_threads;
  /// Of one in shared memory: the same in each process that has it, or has its first instance.
  std::string shared_id;
  /// The holds or wakes that other processes had to wait for. That is in none of its figures.
  std::vector<Holder> kept_waiting;

  [[nodiscard]] bool is_lock() const { return mutrace::is_lock(kind); }
  [[nodiscard]] bool is_sampled() const { return waiting != Certainty::exact; }
  /// The kernel names the process that holds it, and no thread.
  [[nodiscard]] bool is_the_kernels() const {
    return kind == Kind::file_lock || kind == Kind::sysv_lock;
  }
  /// The part of its waiting that is known to be the doing of other processes.
  [[nodiscard]] Nanoseconds wait_for_processes() const {
    Nanoseconds total{};
    for (const HoldingThread& holder : holding_threads)
      total += holder.is_process ? holder.wait : Nanoseconds{};
    return total;
  }
  /// One of its counts of events, which samples cannot tell.
  [[nodiscard]] Count count_of(std::uint64_t events) const {
    return {events, is_sampled() ? Certainty::unknown : Certainty::exact};
  }
  /// Of sleep: the calls, and those of them that slept and did not time out.
  [[nodiscard]] Count acquired() const {
    return {exclusive.acquired + shared.acquired, std::max(counting, count_of(0).certainty)};
  }
  [[nodiscard]] Count contended() const { return count_of(exclusive.contended + shared.contended); }
  [[nodiscard]] Count wait_count() const { return count_of(contended() + timeouts + open_waits); }
  [[nodiscard]] Time wait() const { return {exclusive.wait + shared.wait, waiting}; }
  [[nodiscard]] Time wait_max() const {
    return {std::max(exclusive.wait_max, shared.wait_max), count_of(0).certainty};
  }

  static void fields(auto&& io, auto&... row) {
    io({"id"}, row.id...);
    io({"name", kRequired}, row.name...);
    io({"named_by"}, row.naming...);
    io({"defined_in", kIfSet}, row.defined_in...);
    io({"kind"}, row.kind...);
    io({"implementation", kIfSet | kAdds}, row.implementation...);
    io({"address"}, Hex{row.address}...);
    io({"static_place", kIfSet}, row.static_place...);
    io({"addresses", kIfSet | kAdds}, row.addresses...);
    io({"origin", kRequired}, row.origin...);
    io({"origin_is_init"}, row.origin_is_init...);
    io({"instances", kRequired | kAdds}, row.instances...);
    io({"destroyed", kAdds}, row.destroyed...);
    io({"real_time_use", kAdds}, row.real_time_use...);
    io({"normal_use", kAdds}, row.normal_use...);
    io({"failed_tries", kAdds}, row.failed_tries...);
    io({"timeouts", kAdds}, row.timeouts...);
    io({"open_waits", kAdds}, row.open_waits...);
    io({"wait_estimated", kAdds}, is_estimated(row.waiting)...);
    io({"waited_wall_ns"}, row.wall.length()...);
    io({"waited_wall_estimated", kAdds}, is_estimated(row.wall.certainty)...);
    io({"over_time", kIfSet | kAdds}, row.over_time...);
    io({"wait_median_ns", kDerived}, row.waits.quantile(0.5)...);
    io({"wait_p99_ns", kDerived}, row.waits.quantile(0.99)...);
    io({"wait_histogram", kAdds}, row.waits...);
    io({"waiters", kRequired | kAdds}, row.waiters...);
    io({"inside_samples", kIfSet | kAdds}, row.inside_samples...);
    io({"members", kIfSet | kAdds}, row.members...);
    io({"taken_at", kIfSet | kAdds}, row.taken_at...);
    io({"holding_threads", kIfSet | kAdds}, row.holding_threads...);
    io({"shared_id", kIfSet | kAdds}, row.shared_id...);
    io({"kept_waiting", kIfSet | kAdds}, row.kept_waiting...);
  }
};

struct Lock : Row {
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

  Variety variety{};
  Protocol protocol{};
  bool robust = false;
  bool process_shared = false;
  /// Of all its hold times.
  Certainty holding{};
  Held exclusive_hold;
  Held shared_hold;
  Histogram holds;
  std::uint64_t owner_changes = 0;
  std::uint64_t open_holds = 0;
  std::vector<ThreadWaits> waits_by_thread;
  std::vector<Holder> holders;
  std::vector<Tries> tries;
  std::vector<Link> holders_waited_for;
  std::vector<Misuse> misuse;
  /// Only where calls are so many that their holds are sampled.
  std::vector<Caller> callers;
  /// The most threads that have often made one of those calls on its instances.
  std::uint64_t calling_threads = 0;
  /// Only where the report shows the time in calls: an order by a hidden figure looks wrong.
  bool is_ranked_by_calls = false;

  /// Only the sleep was seen, and its frames or the user have said that it is a lock.
  [[nodiscard]] bool is_made_of_sleep() const {
    return is_lock() && (kind >= Kind::futex_lock || is_sampled());
  }
  [[nodiscard]] Count changes() const {
    const bool is_known = acquired().is_known() && hold().is_known() && !is_made_of_sleep() &&
                          wait_for_processes() == Nanoseconds{} && kept_waiting.empty();
    return {owner_changes, is_known ? Certainty::exact : Certainty::unknown};
  }
  [[nodiscard]] Time call_cpu() const {
    Nanoseconds total{};
    for (const Caller& caller : callers) total += caller.cpu;
    return {total, callers.empty() ? Certainty::unknown : Certainty::estimated};
  }
  /// What it is ranked by.
  [[nodiscard]] Nanoseconds cost() const {
    return std::max({wait().length(), total_wait(kept_waiting),
                     is_ranked_by_calls ? call_cpu().length() : Nanoseconds{}});
  }
  [[nodiscard]] Time hold() const { return {exclusive_hold.total + shared_hold.total, holding}; }
  [[nodiscard]] Time hold_max() const {
    return {std::max(exclusive_hold.longest, shared_hold.longest), holding};
  }
  /// A length that some of its holds were seen to have.
  [[nodiscard]] Time timed(Nanoseconds length) const {
    return {length, std::min(holding, Certainty::estimated)};
  }
  [[nodiscard]] std::optional<Member> hottest() const {
    return members.empty() ? std::nullopt : std::optional(members[0]);
  }
  /// Whether anything is known of what its holders were doing.
  [[nodiscard]] bool knows_inside() const {
    return std::ranges::any_of(inside, [](const Inside& each) {
      return each.activity != Activity::unsampled && each.wait > Nanoseconds{};
    });
  }
  /// Makes `inside` add up to the waiting.
  void fill_inside() {
    if (const Nanoseconds rest = less(wait(), total_wait(inside));
        rest > Nanoseconds{} && is_lock())
      inside.push_back({.wait = rest});
  }

  static void fields(auto&& io, auto&... lock) {
    Row::fields(io, lock...);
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
    io({"locked_unknown", kIfSet | kAdds}, is_unknown(lock.counting)...);
    io({"contended_unknown", kIfSet | kDerived}, !lock.contended().is_known()...);
    io({"owner_changes_unknown", kIfSet | kDerived}, !lock.changes().is_known()...);
    io({"hold_unknown", kIfSet | kAdds}, is_unknown(lock.holding)...);
    io({"read_hold_ns", kAdds}, lock.shared_hold.total...);
    io({"hold_ns", kRequired | kAdds},
       OfBoth{lock.exclusive_hold.total, lock.shared_hold.total, true}...);
    io({"hold_max_ns"}, OfBoth{lock.exclusive_hold.longest, lock.shared_hold.longest}...);
    io({"read_hold_max_ns", kLargest}, lock.shared_hold.longest...);
    io({"write_hold_max_ns", kLargest}, lock.exclusive_hold.longest...);
    io({"hold_estimated", kAdds}, is_estimated(lock.holding)...);
    io({"hold_median_ns", kDerived}, lock.holds.quantile(0.5)...);
    io({"hold_p99_ns", kDerived}, lock.holds.quantile(0.99)...);
    io({"hold_histogram", kAdds}, lock.holds...);
    io({"holders", kRequired | kAdds}, lock.holders...);
    io({"inside", kAdds}, lock.inside...);
    io({"triers", kAdds}, lock.tries...);
    io({"holders_waited_for", kAdds}, lock.holders_waited_for...);
    io({"misuse", kAdds}, lock.misuse...);
    io({"call_cpu_ns", kIfSet | kDerived}, Nanoseconds(lock.call_cpu())...);
    io({"callers", kIfSet | kAdds}, lock.callers...);
    io({"calling_threads", kIfSet | kLargest}, lock.calling_threads...);
    io({"waits_by_thread", kIfSet | kAdds}, lock.waits_by_thread...);
  }
};

/// How threads were sent to sleep and woken.
struct Waking {
  std::uint64_t signals = 0;
  std::uint64_t broadcasts = 0;
  /// Signals that found nobody asleep.
  std::uint64_t unheard = 0;
  /// Sleeps begun beside another, and the spells with two or more sleepers.
  std::uint64_t crowded_waits = 0;
  Nanoseconds crowded{};
  Nanoseconds crowded_max{};
  /// A futex that may or may not be a lock.
  bool is_unclear = false;
  std::vector<ThreadSleeps> sleeps_by_thread;
  std::vector<Woken> woken_by;

  static void fields(auto&& io, auto&... waking) {
    io({"signals", kAdds}, waking.signals...);
    io({"unheard_signals", kAdds}, waking.unheard...);
    io({"broadcasts", kAdds}, waking.broadcasts...);
    io({"crowded_waits", kAdds}, waking.crowded_waits...);
    io({"crowded_ns", kAdds}, waking.crowded...);
    io({"crowded_max_ns", kLargest}, waking.crowded_max...);
    io({"unclear", kIfSet | kAdds}, waking.is_unclear...);
    io({"sleeps_by_thread", kIfSet | kAdds}, waking.sleeps_by_thread...);
    io({"woken_by", kIfSet | kAdds}, waking.woken_by...);
  }
};

/// A condition variable, semaphore, barrier or futex, or another system call. It has one mode.
struct Sleep : Row, Waking {
  /// The stacks that ended the sleep.
  std::vector<Holder> wakers;

  static void fields(auto&& io, auto&... sleep) {
    Row::fields(io, sleep...);
    io({"wait_ns"}, sleep.exclusive.wait...);
    io({"wait_max_ns"}, sleep.exclusive.wait_max...);
    io({"waits"}, sleep.exclusive.acquired...);
    io({"woken"}, sleep.exclusive.contended...);
    Waking::fields(io, sleep...);
    io({"wakers", kIfSet}, sleep.wakers...);
    // Symbols may yet show that an unclear one is a lock.
    io({"inside", kIfSet}, sleep.inside...);
  }
};

/// A row that may have several origin stacks. It then has a path for each, which add up to it, so
/// that it can be taken apart when more is known of the code.
template <typename Path>
struct Joined : Path {
  std::vector<Path> paths;

  static void fields(auto&& io, auto&... row) {
    Path::fields(io, row...);
    io({"paths", kIfSet}, row.paths...);
  }
};
using LockRow = Joined<Lock>;
using SleepRow = Joined<Sleep>;

/// The row's paths, or the row itself if it has one origin.
auto paths_of(auto& row) {
  using Span = decltype(std::span(row.paths));
  return row.paths.empty() ? Span(static_cast<typename Span::pointer>(&row), 1) : Span(row.paths);
}

}  // namespace mutrace
