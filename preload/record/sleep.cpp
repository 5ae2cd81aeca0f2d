#include "preload/record/sleep.hpp"

#include <cerrno>

#include "preload/process/image.hpp"
#include "preload/process/launch.hpp"
#include "preload/record/acquire.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/waits.hpp"

namespace mutrace {
namespace {

using layout::Wait;

/// Stands in the place of a lock's Waiters: the number of sleepers, below the time since which
/// there have been two or more.
class Sleepers {
 public:
  static Sleepers& of(const Lock& object) {
    return *reinterpret_cast<Sleepers*>(object.notes.waiters);
  }

  [[nodiscard]] bool any() const { return (word_.load() & kCountMask) != 0; }

  /// Returns whether another was asleep.
  bool join(Ticks at) {
    std::uint64_t word = word_.load();
    while (
        !word_.replace(word, (word & kCountMask) == 1 ? (at.bits() << kCountBits) + 2 : word + 1)) {
    }
    return (word & kCountMask) != 0;
  }

  /// Returns the length of the crowded spell that this ends, if it does.
  Ticks leave(Ticks at) {
    // The last one leaves zero, since a lock may come to lie at this address.
    std::uint64_t word = word_.load();
    while (!word_.replace(word, (word & kCountMask) <= 1 ? 0 : word - 1)) {
    }
    if ((word & kCountMask) != 2) return {};
    const auto spell = static_cast<std::int64_t>((at.bits() << kCountBits) - (word - 2));
    return {std::max<std::int64_t>(spell >> kCountBits, 1)};
  }

 private:
  static constexpr int kCountBits = 16;
  static constexpr std::uint64_t kCountMask = (1 << kCountBits) - 1;

  Shared<std::uint64_t> word_;
};
static_assert(sizeof(Sleepers) == sizeof(Waiters));

}  // namespace

Sleep::Sleep(Lock object, std::uintptr_t return_address, bool expected)
    : object_(object), return_address_(return_address) {
  if (!visit_ || is_paused()) return;
  const Ref<Group> group = identify(*visit_, object_, return_address);
  if (group) site_ = visit_->site(group, Mode::exclusive, return_address);
  if (site_ == nullptr) return;
  if (image.tracks_real_time) note_scheduling(arena[group]);
  site_->acquisitions.increment();
  start_ = now();
  if (expected) begin();
}

void Sleep::begin() {
  const Ref<Group> group = site_->key.group();
  asleep_ = true;
  if (Sleepers::of(object_).join(start_)) {
    visit_->tally({.group = group, .measure = Measure::crowded_waits});
  }
  open_wait(*visit_, group, object_.address, Mode::exclusive, visit_->stack(return_address_),
            start_, true);
  // A lone thread that sleeps on a condition variable is only waiting for the time to pass.
  if (object_.type.primitive != layout::Primitive::condition &&
      reporter_state() == ReporterState::not_needed_yet) {
    launch_reporter();
  }
}

void Sleep::finish(int result) {
  if (site_ != nullptr && visit_) {
    constexpr Ticks kSurelySlept = Ticks::about_microseconds(1000);
    const Ticks end = now();
    if (!asleep_ && end - start_ > kSurelySlept) begin();
    if (asleep_) {
      if (const Ticks spell = Sleepers::of(object_).leave(end)) {
        visit_->tally({.group = site_->key.group(), .measure = Measure::crowded_time}, 1, spell,
                      spell);
      }
      visit_->wait.end.release(end);
      visit_->wait.phase.release(result == ETIMEDOUT ? Wait::Phase::timed_out
                                                     : Wait::Phase::acquired);
    }
  }
  visit_.leave();
}

void record_try(Lock semaphore, bool succeeded, std::uintptr_t return_address) {
  const Visit visit;
  if (!visit || is_paused()) return;
  const Ref<Group> group = identify(*visit, semaphore, return_address);
  Site* const site = group ? visit->site(group, Mode::exclusive, return_address) : nullptr;
  if (site == nullptr) return;
  if (succeeded) {
    site->acquisitions.increment();
  } else {
    visit->tally({group, Measure::failed_tries, {}, 0, site->call.granules, 0});
  }
}

void record_wake(Lock object, Measure measure, std::uintptr_t return_address) {
  const Visit visit;
  if (!visit || is_paused()) return;
  if (const Ref<Group> group = identify(*visit, object, return_address)) {
    const std::uint16_t unheard = Sleepers::of(object).any() ? 0 : 1;
    visit->tally({.group = group, .measure = measure, .bucket = unheard});
  }
}

}  // namespace mutrace
