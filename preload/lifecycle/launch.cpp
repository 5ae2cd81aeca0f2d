#include "preload/lifecycle/launch.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "preload/base/libraries.hpp"
#include "preload/lifecycle/adoption.hpp"
#include "preload/lifecycle/arena_file.hpp"
#include "preload/lifecycle/asked_files.hpp"
#include "preload/lifecycle/joining.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/lifecycle/task_limits.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/state/clock.hpp"

namespace mutrace {
namespace {

using settings::Id;
using sys::FileIdentity;

/// One launch at a time uses it. It is static because the caller's stack may be small.
constinit TextBuffer<PATH_MAX> reporter_path;

bool try_path(std::string_view first, std::string_view second) {
  reporter_path.resize(0);
  if (!first.starts_with('/')) reporter_path << image.directory.view() << "/";
  reporter_path << first << second;
  return sys::call(SYS_faccessat, AT_FDCWD, reporter_path.data(), X_OK) == 0;
}

/// In the build tree the two lie side by side; an installed tree may have been moved as a whole.
bool try_beside(std::string_view library) {
  library.remove_suffix(file_name(library).size());
  return try_path(library, "mutrace") || try_path(library, MUTRACE_BINDIR_FROM_LIBDIR "/mutrace");
}

bool find_reporter() {
  if (image.settings.given(Id::reporter)) return try_path(image.settings.text(Id::reporter), "");
  const link_map* const self = library_at(&reporter_path);
  if (self == nullptr) return false;
  const char* const library = self->l_name;
  if (try_beside(library)) return true;

  static TextBuffer<PATH_MAX> target;
  target.resize(0);
  const long length =
      sys::call(SYS_readlinkat, AT_FDCWD, library, target.data(), target.capacity());
  return length > 0 && try_beside(target.resize(length).view());
}

int choose_destination() {
  const auto named = settings::descriptor_named_by(image.settings.text(Id::output));
  if (named && FileIdentity::of(*named) != FileIdentity{}) return *named;
  if (!standard_error_is_original()) return -1;
  // `2>/dev/null` is the user's choice. With all three going there, this is a daemon.
  const FileIdentity null = FileIdentity::of("/dev/null");
  const bool is_daemon = image.standard_error == null && FileIdentity::of(STDIN_FILENO) == null &&
                         FileIdentity::of(STDOUT_FILENO) == null;
  return is_daemon ? -1 : STDERR_FILENO;
}

LaunchFailure join_or_spawn(int file) {
  layout::Header& header = arena.header();
  header.process.destination = choose_destination();
  header.handshake.stage.store(layout::Handshake::Stage::running);
  header.handshake.reporter.store(0);
  header.handshake.reporter_stays.store(0);
  header.beat.advance(now());
  header.window.set_dozing(false);
  Door door;
  Launch launch{.reporter = file >= 0 ? door.join(file, header.process.destination) : 0};
  recording.is_guest = launch.reporter != 0;
  if (!recording.is_guest) {
    // A program that is ending needs no more, but the other workers of a server do.
    const bool is_over = header.handshake.ended && recording.pid == image.pid;
    launch = {reporter_path.data(), file,          header.process.destination,
              door.descriptor(),    recording.pid, is_over ? 0 : kSpareTasks,
              orphans_are_adopted()};
    header.process.has_keeper = launch.needs_keeper ? 1 : 0;
    spawn_reporter(launch);
  }
  recording.keeper_pid = launch.keeper;
  if (launch.failure) {
    see_reporter_out();
    return launch.failure;
  }
  recording.reporter_pid = launch.reporter;
  // Under Yama, only a process that we name may read us.
  if (image.samples && !this_process.has_own_tracer && !header.handshake.ended)
    sys::call(SYS_prctl, PR_SET_PTRACER, launch.reporter);
  return {};
}

LaunchFailure move_arena_and_spawn() {
  if (!find_reporter()) {
    return {image.settings.given(Id::reporter)
                ? "MUTRACE_REPORTER names no program that can be run"
                : "the mutrace program was not found beside the library",
            0};
  }
  // Here if possible: Valgrind and QEMU give the child a copy of our memory.
  int file = -1;
  LaunchFailure failure = share_arena(file);
  if (!failure || file == -EMFILE) failure = join_or_spawn(std::max(file, -1));
  if (file >= 0) sys::call(SYS_close, file);
  return failure;
}

/// After unshare(CLONE_NEWPID), our child would be the new namespace's first process, and its exit
/// would be the namespace's end.
bool children_get_new_pid_namespace() {
  return FileIdentity::of("/proc/thread-self/ns/pid") !=
         FileIdentity::of("/proc/thread-self/ns/pid_for_children");
}

void launch_reporter() {
  const sys::SignalsBlocked blocked;
  if (!owns_recording() ||
      !recording.reporter.replace_if(ReporterState::not_needed_yet, ReporterState::launching)) {
    if (recording.open_epoch.load() == 0 && reporter_state() != ReporterState::launching) {
      open_recording();
    }
    return;
  }
  recording.open_epoch.store(0);
  if (!image.may_start_reporter || children_get_new_pid_namespace() || move_arena_and_spawn()) {
    do_without_reporter();
    return;
  }
  recording.reporter.release(ReporterState::running);
  recording.keeps_schedule.store(0);
  open_recording();
}

}  // namespace

void on_occasion(Occasion occasion) {
  if (occasion == Occasion::unseen_waits && !arena.header().sampling.wanted_since) {
    // Its threads may wait for locks that we see no call of, so it gets a report in any case.
    arena.header().sampling.wanted_since = now();
    on_occasion(Occasion::first_lock);
  }
  if (occasion == Occasion::first_lock) {
    if (!recording.took_lock.replace_if(0, 1)) return;
    arena.header().handshake.took_lock = 1;
    // Said here and not at start-up, so that wrapper scripts do not each repeat it.
    if (!std::exchange(this_process.lineage.took_lock, true)) give_warnings();
    // Someone who asked for a full report should get it even if this process has one thread and
    // crashes. Forked children wait, as most of them are about to exec.
    if (!image.settings.asks_for_full_report() || recording.pid != image.pid ||
        are_files_answered_by_others())
      return;
  }
  if (reporter_state() == ReporterState::not_needed_yet || recording.open_epoch.load() == 0)
    launch_reporter();
}

void join_tree() {
  if (image.tree_root == 0) return;
  if (const Visit visit(this_thread, admit_thread); visit) on_occasion(Occasion::request);
}

void do_without_reporter() {
  // The library's own table shows no hold times, so it needs no beat.
  recording.has_no_beat.store(image.may_start_reporter ? 1 : 0);
  arena.header().sampling.state.store(layout::Sampling::State::no_reporter);
  recording.reporter.release(ReporterState::unavailable);
  open_recording();
}

LaunchFailure launch_final_reporter() {
  see_reporter_out();
  if (children_get_new_pid_namespace()) return {"the program has left its pid namespace", 0};
  return move_arena_and_spawn();
}

void see_reporter_out() {
  constexpr int kPatienceMs = 1000;
  if (recording.keeper_pid != 0 && arena.header().handshake.reporter_stays.load() != 0)
    sys::call(SYS_kill, recording.keeper_pid, SIGKILL);
  for (int i = 0; i < kPatienceMs && recording.keeper_pid != 0; ++i) {
    if (sys::call(SYS_wait4, recording.keeper_pid, nullptr, __WALL | WNOHANG, nullptr) == 0) {
      sys::sleep_ms(1);
    } else {
      recording.keeper_pid = 0;
    }
  }
}

bool reporter_has_died() {
  const layout::Handshake& handshake = arena.header().handshake;
  if (handshake.reporter.load() != 0) return handshake.has_dead_reporter();
  // It has not announced itself. A zombie still answers to kill, but has no executable.
  if (recording.reporter_pid == 0) return false;
  TextBuffer<48> executable;
  (executable << "/proc/").number(recording.reporter_pid) << "/exe";
  return sys::call(SYS_kill, recording.reporter_pid, 0) == -ESRCH ||
         (FileIdentity::of("/proc/thread-self/exe") != FileIdentity{} &&
          sys::call(SYS_faccessat, AT_FDCWD, executable.data(), F_OK) == -ENOENT);
}

void kill_reporter() {
  if (recording.is_guest || arena.header().handshake.reporter_stays.load() != 0) return;
  // Only with proof that the id is still the reporter's.
  TextBuffer<48> its_arena;
  (its_arena << "/proc/").number(recording.reporter_pid) << "/fd/0";
  const std::uint32_t word = arena.header().handshake.reporter.load();
  if (recording.reporter_pid > 0 && (word == static_cast<std::uint32_t>(recording.reporter_pid) ||
                                     FileIdentity::of(its_arena.data()) == recording.arena_file)) {
    sys::call(SYS_kill, recording.reporter_pid, SIGKILL);
  }
}

}  // namespace mutrace
