#include "report/sampler/futex_waits.hpp"

#include <algorithm>

#include "report/capture/process_files.hpp"
#include "report/symbols/lock_calls.hpp"

namespace mutrace {

/// glibc's own frames come on top of those that the user asked for.
constexpr std::size_t kGlibcFrames = 4;

/// Of a thread that is in another process than `pid`, and in our pid namespace. Else zero.
static pid_t other_process_of(pid_t pid, pid_t tid) {
  const pid_t other = process_of_thread(tid);
  return other != pid && other != 0 && own_id_of(pid, pid) == pid ? other : 0;
}

FutexWaits::FutexWaits(const layout::Process& process, std::size_t most_frames, Roster& roster,
                       StackReader& stacks, SampleLog& log)
    : is_attached_(process.is_attached != 0),
      most_frames_(most_frames),
      roster_(roster),
      log_(log),
      stacks_(stacks),
      glibc_(process, stacks.space,
             [&roster](pid_t id) { return roster.find_by_own_id(id) != nullptr; }),
      other_calls_(roster.kernel, stacks.space, is_attached_) {}

std::optional<SleptOn> FutexWaits::with_sure_stack(const FutexCall& call,
                                                   const std::vector<WalkedFrame>& walked) {
  std::optional<SleptOn> awaited = glibc_.awaited_by(call, walked);
  if (!awaited) return std::nullopt;
  // Between two holders, a lock has no owner to tell it by.
  const Futex seen_as = awaited->seen_as();
  if (const auto known = known_.find(call.address);
      known != known_.end() &&
      (seen_as == Futex::glibc_lock ? known->second.seen_as() == Futex::stream
                                    : seen_as == Futex::glibc_sleep && is_attached_))
    awaited = known->second;
  // What the library calls is recorded, or is its own business, except for these two.
  const auto caller = std::ranges::find_if(walked, GlibcLocks::is_outside);
  if (caller != walked.end() && stacks_.is_ours(caller->address) &&
      awaited->seen_as() < Futex::loader) {
    known_.erase(call.address);
    return std::nullopt;
  }
  constexpr std::size_t kMostKnown = 1 << 16;
  if (known_.size() == kMostKnown) known_.clear();
  return known_[call.address] = *awaited;
}

std::optional<SeenWait> FutexWaits::identify(WatchedThread& thread, const Stance& stance) {
  const std::optional<FutexCall> call = FutexCall::of(stance);
  if (stance == thread.passed_over) return std::nullopt;
  if (!call) return identify_other(thread, stance);
  // A join sleeps on the thread's id. Many a process thus needs no walk, of which the first is
  // dear.
  if (!is_attached_ && !call->is_private && !call->is_plain &&
      roster_.find_by_own_id(static_cast<pid_t>(call->expected)) != nullptr) {
    thread.passed_over = stance;
    return std::nullopt;
  }
  const std::vector<WalkedFrame> walked =
      stacks_.walk(registers_of(stance), most_frames_ + kGlibcFrames);
  SeenWait seen{.has_deadline = call->has_deadline, .stance = stance, .runs = thread.task.runs()};
  const bool has_stayed = thread.task.stance() == stance;
  if (walked.empty() || thread.is_in_recorded_wait()) return std::nullopt;
  std::vector<layout::Frame> frames = stacks_.programs_part(walked);

  // To drop every wait that is shorter than our look at it would hide a busy lock.
  std::optional<SleptOn> awaited;
  if (has_stayed || (is_attached_ && log_.has_stack(frames))) {
    awaited = with_sure_stack(*call, walked);
    if (!awaited && !call->is_private) thread.passed_over = stance;
  } else {
    if (const auto known = known_.find(call->address); known != known_.end()) {
      awaited = known->second;
    } else if (is_attached_) {
      awaited = glibc_.awaited_by(*call, std::span(walked).first(1));
      if (awaited && awaited->seen_as() < Futex::mutex) awaited.reset();
    }
    if (awaited && !log_.has_group(frames, *awaited))
      frames.resize(std::min<std::size_t>(frames.size(), 1));
  }
  if (!awaited) return std::nullopt;
  if (!has_stayed) seen.runs = 0;
  const Footprints::Place place{*awaited, log_.stack_of(frames)};
  // A footprint outlasts its wait until the next call, so it takes an owner's id to tell the two
  // apart.
  if (has_stayed &&
      (awaited->seen_as() == Futex::mutex || awaited->seen_as() == Futex::rwlock_writer)) {
    const auto print = Footprints::Print::of(stacks_.space, stance.stack_pointer, walked, place);
    if (print && !footprints_.add(*print, thread.task.stack_top())) thread.footprints.add(*print);
  }
  return placed(seen, thread.task.tid(), place);
}

std::optional<SeenWait> FutexWaits::identify_other(WatchedThread& thread, const Stance& stance) {
  const std::optional<OtherCall> call = other_calls_.blocked_in(thread.task, stance);
  if (!call) return std::nullopt;
  const std::vector<WalkedFrame> walked =
      stacks_.walk(registers_of(stance), most_frames_ + kGlibcFrames);
  SeenWait seen{.stance = stance, .runs = thread.task.runs()};
  std::vector<layout::Frame> frames = stacks_.programs_part(walked);
  if (thread.task.stance() != stance) {
    seen.runs = 0;
    // It may have moved on during the walk.
    if (!log_.has_stack(frames)) frames.resize(std::min<std::size_t>(frames.size(), 1));
  }
  if (thread.is_in_recorded_wait()) return std::nullopt;
  const layout::Frame object = layout::Frame::of(0, call->object);
  seen.awaited = {call->object,
                  {Kind::call, static_cast<std::uint8_t>(call->how), layout::LockType::kSampled}};
  seen.wait = {.address = object.address(),
               .stack = log_.stack_of(frames),
               .tid = thread.task.tid(),
               .traits = Event::kStartUnknown};
  seen.wait.group = log_.group_of(seen.wait.stack, object, seen.awaited.type, call->name);
  return seen.wait.group ? std::optional(seen) : std::nullopt;
}

layout::Ring::Event FutexWaits::holding_process(const SeenWait& seen, pid_t pid) {
  return pid != 0 ? Event{.serial = log_.serial_of_process(pid, seen.wait.start)} : Event{};
}

std::optional<bool> FutexWaits::seems_to_read(WatchedThread& thread) {
  const Stance stance = thread.task.stance();
  if (stance.kind != Stance::Kind::blocked) return std::nullopt;
  const std::vector<WalkedFrame> frames = stacks_.walk(registers_of(stance), 4 * most_frames_);
  if (thread.task.stance() != stance || frames.size() < 3) return std::nullopt;
  return std::ranges::any_of(frames, [](const WalkedFrame& frame) {
    return GlibcLocks::is_outside(frame) && frame.module != nullptr &&
           is_after_read_lock(frame.module->image, frame.module->tables,
                              frame.address - frame.module->loaded.bias);
  });
}

bool FutexWaits::seems_to_be_for_lock(const Stance& stance) const {
  const std::optional<FutexCall> call = FutexCall::of(stance);
  if (!call) return false;
  const auto known = known_.find(call->address);
  return known != known_.end() ? known->second.seen_as() >= Futex::glibc_lock : call->is_plain;
}

std::optional<SeenWait> FutexWaits::identify_woken(WatchedThread& thread) {
  const auto find_place = [&] {
    const auto own = thread.footprints.find(stacks_.space);
    return own ? own : footprints_.find(stacks_.space, thread.task);
  };
  if (!find_place()) return std::nullopt;
  const Readiness readiness = thread.task.readiness();
  if (std::exchange(thread.sleeps, readiness.sleeps) == readiness.sleeps) return std::nullopt;
  const std::optional<Footprints::Place> place = find_place();
  // If it has left a CPU as often as it has got one, it has not moved while we read.
  if (!place || holder_of(place->lock) == &thread || thread.task.runs() != readiness.switches)
    return std::nullopt;
  return placed({.is_woken = true, .runs = readiness.switches}, thread.task.tid(), *place);
}

std::optional<SeenWait> FutexWaits::placed(SeenWait seen, pid_t tid,
                                           const Footprints::Place& place) {
  const std::uint64_t address = place.lock.address;
  seen.awaited = place.lock;
  seen.wait = {
      .address = address, .stack = place.stack, .tid = tid, .traits = Event::kStartUnknown};
  if (place.lock.seen_as() == Futex::rwlock_reader) seen.wait.traits |= Event::kShared;
  seen.wait.group = log_.group_of(
      place.stack, stacks_.frame_at(address, stacks_.space.module_at(address)), place.lock.type);
  return seen.wait.group ? std::optional(seen) : std::nullopt;
}

/// A thread that is gone after one reading, and still the owner at the next, has ended with the
/// lock.
layout::Ring::Event FutexWaits::abandoned_hold(const SeenWait& seen) {
  constexpr int kMayBeAnotherProcess = layout::LockType::kProcessShared | layout::LockType::kRobust;
  const pid_t owner = glibc_.owner_of(seen.awaited);
  if (owner == 0 || (seen.awaited.type.traits & kMayBeAnotherProcess) != 0 ||
      (owner != GlibcLocks::kEnded && !roster_.has_ended(owner)) ||
      glibc_.owner_of(seen.awaited) != owner)
    return {};
  const auto status = status_of(roster_.kernel.pid);
  const bool is_parents =
      status && status->parent != 0 && process_of_thread(owner) == status->parent;
  return {
      .address = seen.wait.address,
      .group = seen.wait.group,
      .tid = owner,
      .traits = static_cast<std::uint8_t>(Event::kHold | Event::kStartUnknown | Event::kAbandoned |
                                          (is_parents ? Event::kInherited : 0))};
}

layout::Ring::Event FutexWaits::hold_behind(const SeenWait& seen) {
  if (seen.awaited.type.kind == Kind::call) {
    const auto how = static_cast<layout::Blocked>(seen.awaited.type.variety);
    return holding_process(seen, other_calls_.holder_of(how, seen.awaited.address));
  }
  if (seen.awaited.seen_as() < Futex::glibc_lock) return {};
  WatchedThread* const owner = holder_of(seen.awaited);
  if (owner == nullptr && seen.likely_reader != 0) {
    return {.start = seen.wait.start,
            .address = seen.wait.address,
            .tid = seen.likely_reader,
            .traits = Event::kHold | Event::kShared | Event::kStartUnknown | Event::kLikely};
  }
  if (owner == nullptr && seen.awaited.type.is_process_shared()) {
    const pid_t tid = glibc_.owner_of(seen.awaited);
    const Event held = holding_process(seen, other_process_of(roster_.kernel.pid, tid));
    return held.serial == 0 ? held
                            : Event{.address = seen.wait.address,
                                    .serial = held.serial,
                                    .tid = tid,
                                    .traits = Event::kHold | Event::kStartUnknown};
  }
  if (owner == nullptr || owner->is_zombie) return abandoned_hold(seen);
  // Most often, a waiter that is named has got the lock since we looked.
  if (owner->task.tid() == seen.wait.tid && !owner->is_still_in(seen)) return {};
  Event hold{.address = seen.wait.address,
             .group = seen.wait.group,
             .serial = owner->serial,
             .tid = owner->task.tid(),
             .traits = Event::kHold};
  if (const layout::Thread* const record = owner->own_record()) {
    for (const layout::Hold claim : record->claims) {
      if (claim.address.load() != seen.claim() || (hold.start && hold.start < claim.start))
        continue;
      hold.start = claim.start;
      hold.stack = claim.acquired_at;
    }
  }
  if (hold.stack) return hold;
  hold.traits |= Event::kStartUnknown;
  if (const Stance stance = owner->task.stance(); stance.kind == Stance::Kind::blocked) {
    const std::vector<WalkedFrame> walked = stacks_.walk(registers_of(stance), most_frames_);
    if (owner->task.stance() == stance && holder_of(seen.awaited) == owner)
      hold.stack = log_.stack_of(stacks_.programs_part(walked));
  }
  return hold;
}

}  // namespace mutrace
