#pragma once

// Counting sleep as waiting for a lock. This needs only the model, and so works on saved profiles.

#include <string_view>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// For rows that have just been given a lock's kind: drops the figures that sleep does not tell,
/// and adds their waiting to that of the threads and of the process.
void count_as_contention(Profile& profile, const std::vector<LockId>& rows);

struct Promotion {
  LockId sleeper;
  LockId lock;
  /// Whether the lock got about all of the sleep.
  bool is_whole;
};

/// Adds a lock's row for the sleep that is in a known lock, such as the GIL, or that `patterns`
/// name as MUTRACE_AS_LOCK does. The sleeper's row stays. The caller must rank the locks and
/// threads.
std::vector<Promotion> promote_sleep(Profile& profile, std::string_view patterns);

/// Leaves a note in the profile for each of the patterns that fits nothing.
void note_unmatched(Profile& profile, std::string_view patterns);

}  // namespace mutrace
