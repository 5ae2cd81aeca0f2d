#include "preload/base/proc_files.hpp"

#include <algorithm>
#include <array>

#include "preload/base/system.hpp"
#include "preload/base/text_buffer.hpp"

namespace mutrace {
namespace {

TextBuffer<64> path_in_process(int pid, std::string_view name) {
  TextBuffer<64> path;
  return (path << "/proc/").number(pid) << "/" << name;
}

long open_to_read(const char* path) {
  return sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

std::string_view read_piece(long file, long from, std::span<char> buffer) {
  const long length = sys::call(SYS_pread64, file, buffer.data(), buffer.size(), from);
  return {buffer.data(), static_cast<std::size_t>(std::max(length, 0L))};
}

}  // namespace

std::string_view read_start_of(const char* path, std::span<char> buffer) {
  const long file = open_to_read(path);
  if (file < 0) return {};
  const std::string_view text = read_piece(file, 0, buffer);
  sys::call(SYS_close, file);
  return text;
}

std::string_view read_process_file(int pid, std::string_view name, std::span<char> buffer) {
  return read_start_of(path_in_process(pid, name).data(), buffer);
}

bool environment_has(int pid, std::string_view text) {
  const long file = open_to_read(path_in_process(pid, "environ").data());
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
