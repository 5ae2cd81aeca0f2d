// How the process that the library has started becomes a reporter.

#include "report/reporter/reporter.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "preload/common/settings/values.hpp"
#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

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
  if (is_pinned && !has_seccomp_filter()) {
    std::memset(&cpus, 0xff, sizeof cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
  }
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  // Our lanes must fit the program's limits: libdw needs a deep stack whatever `ulimit -s` says,
  // and each further heap would take 64 MB of addresses.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 4 << 20);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
  mallopt(M_ARENA_MAX, 1);
}

/// Moves a descriptor out of the way of anything that a library may print.
Descriptor take_over(int number) {
  Descriptor moved(fcntl(number, F_DUPFD_CLOEXEC, layout::kDoorDescriptor + 1));
  close(number);
  return moved;
}

}  // namespace

int be_reporter() {
  struct stat status {};
  const bool is_kept = settings::Values().read(environ).given(settings::Id::recording);
  if ((!is_kept && fcntl(layout::kArenaDescriptor, F_GET_SEALS) < 0) ||
      fstat(layout::kArenaDescriptor, &status) != 0 ||
      static_cast<std::size_t>(status.st_size) < sizeof(layout::Header)) {
    std::fprintf(stderr, "mutrace: %s is for libmutrace.so to use\n", layout::kReporterArgument);
    return 2;
  }
  become_ordinary();
  prctl(PR_SET_NAME, layout::kReporterName);

  Descriptor arena_file = take_over(layout::kArenaDescriptor);
  Descriptor stream = take_over(layout::kDestinationDescriptor);
  Descriptor pidfd = take_over(layout::kProcessDescriptor);
  Descriptor door = take_over(layout::kDoorDescriptor);
  fill_standard_descriptors();
  if (chdir("/") != 0) return 1;
  std::optional<Guest> first =
      Guest::of(std::move(arena_file), std::move(stream), std::move(pidfd), is_kept);
  if (!first) return 1;
  serve(std::move(*first), std::move(door));
  return 0;
}

}  // namespace mutrace
