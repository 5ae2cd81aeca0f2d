// `sampled THREADS idle|busy|malloc [MUTRACE]`: prints the share of one CPU, in percent, that the
// sampler takes for such a process. All but four threads sleep in a way that the recorder does not
// see. If the command is given, it is attached; otherwise the library must be preloaded.

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "tests/programs/own_reporter.hpp"

namespace {

std::atomic<bool> is_over;

double sampler_seconds(pid_t sampling) {
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(sampling) + "/task")) {
    std::string name;
    double nanoseconds = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> nanoseconds;
    if (name == "sampler") return nanoseconds / 1e9;
  }
  std::fputs("there is no sampler\n", stderr);
  std::exit(1);
}

void work(bool allocates) {
  while (!is_over) {
    void* volatile block = allocates ? std::malloc(4000) : nullptr;
    std::free(block);
  }
}

pid_t attach(const char* command) {
  prctl(PR_SET_PTRACER, getpid());
  const std::string pid = std::to_string(getpid());
  const pid_t child = fork();
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execl(command, command, "attach", pid.c_str(), "--duration=1h", "--output=/dev/null", nullptr);
  _exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string load = argv[2];
  const long workers = load == "idle" ? 0 : 4;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  for (long i = workers; i < std::strtol(argv[1], nullptr, 10); ++i) {
    pthread_t thread{};
    const auto sleep = [](void*) -> void* {
      for (;;) poll(nullptr, 0, -1);
    };
    if (pthread_create(&thread, &small, sleep, nullptr) != 0) return 1;
  }
  for (long i = 0; i < workers; ++i) std::thread(work, load == "malloc").detach();
  // From another process, so that an idle one stays idle. It is looked at until each of its threads
  // has been seen once.
  const pid_t sampling = argc > 3 ? attach(argv[3]) : reporter();
  const pid_t child = fork();
  if (child == 0) {
    constexpr auto kMeasured = 5s;
    std::this_thread::sleep_for(load == "idle" ? 40s : 2s);
    const double before = sampler_seconds(sampling);
    std::this_thread::sleep_for(kMeasured);
    std::printf("%f\n", 100 * (sampler_seconds(sampling) - before) / kMeasured.count());
    std::exit(0);
  }
  waitpid(child, nullptr, 0);
  is_over = true;
}
