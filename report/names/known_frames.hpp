#pragma once

// What we know of other people's code. A futex call does not say whether its thread is kept out by
// a lock or has nothing to do; the frames above it do.

#include <span>
#include <string>
#include <string_view>

#include "report/model/profile.hpp"

namespace mutrace {

enum class Purpose {
  unclear,
  lock,
  /// For work or for an event. A program can build a lock from it.
  sleep,
  /// For a result, for the other threads to arrive, or in a runtime's own pool.
  rendezvous,
  /// A lock that its runtime makes its events of too. Only what the threads do can tell.
  lock_or_event,
};

/// The values of Lock::implementation that findings know.
namespace implementation {
inline constexpr std::string_view kInitializer = "one-time initialization";
inline constexpr std::string_view kGil = "Python's global interpreter lock";
inline constexpr std::string_view kJavaLock = "java.util.concurrent's locks";
inline constexpr std::string_view kErlang = "Erlang's locks";
inline constexpr std::string_view kMalloc = "glibc's malloc";
inline constexpr std::string_view kRandom = "glibc's random numbers";
inline constexpr std::string_view kTimeZone = "glibc's time zone";
inline constexpr std::string_view kStdio = "glibc's stdio";
inline constexpr std::string_view kLoader = "glibc's loader";
/// And of a Kind::call.
inline constexpr std::string_view kTimer = "sleep between tries";
inline constexpr std::string_view kYield = "yielding between tries";
inline constexpr std::string_view kKernel = "blocked in the kernel";
inline constexpr std::string_view kSysvSemaphore = "System V semaphore";
}  // namespace implementation

struct Judgement {
  Purpose purpose{};
  std::string_view implementation;
  /// For a lock that all programs call the same.
  std::string name;
  /// The futex is the thread's own, so its address says nothing of the lock.
  bool is_per_thread = false;
  /// The futex is the word after the one that the lock's other waiters sleep on.
  bool is_second_word = false;
  /// Where the frames leave the libraries, unless they never do.
  const Frame* caller = nullptr;
};

/// Of a sleep with these frames, innermost first. With `trusts_names`, a function of the program's
/// that is called `lock` or the like makes it a lock.
Judgement judge_sleep(std::span<const Frame> frames, bool trusts_names);
/// Of a row that is no lock so far, by its name or one of its stacks.
Judgement judge_sleep(const Code& code, const Row& row, StackId stack);

/// Of a wait for one of glibc's own locks. It has no name if we do not know that lock.
Judgement judge_glibc_lock(std::span<const Frame> frames);

/// Whether a function near the top of a stack is named for taking a lock, or for releasing one.
/// This needs no table. It is only a hint, and makes no sleep a lock.
enum class Side { sleeper, waker };
bool speaks_of_locking(const Code& code, StackId stack, Side side);

/// Whether a frame is part of that implementation.
bool is_part_of(const Frame& frame, std::string_view implementation);

/// Whether it is a function of malloc's family or of an allocator that replaces it.
bool allocates(const Frame& frame);

bool is_in_glibc(const Frame& frame);

inline constexpr std::string_view kJvm = "the JVM";
inline constexpr std::string_view kCPython = "Python";
inline constexpr std::string_view kBeam = "Erlang";
inline constexpr std::string_view kNode = "Node.js";

/// The language whose interpreter or virtual machine it is part of, if any.
std::string_view runtime_of(const Frame& frame);

/// Whether it is part of one of Java's or Erlang's locks. That is a wrapper, as the frames between
/// it and the sleep may have no names.
bool is_runtimes_lock(const Frame& frame, const std::string& name);

/// Whether the user has nothing to change in it. `name` is its bare name.
bool is_library(const Frame& frame, const std::string& name);

/// Gives each frame its role. Passed over at the top of a stack are:
///
///  - the standard libraries, Boost, and the lock libraries that we know;
///  - a function named for an operation on a lock type, like `uv_mutex_lock` or `Mutex::Lock`, and
///    the constructors and destructors of lock and guard classes;
///  - any other function with a lock word in its name, if it is called from several places;
///  - a function without a name that only wraps a lock, likewise or if it does so at once;
///  - whatever the user's `patterns` match.
///
/// A function seen both to take one of the `locks` and to release it has a critical section of its
/// own, and is never taken for a wrapper by its name.
void mark_wrappers(Code& code, std::string_view patterns, const std::vector<const Lock*>& locks);

void mark_wrappers(auto& profile, const auto& rows) {
  std::vector<const Lock*> locks;
  for (const Lock& row : rows) {
    if (row.is_lock() && !row.holders.empty()) locks.push_back(&row);
  }
  mark_wrappers(profile, profile.wrappers, locks);
}

}  // namespace mutrace
