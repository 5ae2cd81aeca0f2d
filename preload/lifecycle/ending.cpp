#include "preload/lifecycle/ending.hpp"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "preload/base/glibc.hpp"
#include "preload/lifecycle/adoption.hpp"
#include "preload/lifecycle/arena_file.hpp"
#include "preload/lifecycle/asked_files.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/lifecycle/short_report.hpp"
#include "preload/lifecycle/workers.hpp"
#include "preload/record/lock_order.hpp"

extern "C" void __cxa_finalize(void* library);  // NOLINT(bugprone-reserved-identifier)

namespace mutrace {

MUTRACE_REAL(on_exit);
MUTRACE_REAL(__cxa_at_quick_exit);  // NOLINT(bugprone-reserved-identifier)

namespace {

using Stage = layout::Handshake::Stage;

[[noreturn]] void sleep_for_good() {
  for (;;) sys::sleep_ms(60'000);
}

/// Natively, a thread gets microseconds between the program's last destructor and its death. While
/// we wait for the report it would get long enough to print, or to crash on what was destroyed. So
/// the other threads stop now: each that takes the signal passes it on, and never takes another.
/// False if a seccomp filter does not allow that.
bool freeze_other_threads() {
  if (is_single_threaded()) return true;
  static constexpr auto pass_on = [] {
    return sys::call(SYS_kill, recording.pid, sys::kHiddenSignal) == 0;
  };
  constexpr unsigned long kHasRestorer = 0x0400'0000;
  sys::SignalAction action{[](int, siginfo_t*, void*) {
                             pass_on();
                             pass_on();
                             sleep_for_good();
                           },
                           SA_ONSTACK | kHasRestorer, sleep_for_good, ~std::uint64_t{0}};
  if (!sys::is_allowed(SYS_kill, recording.pid, sys::kHiddenSignal) ||
      !action.install(sys::kHiddenSignal))
    return false;
  // A thread whose alternate stack is too small for the frame gets SIGSEGV instead.
  action.flags = kHasRestorer;
  action.install(SIGSEGV);
  pass_on();
  return pass_on();
}

bool has_other_threads(std::int32_t own) {
  bool has_other = false;
  for_each_ledger([&](const Ledger& ledger) {
    has_other = has_other || (ledger.life.serial != 0 && ledger.life.tid != own);
  });
  return has_other;
}

LaunchFailure await_report() {
  constexpr std::int64_t kLongestSilenceNs = 2'000'000'000;
  constexpr std::int64_t kLongestWaitNs = 60'000'000'000;
  const std::uint64_t impatience =
      (sys::signal_bit(SIGINT) | sys::signal_bit(SIGTERM)) & ~sys::pending_signals();
  layout::Handshake& handshake = arena.header().handshake;
  handshake.stage.release(Stage::requested);
  wake_reporter();

  const std::int64_t asked = read_nanoseconds(CLOCK_MONOTONIC);
  std::int64_t heard = asked;
  for (std::uint32_t pulse = handshake.pulse.load();;) {
    const bool died = reporter_has_died();
    const Stage stage = handshake.stage.acquire();
    if (stage == Stage::done) return {};
    if (died) {
      return {arena.header().tag.was_refused != 0
                  ? "the mutrace program is of another build than the library"
                  : "the reporter died",
              0};
    }
    const std::int64_t at = read_nanoseconds(CLOCK_MONOTONIC);
    if (std::exchange(pulse, handshake.pulse.load()) != pulse) heard = at;
    if (at - heard > kLongestSilenceNs) {
      handshake.stage.release(Stage::abandoned);
      kill_reporter();
      return {"the reporter did not answer; it may have been stopped", 0};
    }
    // The reporter is at work, and will finish without us.
    if (at - asked > kLongestWaitNs || (sys::pending_signals() & impatience) != 0) return {};
    sys::futex_wait(&handshake.stage, stage, 20);
  }
}

LaunchFailure get_report() {
  if (reporter_state() == ReporterState::running) {
    if (!reporter_has_died()) return await_report();
    arena.header().handshake.restarted = 1;
  }
  if (!is_single_threaded()) sys::sleep_ms(2);  // Let the freeze spread before the arena moves.
  const LaunchFailure failure = launch_final_reporter();
  return failure ? failure : await_report();
}

/// The tree's report is no reason for it to wait.
bool leave_tree(layout::Handshake& handshake) {
  if (image.tree_root == 0) return false;
  handshake.leaves_children = has_living_child() ? 1 : 0;
  if (recording.pid == image.tree_root || !recording.is_guest || reporter_has_died()) return false;
  handshake.cpu_ns = sys::process_cpu_ns();
  handshake.stage.release(Stage::requested);
  wake_reporter();
  return true;
}

/// glibc starts threads of its own, and so can a plugin whose calls do not reach us.
void note_unseen_threads(layout::Header& header) {
  if (is_single_threaded() || recording.pid != image.pid || image.uses_lttng) return;
  if (header.threads_started.load() < 2) header.threads_started.store(2);
  if (header.sampling.wanted_since) return;
  header.sampling.wanted_since = header.process.started.ticks;
  header.sampling.state.store(layout::Sampling::State::no_reporter);
}

void at_exit(int status, void* /*unused*/) {
  if (has_something_to_report()) {
    // What exit() has left to do must come first: handlers that were registered behind our back,
    // as a sanitizer's are, and the flushing of stdio.
    __cxa_finalize(nullptr);
    glibc_fcloseall();
  }
  end_process(status);
}

}  // namespace

bool has_something_to_report() {
  return (recording.took_lock.load() != 0 ||
          (image.tree_root != 0 && reporter_state() == ReporterState::running)) &&
         owns_recording();
}

void register_exit_handlers() {
  if (!prepare_image() || !(image.is_profiled || image.answers_for_files) ||
      !this_process.has_exit_handlers.replace_if(0, 1))
    return;
  real_on_exit(at_exit, nullptr);
  real___cxa_at_quick_exit([](void*) { end_process(this_process.quick_exit_status); }, nullptr);
}

void note_exec(const char* path) {
  const bool has_reporter = reporter_state() == ReporterState::running && owns_recording();
  if ((!has_reporter && this_process.lineage.children.load() == nullptr) || may_be_vfork_child())
    return;
  // Shells and Python try each directory of PATH in turn.
  if (path != nullptr && sys::call(SYS_faccessat, AT_FDCWD, path, F_OK) == -ENOENT) return;
  speak_for_workers();
  if (!has_reporter) return;
  layout::Handshake& handshake = arena.header().handshake;
  handshake.ended = read_clock(image.clock);
  handshake.ending = layout::Ending::exec;
  // The next program would get a SIGCHLD from the keeper, and its zombie.
  if (recording.keeper_pid == 0) return;
  const sys::SignalsBlocked blocked;
  await_report();
  see_reporter_out();
}

void note_failed_exec() {
  if (reporter_state() != ReporterState::running || !owns_recording()) return;
  arena.header().handshake.ended = {};
  arena.header().handshake.ending = layout::Ending::unknown;
}

void end_process(int status) {
  speak_for_workers();
  await_adopted_reporters();
  if (recording.failed_in.load() != 0 && recording.failed_in.load() == sys::process_id()) {
    return say(
        recording.has_parents_copy
            ? "mutrace: a child was not recorded: a signal handler forked it during a lock call\n"
            : "mutrace: nothing could be recorded: the system refused the memory for it\n");
  }
  if (!has_something_to_report()) return explain_unwritten_files();
  const auto thread = sys::thread_id();
  std::int32_t first = 0;
  if (!recording.ending_thread.replace(first, thread)) {
    if (first == thread) return;
    sleep_for_good();
  }

  const sys::SignalsBlocked blocked;
  layout::Header& header = arena.header();
  watch_reporter(now());
  header.handshake.ended = read_clock(image.clock);
  header.handshake.exit_status = status & 0xff;
  header.handshake.ending = layout::Ending::exited;
  header.handshake.may_keep_quiet = may_keep_quiet() ? 1 : 0;
  note_unseen_threads(header);
  if (leave_tree(header.handshake)) return;
  if (reporter_state() == ReporterState::not_needed_yet && !header.sampling.wanted_since &&
      header.losses.calls.load() == 0) {
    constexpr std::int64_t kBriefNs = 100'000'000;
    if (!image.settings.asks_for_full_report()) {
      if (!image.may_start_reporter || !may_have_order_cycle())
        return keep_quiet() ? void() : print_first_line();
      header.handshake.may_keep_quiet = 1;
    }
    if (read_nanoseconds(CLOCK_MONOTONIC) - header.process.started.monotonic_ns < kBriefNs &&
        are_files_answered_by_others())
      return;
  }
  if (!image.may_start_reporter) {
    print_short_report({"MUTRACE_REPORTER is none", 0});
    return;
  }
  if (!(blocked && freeze_other_threads()) && has_other_threads(thread)) {
    // They must get no time to run on. The reporter needs no help from us.
    if (reporter_state() != ReporterState::running || reporter_has_died())
      print_short_report({"a seccomp filter does not let us stop the other threads", 0});
    return;
  }
  if (const LaunchFailure failure = get_report()) print_short_report(failure);
  if (header.handshake.has_kept_quiet == 0) {
    note_own_report();
  } else if (!keep_quiet()) {
    print_first_line();
  }
  remove_needless_recording();
  see_reporter_out();
  // Not back into libc, where a frozen thread may hold a lock.
  sys::call(SYS_exit_group, status);
}

}  // namespace mutrace
