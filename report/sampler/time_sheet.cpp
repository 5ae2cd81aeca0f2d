#include "report/sampler/time_sheet.hpp"

#include <algorithm>
#include <utility>

namespace mutrace {
namespace {

/// What a thread that ends has done since its latest reading is missed.
constexpr Ticks kPeriod = Ticks::about_microseconds(40'000);

}  // namespace

void TimeSheet::start_afresh(Instant now) {
  now_ = previous_round_ = times_.cpu_read_at = now;
  times_.cpu_clock_ns.store(kernel_.cpu_time().count());
  read_process();
}

void TimeSheet::begin_round(Instant now) { previous_round_ = std::exchange(now_, now); }

void TimeSheet::begin_last_round(Instant now) {
  begin_round(now);
  is_last_ = true;
  read_process();
}

void TimeSheet::note_thread(WatchedThread& thread, Ticks before, bool may_have_run) {
  const Ticks passed = elapsed(before, now_.recorded);
  if (thread.is_resting) times_.resting.add(passed);
  if (thread.is_gone || thread.is_zombie) return;
  // A new thread of the recorder's takes a moment to get its record.
  const bool is_stranger = thread.record == nullptr && (process_.is_attached != 0 || thread.delay);
  if (is_stranger) times_.other_lives.add(passed);

  if (!thread.delay) {
    // The first thread may have been another program, and any may be older than an attachment.
    const bool is_older = process_.is_attached != 0 ? thread.listed_at <= process_.started.ticks
                                                    : thread.task.tid() == process_.pid;
    thread.delay = {previous_round_, is_older ? thread.task.schedule().delay : Kernel::Length{}};
  }
  thread.has_stirred_unread = thread.has_stirred_unread || may_have_run;
  auto& [read_at, delay] = *thread.delay;
  if (!thread.has_stirred_unread || (!is_last_ && now_.real - read_at.real < kPeriod)) return;
  thread.has_stirred_unread = false;
  const Kernel::Length reading = std::max(delay, thread.task.schedule().delay);
  const Ticks more{(reading - std::exchange(delay, reading)).count()};
  times_.delayed_ns.add(now_.recorded_part_of(more, std::exchange(read_at, now_)).bits());
}

void TimeSheet::note_process(bool is_quiet) {
  const Ticks period = is_quiet ? kPeriod * 25 : kPeriod;
  if (!cpus_read_ || now_.real - times_.cpu_read_at.real >= period)
    reading_.do_if_affordable(kernel_, [this] { read_process(); });
}

void TimeSheet::read_process() {
  const Kernel::Length used(times_.note_cpu_clock(kernel_.cpu_time().count(), now_));
  const std::optional<Kernel::Cpus> cpus = kernel_.cpus();
  if (!cpus) return;
  const Kernel::Instant when = kernel_.now();
  const std::optional<CpusRead> before =
      std::exchange(cpus_read_, CpusRead{now_, when, cpus->idle});
  if (!before || when <= before->when || now_.recorded <= before->at.recorded) return;
  const Kernel::Length passed = when - before->when;
  double idle = 1.0 * (cpus->idle - before->idle) / passed;
  if (cpus->quota) idle = std::min(idle, *cpus->quota - 1.0 * used / passed);
  const Ticks length = now_.recorded - before->at.recorded;
  const Ticks amount{static_cast<std::int64_t>(std::clamp(idle, 0.0, 1.0 * CPU_SETSIZE) *
                                               static_cast<double>(length.count))};
  times_.idle_cpus.add(amount);
  // The kernel counts in steps of 10 ms.
  const Ticks started = process_.started.ticks;
  if (now_.recorded - started > kPeriod * 2) times_.knows_idle_cpus.store(1);
  // The program can scribble on it.
  constexpr std::uint64_t kWidestBin = 56;
  if (layout::Series copy = times_.idle_cpus_over_time; copy.shift <= kWidestBin) {
    copy.spread(amount, elapsed(started, before->at.recorded), elapsed(started, now_.recorded));
    times_.idle_cpus_over_time = copy;
  }
}

}  // namespace mutrace
