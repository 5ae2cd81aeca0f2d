#pragma once

// How hold time is measured. Reading the clock twice would double the cost of a short hold, and
// make contention, so holds fall into three classes that never overlap:
//
//  - A hold that followed a sleep is timed, since that costs nothing beside the sleep.
//  - A hold during which the beat changed counts once. If it was not timed, the beat gives its
//    length to within a period.
//  - Of the rest, a sample is timed, each standing for the holds since the last. The gaps are
//    random, so no rhythm in the program can fall into step with them. They are all 1 until a
//    thread locks faster than its budget allows, or a call's holds turn out both brief and
//    contended; and even then for a call that is made rarely.

#include <cstdint>

#include "preload/record/ledger.hpp"

namespace mutrace {

/// The kernel's coarse clock, with its top bit set.
std::uint64_t coarse_beat();

/// The beat, or that clock where no reporter supplies one.
inline std::uint64_t current_beat() {
  return recording.has_no_beat.load() != 0 ? coarse_beat()
                                           : recording.header->beat.latest.acquire();
}

/// Fills in a hold whose address is set.
inline void begin_hold(Ledger& ledger, Hold& hold, Ref<Site> site, StackRef acquired_at,
                       std::uintptr_t stack_pointer) {
  hold.site = site;
  hold.acquired_at = acquired_at;
  hold.stack_pointer = ledger.sampling.halve(stack_pointer);
  hold.relocks = 0;
  hold.beat = current_beat();
}

/// `weight` is the number of holds that it stands for.
inline void time_hold(Hold& hold, Ticks start, std::uint16_t weight) {
  hold.make_detailed();
  hold.start = start;
  hold.weight = weight;
}

/// For an acquisition that has been counted, and that stands for itself alone.
inline void time_outside_sample(Hold& hold, Site& site, Ticks start) {
  ++site.sample_due;
  time_hold(hold, start, 1);
}

/// A wait shorter than this involved no sleep.
inline constexpr Ticks kShortWait = Ticks::about_microseconds(2);

/// After a short wait the other thread is close behind, and timing a brief hold would make it wait
/// in turn. Such a hold is like any other that is not in the sample.
inline bool is_timed_after_wait(const Site& site, Ticks wait) {
  return wait > kShortWait || site.sample_level == 0 || !site.is_brief;
}

/// For a claim that is in no figure.
inline void add_claim(Ledger& ledger, std::uintptr_t address, StackRef stack,
                      std::uintptr_t stack_pointer) {
  Hold& claim = ledger.claimed.add(address);
  begin_hold(ledger, claim, {}, stack, stack_pointer);
  time_hold(claim, now(), 0);
}

/// The decision to time a hold, made before the lock is taken.
struct Sample {
  Ticks at;
  std::uint16_t next_gap;
  std::uint8_t next_level;
};

inline bool sample_is_due(const Site& site) { return site.acquisitions.own() >= site.sample_due; }

Sample plan_sample(Ledger& ledger, const Site& site);

/// Spends a sample on the acquisition just counted, and returns how many holds it stands for.
std::uint16_t commit_sample(Ledger& ledger, Site& site, Sample sample, Ticks acquired);

/// Whether record_hold() has anything to do.
inline bool is_worth_recording(const Hold& hold, std::uint64_t beat) {
  return hold.weight != 0 || hold.first_beat() != beat;
}

/// Adds a finished hold to the figures, and returns its length as far as that is known.
Ticks record_hold(Ledger& ledger, const Hold& hold, Ticks end, std::uint64_t beat);

/// What timing adds to a hold.
Ticks measure_timing_cost();

}  // namespace mutrace
