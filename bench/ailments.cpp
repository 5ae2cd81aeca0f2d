// ailments AILMENT [REMEDY]
//
// Each does a fixed amount of work in a way that earns a finding, or with one of that finding's
// remedies. It prints the seconds that the work took.

#include <dlfcn.h>
#include <fcntl.h>

#include <array>
#include <map>
#include <shared_mutex>
#include <string_view>
#include <utility>

#include "tests/programs/work.hpp"

namespace {

std::string_view remedy;
std::mutex the_lock;
std::atomic<bool> is_over = false;
std::int64_t steps_in_a_us = 0;

[[gnu::always_inline]] inline void work_for(std::chrono::nanoseconds length) {
  for (std::int64_t left = steps_in_a_us * length.count() / 1000; left > 0; --left)
    asm volatile("");
}

/// Shares out `turns` calls of `turn`, which gets its thread's number. Returns the time for all.
std::int64_t time_of(int threads, int turns, const std::function<void(int)>& turn) {
  std::atomic<int> numbers = 0;
  const std::int64_t start = clock_ns();
  in_threads(threads, [&] {
    for (int own = numbers++, left = turns / threads; left > 0; --left) turn(own);
  });
  return clock_ns() - start;
}

/// Other threads keep doing `load` while the time is taken.
std::int64_t beside(int threads, const std::function<void()>& load,
                    const std::function<std::int64_t()>& timed) {
  std::thread others([&] {
    in_threads(threads, [&] {
      while (!is_over) load();
    });
  });
  const std::int64_t time = timed();
  is_over = true;
  others.join();
  return time;
}

FRAME void ask_backend() {
  poll_for(1ms);
  no_tail_call();
}
FRAME void render() { work_for(200us); }
template <int kEntries>
FRAME void fill_table() {
  std::array<void*, kEntries> entries{};
  for (void*& entry : entries) entry = std::malloc(3000);
  asm volatile("" : : "r"(entries.data()) : "memory");
  for (void* const entry : entries) std::free(entry);
}

template <void (*kWork)()>
std::int64_t under_the_lock(int threads, int turns) {
  return time_of(threads, turns, [](int) {
    if (!remedy.empty()) kWork();
    const std::lock_guard guard(the_lock);
    if (remedy.empty()) kWork();
  });
}

/// The time is that of a thread that needs only the outer lock.
std::int64_t chain() {
  static std::mutex log_lock;
  const auto log = [] {
    const std::lock_guard guard(log_lock);
    ask_backend();
  };
  const auto load = [&] {
    std::unique_lock guard(the_lock, std::defer_lock);
    static thread_local const bool nests = gettid() % 2 == 0;
    if (nests) guard.lock();
    if (nests && !remedy.empty()) guard.unlock();
    log();
    if (guard) guard.unlock();
    poll_for(1ms);
  };
  return beside(4, load, [] {
    return time_of(4, 400, [](int) {
      poll_for(1ms);
      const std::lock_guard guard(the_lock);
    });
  });
}

/// The time is the writer's.
std::int64_t starved_writers() {
  static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  if (!remedy.empty()) lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  const auto read = [] {
    static thread_local unsigned seed = gettid();
    pthread_rwlock_rdlock(&lock);
    usleep(300);
    pthread_rwlock_unlock(&lock);
    usleep(rand_r(&seed) % 300);
  };
  return beside(4, read, [] {
    return time_of(1, 100, [](int) {
      usleep(500);
      pthread_rwlock_wrlock(&lock);
      pthread_rwlock_unlock(&lock);
    });
  });
}

struct alignas(64) Counter {
  std::mutex lock;
  std::int64_t count = 0;

  void add(std::int64_t more) {
    const std::lock_guard guard(lock);
    count += more;
  }
};
std::array<Counter, 64> counters;

std::int64_t many_short_holds() {
  static std::atomic<std::int64_t> total;
  const char how = remedy.empty() ? '\0' : remedy[0];
  return time_of(2, 6'000'000, [how](int thread) {
    static thread_local unsigned turn = 0;
    work_for(30ns);
    if (how == 'a') ++total;
    if (how == 'b' && ++turn % 100 == 0) counters[0].add(100);
    if (how == 't') counters.at(thread).add(1);
    if (how == '\0') counters[0].add(1);
  });
}

/// Shards gain only where the hold does some work. Without it, a shard's cache line passes between
/// the CPUs as often as that of the one lock did.
std::int64_t short_lookups() {
  const std::size_t shards = remedy.empty() ? 1 : counters.size();
  return time_of(2, 2'000'000, [shards](int thread) {
    static thread_local unsigned seed = thread;
    const std::lock_guard guard(counters.at(rand_r(&seed) / 16 % shards).lock);
    work_for(200ns);
  });
}

std::int64_t hot_shard() {
  return time_of(2, 200'000, [](int thread) {
    static thread_local unsigned seed = thread;
    // As with the addresses of aligned objects.
    const std::size_t key = rand_r(&seed) / 16 * std::size_t{rand_r(&seed) % 16 == 0 ? 1U : 64U};
    Counter& shard =
        counters.at((remedy.empty() ? key : key * 0x9e37'79b9 >> 20) % counters.size());
    const std::lock_guard guard(shard.lock);
    work_for(2us);
  });
}

/// With priority inheritance, an unlock gives the lock to a sleeper, and none can have it
/// meanwhile.
std::int64_t handovers() {
  static pthread_mutex_t lock;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&lock, &attributes);
  const int batch = remedy.empty() ? 1 : 20;
  return time_of(4, 40'000 / batch, [batch](int) {
    work_for(batch * 6us);
    pthread_mutex_lock(&lock);
    work_for(batch * 6us);
    pthread_mutex_unlock(&lock);
  });
}

/// The time is that of threads with the lock, while others compute.
std::int64_t displaced() {
  if (remedy != "cpus") keep_to_one_cpu();
  const auto load = [] {
    static thread_local const bool has_yielded = remedy == "nice" && nice(19) > 0;
    work_for(has_yielded ? 1us : 2us);
  };
  return beside(4, load, [] {
    return time_of(4, 800, [](int) {
      work_for(50us);
      const std::lock_guard guard(the_lock);
      render();
    });
  });
}

/// The time is that of a real-time thread, whose lock a normal one holds while a third computes.
std::int64_t priority_inversion() {
  static pthread_mutex_t lock;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (!remedy.empty()) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&lock, &attributes);
  keep_to_one_cpu();
  const auto load = [] {
    static std::atomic<int> numbers = 0;
    static thread_local const bool holds = numbers++ == 0;
    if (holds) pthread_mutex_lock(&lock);
    render();
    if (holds) pthread_mutex_unlock(&lock);
  };
  return beside(5, load, [] {
    return time_of(1, 50, [](int) {
      const sched_param priority{1};
      if (sched_setscheduler(0, SCHED_FIFO, &priority) != 0) std::_Exit(77);
      poll_for(2ms);
      pthread_mutex_lock(&lock);
      pthread_mutex_unlock(&lock);
    });
  });
}

std::int64_t spinning_tries() {
  return time_of(8, 2000, [](int) {
    render();
    if (!remedy.empty()) the_lock.lock();
    while (remedy.empty() && !the_lock.try_lock()) continue;
    work_for(100us);
    the_lock.unlock();
  });
}

std::int64_t costly_calls() {
  struct alignas(64) Apart : std::shared_mutex {};
  static std::array<Apart, 2> locks;
  const int batch = remedy == "batch" ? 20 : 1;
  const bool is_own = remedy == "thread";
  return time_of(2, 20'000'000 / batch, [=](int thread) {
    const std::shared_lock guard(locks.at(is_own ? thread : 0));
    work_for(batch * 10ns);
  });
}

std::int64_t one_arena() {
  return time_of(2, 200'000, [](int) {
    static thread_local std::vector<char> kept(32 * 3000);
    if (remedy != "reuse") return fill_table<32>();
    for (std::size_t at = 0; at < kept.size(); at += 3000) ++kept[at];
  });
}

/// Each thread frees what it finds on a shelf, which another may have filled.
std::int64_t foreign_frees() {
  static std::array<std::atomic<void*>, 4096> shelves;
  const bool keeps_apart = remedy == "own";
  return time_of(2, 3'000'000, [=](int thread) {
    static thread_local unsigned seed = thread;
    const std::size_t half = keeps_apart ? thread : rand_r(&seed) / 16 % 2;
    std::free(shelves.at(half * 2048 + rand_r(&seed) % 2048).exchange(std::malloc(3000)));
  });
}

std::int64_t shared_random() {
  return time_of(2, 10'000'000, [](int thread) {
    static thread_local unsigned seed = thread;
    remedy.empty() ? rand() : rand_r(&seed);
  });
}

std::int64_t time_zone() {
  return time_of(2, 4'000'000, [](int) {
    static thread_local time_t converted = 0;
    static thread_local tm parts;
    const time_t now = time(nullptr);
    if (remedy.empty() || std::exchange(converted, now) != now) localtime_r(&now, &parts);
  });
}

std::int64_t shared_stream() {
  static FILE* const log = std::fopen("/dev/null", "w");
  return time_of(8, 2'000'000, [](int thread) {
    constexpr const char* kFormat = "thread %d has served %s in %d us\n";
    static thread_local std::array<char, 4096> lines;
    static thread_local std::size_t size = 0;
    if (remedy.empty())
      std::fprintf(log, kFormat, thread, "/page", 1234);
    else
      size += std::snprintf(&lines.at(size), lines.size() - size, kFormat, thread, "/page", 1234);
    if (size > 4000) std::fwrite(lines.data(), 1, std::exchange(size, 0), log);
  });
}

std::int64_t loader() {
  return time_of(2, 2'000'000, [](int) {
    static thread_local void* kept = nullptr;
    if (remedy.empty() || kept == nullptr) kept = dlsym(RTLD_DEFAULT, "strlen");
  });
}

FRAME int load_tables() {
  poll_for(200ms);
  return 1;
}

/// The time is that of the threads' first requests.
std::int64_t slow_initializer() {
  const auto serve = [](int) {
    static const volatile int tables = load_tables();
    work_for(tables * 1ms);
  };
  if (!remedy.empty()) serve(0);
  return time_of(4, 100, serve);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, std::function<std::int64_t()>> ailments{
      {"blocking", [] { return under_the_lock<ask_backend>(4, 400); }},
      {"computing", [] { return under_the_lock<render>(2, 3000); }},
      {"allocating", [] { return under_the_lock<fill_table<400>>(2, 2000); }},
      {"chain", chain},
      {"starved_writers", starved_writers},
      {"many_short_holds", many_short_holds},
      {"short_lookups", short_lookups},
      {"hot_shard", hot_shard},
      {"handovers", handovers},

      {"displaced", displaced},
      {"priority_inversion", priority_inversion},
      {"spinning_tries", spinning_tries},
      {"costly_calls", costly_calls},
      {"one_arena", one_arena},
      {"foreign_frees", foreign_frees},
      {"shared_random", shared_random},
      {"time_zone", time_zone},
      {"shared_stream", shared_stream},
      {"loader", loader},
      {"slow_initializer", slow_initializer}};
  if (argc < 2 || !ailments.contains(argv[1])) return 2;
  remedy = argc > 2 ? argv[2] : "";
  // The same in each run, so that all do the same work.
  const char* const steps = std::getenv("STEPS_IN_A_US");
  steps_in_a_us = steps != nullptr ? std::atol(steps) : steps_per_us();
  std::printf("%ld %f\n", steps_in_a_us, static_cast<double>(ailments.at(argv[1])()) / 1e9);
}
