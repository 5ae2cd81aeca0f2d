#include "preload/record/hold_timing.hpp"

#include <algorithm>

#include "preload/record/groups.hpp"

namespace mutrace {
namespace {

using layout::Beat;

constexpr std::uint64_t kCoarse = std::uint64_t{1} << 63;

/// A thread may time one hold in this interval for ever, which costs it about 0.3%, and may get
/// this many ahead.
constexpr Ticks kBudgetInterval = Ticks::about_microseconds(25);
constexpr Ticks kBurst = kBudgetInterval * 2048;
/// Once a call's holds are estimated anyway, fewer samples will do. In a busy server they are taken
/// inside other locks, with cold caches, and cost several times that.
constexpr int kSparseFactor = 6;
/// A call that is sampled less often than this is left as it is, however busy its thread.
constexpr Ticks kRare = Ticks::about_microseconds(2000);
constexpr std::uint8_t kSparsestLevel = 11;
/// Timing would lengthen a hold shorter than this by enough to make others wait.
constexpr Ticks kBrief = Ticks::about_microseconds(2);
/// Too few for that to matter, and too few to sample.
constexpr std::uint64_t kFewHolds = 500;

constexpr int kStepBits = 10;
std::uint32_t in_steps(Ticks time) { return static_cast<std::uint32_t>(time.bits() >> kStepBits); }

/// An unbiased guess at a hold's length, and a length that it is safe to call its own.
struct Estimate {
  Ticks expected;
  Ticks safe;
};

Estimate estimate_from_coarse_clock(std::uint64_t first, std::uint64_t last) {
  timespec step{};
  sys::call(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &step);
  const auto passed = static_cast<std::int64_t>(last - first);
  // Unlike ours, this clock has run on through a pause.
  const Ticks length = elapsed(arena.header().window.pause_length(real_now()), ticks_in(passed));
  return {length, passed > step.tv_nsec * 3 / 2 ? length : Ticks{}};
}

Estimate estimate_from_beat(std::uint64_t first, std::uint64_t last, Ticks end) {
  const Beat& beat = arena.header().beat;
  const Ticks before = Ticks::wrap(first);
  if (beat.history[first % Beat::kRemembered].load() != first) {
    return {elapsed(before, end), elapsed(before, end)};
  }
  // The hold began somewhere between two beats. The reporter may have been late with the second,
  // so only the time after it is certain.
  const std::uint64_t next = beat.history[(first + 1) % Beat::kRemembered].load();
  const Ticks certain = elapsed(Ticks::wrap(next), end);
  const Ticks interval = std::min(elapsed(before, Ticks::wrap(next)), ticks_in(Beat::kPeriodNs));
  // A short hold that straddles one beat has on average as much before it as after it.
  if (next == last) return {certain + std::min(certain, interval), certain};
  return {certain + interval / 2, certain + interval / 2};
}

}  // namespace

std::uint64_t coarse_beat() {
  return kCoarse | static_cast<std::uint64_t>(read_nanoseconds(CLOCK_MONOTONIC_COARSE));
}

Sample plan_sample(Ledger& ledger, const Site& site) {
  const Ticks at = now();
  watch_reporter(at);
  if (image.times_every_hold) return {at, 1, 0};
  const bool distorts = site.is_contended && site.is_brief && site.acquisitions.load() > kFewHolds;
  const bool over_budget = ledger.sampling_debt > at + kBurst || distorts;
  const Ticks interval = Ticks::wrap(std::uint64_t{in_steps(at) - site.last_sample} << kStepBits);
  std::uint8_t level = site.sample_level;
  if (over_budget && interval < kRare) {
    level = std::min<std::uint8_t>(level + 1, kSparsestLevel);
  } else if (!over_budget || interval > kRare * 4) {
    // The slower the call has become, the sooner it is timed every time again.
    level -= std::min<std::uint8_t>(level, 1 + std::bit_width(interval.bits() / kRare.bits() / 4));
  }
  if (level == 0) return {at, 1, 0};

  Beat& beat = arena.header().beat;
  if (beat.wanted.load() == 0) {
    beat.wanted.store(1);
    sys::futex_wake_all(&arena.header().handshake.stage);
  }
  const std::uint64_t choices = (2U << level) - 1;
  const std::uint64_t gap = 1 + ((ledger.next_random() >> 32) * choices >> 32);
  return {at, static_cast<std::uint16_t>(gap), level};
}

std::uint16_t commit_sample(Ledger& ledger, Site& site, Sample sample, Ticks acquired) {
  // A sample that was dear, on a slow machine or with a new stack, buys a longer pause.
  const Ticks price = std::clamp((acquired - sample.at) * 256,
                                 kBudgetInterval * (sample.next_level > 0 ? kSparseFactor : 1),
                                 kBudgetInterval * 16);
  ledger.sampling_debt =
      std::clamp(ledger.sampling_debt, sample.at, sample.at + kBurst + price) + price;
  const std::uint16_t weight = site.sample_gap;
  site.sample_due = site.acquisitions.load() + sample.next_gap - 1;
  site.sample_gap = sample.next_gap;
  site.sample_level = sample.next_level;
  site.last_sample = in_steps(sample.at);
  if (sample.next_gap > 1) site.skips_holds.store(1);
  return weight;
}

Ticks record_hold(Ledger& ledger, const Hold& hold, Ticks end, std::uint64_t beat) {
  const std::uint64_t first = hold.first_beat();
  // The reporter has come or gone during the hold.
  if (((first ^ beat) & kCoarse) != 0)
    beat = (first & kCoarse) != 0 ? coarse_beat() : arena.header().beat.latest.acquire();
  Site& site = arena[hold.site];
  const Site::Key key = site.key;
  std::uint64_t weight = 1;
  Estimate length{};
  if (hold.start) {
    length.expected = length.safe = elapsed(hold.start + image.timing_cost, end);
    if (hold.weight != 0 && ledger.site_table.find(key) == &site)
      site.is_brief = length.safe < kBrief;
    // The second test matters while no beat is running.
    if (first == beat && length.safe < kRare * 2) weight = hold.weight;
  } else if (first == beat || first == 0) {
    return {};  // Zero is from before there was a beat.
  } else if ((first & kCoarse) != 0) {
    length = estimate_from_coarse_clock(first, beat);
  } else {
    length = estimate_from_beat(first, beat, end);
  }
  const Ticks total = length.expected * weight;
  ledger.tally_later(key.group(), measure::Holds{key.mode(), bucket_of(length.expected)}, weight,
                     total, length.safe);
  ledger.tally_later(key.group(), measure::HoldsFrom{hold.acquired_at}, weight, total, length.safe);
  if (key.mode() == Mode::exclusive && (site.is_contended || length.safe > kBrief))
    record_member_hold(ledger, key.group(), hold.address.own(), total);
  return length.expected;
}

Ticks measure_timing_cost() {
  constexpr int kRounds = 4;
  constexpr int kReads = 16;
  Ticks cost{INT64_MAX};
  for (int round = 0; round < kRounds; ++round) {
    const Ticks start = read_clock(image.clock);
    Ticks end{};
    for (int i = 0; i < kReads; ++i) end = read_clock(image.clock);
    cost = std::min(cost, elapsed(start, end) / kReads);
  }
  return cost;
}

}  // namespace mutrace
