#pragma once

// The saved profile. docs/profile-format.md describes it.

#include <stdexcept>

#include "report/model/profile.hpp"

namespace mutrace {

/// Version 1 is what scripts read.
inline constexpr int kFullVersion = 1;
inline constexpr int kCompactVersion = 2;

/// Of the file, also after unpacking; and of any name, path or line in it.
inline constexpr std::size_t kLargestProfile = std::size_t{2} << 30;
inline constexpr std::size_t kLongestText = 64 << 10;

/// It is compact also where it would be too large otherwise.
std::string to_json(const Profile& profile, const std::vector<Finding>& findings,
                    bool is_compact = false);

/// Its message goes after the file's name, as in "x.json is cut short".
struct BadProfile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A file as users hand it to us: perhaps gzipped, or saved again by an editor. `-` is the standard
/// input. Throws std::runtime_error, with the file's name and the cause.
Profile load_profile(const std::string& path);

/// The same for a file's contents. These three throw BadProfile.
Profile decode_profile(std::string bytes, std::size_t largest = kLargestProfile);

/// Takes UTF-8 in any layout and order and of any release, and skips keys that it does not know.
Profile from_json(const char* text);

/// That every id is valid, and that the figures agree with each other and with `stated_wait`, the
/// total that the file gave.
void check_consistency(const Profile& profile, std::optional<Nanoseconds> stated_wait);

/// About the bytes that each stack takes when it is written out.
std::vector<std::uint64_t> text_in_stacks(const Code& code);

}  // namespace mutrace
