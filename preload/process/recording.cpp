#include "preload/process/recording.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "preload/process/clock.hpp"
#include "preload/process/image.hpp"
#include "preload/process/launch.hpp"
#include "preload/process/messages.hpp"
#include "preload/process/system.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/thread.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {

constinit Recording recording{};

namespace {

using settings::Id;

// These outlive a fork.
constinit std::uint64_t latest_epoch = std::uint64_t{1} << 32;
constinit bool ancestor_took_lock = false;
constinit std::int32_t forked_pid = 0;
constinit ClockReading forked_at{};

/// Under RLIMIT_AS, most of the room must stay the program's.
std::uint64_t capacity() {
  constexpr rlim_t kShare = 32;
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  sys::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &limit);
  return std::min(image.settings.number(Id::max_memory), limit.rlim_cur / kShare);
}

std::uint32_t count_cpus() {
  std::array<std::uint64_t, 32> allowed{};
  sys::call(SYS_sched_getaffinity, 0, sizeof allowed, allowed.data());
  return std::transform_reduce(allowed.begin(), allowed.end(), 0U, std::plus{},
                               [](std::uint64_t word) { return std::popcount(word); });
}

void describe_process(layout::Process& process, std::int32_t pid) {
  process.pid = pid;
  process.image_pid = image.pid;
  process.image_parent = image.parent;
  process.forked_from_recording = ancestor_took_lock ? 1 : 0;
  process.image_started_realtime_ns = image.started_realtime_ns;
  process.clock = image.clock;
  process.started = pid == image.pid    ? image.started
                    : pid == forked_pid ? forked_at
                                        : ClockReading::take(image.clock);
  process.cpus = count_cpus();
  process.name = arena.store_text(image.name.view());
  process.directory = arena.store_text(image.directory.view());
}

void start(std::int32_t pid) {
  const auto frames =
      std::min<std::uint64_t>(image.settings.number(Id::frames), layout::kMostFrames);
  if (!arena.create(capacity()) || !unwind::start_stacks(frames) || !start_groups()) {
    recording.failed_in.store(pid);
    return;
  }
  start_threads();
  start_waits();
  describe_process(arena.header().process, pid);
  recording.pid = pid;
  recording.header = &arena.header();
  start_window(arena.header());
  trace::start_timeline();
  // A stamp has room for the low 16 bits, and those differ along any chain of 64 forks.
  latest_epoch += 1 + pid % 1021;
  recording.open_epoch.store(latest_epoch);
  recording.epoch.release(latest_epoch);
  open_recording();
}

}  // namespace

void prepare_recording() {
  sys::call(SYS_madvise, &recording, sizeof recording, MADV_WIPEONFORK);
  recording.pid = image.pid;
}

bool start_recording() {
  if (recording.epoch.acquire() != 0) return true;
  if (!prepare_image() || !image.is_profiled || recording.failed_in.load() != 0) return false;
  const std::int32_t pid = sys::process_id();
  const bool is_vfork_child = recording.pid != 0 && recording.pid != pid;
  if (is_vfork_child) return false;
  const sys::SignalsBlocked blocked;
  if (recording.starting.replace_if(0, 1)) start(pid);
  while (recording.epoch.acquire() == 0 && recording.failed_in.load() == 0) sys::sleep_ms(1);
  return recording.failed_in.load() == 0;
}

void open_recording() {
  const std::uint64_t epoch = recording.epoch.load();
  const bool quick = image.may_stamp && !image.tracks_real_time &&
                     recording.has_no_beat.load() == 0 && recording.keeps_schedule.load() == 0;
  recording.quick_epoch.release(quick ? epoch : 0);
  recording.open_epoch.release(epoch);
}

bool owns_recording() {
  return recording.epoch.acquire() != 0 && recording.pid == sys::process_id();
}

void on_first_lock() {
  if (!recording.took_lock.replace_if(0, 1)) return;
  arena.header().handshake.took_lock = 1;
  // Said here and not at start-up, so that wrapper scripts do not each repeat it.
  if (!std::exchange(ancestor_took_lock, true)) warn_of_invalid_settings();
  // Someone who asked for a full report should get it even if this process has one thread and
  // crashes. Forked children wait, as most of them are about to exec.
  if (image.settings.asks_for_full_report() && recording.pid == image.pid) launch_reporter();
}

void note_lock_in_pause() {
  if (recording.pid == image.pid) note_first_lock();
}

void note_fork_in_child() {
  if (!image.is_profiled) return;
  forked_pid = sys::process_id();
  forked_at = ClockReading::take(image.clock);
  // Kernels before 4.14, and some emulators, do not wipe the page.
  if (recording.pid != 0 && recording.pid != forked_pid) recording = Recording{};
  recording.pid = forked_pid;
}

}  // namespace mutrace
