#include "report/reporter/watcher.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "report/capture/process_files.hpp"

namespace mutrace {

using namespace std::chrono_literals;
using Stage = layout::Handshake::Stage;

Watcher::Watcher(Guest guest, Commons& commons, std::shared_ptr<Stream> stream)
    : own_(std::move(guest)), commons_(commons), stream_(std::move(stream)) {
  if (!commons.settings.enabled(settings::Id::sample_rate))
    header_.sampling.state.store(layout::Sampling::State::turned_off);
}

Watcher::Length Watcher::watch(Lane::Clock::time_point now) {
  const Stage stage = header_.handshake.stage.acquire();
  const bool has_asked = stage == Stage::requested || stage == Stage::abandoned;
  const bool has_chores =
      !has_asked && (now >= chores_due_ || (is_dozing_ && !header_.window.is_dozing()));
  if (has_chores) {
    is_dozing_ = doze_.update([&] { return (!sampler_ || sampler_->is_idle()) && can_wake_us(); },
                              header_.window.time_at(read_clock(process_.clock)));
    if (sampler_) sampler_->set_dozing(is_dozing_);
  }
  if (!has_asked) keep_time();
  if (has_asked || (has_chores && program_is_gone())) {
    finish(now);
    return {};
  }
  if (has_chores) {
    do_chores();
    // They take system calls, and so the others must not set our pace.
    const std::size_t others = commons_.company - 1;
    chores_due_ =
        now + std::max<Length>(others * 250us, is_dozing_ && others > 0 ? nap() / 2 : 0ns);
  }
  return nap();
}

bool Watcher::program_is_gone() const {
  if (own_.has_own_open) return flock(own_.arena_file.get(), LOCK_SH | LOCK_NB) == 0;
  // Here we share the program's lock on the file, and have to watch the process.
  if (header_.handshake.ending == layout::Ending::exec &&
      read_clock(process_.clock) - header_.handshake.ended > Ticks::about_microseconds(1'000'000)) {
    return true;
  }
  pollfd process{own_.pidfd.get(), POLLIN, 0};
  return poll(&process, 1, 0) > 0 || (kill(process_.pid, 0) != 0 && errno == ESRCH);
}

/// A process of another user may send us no signal.
bool Watcher::can_wake_us() const {
  if (is_first_) return true;
  const std::string users = status_field(read_process_file(process_.pid, "status"), "Uid");
  return users.starts_with(fmt::format("{}\t", getuid()));
}

/// Advances the beat, and opens and closes the window when that is due.
void Watcher::keep_time() {
  layout::Window& window = header_.window;
  const Ticks now = read_clock(process_.clock);
  if (!header_.handshake.ended)
    window.follow_schedule(read_nanoseconds(CLOCK_MONOTONIC), [&](std::int64_t) { return now; });
  if (is_dozing_) return;
  header_.beat.count_silence(window.time_at(now));
  if (!window.is_paused() || header_.beat.is_overdue(window.time_at(now)))
    header_.beat.advance(window.time_at(now));
}

void Watcher::do_chores() {
  if (header_.keeping.is_kept != 0) header_.keeping.note(Sighting::take(process_.clock));
  maker_.do_what_is_due();
  if (is_dozing_) return;
  stream_->follow_users();
  // We may have been started only for the report. What we would see now is no part of the run.
  if (header_.handshake.ended) return;
  match_if_shared();
  if (!sampler_ && header_.sampling.wanted_since &&
      commons_.settings.enabled(settings::Id::sample_rate))
    sampler_.emplace(commons_.sampler, own_.arena->bytes, process_, commons_.settings,
                     maker_.files());
  if (!sampler_) read_cpu_clock();
  if (header_.threads_started.load() > 1 && !header_.window.is_paused() && errands_.is_idle() &&
      crowding_.is_due())
    errands_.post([this] { crowding_.sample(commons_.company); });
}

void Watcher::match_if_shared() {
  if (header_.shared_memory.load() && !std::exchange(is_matched_, true))
    commons_.matcher.add(own_.arena);
}

/// The sampler does this once there is one.
void Watcher::read_cpu_clock() {
  const layout::Handshake& handshake = header_.handshake;
  const Ticks now = handshake.ended ? handshake.ended : read_clock(process_.clock);
  std::int64_t used = handshake.cpu_ns;
  if (clockid_t clock{}; used == 0 && clock_getcpuclockid(process_.pid, &clock) == 0)
    used = read_nanoseconds(clock);
  if (used > 0) header_.times.note_cpu_clock(used, {now, header_.window.time_at(now)});
}

Watcher::Length Watcher::nap() const {
  constexpr Length kBeat(layout::Beat::kPeriodNs);
  const bool beats = header_.beat.wanted.load() != 0 && !header_.window.is_paused();
  const Length usual = is_dozing_ ? doze_.nap() : beats ? kBeat : 10ms;
  const std::int64_t change = header_.window.next_change_ns();
  return change <= 0
             ? usual
             : std::clamp(Length(change - read_nanoseconds(CLOCK_MONOTONIC)), kBeat / 10, usual);
}

void Watcher::finish(Lane::Clock::time_point now) {
  layout::Handshake& handshake = header_.handshake;
  ended_at_ = now;
  is_dozing_ = false;
  // Whoever watches from outside may look much later.
  if (!handshake.ended) handshake.ended = read_clock(process_.clock);
  if (commons_.tree) commons_.tree->note_end(process_.pid, handshake);
  match_if_shared();
  maker_.make_pledges_due();
  if (!sampler_) read_cpu_clock();
  errands_.post([this, &handshake] {
    sampler_.reset();
    if (handshake.cpu_ns != 0) read_cpu_clock();
    if (is_matched_) commons_.matcher.finish(*own_.arena);
    if (handshake.stage.load() == Stage::abandoned) return;
    const auto [ending, end] =
        end_of(process_, handshake, read_clock(process_.clock), own_.pidfd.get());
    if (ending.kind == Ending::Kind::killed) header_.keeping.signal = ending.code;
    maker_.report_end(ending, end);
  });
}

void Watcher::answer(bool stays) {
  if (std::exchange(is_answered_, true)) return;
  header_.handshake.reporter_stays.store(stays ? 1 : 0);
  header_.handshake.stage.replace_if(Stage::requested, Stage::done);
  syscall(SYS_futex, &header_.handshake.stage, FUTEX_WAKE, INT32_MAX);
}

/// The program waits for its report as long as our pulse goes on. A reader that waits for the
/// program's end before it reads must get that end.
std::optional<Watcher::Length> Watcher::see_out(Lane::Clock::time_point now, bool stays,
                                                bool must_wait) {
  constexpr std::size_t kLongestQueue = 64;
  const Length soon = std::clamp<Length>((now - *ended_at_) / 64, 200us, 20ms);
  header_.handshake.pulse.add(1);
  std::optional<Tree>& tree = commons_.tree;
  const bool is_root = tree && process_.pid == tree->root;
  // The others of a tree have no report to wait for, unless they come faster than we can add them.
  if (tree && !is_root && commons_.company < kLongestQueue) answer(true);
  if (must_wait || !errands_.is_idle() || !maker_.has_settled() ||
      (is_root && !tree->lets_root_go()))
    return soon;
  // A file that fails has something to say.
  const bool is_done = maker_.is_done();
  if (is_done && !std::exchange(has_left_stream_, true)) stream_->remove_user(process_.pid);
  const bool is_said = stream_->lane().is_idle();
  if (is_said || stream_->is_stalled()) answer(stays);
  return is_done && is_said ? std::nullopt : std::optional(soon);
}

}  // namespace mutrace
