#pragma once

#include <boost/container/flat_map.hpp>

#include "report/probes/glibc_locks.hpp"
#include "report/sampler/arena_writer.hpp"

namespace mutrace {

/// Writes what the sampler has seen into the arena.
class SampleLog : public ArenaWriter {
 public:
  /// With more than one slot, it keeps a timeline.
  SampleLog(Kernel& kernel, std::span<std::byte> arena, const layout::Process& process,
            std::uint64_t ring_slots);

  /// The stack of a sample of a holder, which may be cut or dropped once there are many.
  StackRef sample_of(std::vector<layout::Frame> frames);
  static constexpr std::uint32_t kManySamples = 8192;

  /// A group has the waits at one stack for one object, and of an rwlock for one mode.
  [[nodiscard]] bool has_group(const std::vector<layout::Frame>& frames,
                               const SleptOn& awaited) const;
  GroupRef group_of(StackRef stack, layout::Frame object, layout::LockType type,
                    std::string_view name = {});

  /// Adds the time from `from` to the end of `wait`.
  void add_waiting(const Event& wait, Ticks from, const Event& hold);
  void end_round();

  void add_inside(GroupRef group, layout::measure::Inside what, Ticks waiting) {
    add_to_sum(layout::Sum::Key::of(group, what), waiting);
  }

  /// For another process that holds a lock.
  std::uint32_t serial_of_process(pid_t pid, Ticks since);

  /// For waits that have lasted from one look to another. `hold` may be empty.
  void show_open(const Event& wait, const Event& hold, bool has_deadline);
  void close(const Event& wait, const Event& hold);

 private:
  void add_to_ring(Event event);
  [[nodiscard]] bool lasted(const Event& wait, std::uint64_t nanoseconds) const;

  Kernel& kernel_;
  layout::Process process_;
  std::uint64_t ring_slots_;
  layout::Ref<layout::Ring> ring_{};
  std::map<std::tuple<StackRef, std::uint64_t, bool>,
           boost::container::flat_map<std::uint32_t, GroupRef>>
      groups_;
  std::map<GroupRef, layout::Ref<layout::Series>> series_;
  std::map<pid_t, std::uint32_t> serials_of_processes_;
  std::map<std::uint32_t, pid_t> processes_;
  std::uint32_t sampled_stacks_ = 0;
  std::vector<layout::WaitLog::Entry> round_;
  /// The start of the latest wait that has set off the timeline's trigger.
  Ticks triggered_by_{};
};

}  // namespace mutrace
