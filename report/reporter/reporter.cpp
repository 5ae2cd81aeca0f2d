#include "report/reporter/reporter.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "report/analysis/build_profile.hpp"
#include "report/capture/arena_view.hpp"
#include "report/capture/process_files.hpp"
#include "report/output/progress.hpp"
#include "report/reporter/delivery.hpp"
#include "report/reporter/pulse.hpp"
#include "report/reporter/spikes.hpp"

namespace mutrace {
namespace {

using layout::Beat;
using Stage = layout::Handshake::Stage;

/// Drops what the program's thread passed on to us.
void become_ordinary() {
  // Ignoring a signal also discards one that arrived before we had our own session.
  for (int signal = 1; signal < NSIG; ++signal) {
    std::signal(signal, SIG_IGN);
    // A service manager sends SIGTERM to the program and to us alike, and we end with the program.
    if (signal != SIGPIPE && signal != SIGXFSZ && signal != SIGTERM) std::signal(signal, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // Only where there is something to change, as a service's filter may kill for these calls.
  const sched_param normal{};
  if (sched_getscheduler(0) != SCHED_OTHER) sched_setscheduler(0, SCHED_OTHER, &normal);
  if (getpriority(PRIO_PROCESS, 0) != 0) setpriority(PRIO_PROCESS, 0, 0);
  cpu_set_t cpus;
  const bool is_pinned = sched_getaffinity(0, sizeof cpus, &cpus) == 0 &&
                         CPU_COUNT(&cpus) < sysconf(_SC_NPROCESSORS_ONLN);
  if (is_pinned &&
      read_process_file(getpid(), "status").find("\nSeccomp:\t2") == std::string::npos) {
    std::memset(&cpus, 0xff, sizeof cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
  }
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
}

/// Moves a descriptor out of the way of anything that a library may print.
Descriptor take_over(int number) {
  Descriptor moved(fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  close(number);
  return moved;
}

/// Puts our id in `word`, and has the kernel mark it when we die.
void announce(Shared<std::uint32_t>& word) {
  static robust_list_head head;
  static robust_list entry{&head.list};
  head = {{&entry}, reinterpret_cast<char*>(&word) - reinterpret_cast<char*>(&entry), nullptr};
  syscall(SYS_set_robust_list, &head, sizeof head);
  word.release(getpid());
}

class Reporter {
 public:
  Reporter(Descriptor arena_file, std::span<std::byte> arena, Descriptor stream, Descriptor pidfd)
      : arena_(arena),
        header_(*reinterpret_cast<layout::Header*>(arena.data())),
        process_(header_.process),
        directory_(ArenaView(arena).read_text(process_.directory)),
        arena_file_(std::move(arena_file)),
        pidfd_(std::move(pidfd)),
        settings_(settings::Values().read(environ)),
        files_(process_.pid),
        delivery_(settings_, process_, directory_, std::move(stream)),
        spikes_(arena) {}

  void run(bool has_own_open) {
    has_own_open_ = has_own_open;
    announce(header_.handshake.reporter);
    watch();
    if (header_.handshake.stage.load() == Stage::abandoned) return;
    // Whoever watches from outside may look much later.
    if (!header_.handshake.ended) header_.handshake.ended = read_clock(process_.clock);
    const auto [ending, end] =
        end_of(process_, header_.handshake, read_clock(process_.clock), pidfd_.get());
    report(ending, end);
    delivery_.close();
    release_program();
  }

 private:
  [[nodiscard]] bool program_is_gone() const {
    if (has_own_open_) return flock(arena_file_.get(), LOCK_SH | LOCK_NB) == 0;
    // Without /proc we share the program's lock on the file, and have to watch the process.
    if (header_.handshake.ending == layout::Ending::exec &&
        read_clock(process_.clock) - header_.handshake.ended >
            Ticks::about_microseconds(1'000'000)) {
      return true;
    }
    pollfd process{pidfd_.get(), POLLIN, 0};
    return poll(&process, 1, 0) > 0 || (kill(process_.pid, 0) != 0 && errno == ESRCH);
  }

  /// Returns when the program asks for its report, or is gone.
  void watch() {
    layout::Handshake& handshake = header_.handshake;
    for (;;) {
      keep_time(header_, process_.clock);
      const Stage stage = handshake.stage.acquire();
      if (stage == Stage::requested || stage == Stage::abandoned || program_is_gone()) return;
      report_if_due();
      do_chores();
      const timespec period{0, nap_ns()};
      syscall(SYS_futex, &handshake.stage, FUTEX_WAIT, stage, &period);
    }
  }

  void report_if_due() {
    const std::uint32_t asked = header_.handshake.interim_requests.load();
    if (std::exchange(interim_reports_, asked) != asked &&
        settings_.enabled(settings::Id::signal)) {
      report({Ending::Kind::running, 0}, read_clock(process_.clock));
    }
    if (spikes_.take()) delivery_.deliver_spike(profile_so_far(Defaults::ours));
    // A server runs on after its window, and its files need not wait for its end.
    if (awaits_window_end_ && !header_.window.has_changes_to_come()) {
      awaits_window_end_ = false;
      if (delivery_.has_files()) delivery_.deliver_files(profile_so_far(std::nullopt));
    }
  }

  void do_chores() {
    constexpr std::int64_t kPeriodNs = 100'000'000;
    const std::int64_t now = read_nanoseconds(CLOCK_MONOTONIC);
    if (now < chores_due_ns_) return;
    chores_due_ns_ = now + kPeriodNs;

    delivery_.follow_program();
    if (std::exchange(pinned_, header_.modules.load()) == pinned_) return;
    ArenaView view(arena_);
    files_.pin(read_modules(view), directory_);
  }

  [[nodiscard]] std::int64_t nap_ns() const {
    constexpr std::int64_t kIdleNs = 10'000'000;
    const std::int64_t usual =
        header_.beat.wanted.load() != 0 && !header_.window.is_paused() ? Beat::kPeriodNs : kIdleNs;
    const std::int64_t change = header_.window.next_change_ns();
    return change <= 0 ? usual
                       : std::clamp(change - read_nanoseconds(CLOCK_MONOTONIC),
                                    Beat::kPeriodNs / 10, usual);
  }

  void release_program() {
    header_.handshake.stage.release(Stage::done);
    syscall(SYS_futex, &header_.handshake.stage, FUTEX_WAKE, INT32_MAX);
  }

  Profile profile_so_far(std::optional<Defaults> only_for) {
    const Pulse pulse(header_, process_.clock);
    return profile_at({Ending::Kind::running, 0}, read_clock(process_.clock), only_for);
  }

  void report(Ending ending, Ticks end) {
    const Pulse pulse(header_, process_.clock);
    const Format& format = format_named(settings_.text(settings::Id::format));
    const bool has_spike = ending.kind != Ending::Kind::running && spikes_.take(true);
    const Profile profile = profile_at(
        ending, end, settings_.given(settings::Id::save) ? std::nullopt : format.selects);
    // A process that locked only outside its window still says so.
    const bool has_locked = !profile.locks.empty() ||
                            (header_.handshake.took_lock != 0 && profile.left_out > Nanoseconds{});
    if (!has_locked && profile.losses.calls + profile.losses.damaged_records == 0) return;
    if (has_spike) delivery_.deliver_spike(profile);

    const std::string text = format.render(profile, {settings_, delivery_.wants_colour()});
    if (header_.handshake.stage.load() == Stage::abandoned) return;
    // A reader that waits for the program's end before it reads must get that end.
    delivery_.deliver(profile, format, text, [&] {
      if (ending.kind != Ending::Kind::running) release_program();
    });
  }

  Profile profile_at(Ending ending, Ticks end, std::optional<Defaults> only_for) {
    Snapshot snapshot = take_snapshot(arena_, {end, ClockReading::take(process_.clock)});
    snapshot.profile.pid = process_.pid;
    snapshot.profile.ending = ending;
    if (ending.kind == Ending::Kind::running ||
        header_.handshake.stage.load() == Stage::requested) {
      refresh_thread_names(snapshot.profile);
    }
    Progress progress(delivery_.stream(), "making the report");
    SymbolOptions options = symbol_options(settings_, only_for);
    options.on_module = [&](const std::string& path) { progress.set_module(path); };
    Symbolizer symbolizer(directory_, files_, std::move(options));
    return build_profile(std::move(snapshot), symbolizer, settings_, only_for);
  }

  std::span<std::byte> arena_;
  layout::Header& header_;
  /// Our own copy, from before the program had much chance to damage it.
  layout::Process process_;
  std::string directory_;
  Descriptor arena_file_;
  bool has_own_open_ = false;
  Descriptor pidfd_;
  settings::Values settings_;
  ModuleFiles files_;
  Delivery delivery_;
  Spikes spikes_;
  bool awaits_window_end_ =
      settings_.given(settings::Id::duration) && header_.window.has_changes_to_come();
  std::uint32_t interim_reports_ = 0;
  layout::Ref<layout::Module> pinned_{};
  std::int64_t chores_due_ns_ = 0;
};

}  // namespace

int be_reporter() {
  struct stat status {};
  if (fcntl(layout::kArenaDescriptor, F_GET_SEALS) < 0 ||
      fstat(layout::kArenaDescriptor, &status) != 0 ||
      static_cast<std::size_t>(status.st_size) < sizeof(layout::Header)) {
    std::fprintf(stderr, "mutrace: %s is for libmutrace.so to use\n", layout::kReporterArgument);
    return 2;
  }
  become_ordinary();

  Descriptor stream = take_over(layout::kDestinationDescriptor);
  Descriptor pidfd = take_over(layout::kProcessDescriptor);
  // The descriptor that we were given shares the program's flock. One that we open does not.
  Descriptor arena_file(open("/proc/self/fd/0", O_RDWR | O_CLOEXEC));
  const bool has_own_open = static_cast<bool>(arena_file);
  if (has_own_open) dup2(arena_file.get(), layout::kArenaDescriptor);
  arena_file = Descriptor(layout::kArenaDescriptor);
  // Fills 1 and 2.
  while (Descriptor null{open("/dev/null", O_RDWR)}) {
    if (null.get() > STDERR_FILENO) break;
    null.release();
  }
  if (chdir("/") != 0) return 1;

  void* const arena =
      mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, arena_file.get(), 0);
  if (arena == MAP_FAILED) return 1;
  // Another build's handshake may lie elsewhere. The library sees us die, and prints what it can.
  if (const std::uint64_t tag = static_cast<layout::Header*>(arena)->tag;
      tag != layout::kTag && tag << 8 == layout::kTag << 8) {
    return 1;
  }
  Reporter(std::move(arena_file),
           {static_cast<std::byte*>(arena), static_cast<std::size_t>(status.st_size)},
           std::move(stream), std::move(pidfd))
      .run(has_own_open);
  return 0;
}

}  // namespace mutrace
