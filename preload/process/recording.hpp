#pragma once

#include <cstddef>
#include <cstdint>

#include "preload/arena/layout.hpp"

namespace mutrace {

#if defined(__x86_64__)
inline constexpr std::size_t kLargestPage = 4 << 10;
#else
inline constexpr std::size_t kLargestPage = 64 << 10;
#endif

enum class ReporterState : std::uint32_t { not_needed_yet, launching, running, unavailable };

/// The state of this process's recording. It fills a page that the kernel zeroes in a child,
/// however the child was made: `_Fork` and a raw clone run no atfork handler. All else that belongs
/// to one process is reset when a recording starts. Rarely written, so every thread keeps it in its
/// cache.
struct alignas(kLargestPage) Recording {
  /// Zero before the recording starts; then different from that of any ancestor.
  Shared<std::uint64_t> epoch;
  /// The epoch while threads may record, and zero while the arena moves.
  Shared<std::uint64_t> open_epoch;
  /// The epoch while the uncontended path may be used, else zero.
  Shared<std::uint64_t> quick_epoch;
  /// The arena's, which a fork takes away just as it does this.
  layout::Header* header;
  /// The window has changes to come, and no reporter to make them.
  Shared<std::uint32_t> keeps_schedule;
  /// There are threads, but no reporter to advance the beat.
  Shared<std::uint32_t> has_no_beat;
  Shared<ReporterState> reporter;
  /// The first thread is waiting for the arena to move.
  Shared<std::uint32_t> parked;
  Shared<std::uint32_t> starting;
  /// The process that could not get an arena.
  Shared<std::int32_t> failed_in;
  Shared<std::uint32_t> took_lock;
  /// The thread that is ending the process.
  Shared<std::int32_t> ending_thread;
  /// Whose page this is. Zero in a child that has run no atfork handler, until it records.
  std::int32_t pid;
};

extern constinit Recording recording;

/// Once per program image.
void prepare_recording();

/// Makes sure that this process has an arena. False if it is not to be recorded, or cannot be.
bool start_recording();

/// Lets threads record again, by the paths that the reporter's state allows.
void open_recording();

/// Whether the caller is the recording process itself, and not a vfork child in its memory.
bool owns_recording();

void on_first_lock();

inline void note_first_lock() {
  if (recording.took_lock.load() == 0) on_first_lock();
}

/// A program that locks only in a pause is told that nothing was recorded. Each of the children
/// that it forks need not be.
void note_lock_in_pause();

/// For a pthread_atfork child handler.
void note_fork_in_child();

}  // namespace mutrace
