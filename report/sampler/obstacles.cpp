#include "report/sampler/obstacles.hpp"

#include <algorithm>

namespace mutrace {

using layout::Wait;

namespace {

/// The lock that an open wait is kept out of.
struct Awaited {
  std::uint64_t address;
  layout::Ref<layout::Group> group;
  double waiters;
};

/// With no waiters if it is sleep, and no thread is known to be in its way. Nothing shows which
/// sleepers of a condition variable have been woken and want its mutex, so each is a part of them.
Awaited awaited_by(const Wait& wait, Kind kind, const layout::Wakeups* wakeups, Ticks now) {
  if (wait.role.load() == Wait::Role::contention || kind == Kind::held_semaphore)
    return {wait.address, wait.group.load(), 1};
  if (wakeups == nullptr || wakeups->since.load() > now) return {};
  const layout::Wakeups::Count count = wakeups->count.load();
  if (count.woken == 0 || count.woken > count.asleep) return {};
  return {wakeups->mutex.load(), wakeups->mutex_group.load(), 1.0 * count.woken / count.asleep};
}

}  // namespace

std::optional<Grip> hold_on(std::span<const std::byte> arena, const layout::Thread& thread,
                            std::uint64_t address) {
  const layout::Hold* hold = layout::Thread::hold_among(thread.holds, address);
  if (hold == nullptr) {
    // Of a thread that holds thousands of locks, a search would take too long.
    constexpr std::uint8_t kLargestShift = 10;
    const auto [more, shift] = thread.overflow();
    const std::uint64_t size = 1ULL << std::min(shift, kLargestShift);
    const layout::Hold* const table = peek(arena, more, size);
    if (table == nullptr) return std::nullopt;
    hold = std::find_if(table, table + size,
                        [&](const layout::Hold& each) { return each.address.load() == address; });
    if (hold == table + size) return std::nullopt;
  }
  const layout::Site* const site = peek(arena, hold->site);
  if (site == nullptr || !hold->is_open()) return std::nullopt;
  return Grip{hold->acquired_at, site->acquisitions.load(), site->key.mode() == Mode::shared,
              thread.sampling.whole(hold->stack_pointer), hold->start};
}

std::optional<Grip> claim_on(std::span<const std::byte> arena, const layout::Thread& thread,
                             std::uint64_t address) {
  for (const layout::Hold& claim : thread.claims) {
    if (claim.address.acquire() != address) continue;
    const layout::Site* const site = peek(arena, claim.site);
    return Grip{claim.acquired_at, site != nullptr ? site->acquisitions.load() : claim.start.bits(),
                true, thread.sampling.whole(claim.stack_pointer)};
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
      const Awaited awaited = awaited_by(wait, group->type.kind, peek(arena, wait.wakeups), now);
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
      slept_at.push_back(wait.address);
    }
  }
}

}  // namespace mutrace
