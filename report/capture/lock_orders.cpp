#include <boost/pending/disjoint_sets.hpp>

#include "report/capture/order_cycles.hpp"
#include "report/capture/translation.hpp"

namespace mutrace {
namespace {

using layout::Nesting;

class NestingReader {
 public:
  explicit NestingReader(Translation& to) : to_(to) {}

  std::vector<SeenNesting> read() {
    std::vector<SeenNesting> all;
    to_.arena.for_each(to_.reading.header.nestings.load(), [&](auto ref, const Nesting& nesting) {
      const auto taken = lock_of(nesting.taken);
      if (!to_.arena.check(nesting.held <= Nesting::kMostHeld) || !taken || !taken->group) return;
      SeenNesting seen{*taken};
      for (const auto& held :
           to_.arena.read_array<Nesting::Lock>(ref.offset() + sizeof nesting, nesting.held)) {
        if (const auto lock = lock_of(held)) seen.held.push_back(*lock);
      }
      for (const Nesting::Witness& witness : nesting.witnesses) {
        if (witness.latest) seen.witnesses.push_back(witness);
      }
      if (!seen.witnesses.empty()) all.push_back(std::move(seen));
    });
    for (SeenNesting& nesting : all) {
      nesting.taken.family = families_.find_set(nesting.taken.family);
      for (SeenNesting::Lock& held : nesting.held) held.family = families_.find_set(held.family);
    }
    return all;
  }

 private:
  /// Empty if it has no row.
  std::optional<SeenNesting::Lock> lock_of(Nesting::Lock lock) {
    lock.mode = lock.mode == Mode::shared ? Mode::shared : Mode::exclusive;
    if (!lock.group) return SeenNesting::Lock{lock};
    const auto group = to_.arena.read(lock.group);
    const auto id = to_.locks.find(to_.reading.thinning->row_of(lock.group));
    if (!group || id == to_.locks.end()) return std::nullopt;
    const Group& row = to_.snapshot.rows[position(id->second)];
    // Any thread may open a mutex that is used as a semaphore.
    if (std::ranges::count(row.misuse, MisuseKind::unlock_by_other, &Misuse::kind) > 0)
      return std::nullopt;
    const bool is_static = group->place.bits != 0;
    // A lock without an init call has the group of its first use, which says little of its class.
    const std::size_t family = position(id->second);
    if (!is_static && group->initialized == 0)
      families_.union_set(family, taken_at_.try_emplace(lock.stack, family).first->second);
    return SeenNesting::Lock{
        lock, static_cast<std::uint32_t>(family), is_static,
        group->type.kind == Kind::custom && !is_static && group->initialized == 0,
        row.variety == Lock::Variety::prefers_writers_nonrecursive && row.exclusive.acquired > 0};
  }

  Translation& to_;
  boost::disjoint_sets_with_storage<> families_{to_.snapshot.rows.size() + 1};
  std::map<layout::Ref<layout::Stack>, std::size_t> taken_at_;
};

}  // namespace

void add_lock_orders(Translation& to) {
  const std::vector<SeenNesting> nestings = NestingReader(to).read();
  for (const OrderCycle& cycle : find_order_cycles(nestings)) {
    LockOrder& order = to.snapshot.lock_orders.emplace_back(LockOrder{.doubt = cycle.doubt});
    for (const OrderCycle::Step& step : cycle.steps) {
      const auto pending = [&](const Nesting::Lock& lock) {
        return Pending{.tid = step.tid,
                       .lock = to.locks.at(to.reading.thinning->row_of(lock.group)),
                       .address = lock.address,
                       .shared = lock.mode == Mode::shared,
                       .stack = to.stack(lock.stack)};
      };
      order.steps.push_back({pending(*step.held), pending(step.nesting->taken)});
    }
  }
}

}  // namespace mutrace
