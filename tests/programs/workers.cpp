// Servers that fork their workers.

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <filesystem>

#include "tests/programs/own_reporter.hpp"
#include "tests/programs/processes.hpp"

pthread_mutex_t busy_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t quiet_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

constexpr uid_t kNobody = 65534;

/// One wait that is long enough to matter.
FRAME void lose_time() {
  pthread_mutex_lock(&busy_mutex);
  std::thread waiter = blocked_on(busy_mutex, [] { lock_times(busy_mutex, 1); });
  pause_for(120ms);
  pthread_mutex_unlock(&busy_mutex);
  waiter.join();
}

void start_a_thread() {
  std::thread([] { lock_times(quiet_mutex, 3); }).join();
}

void become(uid_t user) {
  if (setgid(user) != 0 || setuid(user) != 0) std::abort();
  // It has to read its own files in /proc.
  prctl(PR_SET_DUMPABLE, 1);
}

}  // namespace

/// So many workers at once, of which the first so many lose time. They stay until they are seen.
SCENARIO(crowd) {
  auto& arrived = in_shared_memory<std::atomic<int>>();
  auto& counted = in_shared_memory<std::atomic<int>>();
  const auto count = static_cast<int>(number_argument(0));
  for (int i = 0; i < count; ++i) {
    in_child([&] {
      await_value(counted, 1);
      start_a_thread();
      if (i < number_argument(1)) lose_time();
      const pid_t own = reporter();
      tell("reporter", own);
      if (++arrived == count) {
        const std::filesystem::directory_iterator tasks("/proc/" + std::to_string(own) + "/task");
        tell("threads", std::distance(begin(tasks), end(tasks)));
        std::ofstream("ready").put('\n');
        ++counted;
      }
      await_value(counted, 2);
      while (is_kept_in()) poll(nullptr, 0, 20);
    });
  }
  ++counted;
  tell("failed", await_children());
}

SCENARIO(all_lose_time) {
  for (int i = 0; i < 12; ++i) in_child(lose_time);
  await_children();
}

SCENARIO(one_after_another) {
  for (int i = 0; i < 5; ++i) {
    in_child([] {
      start_a_thread();
      tell("reporter", reporter());
    });
    await_children();
  }
}

/// 16 workers of two threads, as that user and under that limit. They need 33 tasks.
SCENARIO(under_a_limit) {
  become(number_argument(0));
  const rlimit limit{static_cast<rlim_t>(number_argument(1)),
                     static_cast<rlim_t>(number_argument(1))};
  if (limit.rlim_cur > 0) setrlimit(RLIMIT_NPROC, &limit);
  auto& tried = in_shared_memory<std::atomic<int>>();
  int failed = 0;
  for (int i = 0; i < 16; ++i) {
    const pid_t child = in_child([&] {
      pthread_t helper{};
      const auto help = [](void* count) -> void* {
        await_value(*static_cast<std::atomic<int>*>(count), 16);
        return nullptr;
      };
      const int error = pthread_create(&helper, nullptr, help, &tried);
      ++tried;
      if (error != 0) _exit(1);
      pthread_join(helper, nullptr);
    });
    if (child < 0) tried += 1;
    failed += child < 0 ? 1 : 0;
    await_value(tried, i + 1);
  }
  tell("failed", failed + await_children());
}

/// Four workers that lose time, and end in four ways.
SCENARIO(fates) {
  start_a_thread();
  const auto with_fate = [](const char* name, auto end) {
    tell(name, in_child([&] {
           lose_time();
           end();
         }));
  };
  with_fate("exits", [] {});
  with_fate("crashes", [] { raise(SIGSEGV); });
  with_fate("execs", [] { execlp("true", "true", nullptr); });
  await_children();
  with_fate("outlives", [parent = getpid()] {
    while (getppid() == parent) poll(nullptr, 0, 5);
    lose_time();
  });
  pause_for(50ms);
}

/// The parent stays root. One worker becomes nobody after its first wait, and two before.
SCENARIO(other_users) {
  start_a_thread();
  tell("parents_reporter", reporter());
  in_child([] {
    lose_time();
    become(kNobody);
    lose_time();
  });
  for (const uid_t user : {kNobody, kNobody - 1}) {
    in_child([user] {
      become(user);
      lose_time();
      tell(user == kNobody ? "first_reporter" : "second_reporter", reporter());
      const std::string recordings = "/proc/" + std::to_string(reporter()) + "/fd";
      tell(user == kNobody ? "first_may_look" : "second_may_look",
           access(recordings.c_str(), R_OK) == 0 ? 1 : 0);
    });
  }
  await_children();
}

/// One worker writes over its whole recording, and another goes on after it.
SCENARIO(one_scribbles) {
  start_a_thread();
  in_child([] {
    start_a_thread();
    reporter();
    auto& header = arena_header();
    auto* const bytes = reinterpret_cast<unsigned char*>(&header);
    for (std::size_t i = 64, end = header.used.load(); i < end; ++i) bytes[i] = i * i / 7;
    poll(nullptr, 0, 50);
    raise(SIGKILL);
  });
  await_children();
  tell("sound", in_child(lose_time));
  await_children();
}

SCENARIO(reporter_is_killed) {
  start_a_thread();
  in_child([] {
    lose_time();
    kill(reporter(), SIGKILL);
    while (!arena_header().handshake.has_dead_reporter()) poll(nullptr, 0, 1);
  });
  await_children();
  while (!arena_header().handshake.has_dead_reporter()) poll(nullptr, 0, 1);
  lose_time();
}

SCENARIO(loses_time) { lose_time(); }

/// Two workers that lose time for as long as they are wanted.
SCENARIO(keeps_losing) {
  for (int i = 0; i < 2; ++i) {
    in_child([] {
      lose_time();
      std::ofstream("ready", std::ios::app).put('\n');
      while (is_kept_in()) lose_time();
    });
  }
  await_children();
}

/// It leaves a worker behind, which goes on once it is told to.
SCENARIO(daemonizes) {
  lose_time();
  auto& started = in_shared_memory<std::atomic<int>>();
  in_child([&] {
    start_a_thread();
    ++started;
    while (is_kept_in()) poll(nullptr, 0, 5);
    lose_time();
  });
  await_value(started, 1);
}
