#include "report/sampler/obstacles.hpp"

#include <algorithm>

namespace mutrace {

using layout::Wait;

std::optional<Grip> hold_on(std::span<const std::byte> arena, const layout::Thread& thread,
                            std::uint64_t address) {
  const layout::Hold* hold = &thread.holds[layout::Thread::home_of(address)];
  if (hold->address.load() != address) {
    // Of a thread that holds thousands of locks, a search would take too long.
    constexpr std::uint64_t kLargestShift = 10;
    const std::uint64_t more = thread.more_holds.acquire();
    const std::uint64_t size = 1ULL << std::min(more & 0xff, kLargestShift);
    const layout::Hold* const table =
        peek(arena, layout::Ref<layout::Hold>{static_cast<std::uint32_t>(more >> 8)}, size);
    if (table == nullptr) return std::nullopt;
    hold = std::find_if(table, table + size,
                        [&](const layout::Hold& each) { return each.address.load() == address; });
    if (hold == table + size) return std::nullopt;
  }
  const layout::Site* const site = peek(arena, hold->site);
  if (site == nullptr || !hold->is_open()) return std::nullopt;
  return Grip{hold->acquired_at, site->acquisitions.load(), site->key.mode() == Mode::shared};
}

std::optional<Grip> claim_on(const layout::Thread& thread, std::uint64_t address) {
  for (const layout::Claim& claim : thread.claims) {
    if (claim.address.acquire() == address) return Grip{claim.stack, claim.since.bits(), true};
  }
  return std::nullopt;
}

const Wait* open_wait_of(const layout::Thread& thread) {
  const Wait* found = nullptr;
  for (const Wait& wait : thread.waits) {
    if (wait.phase.acquire() != Wait::Phase::waiting) continue;
    if (wait.role.load() == Wait::Role::contention) return &wait;
    found = &wait;
  }
  return found;
}

Obstacles::Obstacles(std::span<const std::byte> arena, std::span<layout::Thread* const> threads,
                     Ticks now) {
  for (const layout::Thread* const thread : threads) {
    for (const Wait& wait : thread->waits) {
      // Slots are taken in order, and a look at each of thousands of threads must be brief.
      if (wait.phase.acquire() == Wait::Phase::none) break;
      const layout::Group* const group = peek(arena, wait.group.load());
      if (wait.phase.load() != Wait::Phase::waiting || group == nullptr) continue;
      const auto awaited =
          layout::Awaited::by(wait, group->type.kind, peek(arena, wait.wakeups), now);
      if (awaited.waiters > 0 && awaited.address != 0 && peek(arena, awaited.group) != nullptr) {
        Lock& lock = locks[awaited.address];
        lock.group = awaited.group;
        lock.type = peek(arena, awaited.group)->type;
        lock.waiters += awaited.waiters;
        if (awaited.address == wait.address) lock.sure_waiters.push_back(thread);
      }
      if (!layout::may_be_held_by_wakers(*group)) continue;
      const Sleep first{wait.start.load(), 0, group->standing.load(), group->type.kind};
      Sleep& sleep = sleeps.try_emplace(wait.group.load(), first).first->second;
      sleep.since = std::min(sleep.since, first.since);
      ++sleep.sleepers;
    }
  }
}

}  // namespace mutrace
