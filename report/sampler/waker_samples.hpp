#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "report/sampler/obstacles.hpp"

namespace mutrace {

/// The samples of threads that may be holding a lock that shows only in its sleep. They count when
/// such a thread wakes a sleeper: see layout::WakeLog.
class WakerSamples {
 public:
  using Inside = layout::measure::Inside;
  using Credit = std::function<void(layout::Ref<layout::Group>, Inside, Ticks waiting)>;

  /// What the futex of a mutex said when a sample was taken. Its address is zero if none was read.
  struct Word {
    std::uint64_t address = 0;
    /// Zero if it is free. At kTakenWithSleepers, its holder is going to wake a sleeper.
    std::uint32_t value = 0;
    std::uint32_t sleepers = 0;
    /// All other threads that have lately woken anyone were asleep.
    bool is_alone = false;
  };
  struct Sample {
    Ticks at;
    Ticks length;
    Inside what;
    Word word;
  };

  explicit WakerSamples(std::span<const std::byte> arena) : arena_(arena) {}

  /// For a thread that is about to be sampled.
  void expect(layout::Thread& thread, Ticks now);
  void add(const layout::Thread& thread, const Sample& sample);

  /// Credits the samples that wakes have accounted for. No sleep that is still open began before
  /// `oldest_sleep`.
  void settle(Ticks oldest_sleep, const Credit& credit);

 private:
  struct Waker {
    std::uint32_t read = 0;
    std::vector<Sample> samples;
  };

  void account_for(const Sample& sample, const layout::WakeLog::Entry& wake, const Credit& credit);

  std::span<const std::byte> arena_;
  /// Where threads have been while they surely had a lock. The arena bounds their number.
  std::set<std::pair<layout::Ref<layout::Group>, layout::Ref<layout::Stack>>> seen_inside_;
  std::map<const layout::Thread*, Waker> wakers_;
};

}  // namespace mutrace
