#include "preload/record/ledger.hpp"

#include <sys/prctl.h>

#include <atomic>
#include <new>
#include <utility>

#include <pthread.h>
#include "preload/base/glibc.hpp"
#include "preload/record/lock_order.hpp"
#include "preload/record/release.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/timeline.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

constexpr std::uint64_t with_top(std::uint64_t list, Ref<Ledger> top) {
  return ((list >> 32) + 1) << 32 | top.granules;
}

void close_life(Ledger& ledger) {
  constexpr std::uint32_t kMostListedLives = 2048;
  layout::ThreadLife& life = ledger.life;
  life.ended = now();
  const bool has_waited = std::exchange(ledger.has_events, false) || life.waits > 0;
  if (has_waited || ledger.slept[0].group || ledger.retries.has_repeated) {
    ledger.read_name();
    auto& listed = has_waited ? recording.listed_lives : recording.listed_sleepers;
    const auto copy = listed.load() < kMostListedLives ? ledger.slab.make<layout::ThreadLife>()
                                                       : Placed<layout::ThreadLife>{};
    if (copy) {
      listed.fetch_add(1);
      *copy.pointer = life;
      publish(arena.header().ended_threads, copy.ref, *copy.pointer);
    } else {
      layout::ThreadLife& earlier = ledger.predecessors;
      ++earlier.serial;
      earlier.ended = earlier.ended + elapsed(life.started, life.ended);
      earlier.waited = earlier.waited + life.waited;
      earlier.waits += life.waits;
    }
  }
  end_nestings(ledger);
  life = {};
  ledger.handle = 0;
  ledger.retrying = {};
  ledger.slept = {};
  ledger.sampling.woke.store({});
  ledger.sampling.stack.store({});
  ledger.sampling.mutex_word.store(0);
  ledger.handovers = {};
  ledger.woken = ledger.woken_on_semaphore = {};
  ledger.wakes_by_peers = 0;
  ledger.has_answered = false;
  ledger.retries = {};
  while (Hold* const claim = ledger.claimed.latest()) ledger.claimed.remove(*claim);
}

}  // namespace

void Ledger::add_up_journal() {
  const std::uint32_t length = journal.length.own();
  journal.length.store(0);
  std::atomic_thread_fence(std::memory_order_release);
  for (const auto& [key, count, total, longest] : std::span(journal.entries).first(length))
    add_to_sum(SumKey::of(key), count, total, longest);
}

Sum* Ledger::add_sum(SumKey key) {
  Sum* const added =
      sum_table.add(std::bit_cast<Sum::Key>(key), sums, image.table_size, slab, [](Sum&) {});
  if (added == nullptr) arena.header().losses.figures.fetch_add(1);
  return added;
}

Site* Ledger::site(Ref<Group> group, Mode mode, std::uintptr_t return_address) {
  const Site::Key key = Site::Key::of(group, mode, return_address);
  if (Site* const found = site_table.find(key)) {
    if (this_process.code_epoch.load() == 0 || !found->call ||
        frames_of(found->call)[0] == place_of(return_address - 1, slab)) {
      return found;
    }
    found->key.return_address = 0;  // Another library has taken the place of this call's.
  }
  note_first_lock();
  Site* const added = site_table.add(key, sites, image.table_size, slab, [&](Site& fresh) {
    const layout::Frame call = place_of(return_address - 1, slab);
    fresh.call = intern_stack({&call, 1}, slab);
    fresh.sample_gap = 1;
  });
  if (added == nullptr) arena.header().losses.calls.fetch_add(1);
  return added;
}

void Ledger::log_event(const layout::Ring::Event& event, Ticks waiting) {
  if (!trace::log_event(*this, event, waiting)) return;
  has_events = true;
  refresh_name(event.end);
}

void Ledger::read_name() {
  if (image.may_start_reporter) sys::call(SYS_prctl, PR_GET_NAME, life.name.data());
}

Ledger* claim_ledger() {
  std::uint64_t list = recording.spare_ledgers.acquire();
  while (const Ref<Ledger> top{static_cast<std::uint32_t>(list)}) {
    if (recording.spare_ledgers.replace(list, with_top(list, arena[top].next_spare.load()))) {
      return &arena[top];
    }
  }
  const Placed<Ledger> place = arena.make<Ledger>();
  if (!place) return nullptr;
  auto* const ledger = new (place.pointer) Ledger(place.ref);
  recording.ledger_count.fetch_add(1);
  publish<layout::Thread>(arena.header().threads, {place.ref.granules}, *ledger);
  return ledger;
}

void return_ledger(Ledger& ledger) {
  std::uint64_t list = recording.spare_ledgers.load();
  do {
    ledger.next_spare.store({static_cast<std::uint32_t>(list)});
  } while (!recording.spare_ledgers.replace(list, with_top(list, ledger.self)));
}

void enrol(ThreadState& thread, std::int32_t tid) {
  thread.ledgers = {};
  thread.tid = tid;
  thread.serial = arena.header().threads_started.fetch_add(1) + 1;
  thread.owner = Stamp::owner_for(thread.serial);
  signal_fence();
  thread.epoch = recording.epoch.load();
}

void assign_ledger(ThreadState& thread, std::size_t level, Ledger& ledger, Ticks started) {
  ledger.sampling.stack_pointer.store(callers_stack_pointer());
  ledger.life.tid = thread.tid;
  ledger.handle = glibc_pthread_self();
  ledger.life.started = started;
  ledger.life.serial = thread.serial;
  ledger.name_read = {};
  ledger.sampling_debt = {};
  ledger.random = scramble(started.bits() + thread.serial) | 1;
  thread.ledgers[level] = &ledger;
}

void retire_ledger(ThreadState& thread, std::size_t level) {
  Ledger& ledger = *std::exchange(thread.ledgers[level], nullptr);
  // The other levels and a borrowed ledger live within the first.
  if (level == 0 && !thread.ended)
    arena.header().times.ended_lives.fetch_add(elapsed(ledger.life.started, now()).bits());
  end_retries(ledger);
  abandon_waits(ledger);
  end_all_holds(ledger);
  settle_now(ledger);
  close_life(ledger);
  return_ledger(ledger);
}

}  // namespace mutrace
