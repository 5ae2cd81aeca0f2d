// A finding is one function here, listed in kRules, and a sentence in wording/findings.cpp.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "report/judge/inside.hpp"
#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/rows/lock_names.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using Found = std::optional<Finding>;

/// Much more than a sleep and a wake cost, so that shortening the hold would pay.
constexpr Nanoseconds kHoldWorthShortening = 100us;

/// The lock that is being looked at.
struct Subject {
  const Profile& profile;
  LockId id;
  const Lock& lock;
  std::vector<Place> holders;

  [[nodiscard]] std::string line_of(const Stack& frames) const {
    return mutrace::line_of(profile, frames);
  }
  [[nodiscard]] std::string line_of(const std::vector<Place>& places) const {
    return places.empty() ? "" : line_of(places[0].frames);
  }
  [[nodiscard]] double share_of_activity(Activity activity) const {
    return share_inside(lock, [&](const Inside& each) { return each.activity == activity; });
  }
  [[nodiscard]] std::string_view runtime_at(const Stack& frames) const {
    return frames.empty() ? "" : runtime_of(profile[frames[0]]);
  }
  [[nodiscard]] std::string_view runtime() const { return runtime_that_holds(profile, lock); }
  [[nodiscard]] double share_without_cpu() const {
    return share_of_activity(Activity::preempted) + share_of_activity(Activity::throttled);
  }
};

/// Of a lock's waiting. What holders were doing for less is no finding.
constexpr double kTellingShare = 0.25;
constexpr double kLeastPart = 0.05;
/// With less of running, a hold is long only for want of a CPU.
constexpr double kLeastOwnWork = 0.1;

Found kept_others_waiting(const Subject& subject) {
  const Nanoseconds wait = total_wait(subject.lock.kept_waiting);
  if (!could_matter(wait, subject.profile)) return {};
  return Finding{
      "kept_others_waiting",
      {{"wait_ns", estimated(wait)},
       {"held_by", subject.line_of(holding_places(subject.profile, subject.lock.kept_waiting))}}};
}

/// The lock's holders waited for the second lock, its holders for the third, and so on.
Found chain(const Subject& subject) {
  const Profile& profile = subject.profile;
  std::vector<LockId> links;
  for (LockId at = subject.id; !profile[at].holders_waited_for.empty();) {
    const Link link = profile[at].holders_waited_for[0];
    if (share_of(link.wait, profile[at].wait()) < 0.3 || std::ranges::count(links, link.lock) > 0)
      break;
    if (link.lock == subject.id && !links.empty()) return Finding{"circle", {}, links};
    links.push_back(at = link.lock);
  }
  if (links.empty()) return {};

  return Finding{
      "chain",
      {{"share", Share{std::min(
                     1.0, share_of(subject.lock.holders_waited_for[0].wait, subject.lock.wait()))}},
       {"root_held_by", subject.line_of(holding_places(profile, profile[links.back()]))}},
      links};
}

/// The program cannot change such a lock, only its use of it.
Found known_lock(const Subject& subject) {
  using namespace implementation;
  static const std::map<std::string_view, const char*> kFindings{
      {kMalloc, "malloc_arenas"},        {kRandom, "shared_random"}, {kTimeZone, "time_zone"},
      {kStdio, "shared_stream"},         {kLoader, "loader"},        {kGil, "gil"},
      {kInitializer, "slow_initializer"}};
  const Lock& lock = subject.lock;
  const auto known = kFindings.find(lock.kind == Kind::once ? kInitializer : lock.implementation);
  if (known == kFindings.end()) return {};

  return Finding{known->second,
                 {{"waited_in", subject.line_of(waiting_places(subject.profile, lock))}}};
}

/// A writer is starved if it waits through many read holds, not just for the ones that it found.
Found starved_writers(const Subject& subject) {
  const Lock& lock = subject.lock;
  const Nanoseconds mean_wait =
      mean_of(lock.exclusive.wait, lock.exclusive.contended + lock.timeouts + lock.open_waits);
  const Nanoseconds mean_read =
      std::max(mean_of(lock.shared_hold.total, lock.shared.acquired),
               subject.holders.empty() ? Nanoseconds{} : subject.holders[0].mean_hold);
  if (lock.kind != Kind::rwlock || lock.variety == Lock::Variety::prefers_writers_nonrecursive ||
      share_of(lock.exclusive.wait, lock.wait()) < 0.6 ||
      lock.shared_hold.total < 3 * lock.exclusive_hold.total ||
      lock.shared.acquired < 2 * lock.exclusive.acquired || mean_wait < 3 * mean_read ||
      mean_wait < 100us) {
    return {};
  }
  return Finding{"starved_writers",
                 {{"mean_wait_ns", Time(mean_wait, lock.waiting)},
                  {"mean_read_hold_ns", lock.timed(mean_read)}}};
}

/// A real-time thread uses it, and a holder does not inherit a waiter's priority.
bool may_invert_priorities(const Lock& lock) {
  return lock.real_time_use && lock.protocol == Lock::Protocol::none;
}

bool shows_inversion(const Subject& subject) {
  return may_invert_priorities(subject.lock) && subject.share_without_cpu() >= kTellingShare &&
         subject.share_of_activity(Activity::preempted) >
             subject.share_of_activity(Activity::throttled);
}

Found holder_without_cpu(const Subject& subject) {
  const double throttled = subject.share_of_activity(Activity::throttled);
  const double preempted = subject.share_of_activity(Activity::preempted);
  if (throttled + preempted < kTellingShare) return {};
  if (shows_inversion(subject))
    return Finding{"priority_inversion", {{"share", estimated(preempted)}}};
  Finding finding{throttled >= preempted ? "throttled_holder" : "preempted_holder",
                  {{"share", estimated(std::max(throttled, preempted))}}};
  if (const Profile& profile = subject.profile; profile.usable_millicpus > 0) {
    finding.evidence["threads"] = std::uint64_t{profile.runnable_threads};
    finding.evidence["cpus"] = Share{profile.usable_millicpus / 1000.0};
  }
  return finding;
}

/// Names the deepest call that has most of the entries that pass.
Found work_of_kind(const Subject& subject, const Lock& lock, const char* kind,
                   const InsideTest& test) {
  std::vector<InsidePart> parts =
      parts_inside(subject.profile, lock, share_inside(lock, test) / 2, test);
  // If no call has most of it, a line of the function that locks would be given the share of all.
  if (!parts.empty() && parts[0].in_or_after && parts[0].frames.size() == 1)
    parts = parts_inside(subject.profile, lock, kLeastPart, test);
  if (parts.empty() || share_of(parts[0].wait, subject.lock.wait()) < kTellingShare) return {};
  const InsidePart& part = parts[0];
  if ((part.frames.empty() && part.activity == Activity::running) ||
      !subject.runtime_at(part.frames).empty() ||
      (!part.frames.empty() && subject.profile[part.frames[0]].is_generated() &&
       !subject.runtime().empty()))
    return {};
  // Unless we have seen the hold begin, it is not known which of the calls are under the lock.
  const bool knows_start = subject.profile.knows_lock_calls() && !subject.holders.empty() &&
                           !subject.holders[0].frames.empty() &&
                           subject.runtime_at(subject.holders[0].frames).empty();
  const std::size_t calls = knows_start ? part.frames.size() : 0;
  Finding finding{kind,
                  {{"share", estimated(share_of(part.wait, subject.lock.wait()))},
                   {"function", subject.line_of(part.frames)},
                   {"called_at", calls > 1 || (calls == 1 && part.in_or_after)
                                     ? place_of(subject.profile[part.frames.back()])
                                     : ""}}};
  if (calls > (part.in_or_after ? 1 : 2))
    finding.evidence["called"] = short_name(subject.profile[part.frames.end()[-2]].function);
  if (part.in_or_after) finding.evidence["in_or_after"] = std::uint64_t{1};
  if (part.activity == Activity::running) return finding;
  finding.evidence["call"] = part.activity == Activity::sleep        ? "nanosleep"
                             : part.activity == Activity::page_fault ? "a page fault"
                             : part.activity == Activity::lock       ? "the wait for " + part.detail
                             : part.detail.empty()                   ? "the kernel"
                                                                     : part.detail;
  return finding;
}

Found work_under_lock(const Subject& subject) {
  const auto& [profile, id, lock, holders] = subject;
  const InsideTest is_blocked = [](const Inside& each) {
    return each.state() == Inside::State::blocked;
  };
  const InsideTest is_running = [](const Inside& each) {
    return each.activity == Activity::running;
  };
  const InsideTest is_allocating = [&subject](const Inside& each) {
    return !each.unplaced && !each.in_or_after &&
           std::ranges::any_of(subject.profile[each.stack],
                               [&](FrameId frame) { return allocates(subject.profile[frame]); });
  };
  const double blocked = share_inside(lock, is_blocked);
  const double running = share_inside(lock, is_running);
  if (starved_writers(subject)) return {};
  // Computing is what those locks are for.
  if (known_lock(subject)) return work_of_kind(subject, lock, "blocking_under_lock", is_blocked);
  if (share_inside(lock, is_allocating) >= std::max(kTellingShare, (blocked + running) / 2)) {
    if (Found finding = work_of_kind(subject, lock, "allocating_under_lock", is_allocating))
      return finding;
  }
  if (blocked >= running) {
    if (Found finding = work_of_kind(subject, lock, "blocking_under_lock", is_blocked))
      return finding;
  }
  // A brief hold has to do something too, even if it loses its CPU for long.
  const double with_cpu = std::max(0.0, 1 - subject.share_without_cpu());
  const Nanoseconds own_work =
      holders.empty() ? Nanoseconds{} : scaled(holders[0].mean_hold, with_cpu);
  if (lock.hold().is_known() && own_work < 10us) return {};
  if (Found finding = work_of_kind(subject, lock, "computing_under_lock", is_running);
      finding || (running < kLeastOwnWork && own_work < kHoldWorthShortening))
    return finding;
  // To move work out also spares the others the time in which that has no CPU.
  Lock as_if_running = lock;
  for (Inside& each : as_if_running.inside) {
    if (each.activity == Activity::preempted || each.activity == Activity::throttled)
      each.activity = Activity::running;
  }
  return work_of_kind(subject, as_if_running, "computing_under_lock", is_running);
}

/// Its lines are not the user's to change.
Found in_a_runtime(const Subject& subject) {
  const std::string_view runtime = subject.runtime();
  if (runtime.empty()) return {};
  const auto placed = std::ranges::find_if_not(subject.holders, &Stack::empty, &Place::frames);
  const bool is_script = placed != subject.holders.end() &&
                         share_of(placed->wait, subject.lock.wait()) > 0.1 &&
                         subject.profile[placed->frames[0]].is_script();
  return Finding{"in_a_runtime",
                 {{"runtime", std::string(runtime)},
                  {"held_for", is_script ? subject.line_of(placed->frames) : ""}}};
}

Found long_holds(const Subject& subject) {
  std::vector<Place> places = subject.holders;
  std::erase_if(places,
                [&, own = std::max(0.0, 1 - subject.share_without_cpu())](const Place& place) {
                  return place.frames.empty() || !subject.runtime_at(place.frames).empty() ||
                         scaled(place.mean_hold, own) < kHoldWorthShortening;
                });
  if (share_of(total_wait(places), subject.lock.wait()) < 0.5 || !subject.runtime().empty())
    return {};
  return Finding{"long_holds",
                 {{"held_by", subject.line_of(places[0].frames)},
                  {"mean_hold_ns", subject.lock.timed(places[0].mean_hold)},
                  {"share", Share{share_of(places[0].wait, subject.lock.wait())}}}};
}

Found many_short_holds(const Subject& subject) {
  const Lock& lock = subject.lock;
  const double per_second =
      share_of(Nanoseconds(lock.acquired().value), subject.profile.runtime) * 1e9;
  const Nanoseconds median = lock.holds.quantile(0.5);
  const double contended =
      share_of(Nanoseconds(lock.contended().value), Nanoseconds(lock.acquired().value));
  Nanoseconds in_long_waits{};
  for (const auto& [number, bin] : lock.waits.bins()) {
    if (mean_of(bin.total, bin.count) >= 1ms) in_long_waits += bin.total;
  }
  // Where a mostly free lock is seldom met, or its holders lose their CPUs, traffic is no cause.
  const bool is_chance = fullness_of(subject.profile, lock).value_or(Fullness{}).held < 0.25 &&
                         (subject.share_without_cpu() > 0.5 ||
                          (contended <= 0.01 && share_of(in_long_waits, lock.wait()) >= 0.6));
  if (!knows_all_holds(subject.profile, lock) || lock.acquired() < 10'000 || per_second < 20'000 ||
      median > 5us || lock.contended() < 20 || is_chance || in_a_runtime(subject))
    return {};
  return Finding{"many_short_holds",
                 {{"per_second", static_cast<std::uint64_t>(std::min(per_second, 1e19))},
                  {"median_hold_ns", lock.timed(median)}}};
}

/// Less work inside would not shorten these waits.
Found handovers(const Subject& subject) {
  const double share = subject.share_of_activity(Activity::handover);
  if (share < 0.5) return {};
  return Finding{"handovers", {{"share", estimated(share)}}};
}

/// The rows of a static array's elements. Those that a report does not show go by `symbol+offset`.
std::vector<const Lock*> rows_of_same_array(const Profile& profile, const Lock& lock) {
  std::vector<const Lock*> rows;
  if (lock.naming != Lock::Naming::variable || lock.name.find('[') == std::string::npos) return {};
  const std::string pattern = without_indices(lock.name);
  const std::string symbol = lock.name.substr(0, lock.name.find_first_of("[."));
  for (const Lock& other : profile.locks) {
    if (other.kind == lock.kind && other.naming == Lock::Naming::variable &&
        (without_indices(other.name) == pattern ||
         other.name.substr(0, other.name.find('+')) == symbol))
      rows.push_back(&other);
  }
  return rows;
}

/// A row has all that one line makes, such as the shards of unrelated caches. Only a member of an
/// array has a name, and only that array's locks share out one load.
std::vector<const Lock*> array_of_hottest(const LockRow& row) {
  const Lock::Member& hottest = row.members[0];
  if (!hottest.name.ends_with(']') && hottest.name.find("].") == std::string::npos &&
      !hottest.static_place)
    return {};
  for (const Lock& path : row.paths) {
    if (path.instances > 1 &&
        std::ranges::count(path.members, hottest.address, &Lock::Member::address) > 0)
      return {&path};
  }
  return {&row};
}

/// With even keys too, a holder that loses its CPU gives one shard most of the time waited. So a
/// hot one must also be met most often, and more often than chance would have it.
Found hot_shard(const Subject& subject) {
  const Lock& lock = subject.lock;
  const Lock::Member shard = lock.hottest().value_or(
      Lock::Member{lock.name, lock.address, lock.wait(), lock.wait_count()});
  std::uint64_t shards = 0;
  Lock::Member all;
  for (const Lock* const row : lock.hottest() ? array_of_hottest(subject.profile[subject.id])
                                              : rows_of_same_array(subject.profile, lock)) {
    shards += std::max<std::uint64_t>(row->instances, 1);
    all.wait += row->wait();
    all.waits += row->wait_count();
  }
  const double share = share_of(shard.wait, all.wait);
  const bool is_met_most =
      shard.waits > 0 ? shard.waits >= 4 && 2 * shard.waits >= all.waits + 4
                      : lock.wait_max() < shard.wait / 10 && subject.share_without_cpu() < 0.5;
  if (shards < 4 || lock.kind == Kind::glibc_lock || share < 0.6 || !is_met_most) return {};
  return Finding{"hot_shard",
                 {{"shard", label_of(shard)}, {"shards", shards}, {"share", Share{share}}}};
}

Found spinning_tries(const Subject& subject) {
  const Tries tries = subject.lock.tries.empty() ? Tries{} : subject.lock.tries[0];
  // Each sleep between two tries is a wait that has timed out.
  if (tries.failed < kManyFailedTries + 2 * subject.lock.timeouts ||
      tries.failed < 3 * tries.succeeded)
    return {};
  return Finding{"spinning_tries",
                 {{"tried_in", subject.line_of(subject.profile.best_frames(tries.stack))},
                  {"failed", tries.failed},
                  {"succeeded", tries.succeeded}}};
}

/// It has not been seen to happen.
Found priority_inversion(const Subject& subject) {
  const Lock& lock = subject.lock;
  if (!may_invert_priorities(lock) || !lock.normal_use ||
      (!subject.holders.empty() && shows_inversion(subject)))
    return {};
  return Finding{"priority_inversion"};
}

enum class Applies {
  if_nothing_else_does,
  /// It explains the waiting, and better than any later one that does.
  as_the_cause,
  as_a_cause,
  if_waited_for,
  always,
};

struct Rule {
  Found (*find)(const Subject&);
  Applies applies;
};

constexpr std::array kRules{
    Rule{holder_without_cpu, Applies::if_waited_for},
    Rule{chain, Applies::as_the_cause},
    Rule{work_under_lock, Applies::as_a_cause},
    Rule{known_lock, Applies::as_the_cause},
    Rule{starved_writers, Applies::as_the_cause},
    Rule{long_holds, Applies::as_the_cause},
    Rule{many_short_holds, Applies::as_a_cause},
    Rule{in_a_runtime, Applies::if_nothing_else_does},
    Rule{handovers, Applies::if_nothing_else_does},
    Rule{hot_shard, Applies::if_waited_for},
    Rule{spinning_tries, Applies::always},
    Rule{priority_inversion, Applies::always},
    Rule{kept_others_waiting, Applies::always},
};

void judge_locks(Report& profile) {
  // The way to the root of a chain matters, however small its share.
  std::set<LockId> wanted;
  const Nanoseconds all_waiting = profile.wait();
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    const Lock& lock = profile.locks[i];
    Subject subject{profile, static_cast<LockId>(i), lock};
    if (is_accept_mutex(profile, lock)) continue;
    // Less waiting than this is not worth advice.
    const bool matters =
        lock.wait() >= 1ms && share_of(lock.wait(), profile.runtime) >= 0.002 &&
        (share_of(lock.wait(), all_waiting) >= 0.03 || wanted.contains(subject.id)) &&
        share_of(profile.sampling.stopped, profile.runtime) < 0.5;
    if (matters) subject.holders = holding_places(profile, lock);
    Applies least = matters ? Applies::if_nothing_else_does : Applies::always;
    for (const auto& [rule, applies] : kRules) {
      Found finding = applies >= least ? rule(subject) : Found();
      if (!finding) continue;
      least = std::max(
          least, applies == Applies::as_the_cause ? Applies::if_waited_for : Applies::as_the_cause);
      wanted.insert(finding->locks.begin(), finding->locks.end());
      finding->locks.insert(finding->locks.begin(), subject.id);
      for (const LockId id : finding->locks) finding->lock_names.push_back(profile[id].name);
      profile.findings.push_back(std::move(*finding));
    }
  }
}

}  // namespace

Report judge(Profile rows) {
  Report profile{std::move(rows)};
  mark_wrappers(profile, profile.locks);
  std::vector<Queue> queues = find_queues(profile);
  // What it has been narrowed to is no whole.
  if (profile.narrowed_to.empty()) profile.thread_time = account_for_time(profile, queues);
  profile.hang = hang_in(profile);
  profile.verdict = {};
  if (profile.hang) {
    judge_hang(profile, *profile.hang);
  } else {
    judge_locks(profile);
    judge_calls(profile);
    list_queues(profile, std::move(queues));
    profile.idle_cpus = idle_cpus_while_waiting(profile);
  }
  judge_orders(profile);
  std::ranges::stable_sort(profile.findings, {}, [](const Finding& each) { return each.locks[0]; });
  give_verdict(profile);
  return profile;
}

}  // namespace mutrace
