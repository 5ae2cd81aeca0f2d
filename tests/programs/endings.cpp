// Scenarios that end in every way, or whose reporter meets with an accident.

#include <fcntl.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "tests/programs/own_reporter.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t child_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

void keep_locking() {
  std::thread([] { lock_times(child_mutex, LONG_MAX); }).detach();
}

}  // namespace

SCENARIO(ending) {
  contend(the_mutex);
  const std::string how = arguments.at(0);
  std::printf("buffered\n");
  if (how == "exit") std::exit(3);
  if (how == "_exit") _exit(4);
  if (how == "_Exit") std::_Exit(4);
  if (how == "quick_exit") {
    std::at_quick_exit([] { tell("handler", 1); });
    std::quick_exit(5);
  }
  if (how == "handler") {
    std::signal(SIGTERM, [](int) { _exit(6); });
    raise(SIGTERM);
  }
  if (how == "pthread_exit") {
    std::thread([] { pause_for(20ms); }).detach();
    pthread_exit(nullptr);
  }
  if (how == "abort") std::abort();
  if (how == "signal") kill(getpid(), static_cast<int>(number_argument(1)));
  if (how == "group") {
    setpgid(0, 0);
    kill(0, SIGINT);
  }
  if (how == "exec") execl("/bin/sh", "sh", "-c", "exit 8", nullptr);
  if (how == "failed_exec") execl("/nonexistent", "nothing", nullptr);
  if (how == "closed") std::fclose(stderr);
  if (how == "locking") keep_locking();
}

/// Natively the process is gone long before this thread wakes.
SCENARIO(thread_that_must_not_outlive_exit) {
  static std::atomic<bool> exiting{false};
  contend(the_mutex);
  const pid_t slow_reporter = reporter();
  std::thread([] {
    while (!exiting) pause_for(1ms);
    pause_for(300ms);
    std::abort();
  }).detach();
  kill(slow_reporter, SIGSTOP);
  exiting = true;
}

SCENARIO(reporter_gets) {
  contend(the_mutex);
  tell("reporter", reporter());
  kill(reporter(), static_cast<int>(number_argument(0)));
  pause_for(50ms);
}

SCENARIO(lone_thread) { lock_times(the_mutex, 5); }

SCENARIO(lone_idler) {
  lock_times(the_mutex, 5);
  pause_for(110ms);
}

SCENARIO(lone_crash) {
  lock_times(the_mutex, 5);
  std::abort();
}

SCENARIO(threads_without_locks) {
  in_threads(2, [] {});
}

SCENARIO(prefork) {
  if (arguments.empty()) lock_times(the_mutex, 100);
  for (int worker = 1; worker <= 3; ++worker) {
    if (fork() != 0) continue;
    in_threads(1, [&] { lock_times(child_mutex, worker); });
    std::exit(0);
  }
  while (wait(nullptr) > 0) {
  }
  contend(the_mutex);
  tell("pid", getpid());
}

SCENARIO(parent_and_worker) {
  contend(the_mutex);
  if (fork() == 0) return contend(child_mutex);
  wait(nullptr);
}

/// Stays until the working directory holds a file named `done`.
SCENARIO(daemonize) {
  contend(the_mutex);
  if (fork() != 0) return;
  setsid();
  contend(child_mutex);
  if (!arguments.empty()) prctl(PR_SET_DUMPABLE, 0);
  const int null = open("/dev/null", O_RDWR);
  for (const int descriptor : {0, 1, 2}) dup2(null, descriptor);
  for (int i = 0; i < 3000 && !std::filesystem::exists("done"); ++i) pause_for(10ms);
}

SCENARIO(stderr_reused_for_data) {
  close(STDERR_FILENO);
  tell("descriptor", open("data", O_WRONLY | O_CREAT, 0600));
  contend(the_mutex);
}

SCENARIO(subreaper) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, [](int) { tell("child_signal", 1); });
  contend(the_mutex);
  tell("children", waitpid(-1, nullptr, WNOHANG | __WALL));
}

SCENARIO(subreaper_with_a_worker) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (fork() == 0) {
    contend(child_mutex);
    return;
  }
  int children = 0;
  while (waitpid(-1, nullptr, __WALL) > 0) ++children;
  tell("children", children);
}

SCENARIO(lone_sleeper) {
  static sem_t never_posted;
  sem_init(&never_posted, 1, 0);
  const timespec soon = deadline_in(10ms);
  sem_timedwait(&never_posted, &soon);
}

SCENARIO(asks_for_figures) {
  contend(the_mutex);
  raise(SIGUSR1);
  for (int i = 0; i < 3000 && !std::filesystem::exists(arguments.at(0)); ++i) pause_for(10ms);
  std::filesystem::copy_file(arguments.at(0), "interim");
  lock_times(the_mutex, 10);
}

SCENARIO(scribbles_on_the_arena) {
  contend(the_mutex);
  reporter();
  mutrace::layout::Header& header = arena_header();
  std::memset(static_cast<void*>(&header + 1), 0x5a, header.used.load() - sizeof header);
  raise(SIGKILL);
}

/// An arena with some of everything in it, for the tests of its reader.
SCENARIO(fills_the_arena) {
  std::vector<pthread_mutex_t> mutexes(40);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_init(&mutex, nullptr);
  contend(the_mutex);
  contend(mutexes[0]);
  for (pthread_mutex_t& mutex : mutexes) pthread_mutex_lock(&mutex);
  blocked_on(mutexes[1], [&] { lock_times(mutexes[1], 1); }).detach();
  tell("taken", pthread_mutex_trylock(&mutexes[2]));
  _exit(0);
}
