#include "report/capture/translation.hpp"

namespace mutrace {
namespace {

using layout::Nesting;

/// Empty if it has no row.
std::optional<SeenNesting::Lock> seen_as(Translation& to, Nesting::Lock lock) {
  lock.mode = lock.mode == Mode::shared ? Mode::shared : Mode::exclusive;
  SeenNesting::Lock seen{lock};
  if (!lock.group) return seen;
  const auto group = to.arena.read(lock.group);
  const auto id = to.locks.find(to.reading.thinning->row_of(lock.group));
  if (!group || id == to.locks.end()) return std::nullopt;
  const Group& row = to.snapshot.rows[position(id->second)];
  // Any thread may open a mutex that is used as a semaphore.
  if (std::ranges::count(row.misuse, MisuseKind::unlock_by_other, &Misuse::kind) > 0)
    return std::nullopt;
  seen.is_static = group->place.bits != 0;
  seen.is_of_no_class = !seen.is_static && group->initialized == 0;
  seen.may_be_several = seen.is_of_no_class && group->type.kind == Kind::custom;
  seen.prefers_writers =
      row.variety == Lock::Variety::prefers_writers_nonrecursive && row.exclusive.acquired > 0;
  seen.row = row.groups[0];
  seen.call = to.stack(lock.stack);
  return seen;
}

}  // namespace

void add_nestings(Translation& to) {
  to.arena.for_each(to.reading.header.nestings.load(), [&](auto ref, const Nesting& nesting) {
    const auto taken = seen_as(to, nesting.taken);
    if (!to.arena.check(nesting.held <= Nesting::kMostHeld) || !taken || !taken->group) return;
    SeenNesting seen{*taken};
    for (const auto& held :
         to.arena.read_array<Nesting::Lock>(ref.offset() + sizeof nesting, nesting.held)) {
      if (const auto lock = seen_as(to, held)) seen.held.push_back(*lock);
    }
    for (const Nesting::Witness& witness : nesting.witnesses) {
      if (witness.latest) seen.witnesses.push_back(witness);
    }
    if (!seen.witnesses.empty()) to.snapshot.nestings.push_back(std::move(seen));
  });
}

}  // namespace mutrace
