#pragma once

// All that the library knows of its process, apart from the arena. It starts as zeros, so it is
// usable before any constructor has run, and a test can start afresh by assigning to it.

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

#include "preload/arena/intern_table.hpp"
#include "preload/base/system.hpp"
#include "preload/base/text_buffer.hpp"
#include "preload/common/settings/values.hpp"

struct mutrace_lttng_module;

namespace mutrace {

// The floors above say what these are.
struct AddressRecord;
struct KnownCode;
struct KnownModule;
struct KnownName;
struct LogCursor;
struct NestingClass;
struct Occupancy;
struct Workers;

#if defined(__x86_64__)
inline constexpr std::size_t kLargestPage = 4 << 10;
#else
inline constexpr std::size_t kLargestPage = 64 << 10;
#endif

enum class ReporterState : std::uint32_t { not_needed_yet, launching, running, unavailable };

/// What may make a reporter worth starting. `trouble` is a wait or a misuse.
/// `unseen_waits` may come with a second thread, a lock of the kernel's, or a shared one.
enum class Occasion : std::uint8_t { first_lock, trouble, unseen_waits, request };

/// What is settled once when the library is loaded, and inherited by forked children.
/// Written before `state` is released as ready, and constant afterwards.
struct Image {
  enum class State : std::uint32_t { fresh, preparing, ready };
  Shared<State> state;

  /// The one member that can change later, in do_without_counter().
  ClockSource clock;
  bool is_profiled;
  /// A file was asked for, and no ancestor was given the same task.
  bool answers_for_files;
  bool may_stamp;
  /// Something stands in front of glibc's clock, so the program's deadlines may be in another time.
  bool has_mock_clock;
  /// Whether we may do glibc's work on a plain mutex, and for a reader, ourselves.
  bool may_inline;
  /// glibc has failed our test of its locks.
  bool has_unknown_locks;
  /// LockView::inspect of a mutex and of an rwlock, if their bytes are as we know them.
  std::array<Occupancy (*)(std::uintptr_t), 2> inspectors;
  /// See locks/sleepers.hpp.
  std::uint8_t condition_flags_word;
  bool may_start_reporter;
  bool samples;
  bool times_every_hold;
  bool tracks_real_time;
  bool traps;
  bool uses_lttng;
  /// A setting applies that each call has to look at: see Call::decide().
  bool is_unusual;
  std::uint32_t most_frames;
  std::uint64_t table_size;
  /// What reading the clock adds to a hold.
  Ticks timing_cost;
  /// Zero unless a timeline is kept.
  std::uint64_t ring_slots;
  /// The one way in which the recorder calls up, to the floor that starts the reporter.
  void (*on_occasion)(Occasion);

  std::int32_t pid;
  std::int32_t parent;
  /// The same in all processes that may share a reporter: the forks of one program, or a tree.
  TextBuffer<48> family;
  /// Zero unless there is one report for a tree.
  std::int32_t tree_root;
  ClockReading started;
  /// An exec does not set the CPU's time back.
  std::int64_t started_cpu_ns;
  std::int64_t started_realtime_ns;
  sys::FileIdentity standard_error;
  settings::Values settings;
  /// The variables that the reporter gets. Copies, as programs overwrite theirs. The first is
  /// LD_LIBRARY_PATH, which it gets only if it cannot start without; or an empty text.
  std::array<const char*, 64> environment;
  TextBuffer<256> name;
  TextBuffer<PATH_MAX> directory;
};

/// The state of this process's recording. It fills a page that the kernel zeroes in a child,
/// however the child was made: `_Fork` and a raw clone run no atfork handler. Any thread may write
/// it, but the first lines change so rarely that every thread keeps them in its cache.
struct alignas(kLargestPage) Recording {
  /// Zero before the recording starts; then different from that of any ancestor.
  Shared<std::uint64_t> epoch;
  /// The epoch while threads may record, and zero while the arena moves.
  Shared<std::uint64_t> open_epoch;
  /// The epoch while the quick path may be used, else zero.
  Shared<std::uint64_t> quick_epoch;
  /// The same, but always zero unless Image::may_inline.
  Shared<std::uint64_t> inline_epoch;
  /// The arena's, which a fork takes away just as it does this.
  layout::Header* header;
  /// The window has changes to come, and no reporter to make them.
  Shared<std::uint32_t> keeps_schedule;
  /// There are threads, but no reporter that advances the beat.
  Shared<std::uint32_t> has_no_beat;
  Shared<ReporterState> reporter;
  Shared<std::uint32_t> took_lock;

  InternTable<layout::Group> groups;
  InternTable<AddressRecord> addresses;
  InternTable<KnownName> names;
  InternTable<layout::Stack> stacks;
  InternTable<KnownCode> code;
  InternTable<KnownModule> modules;
  InternTable<layout::Nesting> nestings;
  InternTable<NestingClass> nesting_classes;
  Shared<std::uint32_t> nesting_count;
  Shared<std::uint32_t> module_count;
  Shared<std::uint32_t> ledger_count;

  /// Whose page this is. Zero in a child that has run no atfork handler, until it records.
  std::int32_t pid;
  Shared<std::uint32_t> starting;
  /// The process that could not get an arena, and whether that is for the sake of an interrupted
  /// call: see lifecycle/forks.cpp.
  Shared<std::int32_t> failed_in;
  bool has_parents_copy;
  /// The first thread's depth in the recorder, until it ends; and whether it is waiting for the
  /// arena to move.
  Shared<const Shared<std::uint8_t>*> first_threads_depth;
  Shared<std::uint32_t> parked;
  /// The thread that is ending the process.
  Shared<std::int32_t> ending_thread;
  std::int32_t reporter_pid;
  std::int32_t keeper_pid;
  /// Another process has started its reporter.
  bool is_guest;
  Shared<std::uint32_t> shared_mappings;
  sys::FileIdentity arena_file;
  /// When the schedule passed from a silent reporter to us, on the real clock.
  Shared<Ticks> took_over;

  /// The ledgers of ended threads: a Ref, below a count of changes that defeats reuse in mid-swap.
  alignas(layout::kCacheLine) Shared<std::uint64_t> spare_ledgers;
  /// Of the ended threads that waited, and of those that only slept.
  Shared<std::uint32_t> listed_lives;
  Shared<std::uint32_t> listed_sleepers;
  Shared<std::uint32_t> sleep_series;

  /// The right to merge the wait logs, and the room that the merging thread works in.
  struct alignas(layout::kCacheLine) {
    Shared<std::uint32_t> busy;
    LogCursor* cursors;
    std::size_t capacity;
    std::uint32_t series_count;
  } merger;
};

/// What a process leaves for its forked children to find. Written at the start of a recording, and
/// around a fork.
struct Lineage {
  std::uint64_t latest_epoch;
  std::uint64_t parents_epoch;
  bool took_lock;
  bool adopts_orphans;
  /// The window at the fork, so that the workers of a server share it.
  bool has_window;
  bool is_paused;
  layout::Window::Schedule schedule;
  std::int32_t forked_pid;
  ClockReading forked_at;
  /// What this process has in common with its siblings, and with its children.
  Workers* siblings;
  Shared<Workers*> children;
};

struct ProcessState {
  Recording recording;
  Image image;
  Lineage lineage;

  /// Changes around each dlclose. Whatever was learned about an address in an earlier epoch must be
  /// checked again, since another library may lie there now.
  Shared<std::uint32_t> code_epoch;
  /// Null unless it is loaded. Written once, by the library's constructor.
  Shared<const mutrace_lttng_module*> lttng;
  std::array<Shared<const int*>, 8> lttng_states;
  const void* allocator;

  /// The key whose destructor tells us of a thread's end, plus one.
  unsigned thread_end_key;
  Shared<std::uint32_t> has_exit_handlers;
  int quick_exit_status;
  /// The program has told the kernel who may read it.
  bool has_own_tracer;

  /// The length of a tick, and when to measure it again.
  Shared<double> tick_ns;
  Shared<Ticks> tick_ns_valid_until;
  /// What ClockSource::set shows.
  Ticks set_time;
};

extern constinit ProcessState this_process;
inline constexpr Recording& recording = this_process.recording;
inline constexpr Image& image = this_process.image;

inline void set_quick_epoch(std::uint64_t epoch) {
  recording.quick_epoch.release(epoch);
  recording.inline_epoch.release(image.may_inline ? epoch : 0);
}

inline void note_first_lock() {
  if (recording.took_lock.load() == 0) image.on_occasion(Occasion::first_lock);
}

inline void note_trouble() {
  if (recording.reporter.load() == ReporterState::not_needed_yet)
    image.on_occasion(Occasion::trouble);
}

/// After a change in the handshake or the window that the reporter should see at once.
void wake_reporter();

/// Gives the process an arena and tables. False if there is no memory.
bool create_recording(std::uint64_t capacity, std::int32_t pid, ClockReading started);

/// Publishes them, and so lets threads record.
void begin_epoch();

/// Lets threads record again, by the paths that the reporter's state allows.
void open_recording();

}  // namespace mutrace
