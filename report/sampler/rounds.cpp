#include "report/sampler/rounds.hpp"

namespace mutrace {

using settings::Id;
using State = layout::Sampling::State;

Rounds::Rounds(Kernel& kernel, std::span<std::byte> arena, const layout::Process& process,
               const settings::Values& settings, ModuleFiles& files)
    : kernel_(kernel),
      header_(*reinterpret_cast<layout::Header*>(arena.data())),
      process_(process),
      now_(std::clamp(header_.sampling.wanted_since, std::min(process.started.ticks, time()),
                      time())),
      roster_(kernel, arena, process, now_),
      log_(kernel, arena, process,
           settings.asks_for_timeline() ? settings.number(Id::timeline_events) + 1 : 0),
      stacks_(kernel, process, files, log_),
      waits_(process, std::min<std::uint64_t>(settings.number(Id::frames), layout::kMostFrames / 2),
             roster_, stacks_, log_),
      own_doing_(roster_, waits_),
      holders_(arena, process, !settings.enabled(Id::no_timers), roster_, stacks_, waits_, log_),
      longest_gap_(std::max(Ticks::about_microseconds(250'000),
                            Ticks::about_microseconds(4'000'000) /
                                static_cast<std::int64_t>(settings.number(Id::sample_rate)))) {
  if (settings.enabled(Id::no_timers))
    header_.sampling.timer_refusal.store(TimerRefusal::turned_off);
}

void Rounds::take_census() {
  header_.window.pause(process_.started.ticks);
  header_.process.name = log_.text_of(Task(kernel_, kernel_.pid).name());
  refusal_ = roster_.refresh(now_);
  std::vector<std::pair<WatchedThread*, std::uint64_t>> threads;
  roster_.for_each([&](WatchedThread& thread) { threads.emplace_back(&thread, 0); });
  for (auto& [thread, runs] : threads) {
    look_at(*thread);
    runs = thread->seen && thread->seen->runs != 0 ? thread->seen->runs : thread->task.runs();
  }
  end_round();
  constexpr std::size_t kOneRound = 64;
  for (const auto& [thread, runs] : threads) {
    const bool has_stirred =
        threads.size() <= kOneRound || thread->was_running || thread->task.runs() != runs;
    thread->stirred_at = has_stirred ? now_ : Ticks{};
  }
  roster_.sort_by_stirring();
  stirred_at_ = now_;
  header_.window.resume(kernel_.read_clocks().ticks);
  sheet_.start_afresh(instant());
}

bool Rounds::look_around() {
  if (header_.window.is_paused() && now_ == time()) return true;
  const Ticks before = advance();
  own_doing_.begin_round();
  const bool was_quiet = is_quiet_;
  notice_quiet();
  if (was_quiet && now_ - before > longest_gap_) dozed_until_ = now_;
  is_quiet_ ? roster_.stand_still(before, now_) : void(refusal_ = roster_.refresh(now_));
  has_runner_ = has_young_wait_ = has_read_ = false;
  look_at_all(roster_.next_turn(now_));
  // A cycle must not be made of what a holder was doing at its last turn.
  std::vector<WatchedThread*> holders;
  for (const auto& [address, hold] : holds_) holders.push_back(roster_.find(hold.tid));
  for (WatchedThread* const holder : holders) {
    if (holder != nullptr && holder->looked_at < now_) look_at(*holder);
  }
  end_round();
  sheet_.note_process(is_quiet_);
  if (refusal_ == 0) stuck_.survey(is_stopped_ ? now_ : stirred_at_, now_);

  layout::Sampling& sampling = header_.sampling;
  if (is_stopped_) sampling.stopped.add(now_ - before);
  if (refusal_ == 0) {
    // A gap in which no thread ran hides nothing.
    sampling.covered.add(was_quiet ? now_ - before : std::min(now_ - before, longest_gap_));
    // What the program has said of its own threads stands.
    sampling.state.replace_if(State::refused, State::working);
  } else if (sampling.state.load() != State::refused) {
    const auto is_exiting = Task(kernel_, kernel_.pid).is_exiting();
    if (is_exiting ? !*is_exiting : !sampling.covered.load()) {
      sampling.error.store(refusal_);
      sampling.state.store(State::refused);
    }
  }
  return refusal_ != 0 || (is_quiet_ && !has_young_wait_ && !has_read_);
}

double Rounds::look_at_holders(Pace::Length passed, Pace::Length planned) {
  // The kernel adds to a running thread's CPU time only on its tick.
  const bool is_still = is_quiet_ && now_ - stirred_at_ > Roster::kLately / 2;
  const Pace::Length late = std::max(passed - planned, Pace::Length{});
  const double waiters =
      holders_.look({time(), late, 1.0 * late / std::max(passed, Pace::Length(1)),
                     is_still || header_.window.is_paused(), is_stopped_},
                    queues_);
  if (holders_.lacks_perf())
    header_.sampling.timer_refusal.replace_if(TimerRefusal::none, TimerRefusal::refused);
  return waiters;
}

void Rounds::finish() {
  const Ticks before = advance(true);
  if (is_quiet_ && refusal_ == 0) header_.sampling.covered.add(now_ - before);
  notice_quiet();
  std::vector<WatchedThread*> waiting;
  roster_.for_each([&](WatchedThread& thread) {
    if (thread.seen || process_.is_attached != 0) {
      waiting.push_back(&thread);
    } else {
      sheet_.note_thread(thread, thread.looked_at,
                         thread.stirred_at && !thread.is_in_recorded_wait(thread.looked_at));
    }
  });
  for (WatchedThread* const thread : waiting) look_at(*thread);
  end_round();
  holders_.finish(now_);
}

Ticks Rounds::advance(bool is_last) {
  TimeSheet::Instant at = instant();
  at.recorded = std::max(now_, at.recorded);
  is_last ? sheet_.begin_last_round(at) : sheet_.begin_round(at);
  return std::exchange(now_, at.recorded);
}

TimeSheet::Instant Rounds::instant() const {
  const Ticks now = kernel_.read_clocks().ticks;
  const Ticks ended = header_.handshake.ended;
  const Ticks real = ended ? std::min(ended, now) : now;
  return {real, header_.window.time_at(real)};
}

/// While the process takes no CPU time, every thread is where it was. The kernel adds up all
/// threads to tell us.
void Rounds::notice_quiet() {
  const bool was_quiet = std::exchange(is_quiet_, false);
  if (has_runner_) {
    stirred_at_ = now_;
    is_stopped_ = false;
    return;
  }
  cpu_reading_.do_if_affordable(kernel_, [&] {
    const Kernel::Length used = kernel_.cpu_time();
    is_quiet_ = used != Kernel::Length{} && std::exchange(cpu_used_, used) == used;
    if (!is_quiet_) stirred_at_ = now_;
    if (is_quiet_ && (was_quiet || process_.is_attached == 0)) return;
    const char state = is_quiet_ ? Task(kernel_, kernel_.living_thread()).readiness().state : 'R';
    is_stopped_ = state == 'T' || state == 't';
  });
}

void Rounds::end_round() {
  log_.end_round();
  holds_.clear();
  own_doing_.end_round();
}

/// The longer we keep a CPU, the less the process is as it would be without us. So we first note
/// where all are, and put off every walk but that of a wait for a lock.
void Rounds::look_at_all(const std::vector<WatchedThread*>& threads) {
  constexpr Ticks kLongWait = Ticks::about_microseconds(100'000);
  std::vector<std::pair<WatchedThread*, std::optional<Stance>>> later;
  for (WatchedThread* const thread : threads) {
    if (is_quiet_ || thread->is_in_recorded_wait() ||
        (thread->seen && thread->looked_at - thread->seen->wait.start > kLongWait)) {
      later.emplace_back(thread, std::nullopt);
    } else if (const Stance stance = thread->task.stance(); waits_.seems_to_be_for_lock(stance)) {
      look_at(*thread, stance);
    } else {
      later.emplace_back(thread, stance);
    }
  }
  std::stable_partition(later.begin(), later.end(),
                        [](const auto& each) { return each.second == Stance{}; });
  for (const auto& [thread, glance] : later) look_at(*thread, glance);
}

void Rounds::look_at(WatchedThread& thread, std::optional<Stance> glance) {
  const Ticks before = std::exchange(thread.looked_at, now_);
  const bool is_unchanged =
      is_quiet_ && before >= stirred_at_ && !thread.was_running && refusal_ == 0;
  const bool is_still = is_unchanged || (thread.seen && thread.is_still_in(*thread.seen));
  sheet_.note_thread(thread, before, !is_still && !thread.is_in_recorded_wait(before));
  if (thread.seen && is_still) {
    go_on(thread, before, is_unchanged);
    return;
  }
  if (is_unchanged) return;
  if (thread.seen && thread.seen->is_shown && is_being_killed()) return;
  const Ticks between = now_ - before;
  // Of a thread that had been still for long, the middle would be a wild guess.
  const bool was_lively = thread.stirred_at && before - thread.stirred_at < Roster::kLately;
  const bool was_behind_lock =
      thread.seen && thread.seen->awaited.seen_as() >= layout::Futex::glibc_lock;
  const Ticks half = was_lively || was_behind_lock
                         ? between / 2
                         : std::min(between / 2, Ticks::about_microseconds(50'000));
  if (const Ticks unseen = now_ - std::max(before, dozed_until_);
      !was_lively && before < stirred_at_ && unseen > longest_gap_)
    header_.sampling.slowest_sweep.raise_to(unseen);
  if (thread.seen) {
    extend(*thread.seen, before, before + between / 2);
    end_wait(thread);
  }

  const bool had_run = std::exchange(thread.was_running, false);
  thread.is_resting = false;
  if (thread.is_in_recorded_wait()) return;
  has_read_ = true;
  const Stance stance = glance ? *glance : thread.task.stance();
  if (stance.kind == Stance::Kind::refused) refusal_ = static_cast<int>(stance.number);
  thread.is_zombie = stance.kind == Stance::Kind::zombie;
  thread.is_gone = stance.kind == Stance::Kind::gone;
  if (thread.is_zombie || thread.is_gone) log_.end_life(thread.task.tid(), now_);
  thread.was_running = stance.kind == Stance::Kind::running;
  if (stance.kind == Stance::Kind::blocked) {
    thread.stack_pointer = stance.stack_pointer;
    thread.seen = waits_.identify(thread, stance);
    thread.is_resting = !thread.seen && !thread.is_in_recorded_wait();
  }
  if (thread.was_running) thread.seen = waits_.identify_woken(thread);
  // Between an exec and the end of the watch, the threads are another program's.
  if (thread.seen && process_.is_attached != 0 && kernel_.has_ended()) thread.seen.reset();
  const std::optional<WatchedThread::Doubt> doubt = std::exchange(thread.doubt, std::nullopt);
  if (thread.seen) {
    const Ticks since = doubt ? doubt->since : now_ - half;
    const bool has_lasted = doubt && doubt->runs != 0 && doubt->runs == thread.seen->runs;
    if (has_lasted || !own_doing_.may_have_caused(*thread.seen)) {
      begin_wait(thread, *thread.seen, since);
    } else {
      thread.doubt = {since, thread.seen->runs};
      thread.seen.reset();
      thread.was_running = true;
    }
  }
  stuck_.note_look(thread, stance, had_run, now_);
  has_runner_ = has_runner_ || thread.was_running;
  if (thread.was_running || thread.seen) thread.stirred_at = now_;
}

void Rounds::give_life(WatchedThread& thread) {
  if (std::exchange(thread.has_life, true)) return;
  const layout::Thread* const record = thread.own_record();
  const pid_t tid = thread.task.tid();
  thread.serial =
      log_.add_life(tid, thread.serial, thread.task.name(),
                    std::min(record != nullptr ? record->life.started : thread.listed_at, now_));
}

void Rounds::begin_wait(WatchedThread& thread, SeenWait& seen, Ticks since) {
  give_life(thread);
  const layout::Thread* const record = thread.own_record();
  since =
      std::max(since, std::min(record != nullptr ? record->life.started : thread.listed_at, now_));
  seen.wait.serial = thread.serial;
  seen.wait.start = since;
  note_holder(seen);
  extend(seen, since, now_);
  if (seen.awaited.seen_as() >= layout::Futex::mutex || seen.hold.tid != 0)
    queues_[seen.wait.address][seen.wait.tid] = &seen;
  has_young_wait_ = true;
}

void Rounds::go_on(WatchedThread& thread, Ticks before, bool is_unchanged) {
  SeenWait& seen = *thread.seen;
  const bool is_retried = thread.first_try && thread.first_try->is_shown;
  const Ticks middle = before + (now_ - before) / 2;
  extend(seen, before, middle);
  if (!is_unchanged || seen.likely_reader != 0) note_holder(seen);
  extend(seen, middle, now_);
  seen.is_shown = !seen.is_woken;
  if (seen.is_shown && !is_retried) log_.show_open(seen.wait, seen.hold, seen.has_deadline);
  has_young_wait_ = has_young_wait_ || now_ - seen.wait.start < Roster::kLately;
}

void Rounds::end_wait(WatchedThread& thread) {
  const SeenWait& seen = *thread.seen;
  log_.close(seen.wait, seen.hold);
  if (const auto queue = queues_.find(seen.wait.address); queue != queues_.end()) {
    queue->second.erase(seen.wait.tid);
    if (queue->second.empty()) queues_.erase(queue);
  }
  thread.seen.reset();
}

void Rounds::note_holder(SeenWait& seen) {
  const auto [known, is_new] = holds_.try_emplace(seen.wait.address);
  if (is_new) {
    known->second = waits_.hold_behind(seen);
    WatchedThread* const holder = roster_.find(known->second.tid);
    if (holder != nullptr && !known->second.has(Event::kAbandoned)) {
      give_life(*holder);
      known->second.serial = holder->serial;
    }
  }
  Event hold = known->second;
  // The end of a process takes its holders and its memory away before it ends their waits.
  constexpr Ticks kLongHold = Ticks::about_microseconds(10'000);
  if ((hold.tid != seen.hold.tid || hold.traits != seen.hold.traits) && seen.hold.tid != 0 &&
      seen.hold.end - seen.hold.start > kLongHold && is_being_killed())
    return;
  hold.group = seen.wait.group;
  if (!hold.start)
    hold.start = hold.tid == seen.hold.tid && seen.hold.start
                     ? seen.hold.start
                     : std::max(seen.wait.start, seen.wait.end);
  // A holder that is caught running is the same hold as before.
  if (!hold.stack && hold.tid == seen.hold.tid) hold.stack = seen.hold.stack;
  seen.hold = hold;
}

void Rounds::extend(SeenWait& seen, Ticks from, Ticks until) {
  seen.wait.end = seen.hold.end = until;
  log_.add_waiting(seen.wait, from, seen.hold);
}

}  // namespace mutrace
