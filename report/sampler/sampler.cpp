// Two looks at a thread share the time between them: each takes half for what it saw. If the thread
// has not run in between, all of that time is one wait.

#include "report/sampler/sampler.hpp"

#include <fmt/format.h>

#include "report/capture/process_files.hpp"
#include "report/sampler/holder_sampler.hpp"

namespace mutrace {
namespace {

using settings::Id;
using State = layout::Sampling::State;
using Event = layout::Ring::Event;

class Rounds {
 public:
  Rounds(std::span<std::byte> arena, const layout::Process& process,
         const settings::Values& settings)
      : header_(*reinterpret_cast<layout::Header*>(arena.data())),
        process_(process),
        now_(std::clamp(header_.sampling.wanted_since, std::min(process.started.ticks, time()),
                        time())),
        roster_(arena, process.pid, now_),
        log_(arena, process,
             settings.asks_for_timeline() ? settings.number(Id::timeline_events) + 1 : 0),
        stacks_(process, log_),
        waits_(process,
               std::min<std::uint64_t>(settings.number(Id::frames), layout::kMostFrames / 2),
               roster_, stacks_, log_),
        holders_(arena, process.pid, roster_, stacks_, waits_, log_),
        longest_gap_(std::max(Ticks::about_microseconds(250'000),
                              Ticks::about_microseconds(4'000'000) /
                                  static_cast<std::int64_t>(settings.number(Id::sample_rate)))) {
    if (clock_getcpuclockid(process.pid, &cpu_clock_) != 0) cpu_clock_ = CLOCK_MONOTONIC;
  }

  /// Returns whether the program is idle.
  bool look_around() {
    if (header_.window.is_paused() && now_ == time()) return true;
    const Ticks before = std::exchange(now_, std::max(now_, time()));
    const bool was_quiet = is_quiet_;
    notice_quiet();
    refusal_ = is_quiet_ ? refusal_ : roster_.refresh(now_);
    has_runner_ = has_young_wait_ = has_read_ = false;
    behind_holders_.clear();
    for (WatchedThread* const thread : roster_.next_turn(now_)) {
      look_at(*thread);
      if (thread->seen && thread->seen->hold.tid != 0) behind_holders_.push_back(*thread->seen);
    }
    end_round();

    layout::Sampling& sampling = header_.sampling;
    if (refusal_ == 0) {
      // A gap in which no thread ran hides nothing.
      sampling.covered.add(was_quiet ? now_ - before : std::min(now_ - before, longest_gap_));
      sampling.state.store(State::working);
    } else if (const auto status = status_of(process_.pid);
               status ? !status->is_exiting : !sampling.covered.load()) {
      sampling.error.store(refusal_);
      sampling.state.store(State::refused);
    }
    return refusal_ != 0 || (is_quiet_ && !has_young_wait_ && !has_read_);
  }

  /// Returns how many threads wait for locks.
  double look_at_holders(Pace::Length passed, Pace::Length planned) {
    // The kernel adds to a running thread's CPU time only on its tick.
    const bool is_still = is_quiet_ && now_ - stirred_at_ > Roster::kLately / 2;
    const Pace::Length late = std::max(passed - planned, Pace::Length{});
    return holders_.look({time(), late, 1.0 * late / std::max(passed, Pace::Length(1)),
                          is_still || header_.window.is_paused()},
                         behind_holders_);
  }

  /// Brings the open waits up to the end of the run.
  void finish() {
    now_ = std::max(now_, time());
    notice_quiet();
    roster_.for_each([&](WatchedThread& thread) {
      if (thread.seen) look_at(thread);
    });
    end_round();
    holders_.finish(now_);
  }

 private:
  [[nodiscard]] Ticks time() const {
    const Ticks now = read_clock(process_.clock);
    const Ticks ended = header_.handshake.ended;
    return header_.window.time_at(ended ? std::min(ended, now) : now);
  }

  /// While the process takes no CPU time, every thread is where it was. The kernel adds up all
  /// threads to tell us.
  void notice_quiet() {
    is_quiet_ = false;
    if (has_runner_) {
      stirred_at_ = now_;
      return;
    }
    cpu_reading_.do_if_affordable([this] {
      const std::int64_t used = read_nanoseconds(cpu_clock_);
      is_quiet_ = used != 0 && std::exchange(cpu_used_, used) == used;
      if (!is_quiet_) stirred_at_ = now_;
    });
  }

  void end_round() {
    log_.end_round();
    holds_.clear();
  }

  void look_at(WatchedThread& thread) {
    const Ticks before = std::exchange(thread.looked_at, now_);
    const bool is_unchanged =
        is_quiet_ && before >= stirred_at_ && !thread.was_running && refusal_ == 0;
    if (thread.seen && (is_unchanged || is_still_waiting(thread.task, *thread.seen))) {
      go_on(*thread.seen, before, is_unchanged);
      return;
    }
    if (is_unchanged) return;
    if (thread.seen && thread.seen->is_shown && Task(process_.pid, process_.pid).is_being_killed())
      return;
    const Ticks between = now_ - before;
    // Of a thread that had been still for long, the middle would be a wild guess.
    const bool was_lively = thread.stirred_at && before - thread.stirred_at < Roster::kLately;
    const Ticks half =
        was_lively ? between / 2 : std::min(between / 2, Ticks::about_microseconds(50'000));
    if (!was_lively && before < stirred_at_ && between > longest_gap_)
      header_.sampling.slowest_sweep.raise_to(between);
    if (thread.seen) {
      extend(*thread.seen, before, before + between / 2);
      log_.close(thread.seen->wait, thread.seen->hold);
      thread.seen.reset();
    }

    thread.was_running = false;
    if (thread.is_in_recorded_wait()) return;
    has_read_ = true;
    const Stance stance = thread.task.stance();
    if (stance.kind == Stance::Kind::refused) refusal_ = static_cast<int>(stance.number);
    if (stance.kind == Stance::Kind::gone) {
      thread.is_gone = true;
      log_.end_life(thread.task.tid(), now_);
    }
    if (stance.kind == Stance::Kind::blocked) begin_wait(thread, stance, now_ - half);
    thread.was_running = stance.kind == Stance::Kind::running;
    has_runner_ = has_runner_ || thread.was_running;
    if (thread.was_running || thread.seen) thread.stirred_at = now_;
  }

  static bool is_still_waiting(Task& task, const SeenWait& seen) {
    return seen.runs != 0 ? task.runs() == seen.runs : task.stance() == seen.stance;
  }

  void begin_wait(WatchedThread& thread, const Stance& stance, Ticks since) {
    thread.seen = waits_.identify(thread, stance);
    if (!thread.seen) return;
    const layout::Thread* const record = thread.own_record();
    const Ticks started =
        std::min(record != nullptr ? record->life.started : thread.listed_at, now_);
    since = std::max(since, started);
    if (!std::exchange(thread.has_waited, true)) {
      const pid_t tid = thread.task.tid();
      const std::string name = read_process_file(process_.pid, fmt::format("task/{}/comm", tid));
      thread.serial = log_.add_life(tid, thread.serial, name.substr(0, name.rfind('\n')), started);
    }
    SeenWait& seen = *thread.seen;
    seen.wait.serial = thread.serial;
    seen.wait.start = since;
    note_holder(seen);
    extend(seen, since, now_);
    has_young_wait_ = true;
  }

  void go_on(SeenWait& seen, Ticks before, bool is_unchanged) {
    const Ticks middle = before + (now_ - before) / 2;
    extend(seen, before, middle);
    if (!is_unchanged) note_holder(seen);
    extend(seen, middle, now_);
    seen.is_shown = true;
    log_.show_open(seen.wait, seen.hold, seen.has_deadline);
    has_young_wait_ = has_young_wait_ || now_ - seen.wait.start < Roster::kLately;
  }

  void note_holder(SeenWait& seen) {
    const auto [known, is_new] = holds_.try_emplace(seen.wait.address);
    if (is_new) known->second = waits_.hold_behind(seen);
    Event hold = known->second;
    hold.group = seen.wait.group;
    if (!hold.start)
      hold.start = hold.tid == seen.hold.tid && seen.hold.start
                       ? seen.hold.start
                       : std::max(seen.wait.start, seen.wait.end);
    // A holder that is caught running is the same hold as before.
    if (!hold.stack && hold.tid == seen.hold.tid) hold.stack = seen.hold.stack;
    seen.hold = hold;
  }

  void extend(SeenWait& seen, Ticks from, Ticks until) {
    seen.wait.end = seen.hold.end = until;
    log_.add_waiting(seen.wait, from, seen.hold.stack);
  }

  layout::Header& header_;
  const layout::Process& process_;
  Ticks now_;
  Roster roster_;
  SampleLog log_;
  StackReader stacks_;
  FutexWaits waits_;
  HolderSampler holders_;
  /// What lies between two rounds beyond this counts as missed.
  Ticks longest_gap_;
  clockid_t cpu_clock_{};
  std::int64_t cpu_used_ = 0;
  Chore cpu_reading_;
  /// The latest round before which the process had run.
  Ticks stirred_at_{};
  bool is_quiet_ = false;
  int refusal_ = 0;

  // Of the present round.
  bool has_runner_ = false;
  bool has_young_wait_ = false;
  bool has_read_ = false;
  std::map<std::uint64_t, Event> holds_;
  std::vector<SeenWait> behind_holders_;
};

}  // namespace

Sampler::Sampler(std::span<std::byte> arena, const layout::Process& process,
                 const settings::Values& settings) {
  layout::Sampling& sampling = reinterpret_cast<layout::Header*>(arena.data())->sampling;
  try {
    thread_ = std::thread([this, arena, &process, &settings] { run(arena, process, settings); });
  } catch (const std::system_error& error) {
    sampling.error.store(error.code().value());
    sampling.state.store(State::refused);
  }
}

Sampler::~Sampler() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  stopped_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Sampler::run(std::span<std::byte> arena, const layout::Process& process,
                  const settings::Values& settings) {
  pthread_setname_np(pthread_self(), "sampler");
  Rounds rounds(arena, process, settings);
  Pace pace(settings.number(Id::sample_rate));
  HolderPace holder_pace(settings.number(Id::sample_rate));
  auto last_round = Pace::Clock::now();
  auto last_look = last_round;
  Pace::Length planned{};
  // Each of the two pays for the wake-ups that it causes.
  auto cost_since_last = [last = own_cpu_time()]() mutable {
    const auto before = std::exchange(last, own_cpu_time());
    return last - before;
  };
  const auto look_at_holders = [&] {
    const auto now = Pace::Clock::now();
    if (!holder_pace.is_due(now - last_look)) return;
    const Pace::Length passed = now - std::exchange(last_look, now);
    const double waiters = rounds.look_at_holders(passed, std::exchange(planned, {}));
    holder_pace.note_look(passed, cost_since_last(), waiters);
  };
  const auto rest_for = [&](Pace::Length length) {
    planned += length;
    std::unique_lock lock(mutex_);
    return !stopped_.wait_for(lock, length, [this] { return is_stopped_; });
  };
  for (bool goes_on = true; goes_on;) {
    const bool is_idle = rounds.look_around() && !holder_pace.is_needed();
    const auto now = Pace::Clock::now();
    const auto rest =
        pace.rest_after(now - std::exchange(last_round, now), cost_since_last(), is_idle);
    const int parts = holder_pace.parts_of(rest);
    for (int part = 0; part < parts && goes_on; ++part) {
      look_at_holders();
      goes_on = rest_for(rest / parts);
    }
  }
  rounds.finish();
}

}  // namespace mutrace
