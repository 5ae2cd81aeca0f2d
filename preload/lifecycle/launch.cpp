#include "preload/lifecycle/launch.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "preload/base/libraries.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/state/clock.hpp"

// glibc's clone under the name that sanitizers and sandboxes do not replace.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);

namespace mutrace {
namespace {

using settings::Id;
using sys::FileIdentity;

constexpr std::string_view kNotStarted = "the reporter could not be started";

// One launch at a time uses these. They are static because the caller's stack may be small.
constinit TextBuffer<PATH_MAX> reporter_path;
alignas(16) std::array<std::array<std::byte, 16 << 10>, 2> child_stacks;

/// Shared with the two children, which run in our memory until the second has called exec.
struct Launch {
  /// -1 if the program has no descriptor to spare, and the intermediate child must make the file.
  int arena;
  int destination;
  /// The intermediate child stays, as the reporter's parent, until the reporter has ended.
  bool is_attended;
  int pid;
  LaunchFailure failure;
  Shared<std::uint32_t> is_done;
};

/// An orphan of such a process becomes its child, or its ancestor's, and the program would see it.
bool orphans_are_adopted() {
  int is_subreaper = 0;
  sys::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return this_process.lineage.adopts_orphans || sys::process_id() == 1 || is_subreaper != 0;
}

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

void close_from(int first, int last) {
  if (first > last || sys::call(SYS_close_range, first, last, 0) == 0) return;
  constexpr int kMostToTry = 65536;
  for (int descriptor = first; descriptor <= std::min(last, kMostToTry); ++descriptor) {
    sys::call(SYS_close, descriptor);
  }
}

void duplicate(int from, int to) {
  if (from == to) {
    sys::call(SYS_fcntl, from, F_SETFD, 0);
  } else if (sys::call(SYS_dup3, from, to, 0) < 0) {
    sys::call(SYS_close, to);
  }
}

int become_reporter(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  sys::call(SYS_setsid);
  if (clock_readers.closed_counter != nullptr) sys::call(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  // The destination does not stay at 2: the loader's complaints are not for the user.
  const int spare = launch.arena == STDERR_FILENO ? STDERR_FILENO + 1 : STDERR_FILENO;
  duplicate(launch.destination, spare);
  duplicate(launch.arena, layout::kArenaDescriptor);
  duplicate(spare, layout::kDestinationDescriptor);
  close_from(STDERR_FILENO, INT_MAX);
  // Opened now, as the program may be gone before the reporter has loaded.
  if (const long process = sys::call(SYS_pidfd_open, recording.pid, 0); process >= 0) {
    duplicate(static_cast<int>(process), layout::kProcessDescriptor);
  }

  const std::array<const char*, 3> arguments{"mutrace", layout::kReporterArgument, nullptr};
  const long error =
      -sys::call(SYS_execve, reporter_path.data(), arguments.data(), image.environment.data());
  launch.failure = {kNotStarted, static_cast<int>(error)};
  return 1;
}

/// Returns the child's id or minus errno.
int run_child(int (*function)(void*), std::size_t stack, int flags, Launch& launch) {
  const int saved_errno = errno;
  const int child = __clone(function, child_stacks[stack].data() + child_stacks[stack].size(),
                            CLONE_VM | flags, &launch);
  const int result = child < 0 ? -errno : child;
  errno = saved_errno;
  return result;
}

/// Moves the arena into a new `file`, which the caller closes unless it is negative.
LaunchFailure share_arena(int& file) {
  file = static_cast<int>(sys::call(SYS_memfd_create, "mutrace", MFD_CLOEXEC));
  if (file < 0) return {"no memory file could be made", -file};
  sys::call(SYS_fchmod, file, S_IRUSR | S_IWUSR);
  recording.arena_file = FileIdentity::of(file);

  // Our mapping keeps this lock alive without a descriptor. The kernel drops it when the mapping
  // goes, at exit, death or exec, and that is how the reporter learns of the end.
  rlimit file_size{};
  int error = static_cast<int>(-sys::call(SYS_flock, file, LOCK_EX));
  if (error == 0) {
    error = static_cast<int>(-sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size));
  }
  if (error == 0) error = arena.move_into(file, file_size.rlim_cur);
  return error == 0 ? LaunchFailure{} : LaunchFailure{"the figures could not be shared", error};
}

void raise_limits() {
  for (const int resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NOFILE, RLIMIT_CPU}) {
    rlimit limit{};
    if (sys::call(SYS_prlimit64, 0, resource, nullptr, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    sys::call(SYS_prlimit64, 0, resource, &limit, nullptr);
  }
}

/// Exec makes any child an ordinary one, so the reporter needs another parent than the program.
int be_intermediate(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  raise_limits();
  if (launch.arena < 0) {
    // We have the program's memory, but only copies of its descriptors.
    close_from(0, launch.destination - 1);
    close_from(launch.destination + 1, INT_MAX);
    launch.failure = share_arena(launch.arena);
  }
  if (!launch.failure) launch.pid = run_child(become_reporter, 1, CLONE_VFORK | SIGCHLD, launch);
  if (launch.pid < 0) launch.failure = {kNotStarted, -launch.pid};
  if (launch.is_attended) {
    close_from(0, INT_MAX);
    launch.is_done.release(1);
    sys::futex_wake_all(&launch.is_done);
  }
  if (launch.pid > 0 && (launch.failure || launch.is_attended)) {
    sys::call(SYS_wait4, launch.pid, nullptr, 0, nullptr);
  }
  return 0;
}

LaunchFailure spawn(int file) {
  layout::Header& header = arena.header();
  header.process.destination = choose_destination();
  header.handshake.stage.store(layout::Handshake::Stage::running);
  header.handshake.reporter.store(0);
  header.beat.advance(now());
  // With no exit signal, a child raises no SIGCHLD and is invisible to an ordinary wait.
  static Launch launch;
  launch = {file, header.process.destination, orphans_are_adopted()};
  const int intermediate =
      run_child(be_intermediate, 0, launch.is_attended ? 0 : CLONE_VFORK, launch);
  if (intermediate < 0) return {"no process could be started", -intermediate};
  if (launch.is_attended) {
    recording.attendant_pid = intermediate;
    for (int i = 0; i < 250 && launch.is_done.acquire() == 0; ++i)
      sys::futex_wait(&launch.is_done, 0, 20);
  } else {
    sys::call(SYS_wait4, intermediate, nullptr, __WALL, nullptr);
  }
  if (launch.failure) return launch.failure;
  recording.reporter_pid = launch.pid;
  // Under Yama, only a process that we name may read us.
  if (image.samples && !this_process.has_own_tracer && !header.handshake.ended)
    sys::call(SYS_prctl, PR_SET_PTRACER, launch.pid);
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
  if (!failure || file == -EMFILE) failure = spawn(std::max(file, -1));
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
  if (!image.may_start_reporter || orphans_are_adopted() || children_get_new_pid_namespace() ||
      move_arena_and_spawn()) {
    do_without_reporter();
    return;
  }
  recording.reporter.release(ReporterState::running);
  recording.keeps_schedule.store(0);
  open_recording();
}

}  // namespace

void on_occasion(Occasion occasion) {
  if (occasion == Occasion::second_thread && !arena.header().sampling.wanted_since) {
    // Its threads may wait for locks that we see no call of, so it gets a report in any case.
    arena.header().sampling.wanted_since = now();
    on_occasion(Occasion::first_lock);
  }
  if (occasion == Occasion::first_lock) {
    if (!recording.took_lock.replace_if(0, 1)) return;
    arena.header().handshake.took_lock = 1;
    // Said here and not at start-up, so that wrapper scripts do not each repeat it.
    if (!std::exchange(this_process.lineage.took_lock, true)) warn_of_invalid_settings();
    // Someone who asked for a full report should get it even if this process has one thread and
    // crashes. Forked children wait, as most of them are about to exec.
    if (!image.settings.asks_for_full_report() || recording.pid != image.pid) return;
  }
  if (reporter_state() == ReporterState::not_needed_yet || recording.open_epoch.load() == 0)
    launch_reporter();
}

void do_without_reporter() {
  // The library's own table shows no hold times, so it needs no beat.
  recording.has_no_beat.store(image.may_start_reporter ? 1 : 0);
  arena.header().sampling.state.store(layout::Sampling::State::no_reporter);
  recording.reporter.release(ReporterState::unavailable);
  open_recording();
}

LaunchFailure launch_final_reporter() {
  if (children_get_new_pid_namespace()) return {"the program has left its pid namespace", 0};
  return move_arena_and_spawn();
}

void see_reporter_out() {
  constexpr int kPatienceMs = 1000;
  for (int i = 0; i < kPatienceMs && recording.attendant_pid != 0; ++i) {
    if (sys::call(SYS_wait4, recording.attendant_pid, nullptr, __WALL | WNOHANG, nullptr) != 0)
      return;
    sys::sleep_ms(1);
  }
}

void note_whether_orphans_are_adopted() {
  if (image.may_start_reporter) this_process.lineage.adopts_orphans = orphans_are_adopted();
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
