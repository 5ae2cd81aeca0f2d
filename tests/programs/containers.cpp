// Programs that are the first of a container.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "tests/programs/scenario.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

pid_t wait_by(const std::string& way, int* status) {
  if (way == "wait") return wait(status);
  if (way == "wait4_all") return wait4(-1, status, __WALL, nullptr);
  if (way == "waitid") {
    siginfo_t child{};
    if (waitid(P_ALL, 0, &child, WEXITED) != 0) return -1;
    *status = child.si_status;
    return child.si_pid;
  }
  pid_t child = 0;
  while ((child = waitpid(-1, status, WNOHANG)) == 0) pause_for(1ms);
  return child;
}

FRAME void keep_others_out() {
  pthread_mutex_lock(&the_mutex);
  std::thread waiter = blocked_on(the_mutex, [] { lock_times(the_mutex, 1); });
  pause_for(200ms);
  pthread_mutex_unlock(&the_mutex);
  waiter.join();
}

}  // namespace

/// Its workers end in each way, and it waits for them in the way that the argument names.
SCENARIO(init) {
  if (getpid() != 1) prctl(PR_SET_CHILD_SUBREAPER, 1);
  contend(the_mutex);
  std::map<pid_t, int> statuses;
  std::array<pid_t, 3> workers{};
  for (pid_t& worker : workers) {
    if ((worker = fork()) != 0) continue;
    contend(the_mutex);
    if (&worker == &workers[1]) raise(SIGKILL);
    if (&worker == &workers[2]) execlp("true", "true", nullptr);
    _exit(3);
  }
  int status = 0;
  for (pid_t child = 0; (child = wait_by(arguments.at(0), &status)) > 0;) statuses[child] = status;
  tell("error", errno);
  tell("children", static_cast<std::int64_t>(statuses.size()));
  for (const pid_t worker : workers) tell("status", statuses.at(worker));
}

/// After an exec it has no child either, and gets no SIGCHLD.
SCENARIO(lone_init) {
  static volatile std::sig_atomic_t signals = 0;
  std::signal(SIGCHLD, [](int) { signals = signals + 1; });
  if (arguments.empty()) {
    contend(the_mutex);
    tell("children", syscall(SYS_wait4, -1, nullptr, WNOHANG, nullptr));
    execl("/nowhere", "nowhere", nullptr);
    execl("/proc/self/exe", "containers", "lone_init", "again", nullptr);
  }
  pause_for(300ms);
  tell("children_after_exec", syscall(SYS_wait4, -1, nullptr, WNOHANG | __WALL, nullptr));
  tell("signals", signals);
}

/// It has one wait of 200 ms behind it at its step, and then ends as the argument says.
SCENARIO(server) {
  keep_others_out();
  std::thread idle([] {
    lock_times(the_mutex, 1);
    pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&held);
    pthread_setname_np(pthread_self(), "renamed");
    step();
    pthread_mutex_unlock(&held);
  });
  idle.join();
  if (arguments.at(0) == "crash") __builtin_trap();
  if (arguments.at(0) == "leave_a_child" && fork() == 0) pause();
  _exit(7);
}

/// Each thread takes memory of the recorder's, and each look at one takes some of the sampler's.
/// One wait comes first, as the threads may take all the room before any of them has waited.
SCENARIO(many_threads) {
  contend(the_mutex);
  in_threads(100, [] {
    for (int i = 0; i < 20; ++i) {
      pthread_mutex_lock(&the_mutex);
      pause_for(20us);
      pthread_mutex_unlock(&the_mutex);
    }
  });
  std::exit(7);
}

SCENARIO(brief_children) {
  contend(the_mutex);
  for (int i = 0; i < 4; ++i) {
    if (fork() == 0) {
      lock_times(the_mutex, 1);
      if (i % 2 == 0) execl(arguments.at(0).c_str(), "child", "lone_thread", nullptr);
      std::exit(0);
    }
    wait(nullptr);
  }
}

SCENARIO(busy_server) {
  for (int i = 0; i < 6; ++i) keep_others_out();
}
