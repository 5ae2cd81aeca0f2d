#pragma once

#include <array>
#include <cstdint>

#include "preload/arena/arena.hpp"
#include "preload/process/clock.hpp"
#include "preload/record/holds.hpp"
#include "preload/record/tally_table.hpp"
#include "preload/unwind/rule.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {

using layout::Group;
using layout::Measure;
using layout::Mode;
using layout::Site;
using layout::Sum;
using unwind::StackRef;

/// A thread's records, and what it needs to keep them. One thread uses it at a time, and it passes
/// from an ended thread to a new one through a release and an acquire on the list of spare ones.
struct Ledger : layout::Thread {
  explicit Ledger(Ref<Ledger> place) : layout::Thread{}, self(place) {}

  TallyTable<Site> site_table;
  TallyTable<Sum> sum_table;
  Slab slab;
  Holds held{*this};
  /// Runs ahead of the clock by the cost of recent samples: see sampling.hpp.
  Ticks sampling_debt{};
  std::uint64_t random = 0;
  Ticks name_read{};
  std::uint32_t member_sums = 0;
  /// The timeline's settings in ticks, once this ledger has a ring.
  Ticks shortest_event{};
  Ticks trigger{};
  /// The present thread has events, and so its name is wanted even if it never waited.
  bool has_events = false;
  /// A wait for a lock of the program's own, which spans several calls.
  layout::Wait annotated_wait{};
  std::int32_t annotated_holder = 0;
  Ref<Ledger> self;
  Shared<Ref<Ledger>> next_spare{};
  /// Handed from pthread_create to the new thread.
  void* start_routine = nullptr;
  void* start_argument = nullptr;
  std::size_t stack_size = 0;
  unwind::StackTaker stack_taker;

  /// The Sum for `key`, made if need be. Null, and counted as lost, if memory has run out.
  Sum* sum(Sum::Key key) {
    Sum* const found = sum_table.find(key);
    return found != nullptr ? found : add_sum(key);
  }

  void tally(Sum::Key key, std::uint64_t count = 1, Ticks total = {}, Ticks longest = {}) {
    if (Sum* const entry = sum(key)) {
      entry->count.add(count);
      entry->total.add(total);
      entry->longest.raise_to(longest);
    }
  }

  Site* site(Ref<Group> group, Mode mode, std::uintptr_t return_address);

  /// The calling thread's stack, from the call into the library that returns to `return_address`.
  StackRef stack(std::uintptr_t return_address);

  /// Brings `life.name` up to date. A system call.
  void read_name();

  /// The same if that was not done lately. Threads name themselves early, and a deadlocked one will
  /// have no later chance to tell us.
  void refresh_name(Ticks at) {
    constexpr Ticks kNameLifetime = Ticks::about_microseconds(100'000);
    if (name_read && at - name_read <= kNameLifetime) return;
    name_read = at;
    read_name();
  }

 private:
  Sum* add_sum(Sum::Key key);
};

/// What the calling thread knows without looking at the arena, which a fork takes away.
struct Local {
  /// Never a process's epoch, and not zero, which a fork leaves there.
  static constexpr std::uint64_t kClosed = 1;
  /// How deep signal handlers may interrupt our bookkeeping, or a wait, and still be recorded.
  static constexpr std::size_t kLevels = 4;

  /// The uncontended path may run while this equals Recording::quick_epoch.
  std::uint64_t quick_epoch = kClosed;
  /// Each level has its own ledger, so that none is ever entered twice.
  std::array<Ledger*, kLevels> ledgers{};
  std::int32_t tid = 0;
  std::uint32_t owner = 0;
  std::uint64_t epoch = kClosed;
  std::uint64_t serial = 0;
  unwind::StackBounds stack{};
  Shared<std::uint8_t> depth{};
  /// Our TLS destructor has run. Later ones may still lock, and borrow a ledger to do so.
  bool ended = false;
  /// The thread is LTTng's, or inside LTTng on our behalf, and nothing that it does is recorded.
  bool is_hidden = false;
  bool is_ready_for_lttng = false;
  std::uint32_t inits_while_paused = 0;
};

// Initial-exec, because any other model can call malloc.
extern constinit thread_local Local local [[gnu::tls_model("initial-exec")]];

/// A stay in the recorder, off the uncontended path. Starts the library, the process's recording
/// and the thread's, as needed. False if this call is not to be recorded. Async-signal-safe.
class Visit {
 public:
  Visit() : level_(local.depth.load()) {
    local.depth.store(level_ + 1);
    local.quick_epoch = Local::kClosed;
    signal_fence();
    const bool usual = level_ == 0 && local.epoch == recording.open_epoch.load() &&
                       local.ledgers[0] != nullptr && !unwind::inside_libunwind && !local.is_hidden;
    ledger_ = usual ? local.ledgers[0] : attach(level_);
    epoch_ = local.epoch;
  }
  ~Visit() { leave(); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  /// Ends the stay early, for a frame that cancellation or longjmp is about to discard.
  void leave() {
    if (local.ended) [[unlikely]] {
      give_back_if_idle();
    }
    signal_fence();
    if (level_ == 0 && local.ledgers[0] != nullptr && !local.ended) local.quick_epoch = local.epoch;
    local.depth.store(level_);
  }

  /// Turns false if a signal handler forks during a wait and the child returns from it.
  explicit operator bool() const { return ledger_ != nullptr && epoch_ == recording.epoch.load(); }
  Ledger& operator*() const { return *ledger_; }
  Ledger* operator->() const { return ledger_; }

 private:
  static Ledger* attach(std::size_t level);
  void give_back_if_idle();

  Ledger* ledger_;
  std::uint64_t epoch_;
  std::uint8_t level_;
};

/// Once per program image, and once per process.
void prepare_threads();
void start_threads();

/// A ledger for a thread about to be created, or null. The thread calls adopt() before all else.
Ledger* claim_ledger();
void return_ledger(Ledger& ledger);
void adopt(Ledger& ledger);

template <typename Function>
void for_each_ledger(Function function) {
  for (auto ref = arena.header().threads.acquire(); ref; ref = arena[ref].next) {
    function(static_cast<Ledger&>(arena[ref]));
  }
}

}  // namespace mutrace
