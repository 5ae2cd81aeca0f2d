#include "report/profile/consistency.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/profile/json.hpp"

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
    }
    subject_ = "an open wait or hold";
    for (const Pending& wait : profile_.open_waits) check_references(wait);
    for (const Pending& hold : profile_.open_holds) check_references(hold);
    subject_ = "a cycle";
    for (const Deadlock& deadlock : profile_.deadlocks) {
      for (const Deadlock::Step& step : deadlock.steps) {
        check_references(step.wait);
        check_references(step.obstacle);
      }
    }
    subject_ = "an event";
    for (const Event& event : profile_.events) {
      check(event.lock);
      check(event.stack);
      check(event.released_at);
      check_index("track", position(event.track), profile_.tracks.size());
      if (event.end() < event.start) fail("ends beyond the range of the clock");
    }
    subject_ = "the profile";
    if (stated_wait && !is_damaged) check_sum("locks", profile_.wait(), *stated_wait);
  }

 private:
  [[noreturn]] void fail(const std::string& complaint) const {
    throw BadProfile(fmt::format("is inconsistent: {} {}", subject_, complaint));
  }

  void check_index(std::string_view what, std::size_t index, std::size_t count) const {
    if (index >= count)
      fail(fmt::format("refers to {} {}, and there are only {}", what, index, count));
  }
  void check(StackId id) const { check_index("stack", position(id), profile_.stacks.size()); }
  void check(LockId id) const { check_index("lock", position(id), lock_count_); }

  void check_references(const Pending& pending) const {
    check(pending.lock);
    check(pending.stack);
  }

  void check_references(const Lock& lock) const {
    check(lock.origin);
    for (const Waiter& waiter : lock.waiters) check(waiter.stack);
    for (const Trier& trier : lock.triers) check(trier.stack);
    for (const Misuse& misuse : lock.misuse) check(misuse.stack);
    for (const Link& link : lock.holders_waited_for) check(link.lock);
    for (const Holder& holder : lock.holders) {
      check(holder.stack);
      check(holder.acquired_at);
    }
    for (const ThreadWaits& waits : lock.waits_by_thread) {
      check(waits.stack);
      check_index("thread", position(waits.thread), profile_.threads.size());
    }
  }

  void check_sum(std::string_view list, Nanoseconds sum, Nanoseconds stated) const {
    // Each figure may have been rounded by a tool that keeps numbers as doubles.
    const Nanoseconds gap = std::max(sum, stated) - std::min(sum, stated);
    if (gap > stated / (std::uint64_t{1} << 40)) {
      fail(fmt::format("has a wait_ns of {}, but its {} add up to {}", stated.count(), list,
                       sum.count()));
    }
  }

  void check_figures(const Lock& lock) const {
    if (lock.shared.wait > lock.wait() || lock.shared.hold > lock.hold()) {
      fail("has more time for its readers than in all");
    }
    check_sum("waiters", total_wait(lock.waiters), lock.wait());
    if (!lock.is_lock()) return;
    check_sum("holders", total_wait(lock.holders), lock.wait());
    if (total_wait(lock.waits_by_thread) > lock.wait())
      check_sum("threads", total_wait(lock.waits_by_thread), lock.wait());
    // The counts of a running process are not read at one instant.
    if (profile_.ending.kind != Ending::Kind::running &&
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

void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait) {
  Checker(profile).check(stated_wait);
}

}  // namespace mutrace
