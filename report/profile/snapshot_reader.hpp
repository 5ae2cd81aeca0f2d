#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "report/profile/arena_view.hpp"
#include "report/profile/snapshot.hpp"

namespace mutrace {

/// The work of take_snapshot(), in four parts with a file each: sums, threads, times and timeline.
class SnapshotReader {
 public:
  SnapshotReader(std::span<const std::byte> arena, Moment moment, Counters* window);
  Snapshot read() &&;

 private:
  template <typename T>
  using Ref = layout::Ref<T>;

  /// One group while it is being added up.
  struct Tally {
    layout::Group record;
    LockId id;
    /// Signed, as single charges can be slightly negative.
    std::map<std::pair<StackId, StackId>, std::pair<std::uint64_t, Ticks>> blame;
    std::map<std::pair<std::uint32_t, std::uint16_t>, Nanoseconds> member_waits;
    std::map<StackId, Waiter> waiters;
    /// By Thread::tag() first.
    std::map<std::tuple<std::uint32_t, StackId, layout::Mode>, ThreadWaits> waits_by_thread;
    std::vector<std::pair<Ticks, Ticks>> unmerged_waits;
    std::map<StackId, std::uint64_t> failed_tries;
    std::map<layout::Frame, std::uint64_t> acquisitions_by_call;
    std::map<LockId, Nanoseconds> nested_blame;
    std::map<std::pair<Misuse::Kind, StackId>, std::uint64_t> misuse;
    Nanoseconds unlogged{};
  };

  [[nodiscard]] Nanoseconds nanoseconds(Ticks length) const;
  StackId stack(Ref<layout::Stack> ref);
  Tally* tally(Ref<layout::Group> ref);
  Lock& lock(const Tally& tally) { return snapshot_.profile[tally.id]; }
  Snapshot::Group& group(const Tally& tally) { return snapshot_.groups[position(tally.id)]; }
  Usage& usage(const Tally& tally, layout::Mode mode) {
    return mode == layout::Mode::shared ? lock(tally).shared : lock(tally).exclusive;
  }

  void read_process();
  void read_site(Ref<layout::Site> ref, const layout::Site& site);
  void read_sum(Ref<layout::Sum> ref, const layout::Sum& sum);
  void count(layout::Sum::Key key, Counters::Sum sum);
  void add_sum(layout::Sum::Key key, Counters::Sum sum);
  ThreadWaits& add_waits(Tally& tally, layout::Sum::Key key, Counters::Sum sum);
  void add_holds(const Tally& tally, layout::Mode mode, std::uint64_t count, Nanoseconds total,
                 Nanoseconds longest);
  void finish(Tally& tally);

  void read_thread(const layout::Thread& thread);
  void add_life(const layout::ThreadLife& life);
  void read_wait(const layout::Thread& thread);
  void read_hold(const layout::Thread& thread, const layout::Hold& hold);
  void read_wait_log(Ref<layout::WaitLog> ref);
  void finish_threads();

  void merge_wall_times();
  void read_series(const Tally& tally);
  void read_ring(Ref<layout::Ring> ref);
  void note_unfinished_event(const layout::Thread& thread, layout::Ring::Event event,
                             layout::Mode mode);
  [[nodiscard]] std::optional<Nanoseconds> monotonic_time_of(Ticks time) const;
  void finish_timeline();

  std::span<const std::byte> bytes_;
  ArenaView arena_;
  layout::Header header_;
  /// Its `end` is on the clock of the figures, and `real_end_` is not.
  Moment moment_;
  Ticks real_end_;
  /// Null unless the counters are to be kept. Without a window, `earlier_` is all zero.
  Counters* window_;
  Counters earlier_;
  Counters counters_;
  double tick_ns_ = 0;
  Snapshot snapshot_;
  std::map<Ref<layout::Group>, Tally> tallies_;
  std::unordered_map<std::uint32_t, StackId> stack_ids_;
  /// By serial; those that were too many to list are under 0.
  std::map<std::uint64_t, Counters::Life> threads_{{0, {.instances = 0}}};
  std::map<std::uint32_t, ThreadId> thread_ids_;
  std::vector<layout::WaitLog::Entry> unmerged_waits_;
  std::vector<layout::Ring::Event> events_;
  /// For each open wait, where its lock had been acquired when it began.
  std::vector<StackId> last_holders_;
};

}  // namespace mutrace
