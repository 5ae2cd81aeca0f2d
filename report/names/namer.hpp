#pragma once

// The steps of name_code(), and what they share.

#include <unordered_map>

#include "report/names/name_code.hpp"

namespace mutrace {

struct Namer {
  Snapshot snapshot;
  CodeNames& names;
  /// A stack is empty until it is resolved. Those of a saved profile all are from the start.
  Code code = {{}, std::vector<Stack>(snapshot.addresses.size())};
  std::unordered_map<const Frame*, FrameId> frame_ids = {};

  FrameId id_of(const Frame* frame);
  /// Leaves the stack unresolved, and so out of the profile.
  Stack frames_of(StackId id);
  void resolve(StackId id) { code[id] = frames_of(id); }
};

/// Decides which futexes and held semaphores are locks, and gives them that kind.
///
/// A futex has a group for each stack that slept on it. Those of one lock get the same origin here.
void classify_sleep(Namer& namer);

/// Leaves a row for each static lock, with a first name, and one for each origin of the others.
/// Unused ones are dropped.
///
/// Origins that differ in address may still be the same source lines, as in an unrolled loop. That
/// is looked into for the `refined` busiest families of similar origins, since it needs DWARF.
void fold_by_origin(Namer& namer, std::size_t refined);

/// Turns the nestings into `lock_orders`. Only a folded row has all the instances of its class.
void find_lock_orders(Snapshot& snapshot);

/// Gives a row its holders, most blamed first and summing exactly to its waiting, and corrects its
/// looks by them.
void settle_blame(const Snapshot& snapshot, Group& row);

/// Looks up the stacks and the variables of what `table` may show, or else of all.
Parts describe(Namer namer, const Table* table);

}  // namespace mutrace
