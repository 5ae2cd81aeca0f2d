#include "preload/state/process.hpp"

#include "preload/state/clock.hpp"
#include "preload/state/thread.hpp"

namespace mutrace {

constinit ProcessState this_process{};
constinit thread_local ThreadState this_thread;

void wake_reporter() {
  const layout::Handshake& handshake = recording.header->handshake;
  sys::futex_wake_all(&handshake.stage);
  if (recording.is_guest && !handshake.has_dead_reporter())
    sys::call(SYS_tgkill, recording.reporter_pid, recording.reporter_pid, layout::kDoorbell);
}

bool create_recording(std::uint64_t capacity, std::int32_t pid, ClockReading started) {
  if (!arena.create(capacity) || !recording.groups.create() || !recording.addresses.create() ||
      !recording.names.create() || !recording.stacks.create() || !recording.code.create() ||
      !recording.modules.create() || !recording.nestings.create() ||
      !recording.nesting_classes.create()) {
    return false;
  }
  layout::Header& header = arena.header();
  header.process.pid = recording.pid = pid;
  header.process.clock =
      image.clock == ClockSource::closed_counter ? ClockSource::cpu_counter : image.clock;
  header.process.started = started;
  header.process.name = arena.store_text(image.name.view());
  header.process.directory = arena.store_text(image.directory.view());
  if (image.ring_slots != 0) {
    header.timeline.is_kept = 1;
    header.timeline.shortest_ns = image.settings.number(settings::Id::timeline_min);
    header.timeline.trigger_ns = image.settings.number(settings::Id::timeline_trigger);
  }
  recording.header = &header;
  start_window(header);
  return true;
}

void begin_epoch() {
  // A stamp has room for the low 16 bits, and those differ along any chain of 64 forks.
  constexpr std::uint64_t kFirstEpoch = std::uint64_t{1} << 32;
  this_process.lineage.parents_epoch = this_process.lineage.latest_epoch;
  const std::uint64_t epoch =
      kFirstEpoch + (this_process.lineage.latest_epoch += 1 + recording.pid % 1021);
  recording.open_epoch.store(epoch);
  recording.epoch.release(epoch);
  open_recording();
}

void open_recording() {
  const std::uint64_t epoch = recording.epoch.load();
  const auto may_go_quickly = [] {
    return image.may_stamp && !image.tracks_real_time && recording.has_no_beat.acquire() == 0 &&
           recording.keeps_schedule.acquire() == 0;
  };
  // Another thread may change the answer meanwhile, and store its own before ours.
  for (bool quick = may_go_quickly();; quick = !quick) {
    set_quick_epoch(quick ? epoch : 0);
    if (quick == may_go_quickly()) break;
  }
  recording.open_epoch.release(epoch);
}

}  // namespace mutrace
