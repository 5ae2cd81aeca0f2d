#pragma once

// What both stack walkers know of code that has no unwind tables, as when a runtime has made it.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "preload/common/layout/code.hpp"

namespace mutrace {

/// Such code keeps a frame pointer, unless all that it does after its call is `add $n, %rsp; ret`.
/// Python's does that. This is n, or else zero. It asks for no byte that would not be executed.
constexpr std::int32_t bare_frame_size([[maybe_unused]] const auto& byte_after_call) {
#if defined(__x86_64__)
  const auto& at = byte_after_call;
  if (at(0) == 0x48 && at(1) == 0x83 && at(2) == 0xc4 && (at(3) & 0x87) == 0 && at(4) == 0xc3)
    return at(3);
#endif
  return 0;
}

/// How long a stack may get. An interpreter has several frames of its own for each function of the
/// program's, so beyond the first generated frame only such frames count.
class FrameBudget {
 public:
  explicit constexpr FrameBudget(std::size_t counted)
      : counted_(counted), all_(room_for(counted)) {}

  static constexpr std::size_t room_for(std::size_t counted) {
    return std::max(counted, std::min<std::size_t>(4 * counted, layout::kMostFrames));
  }

  /// Returns whether another frame may follow this one.
  constexpr bool spend(bool is_generated) {
    has_met_generated_ |= is_generated;
    if (is_generated || !has_met_generated_) --counted_;
    return --all_ > 0 && counted_ > 0;
  }

 private:
  std::size_t counted_;
  std::size_t all_;
  bool has_met_generated_ = false;
};

}  // namespace mutrace
