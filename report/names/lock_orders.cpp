#include <boost/pending/disjoint_sets.hpp>

#include "report/names/namer.hpp"
#include "report/names/order_cycles.hpp"

namespace mutrace {

void find_lock_orders(Snapshot& snapshot) {
  std::vector<SeenNesting> nestings = std::move(snapshot.nestings);
  if (nestings.empty()) return;
  std::unordered_map<GroupId, std::size_t> rows;
  for (std::size_t i = 0; i < snapshot.rows.size(); ++i) {
    for (const GroupId group : snapshot.rows[i].groups) rows.emplace(group, i);
  }
  const auto has_no_row = [&](const SeenNesting::Lock& lock) {
    return lock.group && !rows.contains(lock.row);
  };
  std::erase_if(nestings, [&](const SeenNesting& nesting) {
    return has_no_row(nesting.taken) || std::ranges::any_of(nesting.held, has_no_row);
  });
  const auto for_each_lock = [&](const auto& visit) {
    for (SeenNesting& nesting : nestings) {
      visit(nesting.taken);
      for (SeenNesting::Lock& held : nesting.held) {
        if (held.group) visit(held);
      }
    }
  };

  // Where the rows say little of the classes, locks that one call takes are of one.
  boost::disjoint_sets_with_storage<> families(snapshot.rows.size());
  std::map<StackId, std::size_t> taken_at;
  for_each_lock([&](const SeenNesting::Lock& lock) {
    const std::size_t row = rows.at(lock.row);
    if (lock.is_of_no_class)
      families.union_set(row, taken_at.try_emplace(lock.call, row).first->second);
  });
  for_each_lock(
      [&](SeenNesting::Lock& lock) { lock.family = families.find_set(rows.at(lock.row)); });

  for (const OrderCycle& cycle : find_order_cycles(nestings)) {
    LockOrder& order = snapshot.lock_orders.emplace_back(LockOrder{.doubt = cycle.doubt});
    for (const OrderCycle::Step& step : cycle.steps) {
      const auto pending = [&](const SeenNesting::Lock& lock) {
        return Pending{.tid = step.tid,
                       .lock = static_cast<LockId>(rows.at(lock.row)),
                       .address = lock.address,
                       .shared = lock.mode == Mode::shared,
                       .stack = lock.call};
      };
      order.steps.push_back({pending(*step.held), pending(step.nesting->taken)});
    }
  }
}

}  // namespace mutrace
