#include <fmt/format.h>

#include <numeric>

#include <algorithm>

#include "report/saved/saved.hpp"

namespace mutrace {
namespace {

class Checker {
 public:
  explicit Checker(const Profile& profile)
      : profile_(profile),
        is_damaged_(profile.losses.damaged_records > 0),
        texts_(text_in_stacks(profile)) {}

  void check(std::optional<Nanoseconds> stated_wait) {
    for (const LockRow& lock : profile_.locks) check_row(lock);
    for (const SleepRow& sleep : profile_.sleeps) check_row(sleep);
    // A compact file of a few kilobytes can stand for more text than any report could go through.
    if (std::reduce(texts_.begin(), texts_.end(), text_) > kMostText) {
      throw BadProfile(
          fmt::format("is too large: with each stack written out wherever it is used, it is over "
                      "the limit of {} GiB",
                      kMostText >> 30));
    }
    subject_ = "an open wait or hold";
    check_references(profile_.open_waits);
    check_references(profile_.open_holds);
    subject_ = "a cycle";
    check_references(profile_.deadlocks);
    check_references(profile_.joins);
    check_references(profile_.lock_orders);
    subject_ = "an event";
    check_references(profile_.events);
    for (const Event& event : profile_.events) {
      if (event.end() < event.start) fail("ends beyond the range of the clock");
    }
    subject_ = "the profile";
    if (is_damaged_) return;
    check_wall(profile_.wall);
    if (profile_.bulk() >= 0x1p64L) fail("has figures that are too large to add up");
    if (stated_wait) check_sum("locks", profile_.wait(), *stated_wait);
  }

 private:
  static constexpr std::uint64_t kMostText = std::uint64_t{16} << 30;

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
    check_ids<LockId>(holder, "lock", profile_.locks.size());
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

  void check_row(const auto& row) {
    constexpr std::size_t kLongestQuote = 80;
    subject_ = fmt::format("\"{}\"", row.name.substr(0, kLongestQuote));
    check_references(row);
    for_each_member<StackId>(row, [&](StackId stack) { text_ += texts_[position(stack)]; });
    Nanoseconds wait{};
    for (const auto& path : row.paths) {
      if (path.kind != row.kind) fail("has a path of another kind");
      if (!is_damaged_) check_figures(path);
      wait += path.wait();
    }
    if (is_damaged_) return;
    check_figures(row);
    if (!row.paths.empty()) check_sum("paths", wait, row.wait());
  }

  void check_waiting(const Row& row, Nanoseconds of_threads) const {
    check_wall(row.wall);
    check_sum("waiters", total_wait(row.waiters), row.wait());
    if (of_threads > row.wait()) check_sum("threads", of_threads, row.wait());
  }

  void check_figures(const Sleep& sleep) const {
    check_waiting(sleep, total_wait(sleep.sleeps_by_thread));
    if (!sleep.wakers.empty()) check_sum("wakers", total_wait(sleep.wakers), sleep.wait());
  }

  void check_figures(const Lock& lock) const {
    if (lock.shared.wait > lock.wait() || lock.shared_hold.total > lock.hold())
      fail("has more time for its readers than in all");
    check_waiting(lock, total_wait(lock.waits_by_thread));
    check_sum("holders", total_wait(lock.holders), lock.wait());
    check_sum("inside", total_wait(lock.inside), lock.wait());

    // The counts of a running process are not read at one instant.
    if (profile_.ending.kind != Ending::Kind::running && lock.acquired().is_known() &&
        (lock.exclusive.contended > lock.exclusive.acquired ||
         lock.shared.contended > lock.shared.acquired)) {
      fail("has more contended acquisitions than acquisitions");
    }
  }

  const Profile& profile_;
  /// Such a profile already says that any figure may be wrong.
  bool is_damaged_;
  std::vector<std::uint64_t> texts_;
  std::uint64_t text_ = 0;
  std::string subject_;
};

}  // namespace

std::vector<std::uint64_t> text_in_stacks(const Code& code) {
  constexpr std::uint64_t kKeysOfFrame = 100;
  std::vector<std::uint64_t> texts;
  for (const Stack& stack : code.stacks) {
    std::uint64_t& text = texts.emplace_back();
    for (const FrameId id : stack)
      text +=
          kKeysOfFrame + code[id].function.size() + code[id].file.size() + code[id].module.size();
  }
  return texts;
}

void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait) {
  Checker(profile).check(stated_wait);
}

}  // namespace mutrace
