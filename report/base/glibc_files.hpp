#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "preload/common/text.hpp"

namespace mutrace {

/// libc, libpthread or the loader. Before 2.34 the files themselves have the version in their
/// names.
inline bool is_file_of_glibc(std::string_view path) {
  constexpr std::array<std::string_view, 6> kBeginnings{
      "libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-linux", "ld-2."};
  return std::ranges::any_of(kBeginnings, [&](std::string_view beginning) {
    return file_name(path).starts_with(beginning);
  });
}

}  // namespace mutrace
