#pragma once

#include <string_view>

#include "preload/state/process.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): the loader's own name

namespace mutrace {

bool prepare_image_now();

/// Fills in `image`, at whichever entry comes first: allocators and other libraries' constructors
/// lock long before our constructor. False only for a call that the preparation itself has caused.
inline bool prepare_image() {
  return image.state.acquire() == Image::State::ready || prepare_image_now();
}

/// A variable as it was when the program started, if it is among Image::environment.
std::string_view saved_variable(std::string_view name);

}  // namespace mutrace
