// File locks and System V semaphores. The sampler finds their waits, but a process with one thread
// has no sampler. So until it has one, a call that could block is tried first.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sem.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <span>

#include "preload/entry/calls.hpp"
#include "preload/entry/export.hpp"
#include "preload/locks/family.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(flock);
MUTRACE_REAL(lockf);
MUTRACE_REAL(semop);
MUTRACE_REAL(semtimedop);
MUTRACE_IN_TABLE RealSymbol real_fcntl{nullptr, "fcntl"};
MUTRACE_IN_TABLE RealSymbol real_fcntl64{nullptr, "fcntl64"};

bool is_refusal(int result) { return result < 0 && (errno == EAGAIN || errno == EACCES); }

/// A filter may allow one command of a call and not the next.
bool lacks_sampler() {
  return image.samples && !filters.any() &&
         (recording.epoch.acquire() == 0 || !arena.header().sampling.wanted_since);
}

/// For a call that does not wait. The thread may be about to sleep and make it again.
int tried(int result) {
  if (is_refusal(result) && image.samples) this_thread.refused_at = real_now();
  return result;
}

/// `try_first` does what `block` does, but fails where that would wait.
int wait_in_sight(auto try_first, auto block, auto would_wait) {
  if (!lacks_sampler()) return block();
  const int saved_errno = errno;
  const int result = try_first();
  if (result == 0) return 0;
  const bool is_taken = is_refusal(result) && would_wait();
  errno = saved_errno;
  if (is_taken) {
    if (const Visit visit(this_thread, admit_thread); visit)
      image.on_occasion(Occasion::unseen_waits);
  }
  return block();
}

int wait_in_sight(auto try_first, auto block) {
  return wait_in_sight(try_first, block, [] { return true; });
}

int control(RealSymbol& real, int descriptor, int command, void* argument) {
  if (real.address == nullptr) RealSymbol::resolve();
  const auto call = [&](int its_command) {
    return reinterpret_cast<int (*)(int, int, ...)>(real.address)(descriptor, its_command,
                                                                  argument);
  };
  if (command == F_SETLK || command == F_OFD_SETLK) return tried(call(command));
  if (command != F_SETLKW && command != F_OFD_SETLKW) return call(command);
  return wait_in_sight(
      [&] {
        glibc_pthread_testcancel();
        return call(command == F_SETLKW ? F_SETLK : F_OFD_SETLK);
      },
      [&] { return call(command); });
}

int lock_region(int descriptor, int command, off_t length) {
  if (command == F_TLOCK) return tried(real_lockf(descriptor, command, length));
  if (command != F_LOCK) return real_lockf(descriptor, command, length);
  return wait_in_sight(
      [&] {
        glibc_pthread_testcancel();
        return real_lockf(descriptor, F_TLOCK, length);
      },
      [&] { return real_lockf(descriptor, command, length); });
}

/// As with POSIX's semaphores, one that its taker posts is a lock.
void note_operations(int set, std::span<const sembuf> operations) {
  for (const sembuf& operation : operations) {
    const std::uint64_t bit = layout::bit_of_semaphore(set, operation.sem_num);
    std::uint64_t& taken = this_thread.taken_semaphores;
    if (operation.sem_op > 0 && (taken & bit) != 0 && recording.epoch.acquire() != 0) {
      Shared<std::uint64_t>& known = arena.header().sampling.posted_by_takers;
      for (std::uint64_t bits = known.load();
           (bits & bit) == 0 && !known.replace(bits, bits | bit);) {
      }
    }
    taken = operation.sem_op < 0 ? taken | bit : taken & ~bit;
  }
}

/// The operations are read only once the kernel has read them.
int operate(int set, sembuf* operations, std::size_t count, auto block) {
  static constexpr timespec kAtOnce{};
  const auto would_wait = [&] {
    return errno == EAGAIN && (operations[0].sem_flg & IPC_NOWAIT) == 0;
  };
  const int result = wait_in_sight(
      [&] { return real_semtimedop(set, operations, count, &kAtOnce); }, block, would_wait);
  if (result == 0) note_operations(set, {operations, count});
  return tried(result);
}

}  // namespace

MUTRACE_EXPORT int flock(int descriptor, int operation) noexcept {
  if ((operation & (LOCK_NB | LOCK_UN)) != 0) return tried(real_flock(descriptor, operation));
  return wait_in_sight([&] { return real_flock(descriptor, operation | LOCK_NB); },
                       [&] { return real_flock(descriptor, operation); });
}

MUTRACE_EXPORT int fcntl(int descriptor, int command, ...) {
  std::va_list list;
  va_start(list, command);
  void* const argument = va_arg(list, void*);
  va_end(list);
  return control(real_fcntl, descriptor, command, argument);
}

MUTRACE_EXPORT int fcntl64(int descriptor, int command, ...) {
  std::va_list list;
  va_start(list, command);
  void* const argument = va_arg(list, void*);
  va_end(list);
  return control(real_fcntl64, descriptor, command, argument);
}

MUTRACE_EXPORT int lockf(int descriptor, int command, off_t length) {
  return lock_region(descriptor, command, length);
}

MUTRACE_EXPORT int lockf64(int descriptor, int command, off64_t length) {
  return lock_region(descriptor, command, length);
}

MUTRACE_EXPORT int semop(int set, sembuf* operations, std::size_t count) noexcept {
  return operate(set, operations, count, [&] { return real_semop(set, operations, count); });
}

MUTRACE_EXPORT int semtimedop(int set, sembuf* operations, std::size_t count,
                              const timespec* limit) noexcept {
  const auto block = [&] { return real_semtimedop(set, operations, count, limit); };
  // A try would hide that the limit is no time.
  const bool is_valid =
      limit == nullptr || !lacks_sampler() ||
      (sys::is_readable(reinterpret_cast<std::uintptr_t>(limit) & ~std::uintptr_t{7}) &&
       limit->tv_sec >= 0 && is_valid_deadline(CLOCK_MONOTONIC, limit));
  return is_valid ? operate(set, operations, count, block) : block();
}

}  // namespace mutrace
