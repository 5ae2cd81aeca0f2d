#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Tells the frames that say something about the program from those that only pass a lock call on.
/// Passed over at the top of a stack are:
///
///  - the standard libraries, Boost, and the lock libraries of known_frames.cpp;
///  - a function named for an operation on a lock type, like `uv_mutex_lock` or `Mutex::Lock`, and
///    the constructors and destructors of lock and guard classes;
///  - any other function with a lock word in its name, if it is called from several places;
///  - a function without a name that only wraps a lock, likewise or if it does so at once;
///  - whatever the user's patterns match.
///
/// A function seen both to take a lock and to release it has a critical section of its own, and is
/// never taken for a wrapper by its name.
class Wrappers {
 public:
  /// `patterns` is MUTRACE_WRAPPERS.
  Wrappers(const Profile& profile, std::string_view patterns);

  /// The stack from its first telling frame on, without library frames. Empty if it has none.
  [[nodiscard]] Stack telling_frames(StackId stack) const;

  /// The same, but never empty for a stack that is known.
  [[nodiscard]] Stack best_frames(StackId stack) const;

  /// The function in front of the telling frames, if only its callers made it a wrapper.
  [[nodiscard]] std::optional<FrameId> likely_wrapper_in(StackId stack) const;

  /// Wrappers included.
  [[nodiscard]] Stack without_libraries(StackId stack) const;

  [[nodiscard]] bool is_library(FrameId frame) const { return role(frame) == Role::library; }

 private:
  enum class Role : std::uint8_t { program, likely_wrapper, wrapper, library };

  [[nodiscard]] Role role(FrameId frame) const { return roles_[position(frame)]; }

  const Profile& profile_;
  std::vector<Role> roles_;
};

}  // namespace mutrace
