#pragma once

#include <array>
#include <cstdint>

#include "preload/record/addresses.hpp"
#include "preload/record/claims.hpp"
#include "preload/record/handovers.hpp"
#include "preload/record/holds.hpp"
#include "preload/record/known_nestings.hpp"
#include "preload/record/lock_view.hpp"
#include "preload/record/retries.hpp"
#include "preload/record/tally_table.hpp"
#include "preload/record/timed_calls.hpp"
#include "preload/state/clock.hpp"
#include "preload/unwind/modules.hpp"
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
  /// Not zero while work is put off: the number of releases for which it may be. See settle().
  std::uint8_t patience = 0;
  /// A bit for each of `waits`.
  std::uint8_t open_waits = 0;
  std::uint8_t ended_waits = 0;
  /// The present thread has events, and so its name is wanted even if it never waited.
  bool has_events = false;
  Holds held{*this};
  KnownNestings nestings;
  TallyTable<Sum> sum_table;
  Slab slab;
  Claims claimed{*this};
  Records records;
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
    bool has_outlived_owner = false;
  };
  std::array<Awaited, kWaitSlots> awaited{};
  struct Slept {
    Ref<Group> group;
    StackRef stack;
  };
  /// Where the present thread has last slept on each of a few groups, the latest first.
  std::array<Slept, 8> slept{};
  Ticks slept_until{};
  /// The origins of its latest new locks.
  struct Birthplace {
    StackRef origin;
    layout::LockType type;
    Ref<Group> group;
    /// The page of the latest that was not static.
    std::uintptr_t heap_page;
    Sum* births;
  };
  std::array<Birthplace, 16> birthplaces{};
  /// The wakes that led up to its latest.
  Handovers handovers{};
  /// The latest sleep that another thread has ended, until it wakes a sleeper in its turn.
  struct Waking {
    std::uintptr_t address;
    std::uintptr_t caller;
    Slept at;
    Ticks length;
    std::uint64_t waker;
    std::uint64_t trail;
  };
  Waking woken{};
  Waking woken_on_semaphore{};
  /// How often a thread that had slept at the same stack has woken it.
  std::uint32_t wakes_by_peers = 0;
  bool has_answered = false;
  Retries retries{};
  TimedCalls timed_calls{};
  /// What its nestings must come after: see Nesting::Witness.
  struct Descent {
    std::uint32_t depth;
    Ticks born;
    Ticks joined;
  } descent{};
  layout::Nesting::Witness* latest_witness = nullptr;
  Ref<Ledger> self;
  Shared<Ref<Ledger>> next_spare{};
  /// Handed from pthread_create to the new thread.
  void* start_routine = nullptr;
  void* start_argument = nullptr;
  std::size_t stack_size = 0;
  StackTaker stack_taker;

  [[gnu::always_inline]] [[nodiscard]] bool holds_none() const { return held.empty(*this); }

  /// Like held.find(), but makes no call, and may be wrong only in saying yes.
  [[gnu::always_inline]] bool may_hold(std::uintptr_t address) {
    return !holds_none() && (hold_near_home(address) != nullptr || held.has_overflowed());
  }

  /// For a thread that holds a lock, and is about to take that at `address`.
  [[gnu::always_inline]] [[nodiscard]] std::uint64_t hash_of_nesting(std::uintptr_t address,
                                                                     const Site& site) const {
    return nestings.hash_of(holds[0], held.nested, address, site);
  }

  using SumKey = TallyTable<Sum>::Words;

  /// The words of a Sum::Key, made without storing its bytes: to load a word from several stores
  /// stalls the processor.
  template <typename Measure>
  [[gnu::always_inline]] static SumKey key_of(Ref<Group> group, Measure measure) {
    std::array<std::uint32_t, 3> parts{};
    if constexpr (!std::is_empty_v<Measure>)
      __builtin_memcpy(parts.data(), &measure, sizeof measure);
    const std::uint64_t last = (parts[2] & 0xff'ffff) | std::uint32_t{measure::kNumber<Measure>}
                                                            << 24;
    return {group.granules | std::uint64_t{parts[0]} << 32, parts[1] | last << 32};
  }

  /// Null if there is none.
  template <typename Measure>
  [[gnu::always_inline]] [[nodiscard]] Sum* sum_of(Ref<Group> group, Measure measure) const {
    return sum_table.find(key_of(group, measure));
  }

  /// Adds to the Sum of a measure, and returns that. If memory has run out, it counts a loss.
  template <typename Measure>
  Sum* tally(Ref<Group> group, Measure measure, std::uint64_t count = 1, Ticks total = {},
             Ticks longest = {}) {
    return add_to_sum(key_of(group, measure), count, total, longest);
  }

  /// The same for a thread that may hold a lock. It only makes a note in the journal.
  template <typename Measure>
  void tally_later(Ref<Group> group, Measure measure, std::uint64_t count = 1, Ticks total = {},
                   Ticks longest = {}) {
    if (journal.length.own() == journal.entries.size()) add_up_journal();
    const std::uint32_t length = journal.length.own();
    journal.entries[length] = {std::bit_cast<Sum::Key>(key_of(group, measure)), count, total,
                               longest};
    journal.length.release(length + 1);
    put_off();
  }
  void add_up_journal();

  void put_off() {
    constexpr std::uint8_t kMostReleases = 16;
    if (patience == 0) patience = kMostReleases;
  }

  std::uint64_t next_random() {
    random ^= random << 13;
    random ^= random >> 7;
    random ^= random << 17;
    return random;
  }

  Birthplace& birthplace_for(StackRef origin) {
    return birthplaces[origin.granules * 0x13c6'ef37U >> 28];
  }
  /// Null unless that origin has had a lock of this type on the heap. To ask the loader whether
  /// `address` is static costs a third of a birth, so that is done only for a new page.
  [[gnu::always_inline]] Birthplace* usual_birthplace(StackRef origin, layout::LockType type,
                                                      std::uintptr_t address) {
    Birthplace& place = birthplace_for(origin);
    if (!origin || place.origin != origin ||
        std::bit_cast<std::uint32_t>(place.type) != std::bit_cast<std::uint32_t>(type) ||
        (place.heap_page != page_of(address) && place_of(address, slab).module() != 0))
      return nullptr;
    place.heap_page = page_of(address);
    return &place;
  }
  static constexpr std::uintptr_t page_of(std::uintptr_t address) { return address >> 12; }

  /// The site of a call on a lock with this stamp, if the stamp is valid and there is one.
  template <bool kAtHomeOnly = false>
  [[gnu::always_inline]] [[nodiscard]] Site* known_site(Stamp stamp, std::uintptr_t address,
                                                        std::uint64_t epoch, Mode mode,
                                                        std::uintptr_t return_address) const {
    const Site::Key key{stamp.group_key(address, epoch) | std::uint64_t(mode)
                                                              << Site::Key::kModeShift,
                        return_address};
    return kAtHomeOnly ? site_table.find_at_home(key) : site_table.find(key);
  }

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
  Sum* add_to_sum(SumKey key, std::uint64_t count, Ticks total, Ticks longest) {
    Sum* sum = sum_table.find(key);
    if (sum == nullptr && (sum = add_sum(key)) == nullptr) return nullptr;
    sum->add(count, total, longest);
    return sum;
  }
  [[gnu::noinline]] Sum* add_sum(SumKey key);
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
