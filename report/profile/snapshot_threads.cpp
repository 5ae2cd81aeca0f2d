// What the threads had not finished recording: open waits and holds, waits not yet settled, and
// logs not yet merged.

#include <algorithm>
#include <cstring>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

using layout::Mode;
using Phase = layout::Wait::Phase;

std::string name_of(const layout::ThreadLife& life) {
  return {life.name.data(), strnlen(life.name.data(), life.name.size())};
}

/// Waits that found the log full are taken to overlap as much as the others did.
void allow_for_unlogged(Nanoseconds& wall, bool& estimated, Nanoseconds wait,
                        Nanoseconds unlogged) {
  if (unlogged == Nanoseconds{} || unlogged > wait) return;
  constexpr double kNegligible = 0.005;
  wall += unlogged == wait ? unlogged
                           : scaled(unlogged, std::min(1.0, share_of(wall, wait - unlogged)));
  estimated = share_of(unlogged, wall) > kNegligible;
}

}  // namespace

/// One thread can have several records: for signal handlers, and for late TLS destructors.
Thread& SnapshotReader::add_life(const layout::ThreadLife& life) {
  Thread& thread = threads_[life.serial];
  thread.tid = life.tid;
  if (thread.name.empty()) thread.name = name_of(life);
  thread.life =
      std::max(thread.life, nanoseconds((life.ended ? life.ended : moment_.end) - life.started));
  thread.wait += nanoseconds(life.waited);
  thread.waits += life.waits;
  return thread;
}

void SnapshotReader::read_wait(const layout::Thread& thread) {
  const layout::Wait& wait = thread.wait;
  const Phase phase = wait.phase.load();
  if (phase == Phase::none || !arena_.check(phase <= Phase::timed_out)) return;
  Tally* const target = tally(wait.group.load());
  if (target == nullptr || !arena_.check(wait.start.load() >= header_.process.started.ticks))
    return;

  const Ticks end = phase == Phase::waiting ? moment_.end : wait.end.load();
  const Nanoseconds length = nanoseconds(end - wait.start.load());
  add_waits(*target, wait.mode, stack(wait.stack), 1, length, length);
  Lock& entry = lock(*target);
  ++(phase == Phase::waiting    ? entry.open_waits
     : phase == Phase::acquired ? usage(*target, wait.mode).contended
                                : entry.timeouts);
  if (!entry.is_lock()) return;

  unmerged_waits_.push_back({wait.start.load(), end, wait.group.load()});
  Thread& waiter = threads_[thread.life.serial];
  waiter.wait += length;
  ++waiter.waits;
  if (phase == Phase::waiting) {
    snapshot_.profile.open_waits.push_back({thread.life.tid, name_of(thread.life), target->id,
                                            wait.address, wait.mode == Mode::shared,
                                            wait.has_deadline != 0, stack(wait.stack), length});
    last_holders_.push_back(stack(wait.holder));
  } else {
    auto& [count, amount] = target->blame[{stack(wait.holder), StackId::unknown}];
    ++count;
    amount = amount + wait.blame;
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
  const Nanoseconds length = std::min(nanoseconds(moment_.end - start), snapshot_.profile.runtime);
  add_holds(*target, site->key.mode(), 1, length, length);
  ++lock(*target).open_holds;
  Histogram::Bin& holds = group(*target).holds_from[stack(hold.acquired_at)];
  holds = {holds.count + 1, holds.total + length};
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
  unlisted_threads_.instances += thread.predecessors.serial;
  unlisted_threads_.life += nanoseconds(thread.predecessors.ended);
  unlisted_threads_.wait += nanoseconds(thread.predecessors.waited);
  unlisted_threads_.waits += thread.predecessors.waits;

  read_wait(thread);
  read_wait_log(thread.log.load());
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
  for (const auto& [serial, thread] : threads_) {
    if (thread.waits > 0) profile.threads.push_back(thread);
  }
  if (unlisted_threads_.instances > 0) profile.threads.push_back(unlisted_threads_);
  std::ranges::stable_sort(profile.threads, std::greater{}, &Thread::wait);

  // Of several readers, the oldest has kept the waiter out longest.
  std::ranges::stable_sort(profile.open_holds, std::greater{}, &Pending::length);
  std::unordered_map<std::uint64_t, StackId> held_from;
  for (const Pending& hold : profile.open_holds) held_from.try_emplace(hold.address, hold.stack);
  for (std::size_t i = 0; i < profile.open_waits.size(); ++i) {
    const Pending& wait = profile.open_waits[i];
    const StackId holder = held_from.try_emplace(wait.address, last_holders_[i]).first->second;
    snapshot_.groups[static_cast<std::size_t>(wait.lock)].open_blame[holder] += wait.length;
  }
  std::ranges::stable_sort(profile.open_waits, std::greater{}, &Pending::length);
}

void SnapshotReader::merge_wall_times() {
  std::ranges::sort(unmerged_waits_, {}, &layout::WaitLog::Entry::start);
  for (const auto& [start, end, ref] : unmerged_waits_) {
    Tally* const target = tally(ref);
    if (target == nullptr) continue;
    target->record.wall.cover(start, end);
    Tally* const head = group(*target).parent ? tally(target->record.parent) : target;
    head->record.family_wall.cover(start, end);
    header_.wall.cover(start, end);
  }

  Profile& profile = snapshot_.profile;
  Nanoseconds unlogged{};
  for (const auto& [ref, each] : tallies_) {
    Lock& entry = lock(each);
    entry.wall = nanoseconds(each.record.wall.total.load());
    group(each).family_wall = nanoseconds(each.record.family_wall.total.load());
    allow_for_unlogged(entry.wall, entry.wall_estimated, entry.wait(), each.unlogged);
    unlogged += each.unlogged;
  }
  profile.wall = nanoseconds(header_.wall.total.load());
  allow_for_unlogged(profile.wall, profile.wall_estimated, profile.wait(), unlogged);
  profile.wall = std::min({profile.wall, profile.wait(), profile.runtime});
}

}  // namespace mutrace
