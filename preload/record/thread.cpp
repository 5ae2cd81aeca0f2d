#include "preload/record/thread.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <new>
#include <utility>

#include "preload/arena/intern_table.hpp"
#include "preload/process/image.hpp"
#include "preload/process/launch.hpp"
#include "preload/process/system.hpp"
#include "preload/record/notes.hpp"
#include "preload/record/release.hpp"
#include "preload/record/waits.hpp"
#include "preload/unwind/modules.hpp"

namespace mutrace {

constinit thread_local Local local;

namespace {

/// The ledgers of ended threads: a Ref, below a count of changes that defeats reuse in mid-swap.
constinit Shared<std::uint64_t> spare_ledgers{};
constinit Shared<std::uint32_t> listed_lives{};
constinit pthread_key_t end_key{};
constinit bool has_end_key = false;
/// Null once it has ended.
constinit Shared<const Local*> first_thread{};

constexpr std::uint64_t with_top(std::uint64_t list, Ref<Ledger> top) {
  return ((list >> 32) + 1) << 32 | top.granules;
}

/// Keeps who waited how much, and makes room for the ledger's next user.
void close_life(Ledger& ledger) {
  constexpr std::uint32_t kMostListedLives = 2048;
  layout::ThreadLife& life = ledger.life;
  life.ended = now();
  if (std::exchange(ledger.has_events, false) || life.waits > 0) {
    ledger.read_name();
    const auto copy = listed_lives.load() < kMostListedLives
                          ? ledger.slab.make<layout::ThreadLife>()
                          : Placed<layout::ThreadLife>{};
    if (copy) {
      listed_lives.fetch_add(1);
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
  life = {};
}

void give_back(Ledger*& ledger) {
  settle_wait(*ledger);
  close_life(*ledger);
  return_ledger(*std::exchange(ledger, nullptr));
}

void end_thread(void* round) {
  if (local.epoch != recording.epoch.load()) return;
  first_thread.replace_if(&local, nullptr);
  const auto rounds = reinterpret_cast<std::uintptr_t>(round);
  const Ledger* const main = local.ledgers[0];
  if (main != nullptr && !main->held.empty() && rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
    // Another destructor may be about to unlock.
    pthread_setspecific(end_key, reinterpret_cast<void*>(rounds + 1));
    return;
  }
  local.depth.store(Local::kLevels);
  local.quick_epoch = Local::kClosed;
  signal_fence();
  for (Ledger*& ledger : local.ledgers) {
    if (ledger == nullptr) continue;
    end_all_holds(*ledger);
    give_back(ledger);
  }
  local.ended = true;
  signal_fence();
  local.depth.store(0);
}

/// Makes the calling thread one of this process's. Returns when it began, as far as we know.
Ticks enrol() {
  local.ledgers = {};
  local.tid = static_cast<std::int32_t>(sys::call(SYS_gettid));
  local.serial = arena.header().threads_started.fetch_add(1) + 1;
  local.owner = Stamp::owner_for(local.serial);
  signal_fence();
  local.epoch = recording.epoch.load();
  if (has_end_key && !local.ended) pthread_setspecific(end_key, reinterpret_cast<void*>(1));
  const layout::Process& process = arena.header().process;
  return local.tid == process.pid ? process.started.ticks : now();
}

void open_life(Ledger& ledger, Ticks started) {
  ledger.life.tid = local.tid;
  ledger.life.started = started;
  ledger.life.serial = local.serial;
  ledger.name_read = {};
  ledger.sampling_debt = {};
  ledger.random = scramble(started.bits() + local.serial) | 1;
}

/// A second thread that did not come through pthread_create, such as one of glibc's timer threads,
/// finds the arena still private. The first must stand still while it moves.
void launch_reporter_beside_first_thread() {
  const std::uint64_t epoch = recording.epoch.load();
  if (!recording.open_epoch.replace_if(epoch, 0)) return;
  recording.quick_epoch.store(0);
  // The first sleep also lets a call that is on the uncontended path finish.
  constexpr int kPatience = 25;
  bool still = false;
  for (int attempt = 0; attempt < kPatience && !still; ++attempt) {
    sys::sleep_ms(2);
    const Local* const first = first_thread.acquire();
    still = first == nullptr || first->depth.load() == 0 || recording.parked.load() != 0 ||
            arena[arena.header().threads.load()].wait.phase.load() == layout::Wait::Phase::waiting;
  }
  if (still) {
    launch_reporter();
  } else {
    do_without_reporter();
  }
}

void wait_until_open() {
  if (recording.open_epoch.load() != 0) return;
  if (&local == first_thread.load()) recording.parked.store(1);
  for (int attempt = 0; attempt < 1000 && recording.open_epoch.acquire() == 0; ++attempt) {
    sys::sleep_ms(1);
  }
}

}  // namespace

Sum* Ledger::add_sum(Sum::Key key) {
  Sum* const added = sum_table.add(key, sums, image.table_size, slab, [](Sum&) {});
  if (added == nullptr) arena.header().losses.figures.fetch_add(1);
  return added;
}

Site* Ledger::site(Ref<Group> group, Mode mode, std::uintptr_t return_address) {
  const Site::Key key = Site::Key::of(group, mode, return_address);
  if (Site* const found = site_table.find(key)) {
    if (unwind::code_epoch.load() == 0 || !found->call ||
        unwind::frames_of(found->call)[0] == unwind::frame_of_call(return_address, slab)) {
      return found;
    }
    found->key.return_address = 0;  // Another library has taken the place of this call's.
  }
  note_first_lock();
  Site* const added = site_table.add(key, sites, image.table_size, slab, [&](Site& fresh) {
    const layout::Frame call = unwind::frame_of_call(return_address, slab);
    fresh.call = unwind::intern_stack({&call, 1}, slab);
    fresh.sample_gap = 1;
  });
  if (added == nullptr) arena.header().losses.calls.fetch_add(1);
  return added;
}

StackRef Ledger::stack(std::uintptr_t return_address) {
  return stack_taker.take(return_address, local.stack, slab);
}

void Ledger::read_name() {
  if (image.may_start_reporter) sys::call(SYS_prctl, PR_GET_NAME, life.name.data());
}

Ledger* Visit::attach(std::size_t level) {
  if (unwind::inside_libunwind || local.is_hidden || !start_recording()) return nullptr;
  if (level == 0) wait_until_open();

  Ticks started{};
  if (local.epoch != recording.epoch.load()) {
    const sys::SignalsBlocked blocked;
    if (arena.header().threads_started.load() == 0) {
      first_thread.release(&local);
    } else if (reporter_state() == ReporterState::not_needed_yet) {
      launch_reporter_beside_first_thread();
      wait_until_open();
    }
    if (local.epoch != recording.epoch.load()) started = enrol();
  }
  if (level < Local::kLevels && local.ledgers[level] == nullptr) {
    if (Ledger* const ledger = claim_ledger()) {
      open_life(*ledger, started ? started : now());
      local.ledgers[level] = ledger;
    }
  }
  Ledger* const ledger = level < Local::kLevels ? local.ledgers[level] : nullptr;
  if (ledger == nullptr) arena.header().losses.calls.fetch_add(1);
  return ledger;
}

void Visit::give_back_if_idle() {
  if (*this && ledger_ == local.ledgers[level_] && ledger_->held.empty()) {
    give_back(local.ledgers[level_]);
    ledger_ = nullptr;
  }
}

void prepare_threads() {
  // glibc keeps the first 32 keys in the thread itself, and calls calloc for any other.
  constexpr pthread_key_t kInlineKeys = 32;
  has_end_key = pthread_key_create(&end_key, end_thread) == 0 && end_key < kInlineKeys;

  // pthread_getattr_np would allocate, and parse /proc/self/maps.
  rlimit limit{};
  if (sys::call(SYS_gettid) == sys::process_id() &&
      sys::call(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit) == 0) {
    constexpr rlim_t kGapBelowStack = 128 << 20;
    const auto top = reinterpret_cast<std::uintptr_t>(__libc_stack_end);
    local.stack = {top - std::min(limit.rlim_cur, kGapBelowStack / 2), top};
  }
}

void start_threads() {
  spare_ledgers.store(0);
  listed_lives.store(0);
}

Ledger* claim_ledger() {
  std::uint64_t list = spare_ledgers.acquire();
  while (const Ref<Ledger> top{static_cast<std::uint32_t>(list)}) {
    if (spare_ledgers.replace(list, with_top(list, arena[top].next_spare.load()))) {
      return &arena[top];
    }
  }
  const Placed<Ledger> place = arena.make<Ledger>();
  if (!place) return nullptr;
  auto* const ledger = new (place.pointer) Ledger(place.ref);
  publish<layout::Thread>(arena.header().threads, {place.ref.granules}, *ledger);
  return ledger;
}

void return_ledger(Ledger& ledger) {
  std::uint64_t list = spare_ledgers.load();
  do {
    ledger.next_spare.store({static_cast<std::uint32_t>(list)});
  } while (!spare_ledgers.replace(list, with_top(list, ledger.self)));
}

void adopt(Ledger& ledger) {
  // The thread's descriptor is at the top of the block that holds its stack. The margin covers the
  // descriptor itself and the guard that some systems count as stack.
  constexpr std::size_t kMargin = 8 << 10;
  const auto top = static_cast<std::uintptr_t>(pthread_self());
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (here < top && top - here < ledger.stack_size && ledger.stack_size > kMargin) {
    local.stack = {top - ledger.stack_size + kMargin, top};
  }

  local.depth.store(Local::kLevels);
  signal_fence();
  const bool met_by_signal_handler = local.epoch == recording.epoch.load();
  if (met_by_signal_handler) {
    return_ledger(ledger);
  } else {
    open_life(ledger, enrol());
    local.ledgers[0] = &ledger;
  }
  signal_fence();
  local.depth.store(0);
}

}  // namespace mutrace
