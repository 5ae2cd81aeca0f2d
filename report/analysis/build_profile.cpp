#include "report/analysis/build_profile.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/blame.hpp"
#include "report/analysis/classify.hpp"
#include "report/analysis/deadlocks.hpp"
#include "report/analysis/describer.hpp"
#include "report/analysis/findings.hpp"
#include "report/analysis/fold_by_origin.hpp"
#include "report/analysis/inside.hpp"
#include "report/analysis/join_rows.hpp"
#include "report/analysis/leftovers.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/places.hpp"
#include "report/analysis/promotion.hpp"
#include "report/analysis/ranking.hpp"
#include "report/analysis/saved_snapshot.hpp"
#include "report/analysis/timeline.hpp"
#include "report/analysis/weigh_samples.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

using settings::Id;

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

/// What is left of sampled sums once their number is taken for what it is: that of the samples.
void drop_sample_counts(Lock& lock) {
  lock.exclusive = {.wait = lock.exclusive.wait};
  lock.shared = {.wait = lock.shared.wait};
  lock.timeouts = lock.open_waits = 0;
  lock.waits = {};
  for (Waiter& waiter : lock.waiters) waiter.count = 0;
  for (Holder& holder : lock.holders) holder.count = 0;
  for (Lock::Member& member : lock.members) member.waits = 0;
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

void add_inside(Profile& profile, Describer& describer, const std::vector<LockId>& chosen,
                const std::vector<Promotion>& promotions, bool thorough) {
  std::map<LockId, std::vector<Snapshot::Sample>> samples;
  std::map<Reading::GroupRef, LockId> rows;
  const auto take = [&](LockId from, LockId row) {
    if (profile[row].wait() == Nanoseconds{}) return;
    for (const Snapshot::Group* const group : describer.groups_of(profile[from])) {
      for (const Reading::GroupRef ref : group->refs) rows[ref] = row;
      if (!group->inside.empty()) add(samples[row], samples_of(*group, profile[row]));
    }
  };
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    const Lock& row = profile.locks[i];
    if (row.is_lock() || (row.is_unclear && thorough))
      take(static_cast<LockId>(i), static_cast<LockId>(i));
  }
  for (const Promotion& promotion : promotions) {
    if (promotion.is_whole) take(promotion.sleeper, promotion.lock);
  }
  const SampleNames names{
      [&](StackId id) { return describer.frames_of(id); },
      [&](Reading::GroupRef ref) { return rows.contains(ref) ? &profile[rows.at(ref)] : nullptr; }};
  const Nanoseconds total = profile.wait();
  const auto most_for = [&](const Lock& lock) {
    return static_cast<std::size_t>(20 + 300 * share_of(lock.wait(), total));
  };
  for (const LockId id : chosen) {
    if (!samples.contains(id)) continue;
    Lock& row = profile[id];
    weigh_samples(profile, row, std::move(samples[id]), names, most_for(row));
    // However few a path has, those of several may be enough.
    for (Lock& path : thorough ? std::span(row.paths) : std::span<Lock>())
      weigh_samples(profile, path, samples_of(describer.group_of(path), path), names,
                    most_for(path), 1);
  }
  for (Lock& lock : profile.locks) lock.fill_inside();
}

void note_standings(const Profile& profile, const Describer& describer,
                    const std::vector<Promotion>& promotions, Standings& standings) {
  using layout::Standing;
  const auto note = [&](const Lock& row, Standing standing) {
    for (const Snapshot::Group* const group : describer.groups_of(row)) {
      for (const Reading::GroupRef ref : group->refs) standings[ref] = standing;
    }
  };
  for (const Lock& row : profile.locks)
    note(row, row.is_lock() ? Standing::lock : row.is_unclear ? Standing::unclear : Standing::idle);
  for (const Promotion& promotion : promotions) {
    if (promotion.is_whole) note(profile[promotion.sleeper], Standing::lock);
  }
}

/// All that follows once the rows have one origin each, and their figures.
Profile finish(Snapshot& snapshot, CodeNames& symbolizer, const settings::Values& settings,
               std::optional<Defaults> only_for, Standings* standings) {
  Profile& profile = snapshot.profile;
  Describer describer(snapshot, symbolizer, !only_for);
  describer.join_rows();
  std::vector<LockId> chosen(profile.locks.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = static_cast<LockId>(i);
  if (only_for) {
    const std::set<LockId> shown = locks_shown(profile, settings, *only_for);
    chosen.assign(shown.begin(), shown.end());
  }

  for (const LockId id : chosen) describer.describe(profile[id]);
  for (const Lock& row : profile.locks) {
    // Any of them may be in a known lock.
    if (row.is_lock()) continue;
    for (const Waiter& sleeper : row.waiters) describer.resolve(sleeper.stack);
  }
  if (settings.given(Id::as_lock))
    name_by_origin(profile, Wrappers(profile, profile.wrappers), chosen);
  const std::size_t first_promoted = profile.locks.size();
  const std::vector<Promotion> promotions = promote_sleep(profile, settings.text(Id::as_lock));
  for (std::size_t i = first_promoted; i < profile.locks.size(); ++i) {
    chosen.push_back(static_cast<LockId>(i));
    describer.resolve(profile.locks[i].origin);
    describer.resolve_places(profile.locks[i]);
  }
  if (standings != nullptr) note_standings(profile, describer, promotions, *standings);
  note_unmatched(profile, settings.text(Id::as_lock));

  const auto resolve = [&](StackId stack) { describer.resolve(stack); };
  for (const auto* const list : {&profile.open_waits, &profile.open_holds})
    for_each_member<StackId>(*list, resolve);
  for_each_member<StackId>(profile.deadlocks, resolve);
  for_each_member<StackId>(profile.events, resolve);
  std::optional<Wrappers> wrappers(std::in_place, profile, profile.wrappers);
  name_by_origin(profile, *wrappers, chosen);
  if (standings == nullptr) add_inside(profile, describer, chosen, promotions, !only_for);
  for_each_row(profile, [&](Lock& row) {
    if (drop_leftovers(profile, *wrappers, row)) condense_inside(profile, row);
  });
  // The samples have brought frames of their own.
  if (profile.is_attached) wrappers.emplace(profile, profile.wrappers);
  for (const LockId id : chosen) {
    if (profile.is_attached) take_holders_from_inside(profile, *wrappers, id);
    if (profile[id].is_lock()) describer.quote_holders(profile[id], *wrappers);
  }
  profile.modules = symbolizer.modules();
  rank_locks(profile);
  rank_threads(profile);
  return std::move(profile);
}

}  // namespace

SymbolOptions symbol_options(const settings::Values& settings, std::optional<Defaults> only_for) {
  SymbolOptions options{std::string(settings.text(Id::debug_dir)),
                        std::chrono::seconds(settings.number(Id::debuginfod))};
  if (only_for) options.search_limit = std::chrono::milliseconds(300);
  return options;
}

Profile build_profile(Snapshot snapshot, CodeNames& symbolizer, const settings::Values& settings,
                      std::optional<Defaults> only_for, Standings* standings) {
  symbolizer.add_modules(snapshot.modules);
  classify_sleep(snapshot, symbolizer);
  const std::uint64_t rows = settings.number(Id::max);
  constexpr std::uint64_t kManyRows = 1'000'000;
  fold_by_origin(snapshot, symbolizer,
                 only_for && rows != 0 ? 3 * std::min(rows, kManyRows) : SIZE_MAX);
  settle_rows(snapshot);

  snapshot.profile.tracked_real_time = settings.enabled(Id::track_rt);
  snapshot.profile.wrappers = settings.text(Id::wrappers);
  snapshot.profile.deadlocks = find_deadlocks(snapshot.profile);
  Profile profile = finish(snapshot, symbolizer, settings, only_for, standings);
  settle_hold_starts(profile);
  make_findings(profile);
  return profile;
}

void add_symbols(Profile& profile, Symbolizer& symbolizer, const settings::Values& settings) {
  const std::map<std::string, std::uint32_t> gaining = find_better_symbols(profile, symbolizer);
  if (gaining.empty()) return;
  std::vector<Module> modules = profile.modules;
  const NamesInside names(profile);
  split_rows(profile);
  Snapshot snapshot = as_snapshot(std::move(profile), symbolizer, gaining);

  std::vector<Lock>& locks = snapshot.profile.locks;
  std::vector<LockId> new_locks;
  for (std::size_t i = 0; i < locks.size(); ++i) {
    if (!locks[i].is_lock()) new_locks.push_back(static_cast<LockId>(i));
  }
  classify_sleep(snapshot, symbolizer);
  std::erase_if(new_locks, [&](LockId id) { return !snapshot.profile[id].is_lock(); });
  for (const LockId id : new_locks) {
    Lock& lock = snapshot.profile[id];
    if (lock.holders.empty()) lock.holders = {{.wait = lock.wait()}};
  }
  count_as_contention(snapshot.profile, new_locks);
  fold_by_origin(snapshot, symbolizer, SIZE_MAX);

  profile = finish(snapshot, symbolizer, settings, std::nullopt, nullptr);
  for_each_row(profile, [&](Lock& row) { condense_inside(profile, row); });
  names.update(profile);
  for (Module& module : modules) {
    if (gaining.contains(module.path))
      module = *std::ranges::find(profile.modules, module.path, &Module::path);
  }
  profile.modules = std::move(modules);
}

}  // namespace mutrace
