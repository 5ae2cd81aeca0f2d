#include "report/analysis/table_rows.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

namespace mutrace {
namespace {

using settings::Id;
using OrderKey = std::uint64_t (*)(const Lock&);

// Larger comes first.
// clang-format off
const std::map<std::string_view, OrderKey> kKeys{
  {"id",                        [](const Lock& l) { return ~l.id; }},
  {"nsec-waited",               [](const Lock& l) { return l.wait().count(); }},
  {"n-locked",                  [](const Lock& l) { return l.exclusive.acquired; }},
  {"n-read-locked",             [](const Lock& l) { return l.shared.acquired; }},
  {"n-contended",               [](const Lock& l) { return l.exclusive.contended; }},
  {"n-read-contended",          [](const Lock& l) { return l.shared.contended; }},
  {"n-owner-changed",           [](const Lock& l) { return l.owner_changes; }},
  {"nsec-locked-total",         [](const Lock& l) { return l.exclusive.hold.count(); }},
  {"nsec-locked-max",           [](const Lock& l) { return l.exclusive.hold_max.count(); }},
  {"nsec-locked-avg",           [](const Lock& l) { return mean_of(l.exclusive.hold, l.exclusive.acquired).count(); }},
  {"nsec-read-locked-total",    [](const Lock& l) { return l.shared.hold.count(); }},
  {"nsec-read-locked-max",      [](const Lock& l) { return l.shared.hold_max.count(); }},
  {"nsec-read-locked-avg",      [](const Lock& l) { return mean_of(l.shared.hold, l.shared.acquired).count(); }},
  {"nsec-contended-total",      [](const Lock& l) { return l.exclusive.wait.count(); }},
  {"nsec-contended-avg",        [](const Lock& l) { return mean_of(l.exclusive.wait, l.exclusive.contended).count(); }},
  {"nsec-read-contended-total", [](const Lock& l) { return l.shared.wait.count(); }},
  {"nsec-read-contended-avg",   [](const Lock& l) { return mean_of(l.shared.wait, l.shared.contended).count(); }},
  {"n-wait",                    [](const Lock& l) { return l.acquired(); }},
  {"n-signal",                  [](const Lock& l) { return l.wakes.signals; }},
  {"n-broadcast",               [](const Lock& l) { return l.wakes.broadcasts; }},
  {"n-wait-contended",          [](const Lock& l) { return l.wakes.crowded_waits; }},
  {"n-signal-contended",        [](const Lock& l) { return l.wakes.unheard; }},
  {"nsec-wait-total",           [](const Lock& l) { return l.wait().count(); }},
  {"nsec-wait-max",             [](const Lock& l) { return l.wait_max().count(); }},
  {"nsec-wait-avg",             [](const Lock& l) { return mean_of(l.wait(), l.acquired()).count(); }},
  {"nsec-wait-contended-total", [](const Lock& l) { return l.wakes.crowded.count(); }},
  {"nsec-wait-contended-max",   [](const Lock& l) { return l.wakes.crowded_max.count(); }},
  {"nsec-wait-contended-avg",   [](const Lock& l) { return mean_of(l.wakes.crowded, l.wakes.crowded_waits).count(); }},
};
// clang-format on

using Test = std::function<bool(const Lock&)>;

/// Ties keep the profile's order.
TableRows select(const Profile& profile, const settings::Values& settings, const Test& belongs,
                 const Test& passes, std::string_view order, Defaults defaults) {
  TableRows selection;
  for (std::size_t i = 0; i < profile.locks.size(); ++i) {
    const Lock& lock = profile.locks[i];
    if (!belongs(lock)) continue;
    (lock.real_time_use || passes(lock) ? selection.shown : selection.filtered)
        .push_back(static_cast<LockId>(i));
  }
  const OrderKey key = kKeys.at(order);
  std::ranges::stable_sort(selection.shown, std::greater{},
                           [&](LockId id) { return key(profile[id]); });
  const bool is_limited = defaults != Defaults::unlimited || settings.given(Id::max);
  if (const std::uint64_t most = is_limited ? settings.number(Id::max) : 0;
      most != 0 && most < selection.shown.size()) {
    selection.beyond.assign(selection.shown.begin() + static_cast<std::ptrdiff_t>(most),
                            selection.shown.end());
    selection.shown.resize(most);
  }
  return selection;
}

bool shapes_table(const settings::Values& settings) {
  return std::ranges::any_of(
      std::array{Id::max, Id::mutex_order, Id::locked_min, Id::owner_changed_min, Id::contended_min,
                 Id::read_locked_min, Id::read_contended_min},
      [&](Id id) { return settings.given(id); });
}

/// Beside locks that were waited for, the others only get in the way.
void leave_out_unawaited(const Profile& profile, TableRows& rows) {
  if (profile.wait() == Nanoseconds{}) return;
  const auto unawaited = std::stable_partition(
      rows.shown.begin(), rows.shown.end(),
      [&](LockId id) { return profile[id].wait() > Nanoseconds{} || profile[id].real_time_use; });
  rows.beyond.insert(rows.beyond.begin(), unawaited, rows.shown.end());
  rows.shown.erase(unawaited, rows.shown.end());
}

}  // namespace

TableRows select_locks(const Profile& profile, const settings::Values& settings,
                       Defaults defaults) {
  const auto is_classic = [&](Id id) {
    return defaults == Defaults::classic && !settings.given(id);
  };
  const std::uint64_t locked = is_classic(Id::locked_min) ? 1 : settings.number(Id::locked_min);
  const std::uint64_t changed =
      is_classic(Id::owner_changed_min) ? 2 : settings.number(Id::owner_changed_min);
  const std::uint64_t contended = settings.number(Id::contended_min);
  const std::uint64_t read_locked = settings.number(Id::read_locked_min);
  const std::uint64_t read_contended = settings.number(Id::read_contended_min);
  const auto passes = [&](const Lock& lock) {
    return (lock.locked_unknown || lock.acquired() >= locked) &&
           (lock.owner_changes_unknown() || lock.owner_changes >= changed) &&
           (lock.wait_estimated || lock.contended() >= contended) &&
           lock.shared.acquired >= read_locked && lock.shared.contended >= read_contended;
  };
  TableRows rows = select(
      profile, settings, &Lock::is_lock, passes,
      is_classic(Id::mutex_order) ? "n-contended" : settings.text(Id::mutex_order), defaults);
  if (defaults == Defaults::ours && !shapes_table(settings)) leave_out_unawaited(profile, rows);
  return rows;
}

TableRows select_conditions(const Profile& profile, const settings::Values& settings,
                            Defaults defaults) {
  const std::uint64_t waits = settings.number(Id::wait_min);
  const bool is_classic = defaults == Defaults::classic && !settings.given(Id::cond_order);
  return select(
      profile, settings, [](const Lock& lock) { return lock.kind == Kind::condition; },
      [&](const Lock& lock) { return lock.wait_estimated || lock.acquired() >= waits; },
      is_classic ? "n-wait-contended" : settings.text(Id::cond_order), defaults);
}

TableRows select_other_sleep(const Profile& profile, const settings::Values& settings,
                             Defaults defaults) {
  return select(
      profile, settings, [](const Lock& lock) { return lock.kind > Kind::condition; },
      [](const Lock& lock) { return lock.wait() > Nanoseconds{}; }, "nsec-wait-total", defaults);
}

std::vector<LockId> select_for(View view, const Profile& profile,
                               const settings::Values& settings) {
  if (view != View::sleepers) return select_locks(profile, settings, Defaults::unlimited).shown;
  std::vector<LockId> rows = select_conditions(profile, settings, Defaults::unlimited).shown;
  std::ranges::copy(select_other_sleep(profile, settings, Defaults::unlimited).shown,
                    std::back_inserter(rows));
  return rows;
}

}  // namespace mutrace
