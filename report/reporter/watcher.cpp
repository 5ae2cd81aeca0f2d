#include "report/reporter/reporter.hpp"

#include <linux/futex.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "report/capture/crowding.hpp"
#include "report/capture/process_files.hpp"
#include "report/reporter/doze.hpp"
#include "report/reporter/report_maker.hpp"
#include "report/sampler/sampler.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using layout::Beat;
using Stage = layout::Handshake::Stage;

/// Puts our id in `word`, and has the kernel mark it when we die.
void announce(Shared<std::uint32_t>& word) {
  static robust_list_head head;
  static robust_list entry{&head.list};
  head = {{&entry}, reinterpret_cast<char*>(&word) - reinterpret_cast<char*>(&entry), nullptr};
  syscall(SYS_set_robust_list, &head, sizeof head);
  word.release(getpid());
}

class Watcher {
 public:
  explicit Watcher(Inheritance inheritance)
      : own_(std::move(inheritance)),
        header_(*reinterpret_cast<layout::Header*>(own_.arena.data())),
        process_(header_.process),
        settings_(settings::Values().read(environ)),
        stream_(std::move(own_.stream), process_.pid, process_.destination),
        maker_(own_.arena, process_, settings_, stream_),
        crowding_(own_.arena, process_.pid),
        doze_(header_, process_.pid) {}

  void run() {
    layout::Handshake& handshake = header_.handshake;
    announce(handshake.reporter);
    if (!settings_.enabled(settings::Id::sample_rate))
      header_.sampling.state.store(layout::Sampling::State::turned_off);
    watch();
    if (handshake.stage.load() == Stage::abandoned) _exit(0);
    // Whoever watches from outside may look much later.
    if (!handshake.ended) handshake.ended = read_clock(process_.clock);
    if (!sampler_) read_cpu_clock();
    sampler_.reset();
    const auto [ending, end] =
        end_of(process_, handshake, read_clock(process_.clock), own_.pidfd.get());
    if (ending.kind == Ending::Kind::killed) header_.keeping.signal = ending.code;
    maker_.report_end(ending, end);
    see_report_out();
  }

 private:
  [[nodiscard]] bool program_is_gone() const {
    if (own_.has_own_open) return flock(own_.arena_file.get(), LOCK_SH | LOCK_NB) == 0;
    // Here we share the program's lock on the file, and have to watch the process.
    if (header_.handshake.ending == layout::Ending::exec &&
        read_clock(process_.clock) - header_.handshake.ended >
            Ticks::about_microseconds(1'000'000)) {
      return true;
    }
    pollfd process{own_.pidfd.get(), POLLIN, 0};
    return poll(&process, 1, 0) > 0 || (kill(process_.pid, 0) != 0 && errno == ESRCH);
  }

  /// Returns when the program asks for its report, or is gone.
  void watch() {
    layout::Handshake& handshake = header_.handshake;
    for (;;) {
      const Stage stage = handshake.stage.acquire();
      if (stage == Stage::requested || stage == Stage::abandoned) return;
      const bool dozes = doze();
      keep_time(dozes);
      if (program_is_gone()) return;
      if (header_.keeping.is_kept != 0) header_.keeping.note(Sighting::take(process_.clock));
      maker_.do_what_is_due();
      if (!dozes) do_chores();
      const timespec period{0, nap_ns(dozes)};
      syscall(SYS_futex, &handshake.stage, FUTEX_WAIT, stage, &period);
    }
  }

  bool doze() {
    const bool dozes = doze_.update(!sampler_ || sampler_->is_idle(),
                                    header_.window.time_at(read_clock(process_.clock)));
    if (sampler_) sampler_->set_dozing(dozes);
    if (dozes && !std::exchange(has_sentry_, true)) post_sentry();
    return dozes;
  }

  /// A thread that ends our nap when the program is killed. It needs nothing that ends before we
  /// do.
  void post_sentry() const {
    try {
      std::thread([file = own_.has_own_open ? dup(own_.arena_file.get()) : -1,
                   process = pollfd{dup(own_.pidfd.get()), POLLIN, 0},
                   word = &header_.handshake.stage]() mutable {
        file >= 0 ? flock(file, LOCK_SH) : poll(&process, 1, -1);
        syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
      }).detach();
    } catch (const std::system_error&) {
      return;  // We then notice after the nap.
    }
  }

  /// Advances the beat, and opens and closes the window when that is due.
  void keep_time(bool dozes) {
    layout::Window& window = header_.window;
    const Ticks now = read_clock(process_.clock);
    if (!header_.handshake.ended)
      window.follow_schedule(read_nanoseconds(CLOCK_MONOTONIC), [&](std::int64_t) { return now; });
    if (dozes) return;
    header_.beat.count_silence(window.time_at(now));
    if (!window.is_paused() || header_.beat.is_overdue(window.time_at(now)))
      header_.beat.advance(window.time_at(now));
  }

  void do_chores() {
    const auto now = Lane::Clock::now();
    if (now >= follow_due_) {
      follow_due_ = now + 100ms;
      stream_.follow_program();
    }
    // We may have been started only for the report. What we would see now is no part of the run.
    if (header_.handshake.ended) return;
    if (!sampler_ && header_.sampling.wanted_since && settings_.enabled(settings::Id::sample_rate))
      sampler_.emplace(own_.arena, process_, settings_, maker_.files());
    if (!sampler_) read_cpu_clock();
    if (!header_.window.is_paused() && crowding_lane_.is_idle() && crowding_.is_due())
      crowding_lane_.post([this] { crowding_.sample(); });
  }

  /// The sampler does this once there is one.
  void read_cpu_clock() {
    const Ticks now =
        header_.handshake.ended ? header_.handshake.ended : read_clock(process_.clock);
    if (clockid_t clock{}; clock_getcpuclockid(process_.pid, &clock) == 0)
      header_.times.note_cpu_clock(read_nanoseconds(clock), {now, header_.window.time_at(now)});
  }

  [[nodiscard]] std::int64_t nap_ns(bool dozes) const {
    constexpr std::int64_t kIdleNs = 10'000'000;
    const std::int64_t usual = dozes ? doze_.nap().count()
                               : header_.beat.wanted.load() != 0 && !header_.window.is_paused()
                                   ? Beat::kPeriodNs
                                   : kIdleNs;
    const std::int64_t change = header_.window.next_change_ns();
    return change <= 0 ? usual
                       : std::clamp(change - read_nanoseconds(CLOCK_MONOTONIC),
                                    Beat::kPeriodNs / 10, usual);
  }

  /// The program waits for its report as long as our pulse goes on. A reader that waits for the
  /// program's end before it reads must get that end.
  void see_report_out() {
    // No reporter outlives its work, even if that is stuck.
    const auto limit = Lane::Clock::now() + 15min;
    const auto await = [&](auto has_happened) {
      while (!has_happened(Lane::Clock::now() + 20ms)) {
        if (Lane::Clock::now() > limit) _exit(1);
        header_.handshake.pulse.add(1);
      }
    };
    const auto is_said = [&](auto until) {
      return stream_.is_stalled() || stream_.lane().is_idle(until);
    };
    const auto is_done = [&](auto until) { return maker_.is_done(until); };
    await([&](auto until) { return maker_.has_settled(until); });
    // A file that fails has something to say.
    if (is_done(Lane::Clock::now())) stream_.close();
    await(is_said);
    header_.handshake.stage.release(Stage::done);
    syscall(SYS_futex, &header_.handshake.stage, FUTEX_WAKE, INT32_MAX);
    await(is_done);
    await([&](auto until) { return stream_.lane().is_idle(until); });
  }

  Inheritance own_;
  layout::Header& header_;
  /// Our own copy, from before the program had much chance to damage it.
  layout::Process process_;
  settings::Values settings_;
  Stream stream_;
  ReportMaker maker_;
  CrowdingSampler crowding_;
  Doze doze_;
  bool has_sentry_ = false;
  Lane crowding_lane_;
  std::optional<Sampler> sampler_;
  Lane::Clock::time_point follow_due_;
};

}  // namespace

void watch_program(Inheritance inheritance) { Watcher(std::move(inheritance)).run(); }

}  // namespace mutrace
