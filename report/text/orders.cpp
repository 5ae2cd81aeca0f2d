#include <fmt/ranges.h>

#include <algorithm>

#include "report/names/function_names.hpp"
#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

/// It is then told as a deadlock.
bool has_happened(const Profile& profile, const LockOrder& order) {
  return std::ranges::all_of(order.steps, [&](const LockOrder::Step& step) {
    bool is_in_deadlock = false;
    for_each_member<Pending>(profile.deadlocks, [&](const Pending& each) {
      is_in_deadlock = is_in_deadlock || each.address == step.held.address;
    });
    return is_in_deadlock;
  });
}

}  // namespace

void TextReport::add_order(const LockOrder& order) {
  constexpr std::size_t kMostSteps = 6;
  page_.line(fmt::format("Lock order: {} threads could have deadlocked:", order.steps.size()),
             Style::alert);
  for (const auto& [held, taken] :
       std::span(order.steps).first(std::min(order.steps.size(), kMostSteps))) {
    page_.paragraph(fmt::format("Thread {} took {}", held.tid, lock_text(held)), 3, 2);
    add_frames("          ", profile_.best_frames(held.stack), 2);
    page_.paragraph(fmt::format("and while it held that, {}", lock_text(taken)), 5, 2);
    add_frames("          ", profile_.best_frames(taken.stack), 4);
  }
  if (order.steps.size() > kMostSteps)
    page_.line("   and " + counted(order.steps.size() - kMostSteps, "more thread"), Style::faint);
  if (said_.insert("lock_order").second) {
    page_.paragraph(
        "=> Take them in one order everywhere, or let go of one before taking the next. If "
        "something else keeps these threads apart, --excuse=LOCK/LOCK ends this alarm.",
        3, 3, Style::alert);
  }
  page_.gap();
}

void TextReport::add_orders() {
  for (const LockOrder& order : profile_.orders) {
    if (order.doubt == LockOrder::Doubt::none && !has_happened(profile_, order)) add_order(order);
  }
}

void TextReport::add_possible_orders() {
  constexpr std::size_t kMostPossible = 3;
  const std::size_t most = settings_.number(settings::Id::max) == 0 ? SIZE_MAX : kMostPossible;
  std::size_t possible = 0;
  for (const LockOrder& order : profile_.orders) {
    if (order.doubt == LockOrder::Doubt::none || has_happened(profile_, order) || ++possible > most)
      continue;
    const std::array doubts{
        "", "if a writer comes between the readers", "by threads that did not run at once",
        order.steps.size() == 2 ? "in one thread" : "by too few threads", "on different instances"};
    std::vector<std::string> steps;
    const std::size_t shown = order.steps.size() > 3 ? 1 : order.steps.size();
    for (const auto& [held, taken] : std::span(order.steps).first(shown)) {
      const Lock& lock = profile_[taken.lock];
      steps.push_back(fmt::format("{} in {}",
                                  lock.naming == Lock::Naming::origin ? "a lock" : lock.name,
                                  line_of(profile_, profile_.best_frames(taken.stack))));
    }
    if (shown < order.steps.size())
      steps.push_back(counted(order.steps.size() - shown, "more lock"));
    page_.paragraph(fmt::format("Possible lock order, {}: {}, each inside the {}.",
                                doubts.at(position(order.doubt)), fmt::join(steps, " and "),
                                order.steps.size() == 2 ? "other" : "one before"),
                    0, 3);
  }
  if (possible > most)
    page_.line(fmt::format("and {} more (MUTRACE_MAX=0 shows all)", possible - most), Style::faint);
  if (const auto excused = std::ranges::count_if(profile_.lock_orders, &LockOrder::is_excused)) {
    page_.line(fmt::format("Excused: {} in the order of locks.", counted(excused, "cycle")),
               Style::faint);
  }
  page_.gap();
}

}  // namespace mutrace
