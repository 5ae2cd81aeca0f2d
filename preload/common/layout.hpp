#pragma once

// What the recorder writes and the reporter reads. Records refer to each other by offset, are never
// freed, and are filled in before a release store publishes them, so a reader gets a usable picture
// at any instant. The layout is private to one build: the only stored format is the saved profile.
// This file has the header, and layout/ the records that it leads to.

#include <linux/futex.h>
#include <sched.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "layout_digest.hpp"
#include "preload/common/layout/joining.hpp"
#include "preload/common/layout/order.hpp"
#include "preload/common/layout/sampling.hpp"
#include "preload/common/layout/sharing.hpp"
#include "preload/common/layout/thread.hpp"
#include "preload/common/layout/window.hpp"

namespace mutrace::layout {

/// A clock that costs the program one load: the reporter advances it. A hold that sees it change
/// was long, so none of those is missed even when few holds are timed.
struct Beat {
  static constexpr std::int64_t kPeriodNs = 2'000'000;
  static constexpr std::size_t kRemembered = 256;

  /// The time of the latest beat, with its number in place of the low byte.
  alignas(kCacheLine) Shared<std::uint64_t> latest;
  /// Until a thread skips a hold, the reporter beats slowly.
  alignas(kCacheLine) Shared<std::uint32_t> wanted;
  /// Set while the program has found the beat silent, and goes by the kernel's coarse clock.
  Shared<std::uint32_t> has_stand_in;
  /// The time for which there was neither, and so long holds may have been missed.
  Shared<Ticks> missed;
  std::array<Shared<std::uint64_t>, kRemembered> history;

  /// A cgroup's throttling stops the reporter for up to 100 ms, and the program with it.
  [[nodiscard]] bool is_overdue(Ticks now) const {
    return silence(now) > Ticks::about_microseconds(120'000);
  }
  [[nodiscard]] Ticks silence(Ticks now) const { return elapsed(Ticks::wrap(latest.load()), now); }

  /// Called by whoever ends a silence.
  void count_silence(Ticks now) {
    if (wanted.load() != 0 && has_stand_in.load() == 0 && is_overdue(now)) missed.add(silence(now));
  }

  void advance(Ticks now) {
    const std::uint64_t number = (latest.load() + 1) % kRemembered;
    const std::uint64_t beat = now.bits() / kRemembered * kRemembered + number;
    history[number].store(beat);
    latest.release(beat);
  }
};

enum class Ending : std::uint32_t { unknown, exited, exec };

/// How the program asks for its report. `stage` is a futex.
struct Handshake {
  enum class Stage : std::uint32_t { running, requested, done, abandoned };

  Shared<Stage> stage;
  /// The reporter's id while it lives: a robust futex, which the kernel marks when it dies.
  Shared<std::uint32_t> reporter;
  /// Advances while the reporter is working on the last report.
  Shared<std::uint32_t> pulse;
  /// Advances whenever the figures so far are asked for.
  Shared<std::uint32_t> interim_requests;
  Ending ending;
  std::int32_t exit_status;
  /// Set when this reporter replaces one that died.
  std::uint32_t restarted;
  std::uint32_t took_lock;
  /// On the real clock, like Process::started. All other times are on the Window's.
  Ticks ended;
  /// The process's CPU time by then, where it does not wait for its report.
  std::int64_t cpu_ns;
  /// Its parent will speak for it if it has nothing to say, which the reporter then notes.
  std::uint32_t may_keep_quiet;
  std::uint32_t has_kept_quiet;
  /// In a tree: it has children that may not have joined yet.
  std::uint32_t leaves_children;
  /// The reporter has other processes to see to, or may get some.
  Shared<std::uint32_t> reporter_stays;

  [[nodiscard]] bool has_dead_reporter() const { return (reporter.load() & FUTEX_OWNER_DIED) != 0; }
};

/// What could not be recorded.
struct Losses {
  Shared<std::uint64_t> calls;
  Shared<std::uint64_t> figures;
  Shared<std::uint64_t> stacks;
  /// errno from the system, if it refused memory before the cap was reached.
  Shared<std::uint32_t> system_error;
};

struct Process {
  std::int32_t pid;
  /// The process that loaded the library, which differs from `pid` after a fork, and its parent.
  std::int32_t image_pid;
  std::int32_t image_parent;
  /// The first process of its tree, or zero.
  std::int32_t tree_root;
  std::uint32_t forked_from_recording;
  /// Of the reporter that it has started.
  std::uint32_t has_keeper;
  std::int64_t image_started_realtime_ns;
  ClockReading started;
  ClockSource clock;
  std::uint32_t cpus;
  /// The program's descriptor that the reporter has a copy of, or -1.
  std::int32_t destination;
  Ref<Text> name;
  Ref<Text> directory;
  /// For the sampler: an address in the library, and the locks of stdin, stdout and stderr.
  std::uint64_t library;
  std::array<std::uint64_t, 3> stream_locks;
  /// The arena is the watcher's own, and has only what the sampler finds.
  std::uint32_t is_attached;
  /// The library has seen that mutexes and rwlocks are glibc's, and name their owners.
  std::uint32_t locks_name_owners;
};

/// The start of every arena, and the only part that is the same in all builds.
struct Tag {
  /// "mutrace", and a byte that builds without a digest did not use.
  static constexpr std::uint64_t kMagic = 0x0065'6361'7274'756d;

  std::uint64_t magic;
  /// Of the text of the headers in this folder, and so of each record's size, order and meaning.
  std::uint64_t digest;
  /// Set by a reporter of another build, which then ends.
  std::uint64_t was_refused;

  static constexpr Tag of_this_build() { return {kMagic, kDigest, 0}; }
  [[nodiscard]] bool is_ours() const { return magic == kMagic && digest == kDigest; }
  [[nodiscard]] bool is_of_another_build() const { return !is_ours() && magic << 8 == kMagic << 8; }
};

/// How the threads fared for CPUs while one of them waited for a lock. The reporter samples this.
struct Crowding {
  /// One sample in ten had at least this many threads running or ready to run.
  Shared<std::uint32_t> runnable;
  /// What those threads' affinity and the cgroup's quota allow, in thousandths of a CPU.
  Shared<std::uint32_t> millicpus;
};

/// For an arena in a file that the user has named. Whoever reads that may have other clocks.
struct Keeping {
  std::uint32_t is_kept;
  /// It has taken the place of a recording of the same run.
  std::uint32_t has_replaced;
  /// What has killed the program, if the reporter lived to find out.
  std::int32_t signal;
  /// When the program was last known to run. The writer may be killed at any instruction.
  Shared<std::uint32_t> turn;
  std::array<Sighting, 2> sightings;

  void note(Sighting now) {
    const std::uint32_t next = turn.load() + 1;
    sightings[next % 2] = now;
    turn.release(next);
  }
  [[nodiscard]] Sighting latest() const { return sightings[turn.acquire() % 2]; }
};

struct Header {
  Tag tag;
  std::uint64_t capacity;
  Process process;
  Handshake handshake;
  Beat beat;
  alignas(kCacheLine) Window window;
  alignas(kCacheLine) Shared<std::uint64_t> used;
  Shared<std::uint64_t> threads_started;
  Shared<Ref<Thread>> threads;
  Shared<Ref<ThreadLife>> ended_threads;
  Shared<Ref<Module>> modules;
  Shared<Ref<SharedMemory>> shared_memory;
  Shared<Ref<Nesting>> nestings;
  Shared<Ref<LeftHolds>> left_holds;
  GeneratedCode generated;
  alignas(kCacheLine) Losses losses;
  Timeline timeline;
  /// Set when a probe, the timeline or the sampler has met a group whose Standing is unknown.
  Shared<std::uint32_t> wants_standings;
  Crowding crowding;
  Sampling sampling;
  Times times;
  Keeping keeping;
  alignas(kCacheLine) WallTime wall;

  /// Counts a wait on the clock of its group, of the head of that one's family, and of all.
  void cover(const WaitLog::Entry& wait, Group& own, Group& head) {
    own.wall.cover(wait.start, wait.end);
    head.family_wall.cover(wait.start, wait.end);
    wall.cover(wait.start, wait.end);
  }
};

/// Our processes, as /proc/PID/comm has them: see lifecycle/spawn.cpp for the keeper.
inline constexpr const char* kReporterName = "mutrace";
inline constexpr const char* kKeeperName = "mutrace-keeper";

/// Those of the clone in which a thread waits for the reporter's start. The sampler knows it by
/// them: posix_spawn and vfork also ask for a signal.
inline constexpr int kLaunchFlags = CLONE_VM | CLONE_VFORK;

/// The command has the reporter's name too, but no session of its own unless it was given one.
bool is_our_process(std::string_view name, const auto& leads_session) {
  return name == kKeeperName || (name == kReporterName && leads_session());
}

}  // namespace mutrace::layout
