#pragma once

// The kinds of thing that threads wait for, and what each is called outside.

#include <array>
#include <cstdint>
#include <string_view>

namespace mutrace {

/// Locks come first. A thread that waits for one of the others is said to sleep.
enum class Kind : std::uint8_t {
  mutex,
  rwlock,
  spinlock,
  custom,
  once,
  openmp,
  // The recorder knows these only as sleep. Analysis finds out that they are locks.
  futex_lock,
  glibc_lock,
  condition_lock,
  semaphore_lock,
  file_lock,
  sysv_lock,
  call_lock,

  condition,
  semaphore,
  barrier,
  futex,
  /// Any other system call.
  call,
  // These two become other kinds or are dropped, and so are in no profile.
  /// A second record of the sleeps on a semaphore that nobody has posted without taking it first.
  held_semaphore,
  sampled_futex,
};

struct KindNames {
  std::string_view in_profiles;
  std::string_view in_reports;
  /// For the exclusive mode. For a kind that has a shared one, the next number stands for that.
  std::uint8_t in_probes;
};

inline constexpr std::array kKinds{
    KindNames{"mutex", "mutex", 0},
    KindNames{"rwlock", "rwlock", 1},
    KindNames{"spinlock", "spinlock", 3},
    KindNames{"custom", "annotated lock", 4},
    KindNames{"once", "one-time initialization", 6},
    KindNames{"openmp", "OpenMP lock", 7},
    KindNames{"futex_lock", "lock on a futex"},
    KindNames{"glibc_lock", "lock inside glibc"},
    KindNames{"condition_lock", "lock made of a condition variable"},
    KindNames{"semaphore_lock", "semaphore used as a lock"},
    KindNames{"file_lock", "file lock"},
    KindNames{"sysv_lock", "System V semaphore used as a lock"},
    KindNames{"call_lock", "lock that retries"},
    KindNames{"condition", "condition variable", 10},
    KindNames{"semaphore", "semaphore", 9},
    KindNames{"barrier", "barrier"},
    KindNames{"futex", "futex", 8},
    KindNames{"call", "system call"},
    KindNames{"held_semaphore", "semaphore", 9},
    KindNames{"sampled_futex", "futex"},
};

constexpr const KindNames& names_of(Kind kind) { return kKinds[static_cast<std::size_t>(kind)]; }
constexpr bool is_lock(Kind kind) { return kind < Kind::condition; }

enum class Mode : std::uint8_t { exclusive, shared };

/// What a lock's holder is doing. In a `handover` it has none, and a woken waiter is on its way.
enum class Activity : std::uint8_t {
  unsampled,
  handover,
  running,
  system_call,
  sleep,
  page_fault,
  lock,
  preempted,
  throttled,
  stopped,
};

/// Why running holders get no perf event, and so give no whole stacks. The sampler says
/// `turned_off` or `refused`, and saved profiles may have the others.
enum class TimerRefusal : std::uint8_t {
  none,
  turned_off,
  old_kernel,
  own_profiler,
  refused,
  attached,
  attached_without_perf
};

enum class MisuseKind : std::uint32_t {
  unlock_of_free,
  unlock_by_other,
  destroy_of_held,
  owner_died
};

}  // namespace mutrace
