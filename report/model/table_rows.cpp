#include "report/model/table_rows.hpp"

#include <map>

namespace mutrace {

// clang-format off
std::uint64_t (*lock_order(std::string_view name))(const Lock&) {
  static const std::map<std::string_view, std::uint64_t (*)(const Lock&)> kKeys{
    {"id",                        [](const Lock& l) { return ~l.id; }},
    {"nsec-waited",               [](const Lock& l) { return l.cost().count(); }},
    {"n-locked",                  [](const Lock& l) { return l.exclusive.acquired; }},
    {"n-read-locked",             [](const Lock& l) { return l.shared.acquired; }},
    {"n-contended",               [](const Lock& l) { return l.exclusive.contended; }},
    {"n-read-contended",          [](const Lock& l) { return l.shared.contended; }},
    {"n-owner-changed",           [](const Lock& l) { return l.owner_changes; }},
    {"nsec-locked-total",         [](const Lock& l) { return l.exclusive_hold.total.count(); }},
    {"nsec-locked-max",           [](const Lock& l) { return l.exclusive_hold.longest.count(); }},
    {"nsec-locked-avg",           [](const Lock& l) { return mean_of(l.exclusive_hold.total, l.exclusive.acquired).count(); }},
    {"nsec-read-locked-total",    [](const Lock& l) { return l.shared_hold.total.count(); }},
    {"nsec-read-locked-max",      [](const Lock& l) { return l.shared_hold.longest.count(); }},
    {"nsec-read-locked-avg",      [](const Lock& l) { return mean_of(l.shared_hold.total, l.shared.acquired).count(); }},
    {"nsec-contended-total",      [](const Lock& l) { return l.exclusive.wait.count(); }},
    {"nsec-contended-avg",        [](const Lock& l) { return mean_of(l.exclusive.wait, l.exclusive.contended).count(); }},
    {"nsec-read-contended-total", [](const Lock& l) { return l.shared.wait.count(); }},
    {"nsec-read-contended-avg",   [](const Lock& l) { return mean_of(l.shared.wait, l.shared.contended).count(); }},
  };
  return kKeys.at(name);
}

std::uint64_t (*sleep_order(std::string_view name))(const Row&, const Waking&) {
  static const std::map<std::string_view, std::uint64_t (*)(const Row&, const Waking&)> kKeys{
    {"id",                        [](const Row& r, const Waking&) { return ~r.id; }},
    {"n-wait",                    [](const Row& r, const Waking&) { return r.acquired().value; }},
    {"n-signal",                  [](const Row&, const Waking& w) { return w.signals; }},
    {"n-broadcast",               [](const Row&, const Waking& w) { return w.broadcasts; }},
    {"n-wait-contended",          [](const Row&, const Waking& w) { return w.crowded_waits; }},
    {"n-signal-contended",        [](const Row&, const Waking& w) { return w.unheard; }},
    {"nsec-wait-total",           [](const Row& r, const Waking&) { return r.wait().count(); }},
    {"nsec-wait-max",             [](const Row& r, const Waking&) { return r.wait_max().count(); }},
    {"nsec-wait-avg",             [](const Row& r, const Waking&) { return mean_of(r.wait(), r.acquired()).count(); }},
    {"nsec-wait-contended-total", [](const Row&, const Waking& w) { return w.crowded.count(); }},
    {"nsec-wait-contended-max",   [](const Row&, const Waking& w) { return w.crowded_max.count(); }},
    {"nsec-wait-contended-avg",   [](const Row&, const Waking& w) { return mean_of(w.crowded, w.crowded_waits).count(); }},
  };
  return kKeys.at(name);
}
// clang-format on

bool Table::is_as_we_have_it() const {
  return defaults == Defaults::ours &&
         std::ranges::none_of(
             std::array{Id::max, Id::mutex_order, Id::locked_min, Id::owner_changed_min,
                        Id::contended_min, Id::read_locked_min, Id::read_contended_min,
                        Id::cond_order, Id::wait_min},
             [&](Id id) { return settings.given(id); });
}

std::function<bool(const Lock&)> Table::lock_filter() const {
  return [locked = is_classic(Id::locked_min) ? 1 : settings.number(Id::locked_min),
          changed = is_classic(Id::owner_changed_min) ? 2 : settings.number(Id::owner_changed_min),
          contended = settings.number(Id::contended_min),
          read_locked = settings.number(Id::read_locked_min),
          read_contended = settings.number(Id::read_contended_min)](const Lock& lock) {
    return may_reach(lock.acquired(), locked) && may_reach(lock.changes(), changed) &&
           may_reach(lock.contended(), contended) && lock.shared.acquired >= read_locked &&
           lock.shared.contended >= read_contended;
  };
}

}  // namespace mutrace
