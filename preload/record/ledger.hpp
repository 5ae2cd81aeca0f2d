#pragma once

#include <array>
#include <cstdint>

#include "preload/record/handovers.hpp"
#include "preload/record/holds.hpp"
#include "preload/record/lock_view.hpp"
#include "preload/record/tally_table.hpp"
#include "preload/state/clock.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {

namespace measure = layout::measure;
using layout::Group;
using layout::Site;
using layout::Standing;
using layout::Sum;
using layout::Wait;

/// A thread's records, and what it needs to keep them. One thread uses it at a time, and it passes
/// from an ended thread to a new one through a release and an acquire on the list of spare ones.
struct Ledger : layout::Thread {
  explicit Ledger(Ref<Ledger> place) : layout::Thread{}, self(place) {}

  TallyTable<Site> site_table;
  /// Some of `waits` have ended, and are not in the sums yet.
  bool has_ended_waits = false;
  std::uint8_t open_waits = 0;
  /// The present thread has events, and so its name is wanted even if it never waited.
  bool has_events = false;
  TallyTable<Sum> sum_table;
  Slab slab;
  Holds held{*this};
  /// Runs ahead of the clock by the cost of recent samples: see hold_timing.hpp.
  Ticks sampling_debt{};
  std::uint64_t random = 0;
  Ticks name_read{};
  std::uint32_t member_sums = 0;
  /// What it takes to end each of `waits`, which need not happen in the call that began it.
  struct Awaited {
    Notes notes;
    /// The thread that had the lock when the wait began, if a tracer was listening.
    std::int32_t holder;
  };
  std::array<Awaited, kWaitSlots> awaited{};
  /// Where the present thread has slept: on each of a few groups, and last of all.
  struct Slept {
    Ref<Group> group;
    StackRef stack;
  };
  std::array<Slept, 8> slept{};
  Slept latest_sleep{};
  Ticks slept_until{};
  /// The origins of its latest new locks.
  struct Birthplace {
    StackRef origin;
    layout::LockType type;
    Ref<Group> group;
    /// The page of the latest, if that was not static.
    std::uintptr_t heap_page;
    Sum* births;
  };
  std::array<Birthplace, 16> birthplaces{};
  /// The wakes that led up to its latest, and the futex that it was woken from.
  Handovers handovers{};
  std::uintptr_t woken_from = 0;
  Ref<Ledger> self;
  Shared<Ref<Ledger>> next_spare{};
  /// Handed from pthread_create to the new thread.
  void* start_routine = nullptr;
  void* start_argument = nullptr;
  std::size_t stack_size = 0;
  StackTaker stack_taker;

  /// Null if there is none. It makes the words of a Sum::Key without storing its bytes, since to
  /// load a word from several stores stalls the processor.
  template <typename Measure>
  [[gnu::always_inline]] [[nodiscard]] Sum* sum_of(Ref<Group> group, Measure measure) const {
    std::array<std::uint32_t, 3> parts{};
    if constexpr (!std::is_empty_v<Measure>)
      __builtin_memcpy(parts.data(), &measure, sizeof measure);
    const std::uint64_t last = (parts[2] & 0xff'ffff) | std::uint32_t{measure::kNumber<Measure>}
                                                            << 24;
    return sum_table.find(TallyTable<Sum>::Words{group.granules | std::uint64_t{parts[0]} << 32,
                                                 parts[1] | last << 32});
  }

  /// Adds to the Sum of a measure. If memory has run out, that is counted as a loss.
  template <typename Measure>
  void tally(Ref<Group> group, Measure measure, std::uint64_t count = 1, Ticks total = {},
             Ticks longest = {}) {
    Sum* sum = sum_of(group, measure);
    if (sum == nullptr && (sum = add_sum(Sum::Key::of(group, measure))) == nullptr) return;
    sum->add(count, total, longest);
  }

  Birthplace& birthplace_for(StackRef origin) {
    return birthplaces[origin.granules * 0x13c6'ef37U >> 28];
  }
  /// Null unless that origin's latest lock was on the heap, and in the same page as `lock`. To ask
  /// the loader whether a lock is static costs more than all the rest of a birth.
  Birthplace* usual_birthplace(StackRef origin, const LockView& lock) {
    Birthplace& place = birthplace_for(origin);
    return place.origin == origin && place.heap_page == page_of(lock.address) &&
                   std::bit_cast<std::uint32_t>(place.type) ==
                       std::bit_cast<std::uint32_t>(lock.type)
               ? &place
               : nullptr;
  }
  static constexpr std::uintptr_t page_of(std::uintptr_t address) { return address >> 12; }

  /// Null, and counted as lost, if memory has run out.
  Site* site(Ref<Group> group, Mode mode, std::uintptr_t return_address);

  /// Puts an event on the timeline: see trace::log_event().
  void log_event(const layout::Ring::Event& event, Ticks waiting);

  /// Brings `life.name` up to date, by a system call, if that was not done lately. Threads name
  /// themselves early, and a deadlocked one will have no later chance to tell us.
  void refresh_name(Ticks at) {
    constexpr Ticks kNameLifetime = Ticks::about_microseconds(100'000);
    if (name_read && at - name_read <= kNameLifetime) return;
    name_read = at;
    read_name();
  }
  void read_name();

 private:
  Sum* add_sum(Sum::Key key);
};

/// One that no thread is using, or null if memory has run out.
Ledger* claim_ledger();
void return_ledger(Ledger& ledger);

/// Makes a thread one of this process's, with no ledger yet.
void enrol(ThreadState& thread, std::int32_t tid);

/// Gives the thread a claimed ledger for one of its levels. `started` is when its life began.
void assign_ledger(ThreadState& thread, std::size_t level, Ledger& ledger, Ticks started);

/// Ends all that is open in it, keeps who waited how much, and makes it a spare one.
void retire_ledger(ThreadState& thread, std::size_t level);

template <typename Function>
void for_each_ledger(Function function) {
  for (auto ref = arena.header().threads.acquire(); ref; ref = arena[ref].next) {
    function(static_cast<Ledger&>(arena[ref]));
  }
}

}  // namespace mutrace
