#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "preload/common/shared.hpp"
#include "preload/common/ticks.hpp"

namespace mutrace {

struct Ledger;

/// The part of a thread's stack that may be read without asking the kernel. Empty if unknown.
struct StackBounds {
  std::uintptr_t low;
  std::uintptr_t high;
};

/// What a thread knows without looking at the arena, which a fork takes away. Only the thread and
/// its signal handlers write it. The recorder is handed one, so a test can play several threads.
struct ThreadState {
  /// Never a process's epoch, and not zero, which a fork leaves there.
  static constexpr std::uint64_t kClosed = 1;
  /// Likewise, and the next lock call is to be timed: see record/call_timing.hpp.
  static constexpr std::uint64_t kTiming = 2;
  /// How deep signal handlers may interrupt our bookkeeping, or a wait, and still be recorded.
  static constexpr std::size_t kLevels = 4;

  /// The quick path may run while this equals Recording::quick_epoch.
  std::uint64_t quick_epoch = kClosed;
  /// Each level has its own ledger, so that none is ever entered twice.
  std::array<Ledger*, kLevels> ledgers{};
  std::int32_t tid = 0;
  /// The thread as a lock's stamp has it.
  std::uint32_t owner = 0;
  std::uint64_t epoch = kClosed;
  std::uint64_t serial = 0;
  StackBounds stack{};
  Shared<std::uint8_t> depth{};
  /// Our TLS destructor has run. Later ones may still lock, and borrow a ledger to do so.
  bool ended = false;
  /// Calls are not the program's while the thread prepares the image, or is hidden: inside LTTng on
  /// our behalf, or one of LTTng's own.
  bool is_preparing = false;
  bool is_hidden = false;
  bool is_ready_for_lttng = false;
  std::uint32_t inits_while_paused = 0;
  std::uint32_t calls_until_timed = 0;
  /// When the kernel last refused it a lock that it had only tried, on the real clock.
  Ticks refused_at{};
  /// The System V semaphores that it has taken and not posted since.
  std::uint64_t taken_semaphores = 0;
};

// Initial-exec, because any other model can call malloc.
extern constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]];

}  // namespace mutrace
