#include "report/sampler/holder_probe.hpp"

#include <sys/syscall.h>

#include "report/capture/process_files.hpp"
#include "report/sampler/obstacles.hpp"

namespace mutrace {
namespace {

using What = layout::measure::Inside;

/// Work lies far below the function that takes the lock, and a walk from there must reach up to
/// that.
constexpr std::size_t kSampleFrames = 128;
/// The latest calls are found from that function.
constexpr std::size_t kCallersFrames = 16;

constexpr What kRunning{.call = What::kUnplaced, .activity = Activity::running};

What blocked_in(long call) {
  if (call < 0) return {.activity = Activity::page_fault};
  if (call == SYS_nanosleep || call == SYS_clock_nanosleep) return {.activity = Activity::sleep};
  return {.call = static_cast<std::uint16_t>(std::min<long>(call, What::kUnknownCall)),
          .activity = Activity::system_call};
}

bool is_asleep(const Readiness& readiness) {
  return readiness.state == 'S' || readiness.state == 'D';
}

/// Few of the seccomp filters that a reporter inherits allow perf. Docker's does, to a process with
/// one of these capabilities.
bool is_perf_worth_trying(const layout::Process& process) {
  constexpr std::uint64_t kAdminOrPerfmon = 1ULL << 21 | 1ULL << 38;
  if (process.is_attached != 0 || !has_seccomp_filter()) return true;
  return (capabilities_in(read_process_file(getpid(), "status"), "CapEff") & kAdminOrPerfmon) != 0;
}

}  // namespace

HolderProbe::HolderProbe(std::span<const std::byte> arena, const layout::Process& process,
                         bool may_use_perf, Roster& roster, StackReader& stacks, SampleLog& log)
    : arena_(arena),
      roster_(roster),
      stacks_(stacks),
      log_(log),
      perf_(may_use_perf && is_perf_worth_trying(process)) {}

LatestCalls::Anchor HolderProbe::rough_anchor(pid_t tid, const layout::Thread* record) {
  if (record != nullptr)
    return {record->sampling.stack_pointer.load(), false,
            static_cast<bool>(record->sampling.stack.load())};
  const WatchedThread* const listed = roster_.find(tid);
  return {listed != nullptr ? listed->stack_pointer : 0};
}

Task& HolderProbe::task(pid_t tid) {
  WatchedThread* const listed = roster_.find(tid);
  return listed != nullptr ? listed->task : unlisted_.emplace(roster_.kernel, tid);
}

void HolderProbe::begin_look() {
  began_ = roster_.kernel.now();
  // The first read after a sleep takes several times as long as the next.
  LatestCalls(stacks_).copy(std::exchange(latest_anchor_, {}));
}

HolderProbe::Glimpse HolderProbe::glimpse(Subject subject) {
  Glimpse seen{std::move(subject), LatestCalls(stacks_)};
  const auto& [tid, record, anchor, still_holds, acquired_at] = seen.subject;
  if (const layout::Wait* const wait = record != nullptr ? open_wait_of(*record) : nullptr) {
    const What what{wait->stack, wait->group.load(), 0, Activity::lock};
    seen.settled = still_holds() ? what : kRunning;
  } else if (anchor && seen.calls.copy(*anchor)) {
    seen.has_copy = still_holds();
    latest_anchor_ = *anchor;
  }
  return seen;
}

Doing HolderProbe::look_at(Glimpse seen) {
  if (seen.settled) return {*seen.settled};
  const Subject& subject = seen.subject;
  Task& thread = task(subject.tid);
  const Stance stance = thread.stance();
  if (stance.kind == Stance::Kind::gone || stance.kind == Stance::Kind::zombie) return {};
  if (stance.kind != Stance::Kind::blocked) return look_at_runnable(seen, thread, stance);
  // It was running when we found it, and has blocked outside the hold since.
  if (!subject.still_holds()) return {running_after_latest_call(seen)};
  // A thread that was stopped looks like one in a page fault.
  if (stance.number < 0 && !is_process_stopped && !is_asleep(thread.readiness())) return {};

  Doing doing{.what = blocked_in(stance.number), .schedule = thread.schedule()};
  doing.what.stack = stack_of_blocked(thread, stance, doing.schedule.runs);
  if (const WatchedThread* const listed = roster_.find(subject.tid);
      listed != nullptr && listed->seen && listed->seen->stance == stance)
    doing.what = {doing.what.stack, listed->seen->wait.group, 0, Activity::lock};
  if (is_process_stopped) doing.what = {.stack = doing.what.stack, .activity = Activity::stopped};
  if (!doing.what.stack) doing.what.call |= What::kUnplaced;
  return doing;
}

What HolderProbe::running_after_latest_call(Glimpse& seen) {
  if (!seen.has_copy) return kRunning;
  const Subject& subject = seen.subject;
  stacks_.learn(arena_, subject.acquired_at);
  if (subject.record != nullptr) stacks_.learn(arena_, subject.record->sampling.stack.load());
  const auto stack = log_.sample_of(stacks_.programs_part(seen.calls.frames(kCallersFrames)));
  return stack ? What{.stack = stack, .call = What::kInOrAfter, .activity = Activity::running}
               : kRunning;
}

/// Empty unless it shows the thread in the same hold, and in the same call of that, as the copy
/// did.
layout::Ref<layout::Stack> HolderProbe::stack_by_perf(const Glimpse& seen) {
  const std::optional<PerfProbe::Catch> caught = perf_.catch_running(seen.subject.tid);
  if (!caught || !seen.subject.still_holds()) return {};
  std::vector<WalkedFrame> frames = stacks_.walk(caught->registers, kSampleFrames, caught->stack);
  if (!seen.calls.agrees_with(frames)) return {};
  // The kernel's code for reading the clock is in no file.
  const auto caller = std::ranges::find_if(frames, &WalkedFrame::module);
  if (caller == frames.end() || caller->module->is_glibc) frames.erase(frames.begin(), caller);
  return log_.sample_of(stacks_.programs_part(frames));
}

/// Also for a thread that we may not read. Anyone may see whether it is asleep.
Doing HolderProbe::look_at_runnable(Glimpse& seen, Task& task, const Stance& stance) {
  const Subject& subject = seen.subject;
  Doing doing{kRunning};
  const Readiness readiness = task.readiness();
  doing.schedule = task.schedule();
  doing.is_off_cpu = readiness.lacks_cpu_after(doing.schedule.runs) && subject.still_holds();
  doing.is_displaced = doing.is_off_cpu && task.made_way_for_us(began_);
  if (stance.kind == Stance::Kind::refused && is_asleep(readiness) && subject.still_holds()) {
    doing.what = {.call = What::kUnplaced | What::kUnknownCall, .activity = Activity::system_call};
  } else if (subject.anchor) {
    const layout::Ref<layout::Stack> stack = stack_by_perf(seen);
    doing.what = stack ? What{.stack = stack, .activity = Activity::running}
                       : running_after_latest_call(seen);
  }
  return doing;
}

layout::Ref<layout::Stack> HolderProbe::stack_of_blocked(Task& task, const Stance& stance,
                                                         std::uint64_t runs) {
  constexpr std::size_t kMostThreads = 4096;
  if (blocks_.size() == kMostThreads) blocks_.clear();
  Block& latest = blocks_[task.tid()];
  if (runs != 0 && latest.runs == runs && latest.stance == stance) return latest.stack;
  std::vector<WalkedFrame> frames = stacks_.walk(registers_of(stance), kSampleFrames);
  if (task.stance() == stance) {
    latest = {stance, runs, log_.sample_of(stacks_.programs_part(frames))};
    return latest.stack;
  }
  // It has gone on. The same call at the same depth most likely had the same callers.
  if (latest.stance.instruction == stance.instruction &&
      latest.stance.stack_pointer == stance.stack_pointer)
    return latest.stack;
  return {};
}

}  // namespace mutrace
