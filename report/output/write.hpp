#pragma once

// Writing a report out. Failures throw std::system_error.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "report/output/patience.hpp"

namespace mutrace {

/// A file's name with `%p` and `%%` replaced.
std::string with_process_id(std::string_view pattern, std::int32_t pid);

/// A program's name as a part of a file's.
std::string as_file_name(std::string_view program);

/// With `patience`, which must be in a spell, it fails once that is spent.
void write_all(int descriptor, std::string_view text, Patience* patience = nullptr);

/// A file that takes its final name only when it is whole, and is removed otherwise.
class NewFile {
 public:
  /// In `directory`, named `prefix`, six random characters and `suffix`; for its owner only.
  NewFile(const std::filesystem::path& directory, std::string_view prefix, std::string_view suffix,
          std::string_view text);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  /// Keeps it as it is.
  std::filesystem::path keep();

  /// Replaces `path`, with that file's permissions or else those of any new file.
  void rename_to(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
};

/// How a file that is whole gets its name.
struct Placing {
  std::function<void(NewFile&, const std::filesystem::path&)> place = &NewFile::rename_to;
  /// Whether to write into the old file, where its directory allows no new one.
  bool may_overwrite = true;
  /// For a FIFO or a device.
  Patience* patience = nullptr;
};

/// Replaces the file behind `path` whole or not at all, wherever its directory allows that.
void write_file(const std::filesystem::path& path, std::string_view text,
                const Placing& placing = {});

}  // namespace mutrace
