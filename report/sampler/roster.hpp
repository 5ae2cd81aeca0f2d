#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "preload/common/layout.hpp"
#include "report/probes/footprints.hpp"
#include "report/probes/pace.hpp"
#include "report/probes/task.hpp"

namespace mutrace {

/// A wait that a thread was in at the latest look.
struct SeenWait {
  layout::Ring::Event wait{};
  /// Its `tid` is zero if the holder is not known.
  layout::Ring::Event hold{};
  SleptOn awaited;
  bool has_deadline = false;
  bool is_shown = false;
  /// It was never seen asleep, only without a CPU afterwards.
  bool is_woken = false;
  /// For a writer: a thread that is stuck behind it, and seems to hold the lock.
  pid_t likely_reader = 0;
  /// These tell whether it is still the same wait.
  Stance stance;
  std::uint64_t runs = 0;

  /// The address in its holder's claim.
  [[nodiscard]] std::uint64_t claim() const {
    return awaited.seen_as() == layout::Futex::loader ? layout::kLoaderLock : wait.address;
  }
};

struct WatchedThread {
  Task task;
  Ticks listed_at{};
  Ticks looked_at = listed_at;
  /// When it was last seen to run or to begin a wait.
  Ticks stirred_at{};
  bool was_running = true;
  bool is_gone = false;
  bool is_zombie = false;
  bool has_life = false;
  /// At the latest look it was blocked, and in no wait that has a row.
  bool is_resting = false;
  /// The latest reading of its time without a CPU, and whether it may have run since.
  std::optional<std::pair<layout::Times::Instant, Kernel::Length>> delay;
  bool has_stirred_unread = true;
  pid_t own_id = task.tid();
  /// The recorder's record, if it has one. It may have passed to another thread since.
  layout::Thread* record = nullptr;
  std::uint32_t serial = 0;
  std::optional<SeenWait> seen;
  /// The first of the waits with a deadline that it has been in since.
  std::optional<SeenWait> first_try;
  /// The thread whose end it waits for, where there is no recorder.
  pid_t joined = 0;
  /// Its latest join, which is not worth a second walk.
  Stance passed_over;
  /// A wait that we may have caused. The next look decides for the time since then.
  struct Doubt {
    Ticks since;
    std::uint64_t runs;
  };
  std::optional<Doubt> doubt;
  Footprints footprints;
  /// When it was last seen blocked.
  std::uint64_t stack_pointer = 0;
  /// Readiness::sleeps when a footprint was last found.
  std::uint64_t sleeps = 0;

  bool is_still_in(const SeenWait& wait) {
    return wait.runs != 0 ? task.runs() == wait.runs : task.stance() == wait.stance;
  }
  [[nodiscard]] layout::Thread* own_record() const {
    return record != nullptr && record->life.tid == task.tid() ? record : nullptr;
  }
  /// The recorder times such a wait itself. With `since`, it must have begun before that.
  [[nodiscard]] bool is_in_recorded_wait(Ticks since = {INT64_MAX}) const;
};

/// The threads of a process, and whose turn it is. Thousands cannot all be looked at in a round, so
/// those that have stirred lately come first, and the others take turns.
class Roster {
 public:
  static constexpr Ticks kLately = Ticks::about_microseconds(1'000'000);

  Roster(Kernel& its_kernel, std::span<std::byte> arena, const layout::Process& process,
         Ticks since);

  /// Takes in new threads. Returns errno if the process cannot be seen at all.
  int refresh(Ticks now);
  /// No thread has run in that time, and so none has started.
  void stand_still(Ticks from, Ticks until) {
    listed_at_ = listed_at_ == from ? until : listed_at_;
  }

  /// The threads of this round. They stay valid until the next call.
  const std::vector<WatchedThread*>& next_turn(Ticks now);

  /// Lets those that have stirred come first again, after a look at all.
  void sort_by_stirring();

  WatchedThread* find(pid_t tid);
  /// By the id that the process knows it by, as do these.
  WatchedThread* find_by_own_id(pid_t id);
  /// False if we cannot tell now.
  bool has_ended(pid_t id);
  [[nodiscard]] std::size_t size() const { return threads_.size(); }

  /// The recorder's records, used or not. A signal handler has one of its own.
  const std::vector<layout::Thread*>& records();
  void for_each(auto function) {
    for (auto& [tid, thread] : threads_) function(thread);
  }

  Kernel& kernel;

 private:
  void list(Ticks now);
  bool list_newest(Ticks now, std::size_t count);
  /// Returns whether it is new.
  bool add(pid_t tid, Ticks now);
  void find_records();

  std::span<std::byte> arena_;
  layout::Header& header_;
  bool is_attached_;
  bool has_own_ids_;
  /// Only where they differ from ours.
  std::unordered_map<pid_t, pid_t> tids_by_own_id_;
  pid_t known_ended_ = 0;
  std::unordered_map<pid_t, WatchedThread> threads_;
  std::vector<layout::Thread*> records_;
  layout::Ref<layout::Thread> newest_record_{};
  std::deque<WatchedThread*> lively_;
  std::deque<WatchedThread*> still_;
  std::vector<WatchedThread*> turn_;
  /// The latest time at which no thread was missing.
  Ticks listed_at_;
  std::uint64_t listed_starts_ = 0;
  std::size_t spare_files_;
  Chore listing_;
};

}  // namespace mutrace
