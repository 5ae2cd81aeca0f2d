#include "preload/record/holds.hpp"

#include <algorithm>
#include <bit>

#include "preload/arena/intern_table.hpp"

namespace mutrace {
namespace {

bool is_used(const Hold& hold) { return hold.address.load() != 0; }

}  // namespace

std::size_t Holds::start_of(std::uintptr_t address) const {
  return scramble(address) & (more_.size() - 1);
}

Hold* Holds::find_overflowed(std::uintptr_t address) const {
  for (std::size_t slot = start_of(address); is_used(more_[slot]); slot = after(slot)) {
    if (more_[slot].address.load() == address) return &more_[slot];
  }
  return nullptr;
}

Hold* Holds::find_overflowed_from_outside(std::uintptr_t address) const {
  const auto [table, shift] = thread_.overflow();
  const std::size_t size = table ? std::size_t{1} << shift : 0;
  for (std::size_t step = 0; step < size; ++step) {
    Hold& hold = (&arena[table])[(scramble(address) + step) & (size - 1)];
    if (hold.address.acquire() == address) return &hold;
    if (!is_used(hold)) break;
  }
  return nullptr;
}

Hold& Holds::free_slot_for(std::uintptr_t address) {
  std::size_t slot = start_of(address);
  while (is_used(more_[slot])) slot = after(slot);
  return more_[slot];
}

bool Holds::grow(Slab& slab) {
  const std::size_t size = std::max<std::size_t>(8, more_.size() * 2);
  const Placed<Hold> table = slab.make<Hold>(size * sizeof(Hold));
  if (!table) return false;
  const std::span<Hold> old = more_;
  more_ = {table.pointer, size};
  for (const Hold& hold : old) {
    if (hold.is_open()) {
      free_slot_for(hold.address.load()) = hold;
    } else if (is_used(hold)) {
      --overflowed_;
    }
  }
  thread_.more_holds.release(std::uint64_t{table.ref.granules} << 8 | std::countr_zero(size));
  return true;
}

Hold* Holds::add_overflowed(std::uintptr_t address, Slab& slab) {
  if ((overflowed_ + 1) * 2 > more_.size() && !grow(slab)) return nullptr;
  ++overflowed_;
  return &free_slot_for(address);
}

void Holds::remove(Hold& hold) {
  // Not by its address, which another thread may have cleared.
  if (&hold >= thread_.holds.begin() && &hold < thread_.holds.end()) {
    clear(hold);
    if (nested != 0) recount();
    return;
  }
  // Close the gap with each later hold whose search passes through it.
  const std::size_t mask = more_.size() - 1;
  std::size_t gap = &hold - more_.data();
  for (std::size_t slot = after(gap); is_used(more_[slot]); slot = after(slot)) {
    if (((slot - start_of(more_[slot].address.load())) & mask) >= ((slot - gap) & mask)) {
      more_[gap] = more_[slot];
      gap = slot;
    }
  }
  clear(more_[gap]);
  --overflowed_;
  recount();
}

void Holds::recount() {
  std::uint64_t sum = overflowed_;
#pragma GCC unroll 16
  for (const Hold& hold : std::span(thread_.holds).subspan<1>())
    sum += is_used(hold) ? term_of(hold.address.own(), hold.site) : 0;
  nested = sum;
}

Hold* Holds::any() {
  if (overflowed_ == 0) {
    auto* const found = std::ranges::find_if(thread_.holds, is_used);
    return found == thread_.holds.end() ? nullptr : found;
  }
  while (!is_used(more_[cursor_])) cursor_ = after(cursor_);
  return &more_[cursor_];
}

}  // namespace mutrace
