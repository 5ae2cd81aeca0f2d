#include "report/names/order_cycles.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace mutrace {
namespace {

using Member = SeenNesting::Lock;

/// A few variables, nested at random by threads that all live at once.
std::vector<SeenNesting> random_nestings(std::mt19937& random) {
  std::vector<SeenNesting> nestings(1 + random() % 6);
  std::uint32_t stacks = 100;
  for (SeenNesting& nesting : nestings) {
    std::array<std::uint32_t, 5> locks{};
    std::iota(locks.begin(), locks.end(), 1);
    std::ranges::shuffle(locks, random);
    const auto member = [&](std::uint32_t number) {
      const Mode mode = random() % 4 == 0 ? Mode::shared : Mode::exclusive;
      return Member{{number * 64ULL, 0, {number}, {++stacks}, mode}, number, true};
    };
    nesting.taken = member(locks[0]);
    for (std::size_t i = 1 + random() % 2; i > 0; --i) nesting.held.push_back(member(locks.at(i)));
    layout::Nesting::Witness& witness = nesting.witnesses.emplace_back();
    witness.serial.store(1 + random() % 4);
    witness.latest = Ticks::wrap(1);
  }
  return nestings;
}

bool keeps_out(const SeenNesting& holder, const Member& wanted) {
  return std::ranges::any_of(holder.held, [&](const Member& held) {
    return held.address == wanted.address &&
           (held.mode == Mode::exclusive || wanted.mode == Mode::exclusive);
  });
}

/// Whether all can have got there at once, and each is then stuck behind the next.
bool is_deadlock(const std::vector<const SeenNesting*>& circle) {
  for (std::size_t i = 0; i < circle.size(); ++i) {
    if (!keeps_out(*circle[(i + 1) % circle.size()], circle[i]->taken)) return false;
    for (const SeenNesting* other : std::span(circle).first(i)) {
      if (other->witnesses[0].serial.load() == circle[i]->witnesses[0].serial.load() ||
          std::ranges::any_of(other->held, [&](auto& held) { return keeps_out(*circle[i], held); }))
        return false;
    }
  }
  return true;
}

bool has_deadlock(const std::vector<SeenNesting>& all, std::vector<const SeenNesting*> start = {}) {
  if (start.size() >= 2 && is_deadlock(start)) return true;
  if (start.size() == 3) return false;
  start.emplace_back();
  return std::ranges::any_of(all, [&](const SeenNesting& next) {
    start.back() = &next;
    return has_deadlock(all, start);
  });
}

TEST(OrderCycles, ASureOneIsADeadlockAndNoShortDeadlockIsMissed) {
  std::mt19937 random(1);
  int alarms = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::vector<SeenNesting> nestings = random_nestings(random);
    bool has_alarm = false;
    for (const OrderCycle& cycle : find_order_cycles(nestings)) {
      if (cycle.doubt != LockOrder::Doubt::none) continue;
      std::vector<const SeenNesting*> circle;
      for (const OrderCycle::Step& step : cycle.steps) circle.push_back(step.nesting);
      EXPECT_TRUE(is_deadlock(circle)) << round;
      has_alarm = true;
    }
    EXPECT_TRUE(has_alarm || !has_deadlock(nestings)) << round;
    alarms += has_alarm ? 1 : 0;
  }
  EXPECT_GT(alarms, 300);
}

}  // namespace
}  // namespace mutrace
