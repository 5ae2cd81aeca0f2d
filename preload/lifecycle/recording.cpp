#include "preload/lifecycle/recording.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <numeric>

#include "preload/lifecycle/image.hpp"
#include "preload/unwind/heritage.hpp"

// The streams themselves: a program may point `stdout` at another, and close that.
// NOLINTNEXTLINE(bugprone-reserved-identifier,misc-non-copyable-objects)
extern "C" FILE _IO_2_1_stdin_, _IO_2_1_stdout_, _IO_2_1_stderr_;

namespace mutrace {
namespace {

constexpr Lineage& lineage = this_process.lineage;

/// Under RLIMIT_AS, most of the room must stay the program's.
std::uint64_t capacity() {
  constexpr rlim_t kShare = 32;
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  sys::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &limit);
  return std::min(image.settings.number(settings::Id::max_memory), limit.rlim_cur / kShare);
}

std::uint32_t count_cpus() {
  std::array<std::uint64_t, 32> allowed{};
  sys::call(SYS_sched_getaffinity, 0, sizeof allowed, allowed.data());
  return std::transform_reduce(allowed.begin(), allowed.end(), 0U, std::plus{},
                               [](std::uint64_t word) { return std::popcount(word); });
}

void start(std::int32_t pid) {
  const std::int64_t cpu_before = pid == image.pid            ? image.started_cpu_ns
                                  : pid == lineage.forked_pid ? 0
                                                              : sys::process_cpu_ns();
  const ClockReading started = pid == image.pid            ? image.started
                               : pid == lineage.forked_pid ? lineage.forked_at
                                                           : ClockReading::take(image.clock);
  if (!create_recording(capacity(), pid, started)) {
    recording.failed_in.store(pid);
    return;
  }
  arena.header().times.cpu_clock_ns.store(cpu_before);
  arena.header().times.cpu_read_at = {started.ticks, started.ticks};
  layout::Process& process = arena.header().process;
  process.image_pid = image.pid;
  process.image_parent = image.parent;
  process.tree_root = image.tree_root;
  process.forked_from_recording = lineage.took_lock ? 1 : 0;
  process.image_started_realtime_ns = image.started_realtime_ns;
  process.locks_name_owners = image.may_inline ? 1 : 0;
  process.cpus = count_cpus();
  process.library = reinterpret_cast<std::uintptr_t>(&start);
  std::ranges::transform(
      std::array{&_IO_2_1_stdin_, &_IO_2_1_stdout_, &_IO_2_1_stderr_}, process.stream_locks.begin(),
      [](const FILE* stream) { return reinterpret_cast<std::uintptr_t>(stream->_lock); });
  begin_heritage();
  begin_epoch();
}

}  // namespace

void prepare_recording() {
  sys::call(SYS_madvise, &recording, sizeof recording, MADV_WIPEONFORK);
  recording.pid = image.pid;
}

bool start_recording() {
  if (recording.epoch.acquire() != 0) return true;
  if (!prepare_image() || !image.is_profiled || recording.failed_in.load() != 0) return false;
  if (is_vfork_child()) return false;
  const sys::SignalsBlocked blocked;
  if (recording.starting.replace_if(0, 1)) start(sys::process_id());
  while (recording.epoch.acquire() == 0 && recording.failed_in.load() == 0) sys::sleep_ms(1);
  return recording.failed_in.load() == 0;
}

bool owns_recording() {
  return recording.epoch.acquire() != 0 && recording.pid == sys::process_id();
}

}  // namespace mutrace
