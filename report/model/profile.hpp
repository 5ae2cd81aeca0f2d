#pragma once

// What the stages hand on. Parts have their code named. A Profile has its rows, and is all that a
// saved file holds.

#include <boost/container/small_vector.hpp>
#include <variant>

#include "report/model/code.hpp"
#include "report/model/row.hpp"
#include "report/model/run.hpp"

namespace mutrace {

/// The looks that found holders doing one thing at one stack. It has `frames` for that stack, and
/// `waits_for` in place of a lock's name.
struct Sample : Inside {
  Stack frames;
  std::uint64_t count = 0;
  GroupId waits_for{};
};

/// A row in the making. It may yet turn out to be a lock or sleep, and `holders` are then wakers.
struct Part : Lock, Waking {
  /// It has only just been found to be a lock, so the run's and the threads' waiting lack it.
  bool is_new_lock = false;
  std::vector<Sample> samples;
  boost::container::small_vector<GroupId, 2> groups;
  /// Of sleep in shared memory or under generated code, by the stack that slept. `acquired_at` has
  /// that.
  std::vector<Holder> wakers_by_stack;
  /// What a saved profile called the rows that it comes from.
  std::vector<std::string> former_names;
  /// What it is the sum of. Whatever changes its figures must drop them.
  std::vector<Part> paths;

  [[nodiscard]] bool is_recorded_sleep() const {
    return (is_made_of_sleep() || !is_lock()) && !is_sampled();
  }
  /// The recorder has a group for each stack that sleeps on it, and counts no instances.
  [[nodiscard]] bool goes_by_address() const {
    return is_made_of_sleep() || kind == Kind::futex || kind == Kind::call || is_sampled();
  }

  static void fields(auto&& io, auto&... part) {
    Lock::fields(io, part...);
    Waking::fields(io, part...);
    io({"new_lock", kAdds}, part.is_new_lock...);
    io({"samples", kAdds}, part.samples...);
    io({"groups", kAdds}, part.groups...);
    io({"wakers_by_stack", kAdds}, part.wakers_by_stack...);
    io({"former_names", kAdds}, part.former_names...);
    io({"paths"}, part.paths...);
  }
};

/// Summed over threads and locks. A sliver of sampled waiting does not make it an estimate.
Time waiting_in(const auto& rows) {
  constexpr double kNegligible = 0.005;
  Time total;
  Nanoseconds sampled{};
  for (const Row& row : rows) {
    if (row.is_lock()) total.length() += row.wait();
    if (row.is_lock() && row.is_sampled()) sampled += row.wait();
  }
  total.doubt(share_of(sampled, total) > kNegligible);
  return total;
}

/// Here a LockId is a position in `rows`, whatever their kind.
struct Parts : Run, Code {
  std::vector<Part> rows;
  /// False for a saved profile as it was, whose frames have been gone through before.
  bool is_newly_named = false;

  using Code::operator[];
  using Run::operator[];
  Part& operator[](LockId id) { return rows[position(id)]; }
};

struct Profile : Run, Code {
  /// Each the most waited for first. Sleep is in the order of its kinds.
  std::vector<LockRow> locks;
  std::vector<SleepRow> sleeps;

  using Code::operator[];
  using Run::operator[];
  const LockRow& operator[](LockId id) const { return locks[position(id)]; }
  const SleepRow& operator[](SleepId id) const { return sleeps[position(id)]; }
  [[nodiscard]] LockId id_of(const LockRow& lock) const {
    return static_cast<LockId>(&lock - locks.data());
  }
  [[nodiscard]] bool has_rows() const { return !locks.empty() || !sleeps.empty(); }
  [[nodiscard]] Time wait() const { return waiting_in(locks); }
  /// The sum of all its counts or of all its times, whichever is larger. Profiles can be added up
  /// if these fit in 64 bits together.
  [[nodiscard]] long double bulk() const;
};

/// Calls `visit` on each row's paths, and then on the row.
void for_each_row(auto& rows, const auto& visit) {
  for (auto& row : rows) {
    for (auto& path : row.paths) visit(path);
    visit(row);
  }
}

/// Ranks the rows and the threads, and drops the events and open waits of what is no lock.
Profile profile_of(Parts parts);
/// The reverse.
Parts parts_of(Profile profile);
/// Makes a row of each path.
void split_paths(Parts& parts);

/// A pattern in the figures that has a known remedy.
struct Finding {
  /// A count, a time, a share or a name.
  using Value = std::variant<std::uint64_t, Time, Share, std::string>;

  std::string kind;
  boost::container::flat_map<std::string, Value> evidence;
  /// The lock that it is about, and then any others that play a part. Sleep is numbered on from
  /// the last lock.
  std::vector<LockId> locks;
  std::vector<std::string> lock_names;

  static void fields(auto&& io, auto&... finding) {
    io({"kind"}, finding.kind...);
    io({"locks"}, finding.lock_names...);
    io({"lock_indices"}, finding.locks...);
    io({"evidence"}, finding.evidence...);
  }
};

}  // namespace mutrace
