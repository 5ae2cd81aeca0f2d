#include "preload/record/sleep.hpp"

#include <cerrno>

#include "preload/base/cancellation.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/waits.hpp"

namespace mutrace {
namespace {

/// Stands in the place of a lock's Waiters: the number of sleepers, below the time since which
/// there have been two or more.
class Sleepers {
 public:
  static Sleepers& of(const LockView& object) {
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

int sleep_in(Call& call, bool expected, Callback real_call) {
  Site* const site = call ? find_site(call, Mode::exclusive) : nullptr;
  if (site == nullptr) {
    call.leave();
    return real_call();
  }
  site->acquisitions.increment();
  const Ticks start = now();
  const auto begin = [&] {
    Wait* const opened = open_wait(call, site->key, call.stack(), start, true);
    if (opened != nullptr && Sleepers::of(call.lock).join(start)) {
      call->tally(site->key.group(), measure::CrowdedWaits{});
    }
    return opened;
  };
  Wait* wait = expected ? begin() : nullptr;
  const auto finish = [&](int result) {
    constexpr Ticks kSurelySlept = Ticks::about_microseconds(1000);
    const Ticks end = call ? now() : Ticks{};
    if (call && !expected && end - start > kSurelySlept) wait = begin();
    if (call && wait != nullptr) {
      if (const Ticks spell = Sleepers::of(call.lock).leave(end)) {
        call->tally(site->key.group(), measure::CrowdedTime{}, 1, spell, spell);
      }
      end_wait(*call, *wait, result == ETIMEDOUT ? Wait::Phase::timed_out : Wait::Phase::acquired,
               end, call.caller);
    }
    call.leave();
    return result;
  };
  return finish(unless_unwound(real_call, [&] { finish(ECANCELED); }));
}

void record_try(Call& call, bool succeeded) {
  Site* const site = call ? find_site(call, Mode::exclusive) : nullptr;
  if (site == nullptr) return;
  if (succeeded) {
    site->acquisitions.increment();
  } else {
    call->tally(site->key.group(), measure::FailedTries{site->call});
  }
}

void record_wake(Call& call, bool wakes_all) {
  const Ref<Group> group = call ? identify(call) : Ref<Group>{};
  if (!group) return;
  if (wakes_all) return call->tally(group, measure::Broadcasts{});
  using measure::Heard;
  call->tally(group, measure::Signals{Sleepers::of(call.lock).any() ? Heard::yes : Heard::no});
}

}  // namespace mutrace
