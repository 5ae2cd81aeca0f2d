#include "report/rows/narrow.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"
#include "report/rows/lock_names.hpp"
#include "report/rows/timeline.hpp"

namespace mutrace {
namespace {

constexpr auto kNoThread = static_cast<ThreadId>(UINT32_MAX);

/// All that reports call one thing: `name` counts in whole or in part, an alias only in whole.
struct Names {
  std::string name;
  std::vector<std::string> aliases;
};

/// A name from a table can have its number of instances and marks after it, and be cut.
std::string without_marks(std::string name) {
  for (const std::string_view mark : {" [RT]", " *"}) {
    if (name.ends_with(mark)) name.erase(name.size() - mark.size());
  }
  if (const std::size_t count = name.rfind(" (x");
      count != std::string::npos && name.ends_with(')') &&
      name.find_first_not_of("0123456789,", count + 3) == name.size() - 1 &&
      count + 4 < name.size())
    name.resize(count);
  for (std::size_t cut = 0; (cut = name.find("..", cut)) != std::string::npos;)
    name.replace(cut, name.find_first_not_of('.', cut) - cut, "*");
  return name;
}

/// Brackets are part of many names, so they stand for themselves.
bool fits(const std::string& pattern, const std::string& name) {
  if (pattern.find_first_of("*?") == std::string::npos)
    return name.find(pattern) != std::string::npos;
  std::string escaped;
  for (const char c : pattern) escaped.append(c == '[' || c == '\\' ? "\\" : "").push_back(c);
  return fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

template <typename T, typename NamesOf>
std::vector<bool> choose(const std::vector<T>& items, const std::vector<std::string>& patterns,
                         NamesOf names_of) {
  std::vector<Names> all;
  std::ranges::transform(items, std::back_inserter(all), names_of);
  std::vector<bool> chosen(items.size());
  const auto take = [&](auto test) {
    bool is_found = false;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (test(all[i])) chosen[i] = is_found = true;
    }
    return is_found;
  };
  // The first way of reading a pattern that finds something counts.
  const auto take_exactly = [&](const std::string& pattern) {
    return take([&](const Names& names) { return pattern == names.name; }) ||
           take([&](const Names& names) { return std::ranges::count(names.aliases, pattern) > 0; });
  };
  for (const std::string& given : patterns) {
    const std::string pattern = without_marks(given);
    if (take_exactly(given) || take_exactly(pattern) ||
        take([&](const Names& names) { return fits(given, names.name); }) ||
        pattern.find_first_of("*?") == std::string::npos)
      continue;
    take([&](const Names& names) {
      return fits(pattern, names.name) || std::ranges::any_of(names.aliases, [&](const auto& each) {
               return fits(pattern, each);
             });
    });
  }
  return chosen;
}

/// The lock's waits by thread and stack, with kNoThread for those whose thread is not known.
std::vector<ThreadWaits> all_waits_of(const Lock& lock) {
  std::vector<ThreadWaits> parts = lock.waits_by_thread;
  std::map<StackId, Waiter> rest;
  for (const Waiter& waiter : lock.waiters) {
    rest[waiter.stack].count += waiter.count;
    rest[waiter.stack].wait += waiter.wait;
  }
  for (const ThreadWaits& part : parts) {
    Waiter& left = rest[part.stack];
    left = {part.stack, less(left.count, part.count), less(left.wait, part.wait)};
  }
  const bool shared = lock.shared.wait > lock.exclusive.wait;
  for (const auto& [stack, left] : rest) {
    if (left.wait == Nanoseconds{}) continue;
    parts.push_back({kNoThread, stack, shared, left.count, left.count, 0, left.wait,
                     std::min(left.wait, lock.wait_max().length())});
  }
  return parts;
}

/// Makes `parts` all of the lock's waiting.
void cut_down_to(Part& lock, std::vector<ThreadWaits> parts) {
  const Nanoseconds whole = lock.wait();
  if (total_wait(parts) == whole) return;
  for (Usage* const usage : {&lock.exclusive, &lock.shared}) *usage = {usage->acquired};
  lock.timeouts = 0;
  std::set<StackId> ranked;
  for (const Waiter& waiter : std::exchange(lock.waiters, {})) {
    if (waiter.ranked > Nanoseconds{}) ranked.insert(waiter.stack);
  }
  lock.sleeps_by_thread.clear();
  lock.woken_by.clear();
  std::uint64_t open = 0;
  for (const ThreadWaits& part : parts) {
    Usage& usage = part.shared ? lock.shared : lock.exclusive;
    usage.contended += part.contended;
    if (lock.acquired().is_known()) usage.contended = std::min(usage.acquired, usage.contended);
    usage.wait += part.wait;
    usage.wait_max = std::max(usage.wait_max, part.wait_max);
    lock.timeouts += part.timeouts;
    open += less(part.count, part.contended + part.timeouts);
    lock.waiters.push_back({part.stack, part.count, part.wait,
                            ranked.contains(part.stack) ? part.wait : Nanoseconds{}});
  }
  lock.open_waits = std::min(lock.open_waits, open);
  // The waits of one thread never overlap.
  lock.wall = {std::min(lock.wall, lock.wait()), Certainty::exact};
  lock.wall.doubt(std::ranges::any_of(parts, [&](const ThreadWaits& part) {
    return part.thread == kNoThread || part.thread != parts[0].thread;
  }));
  std::erase_if(parts, [](const ThreadWaits& part) { return part.thread == kNoThread; });
  lock.waits_by_thread = std::move(parts);
  apportion(lock.holders, &Holder::wait, lock.wait());
  apportion(lock.inside, &Inside::wait, lock.wait());
  for (HoldingThread& thread : lock.holding_threads)
    thread.wait = scaled(thread.wait, share_of(lock.wait(), whole));
  for (Link& link : lock.holders_waited_for)
    link.wait = scaled(link.wait, share_of(lock.wait(), whole));
  lock.waits = {};
  lock.over_time.clear();
  lock.members.clear();
  lock.paths.clear();
  combine_lists(lock);
}

/// Makes `causes` all of that list, and cuts the waiting down to what they caused.
template <typename Cause>
void cut_down_to(Part& lock, std::vector<Cause>& list, std::vector<Cause> causes) {
  std::vector<ThreadWaits> parts = all_waits_of(lock);
  const double share = share_of(total_wait(causes), lock.wait());
  apportion(parts, &ThreadWaits::wait, total_wait(causes));
  for (ThreadWaits& part : parts) {
    for (std::uint64_t* const count : {&part.count, &part.contended, &part.timeouts}) {
      *count = scaled(Nanoseconds(*count), share).count();
    }
    part.wait_max = std::min(part.wait_max, part.wait);
  }
  list = std::move(causes);
  cut_down_to(lock, std::move(parts));
}

template <typename T, typename Test>
std::vector<T> those_of(std::vector<T> items, Test test) {
  std::erase_if(items, std::not_fn(test));
  return items;
}

class Narrower {
 public:
  explicit Narrower(Parts& parts) : parts_(parts), kept_(parts.rows.size(), true) {}

  void keep_locks(const std::vector<std::string>& patterns) {
    const Titles titles(parts_, parts_.rows);
    std::map<const Lock*, std::vector<std::uint64_t>> addresses;
    const auto note_address = [&](const auto& use) {
      addresses[&parts_[use.lock]].push_back(use.address);
    };
    for_each_member<Pending>(parts_, note_address);
    for_each_member<Event>(parts_, note_address);
    kept_ = choose(parts_.rows, patterns, [&](const Part& lock) {
      Names names{lock.name, {titles.of(lock)}};
      std::set own(addresses[&lock].begin(), addresses[&lock].end());
      for_each_member<Lock::Member>(lock, [&](const Lock::Member& member) {
        names.aliases.insert(names.aliases.end(), {member.name, label_of(member)});
        own.insert(member.address);
      });
      for (const Lock& path : paths_of(lock)) {
        names.aliases.push_back(path.name);
        own.insert(path.address);
      }
      for (const std::uint64_t address : own)
        names.aliases.push_back(fmt::format("{:#x}", address));
      return names;
    });
    note("the locks", patterns, "");
  }

  void keep_threads(const std::vector<std::string>& patterns) {
    const std::vector<bool> chosen = choose(parts_.threads, patterns, [](const Thread& thread) {
      return Names{thread.name,
                   {std::to_string(thread.tid), fmt::format("{} {}", thread.name, thread.tid)}};
    });
    std::set<std::int32_t> tids;
    Nanoseconds unplaced{};
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (!chosen[i]) continue;
      tids.insert(parts_.threads[i].tid);
      unplaced += parts_.threads[i].wait;
    }
    const Nanoseconds expected = unplaced;
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      Part& lock = parts_.rows[i];
      cut_down_to(lock, those_of(lock.waits_by_thread, [&](const ThreadWaits& waits) {
                    return chosen[position(waits.thread)];
                  }));
      unplaced = less(unplaced, lock.wait());
      if (lock.wait() == Nanoseconds{}) kept_[i] = false;
    }
    keep_pending([&](const Pending& pending) { return tids.contains(pending.tid); });
    keep_events([&](const Event& event) {
      return event.kind == Event::Kind::wait && tids.contains(parts_[event.track].tid);
    });
    note("the waits of the threads", patterns,
         " The holders' shares, the acquisitions and the hold times are those of all threads.");
    constexpr double kNegligible = 0.01;
    if (share_of(unplaced, expected) > kNegligible) {
      parts_.narrowed_to.push_back(
          fmt::format("{:.0f}% of their waiting is missing here, as the profile does not say which "
                      "locks it was for.",
                      100 * share_of(unplaced, expected)));
    }
  }

  void keep_functions(const std::vector<std::string>& patterns) {
    const std::vector<bool> chosen = choose(parts_.frames, patterns, [](const Frame& frame) {
      return Names{frame.function.empty() ? place_of(frame) : bare_name(frame.function),
                   {frame.function, short_name(frame.function), place_of(frame), label_of(frame)}};
    });
    const auto passes = [&](StackId stack) {
      return std::ranges::any_of(parts_[stack],
                                 [&](FrameId frame) { return chosen[position(frame)]; });
    };
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      Part& lock = parts_.rows[i];
      if (lock.wait() == Nanoseconds{} && passes(lock.origin)) continue;
      auto waits =
          those_of(all_waits_of(lock), [&](const ThreadWaits& part) { return passes(part.stack); });
      auto holders = those_of(lock.holders, [&](const Holder& holder) {
        return lock.is_lock() && (passes(holder.stack) || passes(holder.acquired_at));
      });
      auto inside = those_of(lock.inside, [&](const Inside& part) { return passes(part.stack); });
      if (holders.empty() && total_wait(inside) > total_wait(waits)) {
        cut_down_to(lock, lock.inside, std::move(inside));
      } else if (total_wait(holders) > total_wait(waits)) {
        if (total_wait(inside) > Nanoseconds{}) lock.inside = std::move(inside);
        cut_down_to(lock, lock.holders, std::move(holders));
      } else {
        cut_down_to(lock, std::move(waits));
      }
      if (lock.wait() == Nanoseconds{}) kept_[i] = false;
    }
    keep_pending([&](const Pending& pending) { return passes(pending.stack); });
    keep_events(
        [&](const Event& event) { return passes(event.stack) || passes(event.released_at); });
    note("the functions", patterns,
         " Each lock has the waiting that they did, or that they caused if that is more. The other "
         "side's shares, the acquisitions and the hold times are those of the whole lock.");
  }

  void finish(Nanoseconds whole) {
    // A cycle needs all of its locks, though not their waiting.
    const auto keep_whole = [&](const auto& cycle) {
      std::vector<LockId> locks;
      for_each_member<LockId>(cycle, [&](LockId id) { locks.push_back(id); });
      if (std::ranges::none_of(locks, [&](LockId id) { return kept_[position(id)]; })) return;
      for (const LockId id : locks) {
        if (!kept_[position(id)]) cut_down_to(parts_[id], std::vector<ThreadWaits>{});
        kept_[position(id)] = true;
      }
    };
    std::ranges::for_each(parts_.deadlocks, keep_whole);
    std::ranges::for_each(parts_.lock_orders, keep_whole);
    rank_rows(parts_, parts_.rows,
              [&](const Part& row) { return kept_[&row - parts_.rows.data()]; });
    if (waiting_in(parts_.rows) == whole) return;
    Time wall;
    std::size_t waited_for = 0;
    for (Thread& thread : parts_.threads)
      thread = {thread.tid, thread.name, thread.instances, thread.life};
    for (const Lock& lock : parts_.rows) {
      if (!lock.is_lock() || lock.wait() == Nanoseconds{}) continue;
      wall += lock.wall;
      wall.doubt(++waited_for > 1);
      for (const ThreadWaits& waits : lock.waits_by_thread) {
        parts_.threads[position(waits.thread)].wait += waits.wait;
        parts_.threads[position(waits.thread)].waits += waits.count;
      }
    }
    wall.cap(parts_.wall);
    parts_.wall = wall;
  }

 private:
  /// A deadlock stays if any of its steps does.
  template <typename Test>
  void keep_pending(Test test) {
    std::erase_if(parts_.open_waits, std::not_fn(test));
    std::erase_if(parts_.open_holds, std::not_fn(test));
    std::erase_if(parts_.lock_orders, [&](const LockOrder& order) {
      return std::ranges::none_of(order.steps, [&](const LockOrder::Step& step) {
        return test(step.held) || test(step.taken);
      });
    });
    std::erase_if(parts_.deadlocks, [&](const Deadlock& deadlock) {
      return std::ranges::none_of(deadlock, [&](const DeadlockStep& step) {
        return test(step.wait) || test(step.obstacle);
      });
    });
  }

  /// Keeps the events that pass, and those at the other ends of their arrows.
  template <typename Test>
  void keep_events(Test test) {
    const auto causes = causes_of_waits(parts_);
    const std::vector<Event> all = std::exchange(parts_.events, {});
    std::vector<bool> kept(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::size_t cause = causes[i].value_or(i);
      if (test(all[i]) || test(all[cause])) kept[i] = kept[cause] = true;
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (kept[i]) parts_.events.push_back(all[i]);
    }
  }

  void note(std::string_view what, const std::vector<std::string>& patterns,
            std::string_view caveat) {
    parts_.narrowed_to.push_back(fmt::format("Narrowed to {} that match \"{}\".{}", what,
                                             fmt::join(patterns, "\" or \""), caveat));
  }

  Parts& parts_;
  std::vector<bool> kept_;
};

}  // namespace

Profile narrow(Profile profile, const Narrowing& narrowing) {
  const Nanoseconds whole = profile.wait();
  Parts parts = parts_of(std::move(profile));
  Narrower narrower(parts);
  if (!narrowing.locks.empty()) narrower.keep_locks(narrowing.locks);
  if (!narrowing.threads.empty()) narrower.keep_threads(narrowing.threads);
  if (!narrowing.functions.empty()) narrower.keep_functions(narrowing.functions);
  narrower.finish(whole);
  return profile_of(std::move(parts));
}

}  // namespace mutrace
