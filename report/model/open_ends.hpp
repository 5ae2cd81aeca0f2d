#pragma once

// The waits and holds that had not ended, and the cycles that threads were or could have been in.

#include <cstdint>
#include <string>
#include <vector>

#include "report/model/entries.hpp"
#include "report/model/fields.hpp"

namespace mutrace {

/// A wait or hold that was going on when the report was made.
struct Pending {
  std::int32_t tid = 0;
  std::string thread_name;
  LockId lock{};
  std::uint64_t address = 0;
  bool shared = false;
  bool has_deadline = false;
  /// Where the thread waits, or where it acquired.
  StackId stack{};
  Nanoseconds length{};
  /// The sampler found it under way: it may be older, and a hold's stack is where its thread was
  /// seen.
  bool is_sampled = false;
  /// A hold whose thread has ended. If its id is not known, `tid` is zero.
  bool is_abandoned = false;
  /// Among the lock's paths.
  std::uint32_t path = 0;
  /// Zero for the one process of a profile.
  std::int32_t pid = 0;
  /// An abandoned hold whose thread is the parent's, and had the lock at the fork.
  bool is_inherited = false;
  /// A wait that has only timed out and begun again, for all of its length.
  bool is_retried = false;
  /// A hold of a lock that names no holder.
  bool is_likely = false;

  [[nodiscard]] Time so_far() const {
    return {length, is_sampled || is_abandoned ? Certainty::at_least : Certainty::exact};
  }

  static void fields(auto&& io, auto&... pending) {
    io({"tid"}, pending.tid...);
    io({"pid", kIfSet}, pending.pid...);
    io({"thread_name"}, pending.thread_name...);
    io({"lock", kRequired}, pending.lock...);
    io({"address"}, Hex{pending.address}...);
    io({"shared"}, pending.shared...);
    io({"has_deadline"}, pending.has_deadline...);
    io({"stack", kRequired}, pending.stack...);
    io({"length_ns"}, pending.length...);
    io({"sampled", kIfSet}, pending.is_sampled...);
    io({"abandoned", kIfSet}, pending.is_abandoned...);
    io({"at_fork", kIfSet}, pending.is_inherited...);
    io({"retried", kIfSet}, pending.is_retried...);
    io({"likely", kIfSet}, pending.is_likely...);
    io({"path", kIfSet}, pending.path...);
  }
};

/// A thread's wait for the end of another.
struct Join {
  std::int32_t tid = 0;
  std::string thread_name;
  std::int32_t joined = 0;
  StackId stack{};
  Nanoseconds length{};

  static void fields(auto&& io, auto&... join) {
    io({"tid"}, join.tid...);
    io({"thread_name"}, join.thread_name...);
    io({"joined"}, join.joined...);
    io({"stack", kRequired}, join.stack...);
    io({"length_ns"}, join.length...);
  }
};

struct DeadlockStep {
  Pending wait;
  /// A hold, or for a reader queued behind a writer, that writer's wait.
  Pending obstacle;
  bool obstacle_is_wait = false;
  /// The obstacle's thread waits for the end of another, and that perhaps for a third's.
  std::vector<Join> joins = {};

  [[nodiscard]] std::int32_t next_thread() const {
    return joins.empty() ? obstacle.tid : joins.back().joined;
  }

  static void fields(auto&& io, auto&... step) {
    io({"wait", kRequired}, step.wait...);
    io({"obstacle", kRequired}, step.obstacle...);
    io({"obstacle_is_wait"}, step.obstacle_is_wait...);
    io({"joins", kIfSet}, step.joins...);
  }
};

/// Each step's thread waits for what the next step's thread holds, and the last for the first.
using Deadlock = std::vector<DeadlockStep>;

/// Locks that were taken in a circle: each step's thread took the one that the next step's held.
struct LockOrder {
  /// Why this run's threads may not have been able to deadlock on these very locks.
  enum class Doubt { none, readers, not_at_once, one_thread, other_instances };
  struct Step {
    Pending held;
    Pending taken;

    static void fields(auto&& io, auto&... step) {
      io({"held", kRequired}, step.held...);
      io({"taken", kRequired}, step.taken...);
    }
  };

  std::vector<Step> steps;
  Doubt doubt{};
  bool is_excused = false;

  static void fields(auto&& io, auto&... order) {
    io({"doubt"}, order.doubt...);
    io({"excused", kIfSet}, order.is_excused...);
    io({"steps", kRequired}, order.steps...);
  }
};

}  // namespace mutrace
