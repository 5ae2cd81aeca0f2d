#include "preload/lifecycle/proc_files.hpp"

#include <algorithm>
#include <array>

#include "preload/base/system.hpp"
#include "preload/base/text_buffer.hpp"

namespace mutrace {
namespace {

long open_process_file(int pid, std::string_view name) {
  TextBuffer<64> path;
  (path << "/proc/").number(pid) << "/" << name;
  return sys::call(SYS_openat, AT_FDCWD, path.data(), O_RDONLY | O_CLOEXEC);
}

std::string_view read_piece(long file, long from, std::span<char> buffer) {
  const long length = sys::call(SYS_pread64, file, buffer.data(), buffer.size(), from);
  return {buffer.data(), static_cast<std::size_t>(std::max(length, 0L))};
}

}  // namespace

std::string_view read_process_file(int pid, std::string_view name, std::span<char> buffer) {
  const long file = open_process_file(pid, name);
  if (file < 0) return {};
  const std::string_view text = read_piece(file, 0, buffer);
  sys::call(SYS_close, file);
  return text;
}

bool environment_has(int pid, std::string_view text) {
  const long file = open_process_file(pid, "environ");
  if (file < 0) return false;
  std::array<char, 512> buffer{};
  bool has_it = false;
  // Each piece overlaps the one before by enough for `text`.
  for (std::size_t at = 0, length = buffer.size(); !has_it && length == buffer.size();
       at += buffer.size() - text.size()) {
    const std::string_view piece = read_piece(file, static_cast<long>(at), buffer);
    length = piece.size();
    has_it = piece.find(text) != std::string_view::npos;
  }
  sys::call(SYS_close, file);
  return has_it;
}

}  // namespace mutrace
