#include "report/analysis/build_profile.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/blame.hpp"
#include "report/analysis/classify.hpp"
#include "report/analysis/deadlocks.hpp"
#include "report/analysis/findings.hpp"
#include "report/analysis/fold_by_origin.hpp"
#include "report/analysis/inside.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/places.hpp"
#include "report/analysis/promotion.hpp"
#include "report/analysis/ranking.hpp"
#include "report/analysis/timeline.hpp"
#include "report/analysis/weigh_samples.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

using settings::Id;

bool may_be_shown_as_queue(const Lock& row) { return row.is_unclear || !row.woken_by.empty(); }

std::set<LockId> locks_shown(const Profile& profile, const settings::Values& settings,
                             Defaults defaults) {
  std::set<LockId> shown;
  for (const TableRows& selection :
       {select_locks(profile, settings, defaults), select_conditions(profile, settings, defaults),
        select_other_sleep(profile, settings, defaults)}) {
    shown.insert(selection.shown.begin(), selection.shown.end());
  }
  const auto show_if_lock = [&](LockId id) {
    if (profile[id].is_lock()) shown.insert(id);
  };
  for (const Pending& wait : profile.open_waits) show_if_lock(wait.lock);
  for (const Event& event : profile.events) show_if_lock(event.lock);
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    const Lock& lock = profile.locks[i];
    if (!lock.misuse.empty() || lock.real_time_use || lock.failed_tries >= kManyFailedTries ||
        lock.open_holds > 0 || may_be_shown_as_queue(lock) ||
        (!lock.is_lock() && settings.given(Id::as_lock))) {
      shown.insert(static_cast<LockId>(i));
    }
  }
  // The locks that a chain of holders leads to.
  for (std::vector<LockId> pending(shown.begin(), shown.end()); !pending.empty();) {
    const std::vector<Link>& links = profile[pending.back()].holders_waited_for;
    pending.pop_back();
    if (!links.empty() && shown.insert(links[0].lock).second) pending.push_back(links[0].lock);
  }
  return shown;
}

/// The compilers have names of their own for the locks of critical sections.
std::string plain_name(const std::string& variable) {
  constexpr std::string_view kNamed = ".gomp_critical_user_";
  if (variable == "GOMP_critical_start") return "omp critical";
  if (!variable.starts_with(kNamed)) return variable;
  const std::string name = variable.substr(kNamed.size(), variable.find('.', 1) - kNamed.size());
  return name.empty() ? "omp critical" : "omp critical(" + name + ")";
}

/// Fills in the stacks and names of chosen locks.
class Describer {
 public:
  Describer(Snapshot& snapshot, Symbolizer& symbolizer, bool thorough)
      : snapshot_(snapshot),
        profile_(snapshot.profile),
        symbolizer_(symbolizer),
        thorough_(thorough) {}

  void describe(LockId id) {
    Lock& lock = profile_[id];
    if (thorough_ || lock.naming != Lock::Naming::variable || lock.is_lock()) resolve(lock.origin);
    name_variable(lock, snapshot_.groups[position(id)]);
    for (const Misuse& misuse : lock.misuse) resolve(misuse.stack);
    for (const Woken& woken : lock.woken_by) resolve(woken.waker_slept_at);
    if (thorough_ || lock.is_lock() || may_be_shown_as_queue(lock)) resolve_places(lock);
  }

  void resolve_places(const Lock& lock) {
    // A report shows the top few places. The long tail of stacks cannot change which those are.
    const Nanoseconds negligible = thorough_ ? Nanoseconds{} : lock.wait() / 2000;
    for (const Waiter& waiter : lock.waiters) {
      if (waiter.wait >= negligible) resolve(waiter.stack);
    }
    for (const Holder& holder : lock.holders) {
      if (holder.wait < negligible) continue;
      resolve(holder.stack);
      resolve(holder.acquired_at);
    }
    for (const Tries& tries : lock.tries) {
      resolve(tries.stack);
      if (!thorough_) break;
    }
  }

  void resolve(StackId id) {
    if (profile_[id].empty()) profile_[id] = frames_of(id);
  }

  Stack frames_of(StackId id) {
    Stack stack;
    for (const layout::Frame address : snapshot_.addresses(id)) {
      const auto [known, is_new] = frame_ids_.try_emplace(address);
      if (is_new) {
        for (const Frame& frame : symbolizer_.frames_at(address)) {
          known->second.push_back(static_cast<FrameId>(profile_.frames.size()));
          profile_.frames.push_back(frame);
        }
      }
      stack.insert(stack.end(), known->second.begin(), known->second.end());
    }
    return stack;
  }

  void quote_holders(const Lock& lock, const Wrappers& wrappers) {
    constexpr std::size_t kMostQuotes = 5;
    const std::vector<Place> places = holding_places(profile_, wrappers, lock);
    for (std::size_t i = 0; i < std::min(places.size(), kMostQuotes); ++i) {
      if (places[i].frames.empty()) continue;
      Frame& frame = profile_[places[i].frames[0]];
      if (frame.source.empty()) frame.source = symbolizer_.quote(frame);
    }
  }

 private:
  void name_variable(Lock& lock, const Snapshot::Group& group) {
    const auto& users = snapshot_.addresses(lock.origin);
    if (lock.naming == Lock::Naming::variable) {
      const auto variable = symbolizer_.variable_at(group.place, lock.kind, users);
      lock.naming = variable ? Lock::Naming::variable : Lock::Naming::origin;
      lock.name = variable ? plain_name(variable->path) : "";
      lock.defined_in = variable ? variable->defined_in : "";
      if (!variable) resolve(lock.origin);
    } else if (group.overflowed) {
      if (const auto first = symbolizer_.variable_at(group.first_member, lock.kind, users)) {
        lock.naming = Lock::Naming::variable;
        lock.name = without_indices(first->path.substr(0, first->path.find("+0x")));
      }
    }
    if (lock.hottest) {
      const auto hottest = symbolizer_.variable_at(group.hottest_member, lock.kind, users);
      lock.hottest->name = hottest ? hottest->path : "";
    }
  }

  Snapshot& snapshot_;
  Profile& profile_;
  Symbolizer& symbolizer_;
  bool thorough_;
  std::map<layout::Frame, Stack> frame_ids_;
};

/// What is left of sampled sums once their number is taken for what it is: that of the samples.
void drop_sample_counts(Lock& lock) {
  lock.exclusive = {.wait = lock.exclusive.wait};
  lock.shared = {.wait = lock.shared.wait};
  lock.timeouts = lock.open_waits = 0;
  lock.waits = {};
  for (Waiter& waiter : lock.waiters) waiter.count = 0;
  for (Holder& holder : lock.holders) holder.count = 0;
  for (ThreadSleeps& part : lock.sleeps_by_thread)
    part = {part.tid, part.name, part.life, part.stack, 0, 0, 0, part.wait, {}, part.shared};
}

/// Makes each row's figures whole.
void settle_rows(Snapshot& snapshot) {
  std::vector<LockId> made_of_sleep;
  for (std::size_t i = 0; i < snapshot.groups.size(); ++i) {
    Lock& lock = snapshot.profile.locks[i];
    if (lock.kind != Kind::barrier)
      lock.holders = settle_blame(snapshot, snapshot.groups[i], lock.wait());
    if (lock.wait_estimated) drop_sample_counts(lock);
    if (lock.is_made_of_sleep()) made_of_sleep.push_back(static_cast<LockId>(i));
    if (lock.kind != Kind::once) continue;
    // A call that finds it done is not counted.
    lock.exclusive.acquired = lock.owner_changes = 0;
    lock.locked_unknown = true;
  }
  count_as_contention(snapshot.profile, made_of_sleep);
}

void add_inside(Snapshot& snapshot, Describer& describer, const std::vector<LockId>& chosen,
                const std::vector<Promotion>& promotions) {
  Profile& profile = snapshot.profile;
  std::map<LockId, std::vector<Snapshot::Sample>> samples;
  std::map<Reading::GroupRef, LockId> rows;
  const auto take = [&](LockId from, LockId row) {
    if (profile[row].wait() == Nanoseconds{}) return;
    const Snapshot::Group& group = snapshot.groups[position(from)];
    for (const Reading::GroupRef ref : group.refs) rows[ref] = row;
    if (!group.inside.empty()) add(samples[row], group.inside);
  };
  for (std::size_t i = 0; i < snapshot.groups.size(); ++i) {
    if (profile.locks[i].is_lock()) take(static_cast<LockId>(i), static_cast<LockId>(i));
  }
  for (const Promotion& promotion : promotions) {
    if (promotion.is_whole) take(promotion.sleeper, promotion.lock);
  }
  const SampleNames names{
      [&](StackId id) { return describer.frames_of(id); },
      [&](Reading::GroupRef ref) { return rows.contains(ref) ? &profile[rows.at(ref)] : nullptr; }};
  const Nanoseconds total = profile.wait();
  for (const LockId id : chosen) {
    if (!samples.contains(id)) continue;
    const auto most = static_cast<std::size_t>(20 + 300 * share_of(profile[id].wait(), total));
    weigh_samples(profile, profile[id], std::move(samples[id]), names, most);
  }
  for (Lock& lock : profile.locks) lock.fill_inside();
}

void note_standings(const Snapshot& snapshot, const std::vector<Promotion>& promotions,
                    Standings& standings) {
  using layout::Standing;
  const auto note = [&](std::size_t row, Standing standing) {
    for (const Reading::GroupRef ref : snapshot.groups[row].refs) standings[ref] = standing;
  };
  for (std::size_t i = 0; i < snapshot.groups.size(); ++i) {
    const Lock& row = snapshot.profile.locks[i];
    note(i, row.is_lock() ? Standing::lock : row.is_unclear ? Standing::unclear : Standing::idle);
  }
  for (const Promotion& promotion : promotions) {
    if (promotion.is_whole) note(position(promotion.sleeper), Standing::lock);
  }
}

}  // namespace

SymbolOptions symbol_options(const settings::Values& settings, std::optional<Defaults> only_for) {
  SymbolOptions options{std::string(settings.text(Id::debug_dir)),
                        std::chrono::seconds(settings.number(Id::debuginfod))};
  if (only_for) options.search_limit = std::chrono::milliseconds(300);
  return options;
}

Profile build_profile(Snapshot snapshot, Symbolizer& symbolizer, const settings::Values& settings,
                      std::optional<Defaults> only_for, Standings* standings) {
  symbolizer.add_modules(snapshot.modules);
  classify_sleep(snapshot, symbolizer);
  const std::uint64_t rows = settings.number(Id::max);
  constexpr std::uint64_t kManyRows = 1'000'000;
  fold_by_origin(snapshot, symbolizer,
                 only_for && rows != 0 ? 3 * std::min(rows, kManyRows) : SIZE_MAX);
  settle_rows(snapshot);

  Profile& profile = snapshot.profile;
  profile.tracked_real_time = settings.enabled(Id::track_rt);
  profile.wrappers = settings.text(Id::wrappers);
  profile.deadlocks = find_deadlocks(profile);
  std::vector<LockId> chosen(profile.locks.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = static_cast<LockId>(i);
  if (only_for) {
    const std::set<LockId> shown = locks_shown(profile, settings, *only_for);
    chosen.assign(shown.begin(), shown.end());
  }

  Describer describer(snapshot, symbolizer, !only_for);
  for (const LockId id : chosen) describer.describe(id);
  for (const Lock& row : profile.locks) {
    // Any of them may be in a known lock.
    if (row.is_lock()) continue;
    for (const Waiter& sleeper : row.waiters) describer.resolve(sleeper.stack);
  }
  if (settings.given(Id::as_lock))
    name_by_origin(profile, Wrappers(profile, profile.wrappers), chosen);
  const std::vector<Promotion> promotions = promote_sleep(profile, settings.text(Id::as_lock));
  for (std::size_t i = snapshot.groups.size(); i < profile.locks.size(); ++i) {
    chosen.push_back(static_cast<LockId>(i));
    describer.resolve(profile.locks[i].origin);
    describer.resolve_places(profile.locks[i]);
  }
  if (standings != nullptr) note_standings(snapshot, promotions, *standings);
  note_unmatched(profile, settings.text(Id::as_lock));

  for (const Pending& wait : profile.open_waits) describer.resolve(wait.stack);
  for (const Pending& hold : profile.open_holds) describer.resolve(hold.stack);
  for (const Event& event : profile.events) {
    describer.resolve(event.stack);
    describer.resolve(event.released_at);
  }
  std::optional<Wrappers> wrappers(std::in_place, profile, profile.wrappers);
  name_by_origin(profile, *wrappers, chosen);
  if (standings == nullptr) add_inside(snapshot, describer, chosen, promotions);
  // The samples have brought frames of their own.
  if (profile.is_attached) wrappers.emplace(profile, profile.wrappers);
  for (const LockId id : chosen) {
    if (profile.is_attached) take_holders_from_inside(profile, *wrappers, id);
    if (profile[id].is_lock()) describer.quote_holders(profile[id], *wrappers);
  }
  profile.modules = symbolizer.modules();
  rank_locks(profile);
  rank_threads(profile);
  settle_hold_starts(profile);
  make_findings(profile);
  return std::move(profile);
}

}  // namespace mutrace
