#pragma once

// The saved profile. docs/profile-format.md describes it.

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "report/model/profile.hpp"

namespace mutrace {

/// Version 1 is what scripts read, and is written unless the other is asked for.
inline constexpr int kFullVersion = 1;
inline constexpr int kCompactVersion = 2;

std::string to_json(const Profile& profile, bool is_compact = false);

/// Its message goes after the file's name, as in "x.json is cut short".
struct BadProfile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Takes UTF-8 in any layout and order, and skips keys that it does not know. Every id in the
/// result is valid, and the figures agree with each other. Throws BadProfile.
Profile from_json(std::string_view text);

/// Whether the sums of all their counts, and of all their times, fit in 64 bits.
bool can_add_up(std::initializer_list<const Profile*> profiles);

/// Throws BadProfile if a profile from outside refers to what it does not have, or if its figures
/// contradict each other or `stated_wait`, the total that the file gave.
void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait);

}  // namespace mutrace
