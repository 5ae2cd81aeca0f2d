#pragma once

// A saved profile as users hand it to us: perhaps gzipped, or saved again by an editor.

#include <cstddef>
#include <string>

#include "report/model/profile.hpp"

namespace mutrace {

/// Also after unpacking.
inline constexpr std::size_t kLargestProfile = std::size_t{2} << 30;

/// `-` is the standard input. Throws std::runtime_error, with the file's name and the cause.
Profile load_profile(const std::string& path);

/// The same for a file's contents. Throws BadProfile.
Profile decode_profile(std::string bytes, std::size_t largest = kLargestProfile);

}  // namespace mutrace
