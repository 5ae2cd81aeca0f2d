#pragma once

// The kernel's files of text, read without allocating.

#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "preload/base/system.hpp"
#include "preload/common/text.hpp"

namespace mutrace {

/// These two give the start of a file, in `buffer`. Empty if it cannot be read.
std::string_view read_start_of(const char* path, std::span<char> buffer);
std::string_view read_process_file(int pid, std::string_view name, std::span<char> buffer);

/// Whether the environment that a process started with has `text` anywhere in it.
bool environment_has(int pid, std::string_view text);

/// Gives `is_last` the start of each line of a file, until that returns true.
void for_each_line(const char* path, auto is_last) {
  const long file = sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  std::array<char, 512> piece{};
  std::array<char, 256> line{};
  unsigned length = 0;
  for (long size = 0; (size = sys::call(SYS_read, file, piece.data(), piece.size())) > 0;) {
    const bool is_done = std::any_of(piece.begin(), piece.begin() + size, [&](char c) {
      if (c == '\n') return is_last(std::string_view(line.data(), std::exchange(length, 0)));
      if (length < line.size()) line[length++] = c;
      return false;
    });
    if (is_done) break;
  }
  sys::call(SYS_close, file);
}

}  // namespace mutrace
