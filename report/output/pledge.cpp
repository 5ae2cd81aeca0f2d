#include "report/output/pledge.hpp"

#include <fcntl.h>

#include <chrono>
#include <thread>

namespace mutrace {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// A file has two bytes.
enum Byte : off_t { kPledged, kDue };

Descriptor directory_of(const fs::path& file) {
  return Descriptor(
      open((fs::path(".") / file).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

off_t place_of(const fs::path& file) {
  return 2 * static_cast<off_t>(std::hash<std::string>()(file.filename()) >> 8);
}

/// With F_OFD_GETLK it only returns whether the byte is locked.
bool lock_byte(const Descriptor& directory, off_t byte, int command) {
  struct flock lock {
    .l_type = static_cast<short>(command == F_OFD_GETLK ? F_WRLCK : F_RDLCK), .l_start = byte,
    .l_len = 1
  };
  return fcntl(directory.get(), command, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace

Pledge::Pledge(const fs::path& file) : directory_(directory_of(file)), place_(place_of(file)) {
  lock_byte(directory_, place_ + kPledged, F_OFD_SETLK);
}

void Pledge::fall_due() const { lock_byte(directory_, place_ + kDue, F_OFD_SETLK); }

bool Pledge::await(const fs::path& file) {
  // The first is for a reporter to notice that its program has gone.
  constexpr auto kToNotice = 500ms;
  constexpr auto kToWrite = 60s;
  const Descriptor directory = directory_of(file);
  const auto is_locked = [&](Byte byte) {
    return lock_byte(directory, place_of(file) + byte, F_OFD_GETLK);
  };
  const auto start = std::chrono::steady_clock::now();
  while (is_locked(kPledged)) {
    if (std::chrono::steady_clock::now() - start > (is_locked(kDue) ? kToWrite : kToNotice))
      return true;
    std::this_thread::sleep_for(5ms);
  }
  return false;
}

}  // namespace mutrace
