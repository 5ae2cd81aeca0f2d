#include "preload/record/retries.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "preload/record/call.hpp"
#include "preload/record/groups.hpp"
#include "preload/record/hold_timing.hpp"

namespace mutrace {
namespace {

using layout::Blocked;

/// One more try takes less than this, with the system call that sleeps. Anything longer is work.
constexpr std::int64_t kLongestTryUs = 150;
constexpr Ticks kLongestTry = Ticks::about_microseconds(kLongestTryUs);

struct ThreadUsage {
  std::int64_t cpu_us;
  std::int64_t sleeps;
};

ThreadUsage usage_so_far() {
  rusage use{};
  sys::call(SYS_getrusage, RUSAGE_THREAD, &use);
  return {(use.ru_utime.tv_sec + use.ru_stime.tv_sec) * 1'000'000 + use.ru_utime.tv_usec +
              use.ru_stime.tv_usec,
          use.ru_nvcsw};
}

/// Of the time since the latest pause. To have lost the CPU is no work, and neither is a recorded
/// wait.
Ticks work_until(const Retries& retries, Ticks at) {
  const Ticks gap = elapsed(retries.end + retries.waited, at);
  if (gap < kLongestTry) return {};
  if (retries.how == Blocked::yield) return gap;
  const ThreadUsage use = usage_so_far();
  if (use.sleeps > retries.sleeps && !retries.waited) return gap;
  const std::int64_t cpu_us = use.cpu_us - retries.cpu_us;
  return cpu_us < kLongestTryUs ? Ticks{} : std::min(gap, Ticks::about_microseconds(cpu_us));
}

/// A timer that once has a little to do must not look like a lock for that. The first time counts
/// for less still, as an interrupt or a virtual machine's host can make any thread seem to work.
void end_spell(Ledger& ledger, Ticks work) {
  Retries& retries = ledger.retries;
  if (retries.spell && work && retries.how == Blocked::timer) {
    const std::uint64_t most_sleep_for_work = std::exchange(retries.has_worked, true) ? 100 : 10;
    const bool has_backed_off = retries.request_ns > 8 * retries.first_request_ns;
    ledger.tally(
        retries.group, measure::LikeTaker{retries.stack, ledger.tag()}, 1,
        has_backed_off ? retries.spell : std::min(retries.spell, work * most_sleep_for_work));
  }
  retries.group = {};
  retries.owed = retries.spell = {};
}

}  // namespace

void note_failed_try(Ledger& ledger, std::uintptr_t lock, const Site& site) {
  Retries& retries = ledger.retries;
  retries.lock = lock;
  retries.site = &site;
  retries.acquisitions = site.acquisitions.own();
  retries.failed_at = now();
  retries.follows_try = false;
}

Ticks take_polling(Ledger& ledger, std::uintptr_t lock) {
  Retries& retries = ledger.retries;
  if (!std::exchange(retries.follows_try, false) || retries.lock != lock) return {};
  const Ticks at = now();
  if (at - retries.end > kLongestTry) return {};
  if (retries.how == Blocked::timer) ledger.slept_inside_waits.add(retries.end - retries.start);
  return elapsed(retries.failed_at, at);
}

void begin_pause(Call& call, std::int64_t request_ns) {
  Ledger& ledger = *call;
  Retries& retries = ledger.retries;
  const Ticks at = now();
  const auto how = static_cast<Blocked>(call.lock.type.variety);
  const bool is_quick_yield = how == Blocked::yield && at - retries.end < kShortWait;
  const StackRef stack =
      is_quick_yield && retries.caller == call.caller && retries.stack_pointer == call.stack_pointer
          ? retries.stack
          : call.stack();
  retries.follows_try = retries.lock != 0 && at - retries.failed_at < kLongestTry &&
                        retries.site->acquisitions.own() == retries.acquisitions;
  const Ticks refused_at = std::exchange(call.thread.refused_at, {});
  retries.follows_refusal = refused_at && real_now() - refused_at < kLongestTry * 4;
  const bool is_same = retries.end && stack == retries.stack && !retries.has_woken_another;
  // A thread that had got a lock would begin with a short sleep again.
  const bool backs_off_further = is_same && retries.spell && request_ns > retries.request_ns;
  const Ticks work = retries.end && !backs_off_further && (is_same || retries.spell)
                         ? work_until(retries, at)
                         : Ticks{};
  const bool repeats = is_same && !work && !retries.follows_try;
  // A sleep elsewhere stands for work too, as under the lock.
  if (!repeats)
    end_spell(ledger, stack != retries.stack ? std::max(work, ticks_in(request_ns)) : work);
  if (!repeats || request_ns < retries.request_ns) retries.first_request_ns = request_ns;
  if ((repeats || retries.follows_refusal) && !retries.group) {
    const Site* const site = find_site_by_stack(call, stack);
    if (site != nullptr) retries.group = site->key.group();
  }
  retries.request_ns = request_ns;
  retries.how = how;
  retries.stack = stack;
  retries.caller = call.caller;
  retries.stack_pointer = call.stack_pointer;
  retries.start = repeats && is_quick_yield ? retries.end : at;
  retries.has_woken_another = false;
}

bool end_pause(Ledger& ledger) {
  constexpr Ticks kWorthAReport = Ticks::about_microseconds(20'000);
  Retries& retries = ledger.retries;
  retries.end = now();
  retries.waited = {};
  if (retries.how == Blocked::timer) {
    const ThreadUsage use = usage_so_far();
    retries.cpu_us = use.cpu_us;
    retries.sleeps = use.sleeps;
  }
  if (retries.follows_try) return true;
  const Ticks length = elapsed(retries.start, retries.end);
  // Inside an annotated lock's wait, it has been counted.
  if (ledger.open_waits != 0) return false;
  retries.owed = retries.owed + length;
  if (!retries.group) return false;
  const Ticks time = std::exchange(retries.owed, {});
  // The lengths of single pauses say nothing, and would each take a sum.
  const Sum* const sum =
      ledger.tally(retries.group, measure::Waits{retries.stack, ledger.tag()}, 1, time, length);
  if (retries.follows_refusal)
    ledger.tally(retries.group, measure::LikeTaker{retries.stack, ledger.tag()}, 1, time);
  retries.spell = retries.spell + time;
  retries.has_repeated = true;
  if (sum != nullptr && sum->total.own() > kWorthAReport &&
      (retries.follows_refusal || retries.how == Blocked::yield)) {
    note_first_lock();
    note_trouble();
  }
  return false;
}

void end_retries(Ledger& ledger) {
  if (ledger.retries.spell) end_spell(ledger, work_until(ledger.retries, now()));
}

}  // namespace mutrace
