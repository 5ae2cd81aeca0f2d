#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

bool has_name(const Profile& profile, const LockOrder& order, std::string_view pattern) {
  bool is_found = false;
  for_each_member<Pending>(order, [&](const Pending& pending) {
    const std::string& name = profile[pending.lock].name;
    is_found = is_found || pattern == name || pattern == without_indices(name) ||
               matches(pattern, name) ||
               std::ranges::any_of(profile[pending.stack],
                                   [&](FrameId id) { return matches(pattern, profile[id]); });
  });
  return is_found;
}

/// Cycles with the same locks are one, and so are those of unnamed locks at the same lines.
std::array<std::set<std::string>, 2> keys_of(const Profile& profile, const LockOrder& order) {
  std::array<std::set<std::string>, 2> keys;
  for (const LockOrder::Step& step : order.steps) {
    const Lock& lock = profile[step.held.lock];
    keys[0].insert(without_indices(lock.name));
    keys[1].insert(lock.naming != Lock::Naming::origin
                       ? without_indices(lock.name)
                       : " " + line_of(profile, profile.best_frames(step.taken.stack)));
  }
  return keys;
}

}  // namespace

void excuse_orders(Profile& profile, std::string_view patterns) {
  while (!patterns.empty()) {
    const std::string_view cycle = take_pattern(patterns);
    for (LockOrder& order : profile.lock_orders) {
      bool has_all = !cycle.empty();
      for (std::string_view rest = cycle; has_all && !rest.empty();)
        has_all = has_name(profile, order, take_until(rest, '/'));
      order.is_excused = order.is_excused || has_all;
    }
  }
}

void judge_orders(Report& report) {
  std::vector<LockOrder> all = report.lock_orders;
  std::ranges::stable_sort(all, {}, [](const LockOrder& order) {
    return std::tuple(order.is_excused, order.doubt, order.steps.size());
  });
  std::set<std::set<std::string>> told;
  for (LockOrder& order : all) {
    const auto [by_name, by_line] = keys_of(report, order);
    const bool is_known = told.contains(by_name) || told.contains(by_line);
    told.insert({by_name, by_line});
    if (is_known || order.is_excused || order.steps.empty()) continue;
    Finding finding{order.doubt == LockOrder::Doubt::none ? "lock_order" : "possible_lock_order"};
    std::vector<std::string> lines;
    for (const LockOrder::Step& step : order.steps) {
      lines.push_back(line_of(report, report.best_frames(step.taken.stack)));
      if (std::ranges::count(finding.locks, step.held.lock) > 0) continue;
      finding.locks.push_back(step.held.lock);
      finding.lock_names.push_back(report[step.held.lock].name);
    }
    finding.evidence.emplace("taken_in", fmt::to_string(fmt::join(lines, ", ")));
    report.findings.push_back(std::move(finding));
    report.orders.push_back(std::move(order));
  }
}

}  // namespace mutrace
