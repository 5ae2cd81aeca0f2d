#include "report/sampler/sample_log.hpp"

#include <algorithm>

#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

using layout::Futex;
using layout::Ref;

}  // namespace

SampleLog::SampleLog(Kernel& kernel, std::span<std::byte> arena, const layout::Process& process,
                     std::uint64_t ring_slots)
    : ArenaWriter(arena, kFirstSerial),
      kernel_(kernel),
      process_(process),
      ring_slots_(ring_slots) {}

/// Samples fall on ever new instructions, and memory must not grow with the length of the run. Once
/// there are many stacks, a new one loses its innermost frame; the time is still under the others.
/// In the end no more are made.
SampleLog::StackRef SampleLog::sample_of(std::vector<layout::Frame> frames) {
  if (sampled_stacks_ >= kManySamples && !frames.empty() && !has_stack(frames))
    frames.erase(frames.begin());
  if (frames.empty() || has_stack(frames)) return stack_of(frames);
  if (sampled_stacks_ >= 2 * kManySamples) return {};
  ++sampled_stacks_;
  return stack_of(frames);
}

bool SampleLog::has_group(const std::vector<layout::Frame>& frames, const SleptOn& awaited) const {
  const auto stack = stacks_.find(frames);
  return stack != stacks_.end() && groups_.contains({stack->second, awaited.address,
                                                     awaited.seen_as() == Futex::rwlock_reader});
}

SampleLog::GroupRef SampleLog::group_of(StackRef stack, layout::Frame object, layout::LockType type,
                                        std::string_view name) {
  // From then on, the futexes of one stack share a group. Idle sleep must leave room for locks.
  const bool is_call = type.kind == Kind::call;
  const bool is_lock =
      is_call ? static_cast<layout::Blocked>(type.variety) >= layout::Blocked::file_lock
              : type.seen_as >= Futex::glibc_lock;
  const std::size_t many_groups = is_lock ? 32'768 : 4096;
  const std::size_t most_series = is_lock ? 2048 : 1024;
  const bool is_reader = type.seen_as == Futex::rwlock_reader;
  if (groups_.size() >= many_groups && !groups_.contains({stack, object.address(), is_reader})) {
    object = {};
    if (is_lock) name = "other files and semaphores";
  }
  // Libraries can have one address in turn.
  GroupRef& ref = groups_[{stack, object.address(), is_reader}][object.module()];
  const bool is_new = !ref;
  if (is_new) ref = make<layout::Group>();
  if (!ref) {
    header_.losses.figures.fetch_add(1);
    return {};
  }
  layout::Group& group = at(ref);
  // A later look may tell more.
  if (is_new || type.seen_as > group.type.seen_as) group.type = type;
  if (is_lock || is_call)
    group.standing.store(is_lock ? layout::Standing::lock : layout::Standing::idle);
  if (!is_new) return ref;
  group.self = ref;
  group.origin = stack;
  if (is_call) group.name = text_of(name);
  group.first_member = object;
  group.place = object.module() != 0 ? object : layout::Frame{};
  if (series_.size() < most_series) group.series.store(series_[ref] = make<layout::Series>());
  return ref;
}

void SampleLog::add_waiting(const Event& wait, Ticks from, const Event& hold) {
  using layout::Sum;
  namespace measure = layout::measure;
  if (wait.end <= from) return;
  const auto thread = static_cast<measure::ThreadTag>(wait.serial);
  add_to_sum(Sum::Key::of(wait.group, measure::Waits{wait.stack, thread}), wait.end - from);
  if (hold.stack) add_to_sum(Sum::Key::of(wait.group, measure::Blame{hold.stack}), wait.end - from);
  if (hold.serial != 0) {
    const measure::HeldBy holder{static_cast<measure::ThreadTag>(hold.serial)};
    add_to_sum(Sum::Key::of(wait.group, holder), wait.end - from);
  }
  round_.push_back({from, wait.end, wait.group});
}

void SampleLog::end_round() {
  constexpr std::uint64_t kWidestBin = 56;
  std::ranges::sort(round_, {}, &layout::WaitLog::Entry::start);
  const Ticks started = process_.started.ticks;
  for (const auto& [start, end, group] : round_) {
    at(group).wall.cover(start, end);
    const auto series = series_.find(group);
    if (series == series_.end() || !series->second) continue;
    if (layout::Series copy = at(series->second); copy.shift <= kWidestBin) {
      copy.add(elapsed(started, start), elapsed(started, end));
      at(series->second) = copy;
    }
  }
  round_.clear();
}

bool SampleLog::lasted(const Event& wait, std::uint64_t nanoseconds) const {
  return static_cast<double>((wait.end - wait.start).count) *
             kernel_.read_clocks().tick_ns_since(process_.started) >=
         static_cast<double>(nanoseconds);
}

std::uint32_t SampleLog::serial_of_process(pid_t pid, Ticks since) {
  const auto [known, is_new] = serials_of_processes_.try_emplace(pid);
  if (is_new) processes_[known->second = add_life(-pid, 0, name_of_thread(pid, pid), since)] = pid;
  return known->second;
}

void SampleLog::show_open(const Event& wait, const Event& hold, bool has_deadline) {
  const auto process = processes_.find(hold.serial);
  show({.wait = wait,
        .hold = hold,
        .has_deadline = has_deadline ? 1U : 0U,
        .holding_process = process != processes_.end() ? process->second : 0});
  const std::uint64_t trigger_ns = header_.timeline.trigger_ns;
  if (trigger_ns == 0 || wait.start <= triggered_by_) return;
  if (at(wait.group).standing.load() == layout::Standing::unknown) header_.wants_standings.store(1);
  if (is_known_lock(at(wait.group)) && lasted(wait, trigger_ns)) {
    triggered_by_ = wait.start;
    header_.timeline.was_triggered.release(1);
  }
}

void SampleLog::add_to_ring(Event event) {
  if (!ring_) {
    ring_ = make<layout::Ring>(ring_slots_ * sizeof(Event));
    if (!ring_) {
      header_.timeline.lost.fetch_add(1);
      return;
    }
    at(ring_).slots = ring_slots_;
    header_.sampling.ring.release(ring_);
  }
  layout::Ring& ring = at(ring_);
  const std::uint64_t written = ring.written.load();
  reinterpret_cast<Event*>(&ring + 1)[written % ring_slots_] = event;
  ring.written.release(written + 1);
}

void SampleLog::close(const Event& wait, const Event& hold) {
  if (!hide(wait.tid)) return;
  if (ring_slots_ <= 1 || !is_on_timeline(at(wait.group)) ||
      !lasted(wait, header_.timeline.shortest_ns))
    return;
  add_to_ring(wait);
  if (hold.tid > 0 && !processes_.contains(hold.serial)) add_to_ring(hold);
}

}  // namespace mutrace
