#include "report/sampler/stuck_threads.hpp"

#include <algorithm>

#include "report/sampler/obstacles.hpp"

namespace mutrace {
namespace {

using layout::Futex;

constexpr Ticks kMoment = Ticks::about_microseconds(100'000);

}  // namespace

void StuckThreads::note_look(WatchedThread& thread, const Stance& stance, bool had_run, Ticks now) {
  // One that only tries again is seldom caught at that twice in a row.
  if (!calm_since_ || (had_run && thread.was_running)) calm_since_ = now;
  follow_retries(thread, now);
  if (header_.process.is_attached != 0) follow_join(thread, stance, now);
}

/// Samples do not show what comes between two waits. But where nothing runs, it cannot be much.
void StuckThreads::follow_retries(WatchedThread& thread, Ticks now) {
  std::optional<SeenWait>& first = thread.first_try;
  const bool is_timed = thread.seen && thread.seen->has_deadline;
  if (first &&
      (first->wait.start < calm_since_ ||
       (is_timed ? thread.seen->wait.address != first->wait.address : !thread.was_running))) {
    if (first->is_shown) log_.hide(first->wait.tid);
    first.reset();
  }
  if (!first) {
    if (is_timed) (first = thread.seen)->wait.start = now;
    return;
  }
  if (is_timed) {
    const layout::Ring::Event earlier = std::exchange(first->hold, thread.seen->hold);
    if (earlier.tid == first->hold.tid) first->hold.start = earlier.start;
    first->wait.traits |= layout::Ring::Event::kRetried;
  }
  first->wait.end = first->hold.end = now;
  first->is_shown =
      first->wait.has(layout::Ring::Event::kRetried) && now - first->wait.start > kMoment;
  if (first->is_shown) log_.show_open(first->wait, first->hold, true);
}

void StuckThreads::follow_join(WatchedThread& thread, const Stance& stance, Ticks now) {
  const std::optional<FutexCall> call =
      stance.kind == Stance::Kind::blocked && !thread.seen ? FutexCall::of(stance) : std::nullopt;
  const WatchedThread* const other =
      call && !call->is_private && !call->has_deadline
          ? roster_.find_by_own_id(static_cast<pid_t>(call->expected))
          : nullptr;
  const pid_t joined = other != nullptr ? other->task.tid() : 0;
  if (std::exchange(thread.joined, joined) == joined) return;
  log_.hide_join(thread.task.tid());
  if (joined == 0) return;
  const auto frames = stacks_.programs_part(stacks_.walk(registers_of(stance), 16));
  log_.show_join({.start = now, .stack = log_.stack_of(frames), .tid = thread.task.tid()}, joined);
}

/// A signal handler may post a semaphore, and another process may end a wait that is not private.
bool StuckThreads::waits_for_good(WatchedThread& thread) {
  const Stance stance = thread.task.stance();
  if (stance.kind == Stance::Kind::zombie) return true;
  const auto call = stance.kind == Stance::Kind::blocked ? FutexCall::of(stance) : std::nullopt;
  if (!call || call->has_deadline ||
      (thread.seen && thread.seen->awaited.seen_as() == Futex::semaphore))
    return false;
  if (const layout::Thread* const record = thread.own_record()) {
    const layout::Wait* const wait = open_wait_of(*record);
    const layout::Group* const group =
        wait != nullptr ? peek(log_.bytes(), wait->group.load()) : nullptr;
    if (group != nullptr && group->type.kind == Kind::semaphore) return false;
    if (record->join.joined.load() != 0) return true;
  }
  return call->is_private || thread.joined != 0;
}

void StuckThreads::survey(Ticks stirred_at, Ticks now) {
  layout::Sampling& sampling = header_.sampling;
  const bool has_stirred =
      sampling.halted_since.load() && sampling.halted_since.load() < stirred_at;
  const bool has_run = sampling.calm_since.load() != calm_since_;
  // What its end does to a process says nothing of the time before.
  if ((has_stirred || (has_run && calm_since_ - sampling.calm_since.load() > kMoment)) &&
      (header_.handshake.ended || Task(roster_.kernel, roster_.kernel.pid).is_being_killed()))
    return;
  if (has_run) sampling.calm_since.store(calm_since_);
  if (has_stirred) sampling.halted_since.store({});
  if (now - stirred_at > kMoment && std::exchange(checked_after_, stirred_at) != stirred_at) {
    bool is_halted = true;
    roster_.for_each(
        [&](WatchedThread& thread) { is_halted = is_halted && waits_for_good(thread); });
    if (is_halted) sampling.halted_since.store(stirred_at);
  }
  if (header_.process.is_attached == 0 || now < readers_due_) return;
  readers_due_ = now + kMoment;
  reader_search_.do_if_affordable(roster_.kernel, [&] {
    roster_.for_each([&](WatchedThread& thread) {
      const std::optional<SeenWait>& seen = thread.seen;
      if (seen && seen->awaited.seen_as() == Futex::rwlock_writer && !seen->has_deadline &&
          seen->hold.tid == 0 && now - seen->wait.start > kMoment * 3)
        find_likely_reader(thread);
    });
  });
}

bool StuckThreads::is_behind(const WatchedThread& thread, const WatchedThread& other) {
  constexpr int kLongestWay = 32;
  const WatchedThread* at = &thread;
  for (int i = 0; i < kLongestWay && at != nullptr && at != &other; ++i) {
    const bool is_stuck = at->seen && at->seen->is_shown && !at->seen->has_deadline;
    // Where writers go first, a reader waits for the one that waits.
    if (is_stuck && at->seen->wait.address == other.seen->wait.address) return true;
    at = roster_.find(is_stuck ? at->seen->hold.tid : at->joined);
  }
  return at == &other;
}

/// An rwlock only counts its readers. One of them is stuck behind the writer if too few other
/// threads could be readers.
void StuckThreads::find_likely_reader(WatchedThread& writer) {
  SeenWait& wait = *writer.seen;
  std::vector<WatchedThread*> behind;
  std::vector<WatchedThread*> others;
  roster_.for_each([&](WatchedThread& thread) {
    if (!thread.is_zombie && !thread.is_gone)
      (is_behind(thread, writer) ? behind : others).push_back(&thread);
  });
  const auto seems_to_read = [&](WatchedThread* thread) { return waits_.seems_to_read(*thread); };
  // Of those that wait for this same lock, a reader is less likely than the writer itself.
  std::ranges::stable_sort(behind, {}, [&](const WatchedThread* thread) {
    return !thread->seen ? 1 : thread->seen->wait.address != wait.wait.address ? 0 : 2;
  });
  auto reader =
      std::ranges::find_if(behind, [&](auto* each) { return seems_to_read(each).value_or(false); });
  const std::uint32_t readers = waits_.readers_of(wait.awaited);
  if (reader == behind.end() && others.empty()) reader = behind.begin();
  if (reader == behind.end() || readers == 0) return;
  const auto may_read = std::ranges::count_if(others, [&](WatchedThread* thread) {
    Ticks& cleared_at = cleared_at_[thread->task.tid()];
    if (cleared_at <= wait.wait.start && seems_to_read(thread) == false) cleared_at = wait.wait.end;
    return cleared_at <= wait.wait.start;
  });
  if (may_read < readers) wait.likely_reader = (*reader)->task.tid();
}

}  // namespace mutrace
