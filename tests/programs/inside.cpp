// Holders that do one known thing in each state, until the test has seen it.

#include <semaphore.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <fcntl.h>
#include <linux/userfaultfd.h>

#include <array>
#include <shared_mutex>

#include "tests/programs/own_locks.hpp"
#include "tests/programs/work.hpp"

namespace {

std::mutex store_lock;

WORK(ask_backend, poll_for(length))
WORK(compress_page, compute_for(length))
WORK(verify_page, compute_for(length))
WORK(work_outside, compute_for(length))
WORK(sleep_outside, pause_for(length))
WORK(take_a_nap, pause_for(length))

template <bool kComputes, typename Lock>
FRAME void put(Lock& lock) {
  {
    const std::lock_guard guard(lock);
    kComputes ? compress_page(10ms) : ask_backend(10ms);
  }
  sleep_outside(200us);
}

template <typename Lock>
void run_store(Lock& lock, int threads = 3) {
  repeat(threads, [&] { put<false>(lock); });
  repeat(
      threads, [&] { put<true>(lock); }, 1);
}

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
  repeat(5, [] {
    {
      const std::lock_guard guard(lock);
      ask_backend(10ms);
    }
    sleep_outside(20ms);
  });
}

/// A waiter does not take the CPU from the holder that wakes it, which has then mostly taken the
/// lock again before the waiter gets there.
template <typename Lock>
static void retake_before_the_waiter(Lock& lock) {
  keep_to_one_cpu();
  std::atomic<int> threads = 0;
  repeat(3, [&] {
    const sched_param none{};
    thread_local const bool is_waiter =
        threads++ > 0 && sched_setscheduler(0, SCHED_BATCH, &none) == 0;
    {
      const std::lock_guard guard(lock);
      ask_backend(1ms);
    }
    is_waiter ? take_a_nap(1ms) : work_outside(2ms);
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
      while (is_kept_in(0)) ask_backend(10ms);
      // The only call of a function that is itself a callee may be a leftover, and is not named.
      while (is_kept_in(1)) {
        compress_page(10ms);
        verify_page(10ms);
      }
    });
  });
}

SCENARIO(readers) {
  static std::shared_mutex lock;
  std::atomic<int> inside = 0;
  const auto read = [&](auto work) {
    return std::thread([&, work] {
      const std::shared_lock guard(lock);
      for (++inside; is_kept_in(1);) work(10ms);
    });
  };
  std::array readers{read(ask_backend), read(compress_page)};
  while (inside < 2) pause_for(100us);
  in_threads(2, [] { const std::lock_guard guard(lock); });
  for (std::thread& reader : readers) reader.join();
}

/// Holds far shorter than the time between samples, with work outside them.
SCENARIO(brief) {
  repeat(3, [] {
    {
      const std::lock_guard guard(store_lock);
      compress_page(200us);
    }
    work_outside(100us);
  });
}

SCENARIO(in_the_kernel) {
  repeat(3, [] {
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
  repeat(3, [] { put<true>(store_lock); });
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
  repeat(3, [] {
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
  depth > 0 ? descend(depth - 1) : ask_backend(10ms);
  no_tail_call();
}

FRAME static void handle_deep_request() {
  const std::lock_guard guard(store_lock);
  descend(40);
}

SCENARIO(deep) {
  repeat(3, [] {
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
  repeat(3, [] {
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
  repeat(3, [] {
    hold_over_a_signal();
    sleep_outside(200us);
  });
}

SCENARIO(nested) {
  static std::mutex journal_lock;
  std::unique_lock journal(journal_lock);
  std::thread middle = blocked_on(journal_lock, [] {
    const std::lock_guard outer(store_lock);
    const std::lock_guard inner(journal_lock);
  });
  std::thread last = blocked_on(store_lock, [] { const std::lock_guard guard(store_lock); });
  while (is_kept_in(1)) take_a_nap(10ms);
  journal.unlock();
  middle.join();
  last.join();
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
  stay_until_seen();
  uffdio_zeropage supply{range.range};
  ioctl(faults, UFFDIO_ZEROPAGE, &supply);
  holder.join();
  waiter.join();
}

/// Shares one CPU with two busy threads.
SCENARIO(crowded) {
  keep_to_one_cpu();
  std::thread hogs([] { repeat(2, [] { work_outside(1ms); }); });
  computing();
  hogs.join();
}

SCENARIO(undumpable) {
  prctl(PR_SET_DUMPABLE, 0);
  run_store(store_lock);
}
