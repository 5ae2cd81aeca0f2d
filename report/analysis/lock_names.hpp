#pragma once

#include <map>
#include <span>

#include "report/analysis/wrappers.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// Names each of `locks` that has no name after the first telling frame of its origin. Where
/// several would get the same name, as a row's paths do, the callers that tell them apart are
/// added: `Queue::Queue queue.h:12 < Server::start server.cpp:31`. Numbers the members of arrays
/// too.
void name_by_origin(Profile& profile, const Wrappers& wrappers, std::span<const LockId> locks);

/// The same for all locks, with the profile's own wrappers.
void name_all_by_origin(Profile& profile);

/// A small function that initializes locks for several callers is a wrapper, whatever its name. A
/// constructor is not, since it says what the lock belongs to.
bool may_initialize_for_others(const Frame& frame);

/// `shards[2]`, `[17] at 0x5620f0`, or `the one at 0x5620f0`.
std::string label_of(const Lock::Member& member);

/// What reports call the rows: a long name is shortened, and a vague one gets its file.
class Titles {
 public:
  Titles(const Profile& profile, const Wrappers& wrappers);
  [[nodiscard]] std::string of(const Lock& lock) const;

 private:
  const Profile& profile_;
  const Wrappers& wrappers_;
  std::map<std::string_view, int> name_counts_;
};

/// `shards[*].guard` for `shards[2].guard`.
std::string without_indices(std::string name);

}  // namespace mutrace
