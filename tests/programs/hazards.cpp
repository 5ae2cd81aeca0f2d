// Scenarios that break interposers.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <array>
#include <climits>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>

#include "tests/programs/scenario.hpp"

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;

namespace {

/// Other threads that keep locking, on stacks that are new to the unwinder, while this lives.
class Bustle {
 public:
  Bustle() : threads_{std::thread([this] { run(); }), std::thread([this] { run(); })} {}
  ~Bustle() {
    done_ = true;
    for (std::thread& thread : threads_) thread.join();
  }
  Bustle(const Bustle&) = delete;
  Bustle& operator=(const Bustle&) = delete;

 private:
  void run() {
    while (!done_) {
      std::mutex fresh;
      const std::lock_guard lock(fresh);
      lock_times(the_mutex, 10);
    }
  }
  std::atomic<bool> done_{false};
  std::array<std::thread, 2> threads_;
};

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

void* map_with_guard(std::size_t size) {
  auto* const block =
      static_cast<char*>(mmap(nullptr, size + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(block + 4096, size, PROT_READ | PROT_WRITE);
  return block + 4096;
}

}  // namespace

SCENARIO(forks_while_threads_lock) {
  pthread_atfork([] { pthread_mutex_lock(&other_mutex); },
                 [] { pthread_mutex_unlock(&other_mutex); },
                 [] { pthread_mutex_unlock(&other_mutex); });
  const Bustle bustle;
  for (int i = 0; i < 30; ++i) {
    const pid_t child = i % 3 == 0   ? fork()
                        : i % 3 == 1 ? _Fork()
                                     : static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child == 0) {
      // What the child maps may take the place of the parent's arena.
      std::memset(map_with_guard(1 << 20), 0xff, 1 << 20);
      lock_times(other_mutex, 3);
      _exit(7);
    }
    tell("status", status_of(child));
  }
}

FRAME int vfork_and_lock() {
  const pid_t child = vfork();
  if (child == 0) {
    lock_times(other_mutex, 1);
    _exit(3);
  }
  return status_of(child);
}

SCENARIO(vfork_and_spawn) {
  tell("before_the_first_lock", vfork_and_lock());
  contend(the_mutex);
  tell("after_it", vfork_and_lock());
  pid_t child = 0;
  std::array<char*, 2> command{const_cast<char*>("true"), nullptr};
  posix_spawnp(&child, "true", nullptr, nullptr, command.data(), environ);
  tell("spawn", status_of(child));
  lock_times(the_mutex, 10);
}

SCENARIO(reused_descriptors) {
  lock_times(the_mutex, 1);
  closefrom(3);
  std::array<int, 2> ends{};
  tell("pipe", pipe2(ends.data(), O_NONBLOCK) + ends[0] + write(ends[1], "abc", 3));
  contend(the_mutex);
  std::array<char, 8> bytes{};
  tell("read", read(ends[0], bytes.data(), bytes.size()));
  closefrom(3);
  contend(the_mutex);
}

SCENARIO(locks_in_signal_handlers) {
  static std::atomic<long> handled{0};
  std::signal(SIGALRM, [](int) {
    lock_times(other_mutex, 1);
    ++handled;
  });
  in_threads(1, [] {});
  const itimerval often{{0, 50}, {0, 50}};
  setitimer(ITIMER_REAL, &often, nullptr);
  long rounds = 0;
  for (; handled < 5000; ++rounds) {
    init_mutex(the_mutex, PTHREAD_MUTEX_NORMAL);
    lock_times(the_mutex, 2);
  }
  std::signal(SIGALRM, SIG_IGN);
  std::fprintf(stderr, "handled %ld\nrounds %ld\n", handled.load(), rounds);
}

SCENARIO(jump_out_of_a_wait) {
  static sigjmp_buf escape;
  std::signal(SIGUSR1, [](int) { siglongjmp(escape, 1); });
  pthread_mutex_lock(&the_mutex);
  std::atomic<int> tid{0};
  std::thread jumper([&] {
    tid = gettid();
    for (static std::atomic<int> jumps{0}; jumps < 8; ++jumps) {
      if (sigsetjmp(escape, 1) == 0) pthread_mutex_lock(&the_mutex);
    }
    lock_times(other_mutex, 5);
    tid = -1;
  });
  for (; tid >= 0; pause_for(1ms)) {
    if (sleeps_on(tid, the_mutex)) pthread_kill(jumper.native_handle(), SIGUSR1);
  }
  jumper.join();
  pthread_mutex_unlock(&the_mutex);
}

SCENARIO(locks_in_late_tls_destructors) {
  static pthread_key_t key;
  pthread_key_create(&key, [](void* value) {
    lock_times(the_mutex, 1);
    pthread_setspecific(key, value);
  });
  for (int i = 0; i < 25; ++i) in_threads(4, [] { pthread_setspecific(key, &key); });
}

/// One thread wants the program's lock inside the loader's; the other takes stacks while holding
/// it.
SCENARIO(locks_in_loader_callbacks) {
  pthread_mutex_lock(&the_mutex);
  std::thread walker = blocked_on(the_mutex, [] {
    dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return lock_times(the_mutex, 1), 1; },
                    nullptr);
  });
  contend(other_mutex);
  pthread_mutex_unlock(&the_mutex);
  walker.join();
}

SCENARIO(smallest_stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  pthread_t thread;
  tell("created", pthread_create(
                      &thread, &attributes,
                      [](void*) -> void* {
                        std::array<volatile char, 6000> most_of_it{};
                        pthread_mutex_lock(&the_mutex);
                        const timespec soon = deadline_in(5ms);
                        pthread_mutex_timedlock(&the_mutex, &soon);
                        pthread_mutex_unlock(&the_mutex);
                        most_of_it[0] = 1;
                        return nullptr;
                      },
                      nullptr));
  pthread_join(thread, nullptr);
}

FRAME void on_strange_stack() {
  lock_times(other_mutex, 3);
  no_tail_call();
}

SCENARIO(fiber) {
  contend(the_mutex);
  ucontext_t back;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {map_with_guard(4096), 0, 4096};
  context.uc_link = &back;
  makecontext(&context, on_strange_stack, 0);
  swapcontext(&back, &context);
}

/// For several of the sampler's ticks, and with no room for one.
FRAME void stay_deep() {
  std::array<volatile char, 2500> used{};
  busy_for(20ms);
  used[0] = 1;
}

SCENARIO(alternate_signal_stack) {
  busy_for(1us);  // The first call of the clock needs more stack.
  contend(the_mutex);
  const auto size = static_cast<std::size_t>(sysconf(_SC_MINSIGSTKSZ) / 4096 + 2) * 4096;
  const stack_t stack{map_with_guard(size), 0, size};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) {
    on_strange_stack();
    stay_deep();
  };
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
  contend(the_mutex);
  raise(SIGUSR1);
  no_tail_call();
}

/// A trampoline without unwind tables, which also leaves rubbish in the frame pointer.
SCENARIO(generated_code) {
  contend(the_mutex);
#if defined(__x86_64__)
  const std::array<unsigned char, 11> code{0x55, 0xbd, 8, 0, 0, 0, 0xff, 0xd7, 0x5d, 0xc3};
#else
  const std::array<std::uint32_t, 5> code{0xa9bf7bfd, 0xd280011d, 0xd63f0000, 0xa8c17bfd,
                                          0xd65f03c0};
#endif
  auto* const page = static_cast<char*>(map_with_guard(4096));
  std::memcpy(page, code.data(), sizeof code);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(page, page + sizeof code);
  reinterpret_cast<void (*)(void (*)())>(page)(on_strange_stack);
}

/// Each library is loaded where the one before it was.
SCENARIO(plugins) {
  for (const std::string& path : arguments) {
    void* const plugin = dlopen(path.c_str(), RTLD_NOW);
    reinterpret_cast<void (*)(pthread_mutex_t*)>(dlsym(plugin, "plugin_entry"))(&the_mutex);
    tell("closed", dlclose(plugin));
  }
}

SCENARIO(unmapped_right_after_unlock) {
  for (int round = 0; round < 200; ++round) {
    auto* const mutex = static_cast<pthread_mutex_t*>(map_with_guard(4096));
    pthread_mutex_lock(mutex);
    std::thread last_user = blocked_on(*mutex, [=] {
      lock_times(*mutex, 1);
      mprotect(mutex, 4096, PROT_NONE);
    });
    pthread_mutex_unlock(mutex);
    last_user.join();
  }
}

SCENARIO(shared_between_processes) {
  struct Common {
    pthread_mutex_t mutex;
    long count;
  };
  auto* const common = static_cast<Common*>(
      mmap(nullptr, sizeof(Common), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  init_mutex(common->mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED,
             PTHREAD_PROCESS_SHARED);
  const pid_t child = fork();
  for (int i = 0; i < 50'000; ++i) {
    pthread_mutex_lock(&common->mutex);
    ++common->count;
    pthread_mutex_unlock(&common->mutex);
  }
  if (child == 0) _exit(0);
  tell("status", status_of(child));
  tell("count", common->count);
}

SCENARIO(allocating_threads) {
  in_threads(4, [] {
    std::vector<std::string> strings;
    strings.reserve(20'000);
    for (int i = 0; i < 20'000; ++i) strings.emplace_back(i % 5000, 'x');
    lock_times(the_mutex, 100);
  });
  const pid_t child = fork();
  if (child == 0) std::exit(std::string(1 << 20, 'x').empty() ? 1 : 0);
  tell("status", status_of(child));
}

/// glibc makes the timer's threads without calling pthread_create by its public name.
SCENARIO(timer_thread) {
  static std::atomic<bool> fired{false};
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval) {
    lock_times(other_mutex, 1000);
    fired = true;
  };
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const itimerspec soon{{}, {0, 5'000'000}};
  timer_settime(timer, 0, &soon, nullptr);
  long rounds = 0;
  for (; !fired; ++rounds) lock_times(the_mutex, 1);
  tell("rounds", rounds);
  raise(SIGKILL);
}

SCENARIO(thread_with_a_tiny_signal_stack) {
  contend(the_mutex);
  pthread_mutex_lock(&other_mutex);
  blocked_on(other_mutex, [] {
    const stack_t stack{map_with_guard(4096), 0, 2048};
    sigaltstack(&stack, nullptr);
    pthread_mutex_lock(&other_mutex);
  }).detach();
}

SCENARIO(memory_locked) {
  // The usual stack is more than an ordinary user may lock.
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  pthread_setattr_default_np(&small);
  tell("mlockall", mlockall(getuid() == 0 ? MCL_CURRENT | MCL_FUTURE : MCL_FUTURE));
  contend(the_mutex);
}

SCENARIO(out_of_descriptors) {
  const rlimit few{16, 16};
  setrlimit(RLIMIT_NOFILE, &few);
  while (open("/dev/null", O_RDONLY) >= 0) {
  }
  in_threads(2, [] { lock_times(the_mutex, 1000); });
}

#if defined(__x86_64__)
extern "C" int old_cond_init(void*, void*);
extern "C" int old_cond_timedwait(void*, pthread_mutex_t*, const timespec*);
extern "C" int old_mutex_lock(pthread_mutex_t*);
asm(".symver old_cond_init, pthread_cond_init@GLIBC_2.2.5\n"
    ".symver old_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5\n"
    ".symver old_mutex_lock, __pthread_mutex_lock@GLIBC_2.2.5");
#endif

/// The old condition variable is one pointer, so the new code would write past it.
SCENARIO(old_symbol_versions) {
#if defined(__x86_64__)
  std::array<long, 8> condition{0, 1, 2, 3, 4, 5, 6, 7};
  const timespec past{};
  tell("init", old_cond_init(condition.data(), nullptr));
  old_mutex_lock(&the_mutex);
  tell("wait", old_cond_timedwait(condition.data(), &the_mutex, &past));
  for (std::size_t i = 1; i < condition.size(); ++i) tell("neighbour", condition[i]);
#else
  pthread_mutex_lock(&the_mutex);
#endif
  pthread_mutex_unlock(&the_mutex);
}

SCENARIO(plugin_overwritten) {
  const std::string replacement = arguments.back();
  arguments.pop_back();
  plugins();
  std::ofstream(arguments[0]) << std::ifstream(replacement).rdbuf();
}
