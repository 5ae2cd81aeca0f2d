// Holders whose time is split in known ways.

#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>

#include <array>
#include <condition_variable>
#include <cstring>
#include <shared_mutex>

#include "tests/programs/work.hpp"

namespace {

std::mutex store_lock;

WORK(ask_backend, poll_for(length))
WORK(compress_page, compute_for(length))
WORK(update_index, compute_for(length))
WORK(work_outside, compute_for(length))
WORK(sleep_outside, pause_for(length))
WORK(take_a_nap, pause_for(length))

/// 60%, 30% and 10%.
FRAME void do_the_three() {
  ask_backend(12ms);
  compress_page(6ms);
  update_index(2ms);
  no_tail_call();
}

template <typename Lock>
FRAME void put(Lock& lock) {
  {
    const std::lock_guard guard(lock);
    do_the_three();
  }
  sleep_outside(200us);
}

template <typename Lock>
void run_store(Lock& lock, int threads = 4) {
  repeat(threads, threads > 2 ? 3s : 5s, [&] { put(lock); });
}

/// As Rust's is made.
class FutexMutex {
 public:
  FRAME void lock() {
    if (int free = 0; word_.compare_exchange_strong(free, 1)) return;
    while (word_.exchange(2) != 0) syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, 2, nullptr);
  }
  FRAME void unlock() {
    if (word_.exchange(0) == 2) syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1);
    no_tail_call();
  }

 private:
  std::atomic<int> word_;
};

class FlagLock {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    turnstile_.wait(guard, [this] { return !is_taken_; });
    is_taken_ = true;
  }
  void unlock() {
    const std::lock_guard guard(mutex_);
    is_taken_ = false;
    turnstile_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turnstile_;
  bool is_taken_ = false;
};

template <typename T, auto kTake, auto kRelease>
struct Adapter {
  void lock() { kTake(object); }
  void unlock() { kRelease(object); }
  T* object;
};

}  // namespace

SCENARIO(mutex) { run_store(store_lock); }

SCENARIO(writers) {
  static std::shared_mutex lock;
  run_store(lock);
}

SCENARIO(futex) {
  static FutexMutex lock;
  run_store(lock);
}

/// Nobody is back before the lock has passed on.
SCENARIO(futex_in_turns) {
  static FutexMutex lock;
  repeat(5, 2s, [] {
    {
      const std::lock_guard guard(lock);
      ask_backend(10ms);
    }
    sleep_outside(20ms);
  });
}

/// The waiter has the lowest priority on the holder's CPU, so the holder has mostly taken the lock
/// again before the waiter that it woke gets there.
template <typename Lock>
static void retake_before_the_waiter(Lock& lock) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  std::atomic<int> threads = 0;
  repeat(3, 3s, [&] {
    const sched_param none{};
    thread_local const bool is_waiter =
        threads++ > 0 && sched_setscheduler(0, SCHED_IDLE, &none) == 0;
    {
      const std::lock_guard guard(lock);
      ask_backend(4ms);
    }
    is_waiter ? take_a_nap(1ms) : work_outside(1ms);
  });
}

SCENARIO(futex_retaken) {
  static FutexMutex lock;
  retake_before_the_waiter(lock);
}

SCENARIO(flag_retaken) {
  static FlagLock lock;
  retake_before_the_waiter(lock);
}

SCENARIO(flag) {
  static FlagLock lock;
  run_store(lock);
}

SCENARIO(semaphore) {
  static sem_t semaphore;
  sem_init(&semaphore, 0, 1);
  Adapter<sem_t, sem_wait, sem_post> lock{&semaphore};
  run_store(lock);
}

SCENARIO(stream) {
  Adapter<FILE, flockfile, funlockfile> lock{stdout};
  run_store(lock);
}

SCENARIO(spinlock) {
  static pthread_spinlock_t spinlock;
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  Adapter<pthread_spinlock_t, pthread_spin_lock, pthread_spin_unlock> lock{&spinlock};
  run_store(lock, 2);
}

/// One hold, by a thread that has never had to do with another.
SCENARIO(once) {
  static std::once_flag flag;
  in_threads(4, [] {
    std::call_once(flag, [] {
      for (int i = 0; i < 150; ++i) do_the_three();
    });
  });
}

SCENARIO(readers) {
  static std::shared_mutex lock;
  for (int round = 0; round < 10; ++round) {
    std::atomic<int> inside = 0;
    const auto read = [&](auto work) {
      return std::thread([&, work] {
        const std::shared_lock guard(lock);
        ++inside;
        work(200ms);
      });
    };
    std::array readers{read(ask_backend), read(compress_page)};
    while (inside < 2) pause_for(100us);
    in_threads(2, [] { const std::lock_guard guard(lock); });
    for (std::thread& reader : readers) reader.join();
  }
}

/// One thread waits through the first half of each hold, and four through the second. Nobody waits
/// for the holds in between.
SCENARIO(weights) {
  const auto wait = [] {
    return blocked_on(store_lock, [] { const std::lock_guard guard(store_lock); });
  };
  for (int round = 0; round < 10; ++round) {
    std::vector<std::thread> waiters;
    {
      const std::lock_guard guard(store_lock);
      work_outside(20ms);
      waiters.push_back(wait());
      update_index(100ms);
      for (int i = 0; i < 3; ++i) waiters.push_back(wait());
      compress_page(100ms);
    }
    for (std::thread& waiter : waiters) waiter.join();
    const std::lock_guard guard(store_lock);
    sleep_outside(20ms);
  }
}

/// Holds far shorter than the time between samples, with work outside them. It tells how much of
/// the waiting fell into each part.
SCENARIO(brief) {
  std::array<std::atomic<std::int64_t>, 2> waits_since{};
  std::array<std::int64_t, 2> behind{};
  std::atomic<int> threads = 0;
  repeat(2, 5s, [&] {
    thread_local const int self = threads++;
    const auto timed = [&](int part, auto work) {
      const std::int64_t start = clock_ns();
      work();
      if (const std::int64_t since = waits_since[1 - self])
        behind[part] += clock_ns() - std::max(start, since);
    };
    {
      waits_since[self] = clock_ns();
      const std::lock_guard guard(store_lock);
      waits_since[self] = 0;
      timed(0, [&] { compress_page(150us); });
      timed(1, [&] { update_index(50us); });
    }
    work_outside(100us);
  });
  tell("compress_page", behind[0]);
  tell("update_index", behind[1]);
}

SCENARIO(in_the_kernel) {
  repeat(3, 1500ms, [] {
    static std::array<char, 1 << 20> buffer;
    static const int zeros = open("/dev/zero", O_RDONLY);
    {
      const std::lock_guard guard(store_lock);
      for (int i = 0; i < 100; ++i) read(zeros, buffer.data(), buffer.size());
    }
    sleep_outside(200us);
  });
}

SCENARIO(computing) {
  repeat(3, std::chrono::seconds(arguments.empty() ? 2 : number_argument(0)), [] {
    {
      const std::lock_guard guard(store_lock);
      compress_page(15ms);
    }
    sleep_outside(200us);
  });
}

FRAME static void make_nodes() {
  std::array<void*, 1000> nodes;
  for (int round = 0; round < 50; ++round) {
    for (void*& node : nodes) node = std::malloc(2000);
    no_tail_call();
    for (void* const node : nodes) std::free(node);
  }
}

SCENARIO(allocating) {
  repeat(3, 1500ms, [] {
    {
      const std::lock_guard guard(store_lock);
      make_nodes();
    }
    sleep_outside(200us);
  });
}

FRAME static void descend(int depth) {
  std::array<volatile char, 4096> buffer;
  buffer[0] = 0;
  depth > 0 ? descend(depth - 1) : do_the_three();
  no_tail_call();
}

FRAME static void handle_deep_request() {
  const std::lock_guard guard(store_lock);
  descend(40);
}

SCENARIO(deep) {
  repeat(3, 1s, [] {
    handle_deep_request();
    sleep_outside(200us);
  });
}

/// It keeps its frame by the frame pointer, which /proc does not give.
FRAME static void poll_in_a_frame(int size) {
  asm volatile("" : : "r"(alloca(size)) : "memory");
  poll_for(10ms);
  no_tail_call();
}
FRAME static void only_jump(int size) { poll_in_a_frame(size + 1); }

FRAME static void hold_over_a_jump() {
  const std::lock_guard guard(store_lock);
  only_jump(getpid() % 64);
}

SCENARIO(tail_call) {
  repeat(3, 1s, [] {
    hold_over_a_jump();
    sleep_outside(200us);
  });
}

/// Its frame is found by an expression, as it has to align a stack of no fixed size.
FRAME static void poll_in_an_aligned_frame(int size, int, int, int, int, int, int on_the_stack) {
  alignas(64) std::array<char, 64> aligned;
  asm volatile("" : : "r"(alloca(size + on_the_stack)), "r"(aligned.data()) : "memory");
  poll_for(10ms);
  no_tail_call();
}

FRAME static void hold_over_a_signal() {
  const std::lock_guard guard(store_lock);
  raise(SIGUSR1);
}

SCENARIO(in_a_handler) {
  std::signal(SIGUSR1, [](int signal) {
    static auto* volatile const call = poll_in_an_aligned_frame;
    call(signal, 0, 0, 0, 0, 0, signal);
    no_tail_call();
  });
  repeat(3, 1s, [] {
    hold_over_a_signal();
    sleep_outside(200us);
  });
}

SCENARIO(nested) {
  static std::mutex journal_lock;
  for (int round = 0; round < 5; ++round) {
    std::unique_lock journal(journal_lock);
    std::thread middle = blocked_on(journal_lock, [] {
      const std::lock_guard outer(store_lock);
      const std::lock_guard inner(journal_lock);
    });
    std::thread last = blocked_on(store_lock, [] { const std::lock_guard guard(store_lock); });
    take_a_nap(200ms);
    journal.unlock();
    middle.join();
    last.join();
  }
}

FRAME static void touch_page(const volatile char* page) { *page; }

/// The fault lasts until we supply the page.
SCENARIO(page_fault) {
  const int faults = static_cast<int>(
      syscall(SYS_userfaultfd, /* UFFD_USER_MODE_ONLY, which old headers lack */ 1));
  const std::size_t size = sysconf(_SC_PAGESIZE);
  void* const page = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uffdio_api api{UFFD_API};
  uffdio_register range{{reinterpret_cast<std::uintptr_t>(page), size},
                        UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(faults, UFFDIO_API, &api) != 0 || ioctl(faults, UFFDIO_REGISTER, &range) != 0)
    std::exit(77);
  std::thread holder([&] {
    const std::lock_guard guard(store_lock);
    touch_page(static_cast<char*>(page));
  });
  uffd_msg fault{};
  read(faults, &fault, sizeof fault);
  std::thread waiter = blocked_on(store_lock, [] { const std::lock_guard guard(store_lock); });
  pause_for(1s);
  uffdio_zeropage supply{range.range};
  ioctl(faults, UFFDIO_ZEROPAGE, &supply);
  holder.join();
  waiter.join();
}

/// Shares one CPU with as many busy threads as the argument says, and tells how the holds fared.
SCENARIO(crowded) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  std::thread hogs(
      [] { repeat(static_cast<int>(number_argument(0)), 3s, [] { work_outside(1ms); }); });
  std::int64_t held = 0;
  std::int64_t ran = 0;
  repeat(3, 3s, [&] {
    {
      const std::lock_guard guard(store_lock);
      held -= clock_ns();
      const std::int64_t start = cpu_ns();
      while (cpu_ns() - start < 50'000'000) compress_page(500us);
      ran += cpu_ns() - start;
      held += clock_ns();
    }
    sleep_outside(10ms);
  });
  hogs.join();
  tell("held", held);
  tell("ran", ran);
}

SCENARIO(undumpable) {
  prctl(PR_SET_DUMPABLE, 0);
  run_store(store_lock);
}

SCENARIO(one_short_wait) {
  std::unique_lock guard(store_lock);
  std::thread waiter = blocked_on(store_lock, [] { const std::lock_guard inner(store_lock); });
  take_a_nap(5ms);
  guard.unlock();
  waiter.join();
}

/// Runs the rest of the arguments under a filter that gives this answer to two system calls.
static void run_filtered(std::uint32_t answer, std::uint32_t besides_perf = SYS_perf_event_open) {
  std::array<sock_filter, 5> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, besides_perf, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, answer),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    std::abort();
  std::vector<char*> command;
  command.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) command.push_back(argument.data());
  command.push_back(nullptr);
  execvp(command[0], command.data());
  std::abort();
}

/// As Docker does, without CAP_PERFMON and with it; and as systemd does.
SCENARIO(without_perf) { run_filtered(SECCOMP_RET_ERRNO | EPERM); }
SCENARIO(filtered_with_perf) { run_filtered(SECCOMP_RET_ALLOW); }
SCENARIO(hardened) { run_filtered(SECCOMP_RET_KILL_PROCESS, SYS_sched_setattr); }
