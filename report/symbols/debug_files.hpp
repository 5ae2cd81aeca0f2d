#pragma once

#include <libelf.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/base/descriptor.hpp"

namespace mutrace {

using BuildId = std::vector<std::uint8_t>;

/// Empty if the file has none, or is no ELF file.
BuildId build_id_of(const Descriptor& file);
BuildId build_id_of(Elf* elf);

std::string hex_of(std::span<const std::uint8_t> id);
/// Empty unless `hex` is pairs of hexadecimal digits.
BuildId build_id_in(std::string_view hex);

/// Empty unless `path` is a regular file: a FIFO or a device could hang us.
Descriptor open_regular_file(const std::string& path);

/// Finds debug files by build id.
class DebugFiles {
 public:
  /// Both are separated by colons. In the user's directories a file may lie anywhere and have any
  /// name, and the others are laid out as /usr/lib/debug is.
  DebugFiles(std::string users, const std::string& others);

  /// As libdw takes it.
  [[nodiscard]] const std::string& search_path() const { return search_path_; }
  [[nodiscard]] bool has_users_directories() const { return !users_.empty(); }

  /// The path of the file with that id that has the most to tell, or nothing.
  std::string find(const BuildId& id);

  /// From the servers in DEBUGINFOD_URLS, or their cache.
  static Descriptor fetch(const BuildId& id);

 private:
  void scan(std::string directory);

  std::string users_;
  std::string search_path_;
  /// Each with its size, by which a debug file is told from the stripped one.
  std::optional<std::map<BuildId, std::pair<std::uint64_t, std::string>>> scanned_;
};

}  // namespace mutrace
