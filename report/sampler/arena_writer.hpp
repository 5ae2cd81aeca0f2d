#pragma once

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/model/loaded_module.hpp"

namespace mutrace {

/// Adds the reporter's own records to an arena. The program can scribble there, so it keeps its own
/// index, and follows no reference that it finds. What has no room is counted as lost. The writers
/// of one arena must take turns.
class ArenaWriter {
 public:
  using StackRef = layout::Ref<layout::Stack>;
  using GroupRef = layout::Ref<layout::Group>;
  using Event = layout::Ring::Event;

  /// The recorder's serial numbers stay below this.
  static constexpr std::uint32_t kFirstSerial = 1U << 31;

  /// The threads that only it knows are numbered from `first_serial` on.
  ArenaWriter(std::span<std::byte> arena, std::uint32_t first_serial)
      : header_(*reinterpret_cast<layout::Header*>(arena.data())),
        arena_(arena),
        first_serial_(first_serial) {}

  layout::Ref<layout::Text> text_of(std::string_view text);
  void add_module(std::uint32_t number, const LoadedModule& module);
  StackRef stack_of(const std::vector<layout::Frame>& frames);
  [[nodiscard]] bool has_stack(const std::vector<layout::Frame>& frames) const {
    return stacks_.contains(frames);
  }

  /// The recorder forgets a thread that ends without having waited for all it knows. `serial` is
  /// the recorder's number for it, or zero. Returns the number that it goes by.
  std::uint32_t add_life(pid_t tid, std::uint32_t serial, std::string_view name, Ticks started);
  void end_life(pid_t tid, Ticks at);

  void add_to_sum(layout::Sum::Key key, Ticks length);

  /// A thread's open wait. hide() returns whether it had one.
  void show(layout::SampledWait open);
  bool hide(pid_t tid);
  /// A thread's join, which does not count as an open wait.
  void show_join(const Event& wait, pid_t joined) { show({.wait = wait, .joined = joined}); }
  void hide_join(pid_t tid) { hide(-tid); }
  [[nodiscard]] std::span<const std::byte> bytes() const { return arena_; }
  [[nodiscard]] bool has_open_waits() const { return open_.upper_bound(0) != open_.end(); }

  template <typename T>
  T& at(layout::Ref<T> ref) {
    return *reinterpret_cast<T*>(arena_.data() + ref.offset());
  }
  template <typename T>
  layout::Ref<T> make(std::size_t trailing = 0) {
    return layout::Ref<T>::at(allocate(sizeof(T) + trailing, alignof(T)));
  }

 protected:
  layout::Header& header_;
  std::map<std::vector<layout::Frame>, StackRef> stacks_;

 private:
  template <typename T>
  void link(Shared<layout::Ref<T>>& list, layout::Ref<T> ref) {
    at(ref).next = list.load();
    list.release(ref);
  }
  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment);
  bool prefault(std::uint64_t start, std::uint64_t end);

  std::span<std::byte> arena_;
  std::uint32_t first_serial_;
  /// The system has refused memory.
  bool is_full_ = false;
  std::set<std::uint32_t> modules_;
  std::map<layout::Sum::Key, layout::Ref<layout::Sum>> sums_;
  std::map<pid_t, layout::Ref<layout::ThreadLife>> living_;
  std::uint32_t lives_ = 0;
  std::map<pid_t, layout::Ref<layout::SampledWait>> open_;
  std::vector<layout::Ref<layout::SampledWait>> spare_;
};

}  // namespace mutrace
