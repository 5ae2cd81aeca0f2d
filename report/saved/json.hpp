#pragma once

// The saved profile. docs/profile-format.md describes it.

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "report/model/profile.hpp"

namespace mutrace {

inline constexpr int kProfileVersion = 1;

std::string to_json(const Profile& profile);

/// Its message goes after the file's name, as in "x.json is cut short".
struct BadProfile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Takes UTF-8 in any layout and order, and skips keys that it does not know. Every id in the
/// result is valid, and the figures agree with each other. Throws BadProfile.
Profile from_json(std::string_view text);

/// Throws BadProfile if a profile from outside refers to what it does not have, or if its figures
/// contradict each other or `stated_wait`, the total that the file gave.
void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait);

}  // namespace mutrace
