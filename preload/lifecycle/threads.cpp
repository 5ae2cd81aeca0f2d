#include "preload/lifecycle/threads.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

#include "preload/base/glibc.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/recording.hpp"

namespace mutrace {
namespace {

/// Has end_thread() called in the given round of the thread's destructors.
void watch_for_end(std::uintptr_t round) {
  if (const unsigned key = this_process.thread_end_key) {
    glibc_pthread_setspecific(key - 1, reinterpret_cast<void*>(round));
  }
}

void end_thread(void* round) {
  if (this_thread.epoch != recording.epoch.load()) return;
  recording.first_threads_depth.replace_if(&this_thread.depth, nullptr);
  const auto rounds = reinterpret_cast<std::uintptr_t>(round);
  Ledger* const main = this_thread.ledgers[0];
  if (main != nullptr) main->held.recount();
  // Another destructor may be about to unlock.
  if (main != nullptr && !main->held.empty() && rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
    return watch_for_end(rounds + 1);
  }
  this_thread.depth.store(ThreadState::kLevels);
  this_thread.quick_epoch = ThreadState::kClosed;
  signal_fence();
  for (std::size_t level = 0; level < ThreadState::kLevels; ++level) {
    if (this_thread.ledgers[level] != nullptr) retire_ledger(this_thread, level);
  }
  this_thread.ended = true;
  signal_fence();
  this_thread.depth.store(0);
}

/// Returns when the thread began, as far as we know.
Ticks enrol_this_thread() {
  enrol(this_thread, sys::thread_id());
  if (this_thread.tid != recording.pid) note_second_thread();
  if (!this_thread.ended) watch_for_end(1);
  return this_thread.tid == recording.pid ? arena.header().process.started.ticks : now();
}

bool first_thread_is_still() {
  const Shared<std::uint8_t>* const depth = recording.first_threads_depth.acquire();
  return depth == nullptr || depth->load() == 0 || recording.parked.load() != 0 ||
         std::ranges::any_of(arena[arena.header().threads.load()].waits, [](const Wait& wait) {
           return wait.phase.load() == Wait::Phase::waiting;
         });
}

/// A second thread that did not come through pthread_create, such as one of glibc's timer threads,
/// finds the arena still private. The first must stand still while it moves.
void share_arena_with_first_thread() {
  if (!recording.open_epoch.replace_if(recording.epoch.load(), 0)) return;
  // The first sleep also lets a call that is on the quick path finish.
  constexpr int kPatience = 25;
  for (int attempt = 0; attempt < kPatience; ++attempt) {
    set_quick_epoch(0);
    sys::sleep_ms(2);
    if (first_thread_is_still()) return on_occasion(Occasion::unseen_waits);
  }
  do_without_reporter();
}

void wait_until_open() {
  if (recording.open_epoch.load() != 0) return;
  if (&this_thread.depth == recording.first_threads_depth.load()) recording.parked.store(1);
  for (int attempt = 0; attempt < 1000 && recording.open_epoch.acquire() == 0; ++attempt) {
    sys::sleep_ms(1);
  }
}

}  // namespace

void prepare_threads() {
  // glibc keeps the first 32 keys in the thread itself, and calls calloc for any other.
  constexpr pthread_key_t kInlineKeys = 32;
  pthread_key_t key = 0;
  if (glibc_pthread_key_create(&key, end_thread) == 0 && key < kInlineKeys)
    this_process.thread_end_key = key + 1;

  // pthread_getattr_np would allocate, and parse /proc/self/maps.
  rlimit limit{};
  if (sys::thread_id() == sys::process_id() &&
      sys::call(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit) == 0) {
    constexpr rlim_t kGapBelowStack = 128 << 20;
    const auto top = reinterpret_cast<std::uintptr_t>(__libc_stack_end);
    this_thread.stack = {top - std::min(limit.rlim_cur, kGapBelowStack / 2), top};
  }
}

Ledger* admit_thread(std::size_t level) {
  if (!start_recording()) return nullptr;
  if (level == 0) wait_until_open();

  Ticks started{};
  if (this_thread.epoch != recording.epoch.load()) {
    const sys::SignalsBlocked blocked;
    if (arena.header().threads_started.load() == 0) {
      recording.first_threads_depth.release(&this_thread.depth);
    } else if (recording.reporter.acquire() == ReporterState::not_needed_yet) {
      share_arena_with_first_thread();
      wait_until_open();
    }
    if (this_thread.epoch != recording.epoch.load()) started = enrol_this_thread();
  }
  if (level < ThreadState::kLevels && this_thread.ledgers[level] == nullptr) {
    if (Ledger* const ledger = claim_ledger()) {
      assign_ledger(this_thread, level, *ledger, started ? started : now());
      ledger->descent = {.depth = this_thread.tid == recording.pid ? 0U : 1U,
                         .born = ledger->life.started};
    }
  }
  Ledger* const ledger = level < ThreadState::kLevels ? this_thread.ledgers[level] : nullptr;
  if (ledger == nullptr) arena.header().losses.calls.fetch_add(1);
  return ledger;
}

void adopt(Ledger& ledger) {
  // The thread's descriptor is at the top of the block that holds its stack. The margin covers the
  // descriptor itself and the guard that some systems count as stack.
  constexpr std::size_t kMargin = 8 << 10;
  const auto top = static_cast<std::uintptr_t>(glibc_pthread_self());
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (here < top && top - here < ledger.stack_size && ledger.stack_size > kMargin) {
    this_thread.stack = {top - ledger.stack_size + kMargin, top};
  }

  this_thread.depth.store(ThreadState::kLevels);
  signal_fence();
  const bool met_by_signal_handler = this_thread.epoch == recording.epoch.load();
  if (met_by_signal_handler) {
    return_ledger(ledger);
  } else {
    assign_ledger(this_thread, 0, ledger, enrol_this_thread());
  }
  signal_fence();
  this_thread.depth.store(0);
}

}  // namespace mutrace
