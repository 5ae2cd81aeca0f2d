// Programs that would notice a signal or a timer of ours. Each contends for a lock and works under
// it, and prints what it would have printed natively.

#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "tests/programs/work.hpp"

namespace {

std::mutex busy_lock;

WORK(burst, compute_for(length))

void hold_once() {
  {
    const std::lock_guard guard(busy_lock);
    burst(2ms);
  }
  pause_for(50us);
}

/// Has each thread do `step` so many times, and then until the test has seen a sample of it.
void keep_doing(int threads, int times, const std::function<void()>& step) {
  in_threads(threads, [&] {
    for (int i = 0; i < times || is_kept_in(); ++i) step();
  });
}

void contend_until_seen() { keep_doing(3, 10, hold_once); }

}  // namespace

/// The bursts are brief, so that a signal would often fall on the way into a sleep.
SCENARIO(sleeps_between_bursts) {
  const int events = epoll_create1(0);
  std::atomic<int> interrupted = 0;
  const auto sleep = [&](unsigned turn) {
    epoll_event event{};
    const timespec moment{0, 10'000};
    const int result = turn % 64 == 0   ? epoll_wait(events, &event, 1, 1)
                       : turn % 64 == 1 ? poll(nullptr, 0, 1)
                       : turn % 2 == 0  ? nanosleep(&moment, nullptr)
                                        : ppoll(nullptr, 0, &moment, nullptr);
    if (result < 0) ++interrupted;
  };
  keep_doing(4, 100, [&] {
    thread_local unsigned turn = 0;
    {
      const std::lock_guard guard(busy_lock);
      errno = EDOM;
      burst(100us);
      if (errno != EDOM) ++interrupted;
      sleep(++turn);
    }
    for (int i = 0; i < 5; ++i) {
      burst(10us);
      sleep(++turn);
    }
  });
  tell("interrupted", interrupted);
}

SCENARIO(blocks_all_signals) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  std::thread contention(contend_until_seen);
  const timespec patience{0, 20'000'000};
  do {
    if (sigtimedwait(&all, nullptr, &patience) >= 0 || errno != EAGAIN) tell("signalled", errno);
  } while (is_kept_in());
  contention.join();
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL)
      tell("caught", signal);
  }
  for (const int which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    itimerval timer{};
    getitimer(which, &timer);
    tell("timer", timer.it_value.tv_usec);
  }
}

SCENARIO(own_profiler) {
  static std::atomic<int> samples = 0;
  static std::atomic<int> with_our_signal = 0;
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    const mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#if defined(__x86_64__)
    const auto first_argument = machine.gregs[REG_RDI];
#else
    const auto first_argument = machine.regs[0];
#endif
    ++samples;
    if (first_argument == 33) ++with_our_signal;
  };
  sigaction(SIGPROF, &action, nullptr);
  const itimerval period{{0, 4000}, {0, 4000}};
  setitimer(ITIMER_PROF, &period, nullptr);
  while (samples < 30) contend_until_seen();
  tell("found_in_another_handler", with_our_signal > samples / 10 ? 1 : 0);
}

/// glibc does this with a signal of its own.
SCENARIO(changes_its_group) {
  std::thread contention(contend_until_seen);
  int failures = 0;
  for (int i = 0; i < 10 || is_kept_in(); ++i) {
    failures += setgid(getgid()) != 0 ? 1 : 0;
    pause_for(5ms);
  }
  contention.join();
  tell("failures", failures);
}

SCENARIO(tiny_signal_stack) {
  in_threads(3, [] {
    for (int i = 0; i < 3; ++i) hold_once();
    thread_local std::array<char, 1 << 14> room;
    for (std::size_t size = 2048; size < room.size(); size += 256) {
      if (const stack_t stack{room.data(), 0, size}; sigaltstack(&stack, nullptr) == 0) break;
    }
    for (int i = 0; i < 10 || is_kept_in(); ++i) hold_once();
  });
  tell("done", 1);
}

/// Below what each fiber needs lies a pattern, which a signal's frame would overwrite.
SCENARIO(fibers) {
  std::atomic<int> overwritten = 0;
  in_threads(3, [&] {
    std::vector<char> stack(64 << 10);
    ucontext_t caller;
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = {stack.data(), 0, stack.size()};
    fiber.uc_link = &caller;
    thread_local int found = 0;
    const auto run = +[] {
      for (int i = 0; i < 10 || is_kept_in(); ++i) {
        const std::lock_guard guard(busy_lock);
        burst(0ms);
        auto* const below = static_cast<volatile char*>(__builtin_frame_address(0)) - 3072;
        for (int at = 0; at < 2048; ++at) below[at] = 'x';
        burst(2ms);
        for (int at = 0; at < 2048; ++at) found += below[at] != 'x' ? 1 : 0;
      }
    };
    makecontext(&fiber, run, 0);
    swapcontext(&caller, &fiber);
    overwritten += found;
  });
  tell("overwritten", overwritten);
}

SCENARIO(forks_and_execs) {
  int failures = 0;
  for (int round = 0; round < 3; ++round) {
    contend_until_seen();
    const pid_t child = fork();
    if (child == 0) {
      std::thread(contend_until_seen).detach();
      for (int i = 0; i < 10; ++i) hold_once();
      execl("/bin/sh", "sh", "-c", "exit 7", nullptr);
    }
    int status = 0;
    waitpid(child, &status, 0);
    failures += WIFEXITED(status) && WEXITSTATUS(status) == 7 ? 0 : 1;
  }
  tell("failures", failures);
}

/// A collector's handler scans from its own frame to the top of the thread's stack.
SCENARIO(suspends_its_threads) {
  static thread_local std::uintptr_t top = 0;
  static std::atomic<int> elsewhere = 0;
  static sem_t suspended;
  sem_init(&suspended, 0, 0);
  std::signal(SIGRTMIN, [](int) {
    if (top - reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) > 64 << 10) ++elsewhere;
    sem_post(&suspended);
  });
  std::atomic<bool> is_over = false;
  std::atomic<int> ready = 0;
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      top = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
      const stack_t for_overflows{std::malloc(1 << 16), 0, 1 << 16};
      sigaltstack(&for_overflows, nullptr);
      for (++ready; !is_over;) hold_once();
    });
  }
  while (ready < 3) pause_for(1ms);
  for (int i = 0; i < 20 || is_kept_in(); ++i) {
    pause_for(200us);
    for (std::thread& thread : threads) {
      pthread_kill(thread.native_handle(), SIGRTMIN);
      sem_wait(&suspended);
    }
  }
  is_over = true;
  for (std::thread& thread : threads) thread.join();
  tell("elsewhere", elsewhere);
}

/// A collector's write barrier, whose handler leaves no room for another on its signal stack.
SCENARIO(recovers_from_faults) {
  static thread_local char* page = nullptr;
  static const std::size_t size = sysconf(_SC_PAGESIZE);
  struct sigaction action {};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = [](int) {
    std::array<volatile char, 6000> notes;
    for (volatile char& note : notes) note = 1;
    mprotect(page, size, PROT_READ | PROT_WRITE);
  };
  sigaction(SIGSEGV, &action, nullptr);
  in_threads(3, [] {
    constexpr std::size_t kStack = 12 << 10;
    page = static_cast<char*>(mmap(nullptr, 2 * size + kStack, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(page + size, size, PROT_NONE);
    const stack_t stack{page + 2 * size, 0, kStack};
    sigaltstack(&stack, nullptr);
    for (int round = 0; round < 20 || is_kept_in(); ++round) {
      const std::lock_guard guard(busy_lock);
      burst(1ms);
      for (int i = 0; i < 50; ++i) {
        mprotect(page, size, PROT_READ);
        *static_cast<volatile char*>(page) = 1;
      }
    }
  });
  tell("done", 1);
}

/// The fiber takes no lock, and a signal's frame would reach into the memory below it.
SCENARIO(contends_and_then_runs_a_fiber) {
  std::atomic<std::ptrdiff_t> overwritten = 0;
  in_threads(3, [&] {
    constexpr std::size_t kStack = 4096;
    for (int i = 0; i < 10 || is_kept_in(); ++i) hold_once();
    std::vector<char> memory(3 * kStack, 'x');
    ucontext_t caller;
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = {&memory[2 * kStack], 0, kStack};
    fiber.uc_link = &caller;
    const auto run = +[] {
      std::array<volatile char, 2500> locals;
      locals[0] = 0;
      burst(50ms);
      no_tail_call();
    };
    makecontext(&fiber, run, 0);
    swapcontext(&caller, &fiber);
    overwritten += std::count_if(&memory[0], &memory[2 * kStack], [](char c) { return c != 'x'; });
  });
  tell("overwritten", overwritten);
}

/// io_uring does a timer's work inside its call, and then fails whatever SA_RESTART says.
SCENARIO(waits_in_io_uring) {
  constexpr long kSetup = 425;
  constexpr long kEnter = 426;
  constexpr unsigned kWithTimeLimit = 1 | 8;
  std::atomic<int> interrupted = 0;
  keep_doing(3, 10, [&] {
    thread_local std::array<std::uint64_t, 15> parameters{};
    thread_local const long ring = syscall(kSetup, 4, parameters.data());
    const std::lock_guard guard(busy_lock);
    for (int i = 0; i < 20; ++i) {
      burst(50us);
      const timespec limit{0, 10'000};
      const std::array<const void*, 3> wait{nullptr, nullptr, &limit};
      if (syscall(kEnter, ring, 0, 1, kWithTimeLimit, wait.data(), sizeof wait) < 0 &&
          errno == EINTR)
        ++interrupted;
    }
  });
  tell("interrupted", interrupted);
}

SCENARIO(counts_its_timers) {
  std::atomic<int> timers = 0;
  keep_doing(3, 10, [&] {
    hold_once();
    const int list = open("/proc/self/timers", O_RDONLY);
    if (char first = 0; read(list, &first, 1) > 0) ++timers;
    close(list);
  });
  tell("timers", timers);
}
