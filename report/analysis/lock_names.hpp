#pragma once

#include <span>

#include "report/analysis/wrappers.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// Names each of `locks` that has no name after the first telling frame of its origin. Where
/// several would get the same name, the callers that tell them apart are added: `Queue::Queue
/// queue.h:12 < Server::start server.cpp:31`.
void name_by_origin(Profile& profile, const Wrappers& wrappers, std::span<const LockId> locks);

/// The same for all locks, with the profile's own wrappers.
void name_all_by_origin(Profile& profile);

/// `shards[2]`, or `the one at 0x5620f0`.
std::string label_of(const Lock::Member& member);

/// `shards[*].guard` for `shards[2].guard`.
std::string without_indices(std::string name);

}  // namespace mutrace
