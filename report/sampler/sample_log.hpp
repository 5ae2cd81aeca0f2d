#pragma once

#include <boost/container/flat_map.hpp>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/model/loaded_module.hpp"
#include "report/probes/glibc_locks.hpp"

namespace mutrace {

/// Writes the sampler's records into the arena. The program can scribble there, so it keeps its own
/// index, and follows no reference that it finds. What has no room is counted as lost.
class SampleLog {
 public:
  using StackRef = layout::Ref<layout::Stack>;
  using GroupRef = layout::Ref<layout::Group>;
  using Event = layout::Ring::Event;

  /// With more than one slot, it keeps a timeline.
  SampleLog(Kernel& kernel, std::span<std::byte> arena, const layout::Process& process,
            std::uint64_t ring_slots);

  layout::Ref<layout::Text> text_of(std::string_view text);
  void add_module(std::uint32_t number, const LoadedModule& module);
  StackRef stack_of(const std::vector<layout::Frame>& frames);
  /// The same for a sample of a holder, which may be cut or dropped once there are many.
  StackRef sample_of(std::vector<layout::Frame> frames);
  static constexpr std::uint32_t kManySamples = 8192;

  [[nodiscard]] bool has_stack(const std::vector<layout::Frame>& frames) const {
    return stacks_.contains(frames);
  }

  /// A group has the waits at one stack for one object, and of an rwlock for one mode.
  [[nodiscard]] bool has_group(const std::vector<layout::Frame>& frames,
                               const SleptOn& awaited) const;
  GroupRef group_of(StackRef stack, layout::Frame object, layout::LockType type,
                    std::string_view name = {});

  /// The recorder forgets a thread that ends without having waited for all it knows. `serial` is
  /// the recorder's number for it, or zero. Returns the number that it goes by.
  std::uint32_t add_life(pid_t tid, std::uint32_t serial, std::string_view name, Ticks started);
  void end_life(pid_t tid, Ticks at);

  /// Adds the time from `from` to the end of `wait`.
  void add_waiting(const Event& wait, Ticks from, const Event& hold);
  void end_round();

  void add_inside(GroupRef group, layout::measure::Inside what, Ticks waiting) {
    add_to_sum(layout::Sum::Key::of(group, what), waiting);
  }

  /// For waits that have lasted from one look to another. `hold` may be empty.
  void show_open(const Event& wait, const Event& hold, bool has_deadline);
  [[nodiscard]] bool has_open_waits() const { return !open_.empty(); }
  void close(const Event& wait, const Event& hold);

 private:
  template <typename T>
  T& at(layout::Ref<T> ref) {
    return *reinterpret_cast<T*>(arena_.data() + ref.offset());
  }
  template <typename T>
  layout::Ref<T> make(std::size_t trailing = 0) {
    return layout::Ref<T>::at(allocate(sizeof(T) + trailing, alignof(T)));
  }
  template <typename T>
  void link(Shared<layout::Ref<T>>& list, layout::Ref<T> ref) {
    at(ref).next = list.load();
    list.release(ref);
  }
  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment);
  bool prefault(std::uint64_t start, std::uint64_t end);
  void add_to_sum(layout::Sum::Key key, Ticks length);
  void add_to_ring(Event event);
  [[nodiscard]] bool lasted(const Event& wait, std::uint64_t nanoseconds) const;

  Kernel& kernel_;
  std::span<std::byte> arena_;
  layout::Header& header_;
  layout::Process process_;
  std::uint64_t ring_slots_;
  /// The system has refused memory.
  bool is_full_ = false;
  layout::Ref<layout::Ring> ring_{};
  std::set<std::uint32_t> modules_;
  std::map<std::vector<layout::Frame>, StackRef> stacks_;
  std::map<std::tuple<StackRef, std::uint64_t, bool>,
           boost::container::flat_map<std::uint32_t, GroupRef>>
      groups_;
  std::map<GroupRef, layout::Ref<layout::Series>> series_;
  std::map<layout::Sum::Key, layout::Ref<layout::Sum>> sums_;
  std::map<pid_t, layout::Ref<layout::ThreadLife>> living_;
  std::uint32_t lives_ = 0;
  std::uint32_t sampled_stacks_ = 0;
  std::map<pid_t, layout::Ref<layout::SampledWait>> open_;
  std::vector<layout::Ref<layout::SampledWait>> spare_;
  std::vector<layout::WaitLog::Entry> round_;
  /// The start of the latest wait that has set off the timeline's trigger.
  Ticks triggered_by_{};
};

}  // namespace mutrace
