// What the threads had not finished recording: open waits and holds, waits not yet settled, and
// logs not yet merged.

#include <algorithm>
#include <cstring>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

using layout::Mode;
using Phase = layout::Wait::Phase;
using Traits = layout::Ring::Event;

std::string name_of(const layout::ThreadLife& life) {
  return {life.name.data(), strnlen(life.name.data(), life.name.size())};
}

}  // namespace

/// One thread can have several records: for signal handlers, and for late TLS destructors.
void SnapshotReader::add_life(const layout::ThreadLife& life) {
  Counters::Life& thread = threads_[life.serial];
  thread.tid = life.tid;
  if (thread.name.empty()) thread.name = name_of(life);
  thread.length = std::max(thread.length, (life.ended ? life.ended : moment_.end) - life.started);
  thread.waited = thread.waited + life.waited;
  thread.waits += life.waits;
}

void SnapshotReader::read_wait(const layout::Thread& thread) {
  const layout::Wait& wait = thread.wait;
  const Phase phase = wait.phase.load();
  if (phase == Phase::none || !arena_.check(phase <= Phase::timed_out)) return;
  Tally* const target = tally(wait.group.load());
  if (target == nullptr || !arena_.check(wait.start.load() >= header_.process.started.ticks))
    return;

  const Ticks start = wait.start.load();
  const Ticks end = phase == Phase::waiting ? moment_.end : wait.end.load();
  const Ticks length = elapsed(start, end);
  layout::Sum::Key key{wait.group.load(), layout::Measure::waits, wait.mode,
                       bucket_of(length), wait.stack.granules,    thread.tag()};
  if (phase == Phase::waiting) {
    if (window_ != nullptr)
      counters_.open[{thread.life.serial, wait.address, start}] = {key, wait.holder};
    const Ticks part = elapsed(std::max(start, earlier_.at), end);
    add_waits(*target, key, {1, part, part});
    ++lock(*target).open_waits;
  } else {
    if (phase == Phase::timed_out) key.measure = layout::Measure::timeouts;
    count(key, {1, length, length});
  }
  if (!lock(*target).is_lock()) return;

  unmerged_waits_.push_back({start, end, key.group});
  const std::uint8_t traits = phase == Phase::waiting     ? Traits::kOpen
                              : phase == Phase::timed_out ? Traits::kTimedOut
                                                          : 0;
  note_unfinished_event(thread,
                        {.start = start,
                         .end = end,
                         .address = wait.address,
                         .group = key.group,
                         .stack = wait.stack,
                         .traits = traits},
                        wait.mode);
  Counters::Life& waiter = threads_[thread.life.serial];
  waiter.waited = waiter.waited + length;
  ++waiter.waits;
  if (phase == Phase::waiting) {
    snapshot_.profile.open_waits.push_back(
        {thread.life.tid, name_of(thread.life), target->id, wait.address, wait.mode == Mode::shared,
         wait.has_deadline != 0, stack(wait.stack), nanoseconds(length)});
    last_holders_.push_back(stack(wait.holder));
  } else {
    count({key.group, layout::Measure::blame, {}, 0, wait.holder.granules, 0}, {1, wait.blame});
  }
}

void SnapshotReader::read_hold(const layout::Thread& thread, const layout::Hold& hold) {
  if (hold.address.load() == 0) return;
  const auto site = arena_.read(hold.site);
  Tally* const target = site ? tally(site->key.group()) : nullptr;
  if (target == nullptr) return;

  // A hold that was not timed began within a period of its beat, unless that is of another clock.
  Ticks start = hold.start;
  if (!start) {
    lock(*target).hold_estimated = true;
    const Ticks beat = Ticks::wrap(hold.first_beat());
    start = beat >= header_.process.started.ticks ? beat : moment_.end;
  }
  const Nanoseconds length =
      nanoseconds(elapsed(std::max(start, header_.process.started.ticks), moment_.end));
  const Nanoseconds part = std::min(length, snapshot_.profile.runtime);
  add_holds(*target, site->key.mode(), 1, part, part);
  if (window_ != nullptr) {
    counters_.open[{thread.life.serial, hold.address.load(), start}] = {
        {site->key.group(), layout::Measure::holds, site->key.mode()}, hold.acquired_at};
  }
  const std::uint8_t traits =
      Traits::kHold | Traits::kOpen | (hold.start ? 0 : Traits::kStartUnknown);
  note_unfinished_event(thread,
                        {.start = start,
                         .end = moment_.end,
                         .address = hold.address.load(),
                         .group = site->key.group(),
                         .stack = hold.acquired_at,
                         .traits = traits},
                        site->key.mode());
  ++lock(*target).open_holds;
  Histogram::Bin& holds = group(*target).holds_from[stack(hold.acquired_at)];
  holds = {holds.count + 1, holds.total + part};
  snapshot_.profile.open_holds.push_back({thread.life.tid, name_of(thread.life), target->id,
                                          hold.address.load(), site->key.mode() == Mode::shared,
                                          false, stack(hold.acquired_at), length});
}

void SnapshotReader::read_wait_log(Ref<layout::WaitLog> ref) {
  const auto log = arena_.read(ref);
  if (!log) return;
  const std::uint32_t backlog = log->written.load() - log->merged.load();
  if (!arena_.check(backlog <= layout::WaitLog::kCapacity)) return;
  for (std::uint32_t i = 0; i < backlog; ++i) {
    unmerged_waits_.push_back(log->entries[(log->merged.load() + i) % layout::WaitLog::kCapacity]);
  }
}

void SnapshotReader::read_thread(const layout::Thread& thread) {
  if (thread.life.serial != 0) add_life(thread.life);
  Counters::Life& unlisted = threads_[0];
  unlisted.instances += thread.predecessors.serial;
  unlisted.length = unlisted.length + thread.predecessors.ended;
  unlisted.waited = unlisted.waited + thread.predecessors.waited;
  unlisted.waits += thread.predecessors.waits;

  read_wait(thread);
  read_wait_log(thread.log.load());
  read_ring(thread.ring.load());
  for (const layout::Hold& hold : thread.holds) read_hold(thread, hold);
  const std::uint64_t more = thread.more_holds.load();
  if (more != 0 && arena_.check((more & 0xff) < 32)) {
    const Ref<layout::Hold> table{static_cast<std::uint32_t>(more >> 8)};
    for (const layout::Hold& hold :
         arena_.read_array<layout::Hold>(table.offset(), std::uint64_t{1} << (more & 0xff))) {
      read_hold(thread, hold);
    }
  }
}

void SnapshotReader::finish_threads() {
  Profile& profile = snapshot_.profile;
  arena_.for_each(header_.ended_threads.load(), [&](auto, const auto& life) { add_life(life); });
  if (window_ != nullptr) counters_.threads = threads_;
  std::vector<std::pair<std::uint64_t, Thread>> ranked;
  for (const auto& [serial, life] : threads_) {
    const Counters::Life& before = earlier_.threads[serial];
    const Thread thread{life.tid,
                        life.name,
                        life.instances,
                        nanoseconds(life.length - before.length),
                        nanoseconds(life.waited - before.waited),
                        less(life.waits, before.waits)};
    if (thread.waits > 0 || thread.wait > Nanoseconds{}) ranked.emplace_back(serial, thread);
  }
  std::ranges::stable_sort(ranked, std::greater{},
                           [](const auto& each) { return each.second.wait; });
  for (const auto& [serial, thread] : ranked) {
    thread_ids_[static_cast<std::uint32_t>(serial)] = static_cast<ThreadId>(profile.threads.size());
    profile.threads.push_back(thread);
  }

  // Of several readers, the oldest has kept the waiter out longest.
  std::ranges::stable_sort(profile.open_holds, std::greater{}, &Pending::length);
  std::unordered_map<std::uint64_t, StackId> held_from;
  for (const Pending& hold : profile.open_holds) held_from.try_emplace(hold.address, hold.stack);
  for (std::size_t i = 0; i < profile.open_waits.size(); ++i) {
    const Pending& wait = profile.open_waits[i];
    const StackId holder = held_from.try_emplace(wait.address, last_holders_[i]).first->second;
    snapshot_.groups[position(wait.lock)].open_blame[holder] +=
        std::min(wait.length, profile.runtime);
  }
  std::ranges::stable_sort(profile.open_waits, std::greater{}, &Pending::length);
}

}  // namespace mutrace
