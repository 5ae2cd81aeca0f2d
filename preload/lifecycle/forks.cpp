// A child gets no arena, and starts a recording of its own. But a signal handler may fork in the
// middle of our bookkeeping, and the child may return there with pointers into the arena. Such a
// child gets a private copy to finish on. Nothing shows when it has finished, so it records
// nothing.

#include "preload/lifecycle/forks.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "preload/lifecycle/adoption.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/workers.hpp"
#include "preload/record/ledger.hpp"
#include "preload/state/clock.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {
namespace {

struct Bequest {
  Recording recording;
  Arena arena;
};
constinit thread_local Bequest* bequest [[gnu::tls_model("initial-exec")]] = nullptr;

/// A Visit that is blocked in the real call notices a fork when that returns.
bool has_interrupted_bookkeeping() {
  if (recording.header == nullptr) return false;
  const std::size_t depth = std::min<std::size_t>(this_thread.depth.load(), ThreadState::kLevels);
  const bool is_blocked =
      this_thread.epoch != recording.epoch.load() ||
      std::all_of(this_thread.ledgers.begin(), this_thread.ledgers.begin() + depth,
                  [](const Ledger* ledger) { return ledger == nullptr || ledger->open_waits > 0; });
  return !is_blocked || has_interrupted_library(this_thread.stack);
}

}  // namespace

void prepare_for_fork() {
  if (!image.is_profiled) return;
  note_whether_orphans_are_adopted();
  note_window_for_child();
  count_worker();
  if (!has_interrupted_bookkeeping()) return join_tree();
  const long memory = sys::call(SYS_mmap, nullptr, sizeof(Bequest), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!sys::failed(memory))
    bequest = new (reinterpret_cast<void*>(memory)) Bequest{recording, arena.copy_for_child()};
}

void after_fork_in_parent() {
  if (bequest == nullptr) return;
  bequest->arena.unmap();
  sys::call(SYS_munmap, std::exchange(bequest, nullptr), sizeof(Bequest));
}

void after_fork_in_child() {
  if (filters.any()) filters.pid = sys::thread_id();
  if (!image.is_profiled) return;
  const std::int32_t pid = this_process.lineage.forked_pid = sys::process_id();
  this_process.lineage.forked_at = ClockReading::take(image.clock);
  become_worker();
  // Kernels before 4.14, and some emulators, do not wipe the page.
  if (recording.pid != 0 && recording.pid != pid) recording = Recording{};
  if (bequest != nullptr) {
    arena.replace_by(bequest->arena);
    recording = bequest->recording;
    recording.epoch.store(0);
    recording.open_epoch.store(0);
    set_quick_epoch(0);
    recording.reporter.store(ReporterState::unavailable);
    recording.keeper_pid = 0;
    recording.failed_in.store(pid);
    recording.has_parents_copy = true;
    sys::call(SYS_munmap, std::exchange(bequest, nullptr), sizeof(Bequest));
  }
  recording.pid = pid;
}

int fork_without_handlers(Callback real_fork) {
  prepare_for_fork();
  const int child = real_fork();
  child == 0 ? after_fork_in_child() : after_fork_in_parent();
  return child;
}

}  // namespace mutrace
