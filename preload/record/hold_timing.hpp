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

/// The beat, or where no reporter supplies one, the kernel's coarse clock with its top bit set.
std::uint64_t current_beat();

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
