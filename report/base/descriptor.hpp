#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <optional>
#include <utility>

namespace mutrace {

/// An open file, closed with its owner.
class Descriptor {
 public:
  /// Equal for all descriptors of one file. Empty if there is none.
  using Identity = std::optional<std::pair<dev_t, ino_t>>;

  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] Identity identity() const {
    struct stat status {};
    if (fstat(number_, &status) != 0) return std::nullopt;
    return std::pair(status.st_dev, status.st_ino);
  }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// How many this process may have, which a reporter inherits from the program.
inline std::size_t descriptor_limit() { return static_cast<std::size_t>(sysconf(_SC_OPEN_MAX)); }

/// With /dev/null, so that whatever a library prints does not go into a file that we open later.
inline void fill_standard_descriptors() {
  for (Descriptor null;
       (null = Descriptor(open("/dev/null", O_RDWR))) && null.get() <= STDERR_FILENO;)
    null.release();
}

}  // namespace mutrace
