#include <fmt/format.h>

#include <algorithm>

#include "report/saved/json.hpp"

namespace mutrace {
namespace {

class Checker {
 public:
  explicit Checker(const Profile& profile)
      : profile_(profile), lock_count_(std::ranges::count_if(profile.locks, &Lock::is_lock)) {}

  void check(std::optional<Nanoseconds> stated_wait) {
    // Such a profile already says that any figure may be wrong.
    const bool is_damaged = profile_.losses.damaged_records > 0;
    for (const Lock& lock : profile_.locks) {
      constexpr std::size_t kLongestQuote = 80;
      subject_ = fmt::format("\"{}\"", lock.name.substr(0, kLongestQuote));
      check_references(lock);
      if (!is_damaged) check_figures(lock);
      if (!lock.paths.empty()) check_paths(lock, is_damaged);
    }
    subject_ = "an open wait or hold";
    check_references(profile_.open_waits);
    check_references(profile_.open_holds);
    subject_ = "a cycle";
    check_references(profile_.deadlocks);
    subject_ = "an event";
    check_references(profile_.events);
    for (const Event& event : profile_.events) {
      if (event.end() < event.start) fail("ends beyond the range of the clock");
    }
    subject_ = "the profile";
    if (is_damaged) return;
    check_wall(profile_.wall);
    if (!can_add_up({&profile_})) fail("has figures that are too large to add up");
    if (stated_wait) check_sum("locks", profile_.wait(), *stated_wait);
  }

 private:
  [[noreturn]] void fail(const std::string& complaint) const {
    throw BadProfile(fmt::format("is inconsistent: {} {}", subject_, complaint));
  }

  template <typename Id>
  void check_ids(const auto& holder, std::string_view what, std::size_t count) const {
    for_each_member<Id>(holder, [&](Id id) {
      if (position(id) >= count)
        fail(fmt::format("refers to {} {}, and there are only {}", what, position(id), count));
    });
  }

  void check_references(const auto& holder) const {
    check_ids<LockId>(holder, "lock", lock_count_);
    check_ids<StackId>(holder, "stack", profile_.stacks.size());
    check_ids<ThreadId>(holder, "thread", profile_.threads.size());
    check_ids<TrackId>(holder, "track", profile_.tracks.size());
  }

  void check_sum(std::string_view list, Nanoseconds sum, Nanoseconds stated) const {
    // Each figure may have been rounded by a tool that keeps numbers as doubles.
    const Nanoseconds gap = std::max(sum, stated) - std::min(sum, stated);
    if (gap > stated / (std::uint64_t{1} << 40)) {
      fail(fmt::format("has a wait_ns of {}, but its {} add up to {}", stated.count(), list,
                       sum.count()));
    }
  }

  void check_wall(Nanoseconds wall) const {
    // A running process is not read at one instant. A file need not give the run's length.
    const Nanoseconds run = profile_.runtime;
    if (run > Nanoseconds{} &&
        less(wall, run) > std::max<Nanoseconds>(run / 10, std::chrono::seconds(1)))
      fail(fmt::format("has a waited_wall_ns of {}, in a run of {}", wall.count(), run.count()));
  }

  void check_paths(const Lock& lock, bool is_damaged) const {
    Nanoseconds wait{};
    for (const Lock& path : lock.paths) {
      if (path.kind != lock.kind || !path.paths.empty())
        fail("has a path of another kind, or with paths of its own");
      if (!is_damaged) check_figures(path);
      wait += path.wait();
    }
    if (!is_damaged) check_sum("paths", wait, lock.wait());
  }

  void check_figures(const Lock& lock) const {
    check_wall(lock.wall);
    if (lock.shared.wait > lock.wait() || lock.shared.hold > lock.hold()) {
      fail("has more time for its readers than in all");
    }
    check_sum("waiters", total_wait(lock.waiters), lock.wait());
    if (!lock.is_lock()) {
      if (!lock.holders.empty()) check_sum("wakers", total_wait(lock.holders), lock.wait());
      if (total_wait(lock.sleeps_by_thread) > lock.wait())
        check_sum("threads", total_wait(lock.sleeps_by_thread), lock.wait());
      return;
    }
    check_sum("holders", total_wait(lock.holders), lock.wait());
    check_sum("inside", total_wait(lock.inside), lock.wait());
    if (total_wait(lock.waits_by_thread) > lock.wait())
      check_sum("threads", total_wait(lock.waits_by_thread), lock.wait());
    // The counts of a running process are not read at one instant.
    if (profile_.ending.kind != Ending::Kind::running && !lock.locked_unknown &&
        (lock.exclusive.contended > lock.exclusive.acquired ||
         lock.shared.contended > lock.shared.acquired)) {
      fail("has more contended acquisitions than acquisitions");
    }
  }

  const Profile& profile_;
  std::size_t lock_count_;
  std::string subject_;
};

}  // namespace

bool can_add_up(std::initializer_list<const Profile*> profiles) {
  long double counts = 0;
  long double times = 0;
  for (const Profile* const profile : profiles) {
    counts += profile->thread_count;
    times += profile->runtime.count();
    for_each_row(*profile, [&](const Lock& lock) {
      for (const Usage& usage : {lock.exclusive, lock.shared}) {
        counts += static_cast<long double>(std::max(usage.acquired, usage.contended));
        times += static_cast<long double>(std::max(usage.wait, usage.hold).count());
      }
      counts += std::max({lock.instances, lock.owner_changes, lock.failed_tries, lock.timeouts,
                          lock.wakes.signals, lock.wakes.broadcasts});
    });
  }
  return std::max(counts, times) < 0x1p64L;
}

void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait) {
  Checker(profile).check(stated_wait);
}

}  // namespace mutrace
