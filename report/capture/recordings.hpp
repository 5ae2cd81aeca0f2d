#pragma once

// The arenas of running processes. A program has no descriptor of its own, but its reporter has. We
// open that through /proc, so the kernel decides who may.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/base/descriptor.hpp"

namespace mutrace {

struct RecordingPlace {
  pid_t reporter;
  std::string path;
  std::uint64_t inode;
  /// In its own pid namespace.
  pid_t program;

  /// On failure errno is set, to ENOENT if the reporter has let go of it.
  [[nodiscard]] Descriptor open(int flags) const;
};

/// Those of all other reporters that we may read.
std::vector<RecordingPlace> find_recordings();

/// A whole file, for as long as this lives.
class MappedArena {
 public:
  enum class Access { read, write };

  /// Null, with errno set, on failure; and if the file is too short for a header. The page before
  /// it is private memory.
  static std::shared_ptr<MappedArena> of(const Descriptor& file, Access access);

  MappedArena(std::span<std::byte> its_bytes, std::uint64_t its_inode, uid_t its_user)
      : bytes(its_bytes), inode(its_inode), user(its_user) {}
  ~MappedArena();
  MappedArena(const MappedArena&) = delete;
  MappedArena& operator=(const MappedArena&) = delete;

  [[nodiscard]] layout::Header& header() const {
    return *reinterpret_cast<layout::Header*>(bytes.data());
  }

  const std::span<std::byte> bytes;
  const std::uint64_t inode;
  const uid_t user;
};

}  // namespace mutrace
