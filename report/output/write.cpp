#include "report/output/write.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <utility>

#include "preload/common/settings/values.hpp"
#include "report/base/descriptor.hpp"

namespace mutrace {
namespace {

[[noreturn]] void fail() { throw std::system_error(errno, std::generic_category()); }

/// For what cannot be replaced, such as a device or a FIFO. The latter must have its reader.
void write_in_place(const std::filesystem::path& path, std::string_view text, Patience* patience) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_TRUNC | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) fail();
  std::optional<Patience::Spell> spell;
  if (patience != nullptr) spell.emplace(*patience);
  write_all(file.get(), text, patience);
}

}  // namespace

std::string with_process_id(std::string_view pattern, std::int32_t pid) {
  std::string path;
  settings::expand_process_id(pattern, pid, [&](std::string_view part) { path += part; });
  return path;
}

std::string as_file_name(std::string_view program) {
  constexpr std::size_t kLongest = 64;
  std::string name(program.substr(0, kLongest));
  std::ranges::replace_if(
      name, [](char c) { return c <= ' ' || c == '/' || c == '\x7f'; }, '_');
  return name;
}

void write_all(int descriptor, std::string_view text, Patience* patience) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail();
  // A pipe that poll calls writable takes this much without blocking.
  const std::size_t piece = S_ISREG(status.st_mode) ? text.size() : PIPE_BUF;
  // What can be written though nobody reads.
  constexpr std::size_t kSocketBuffer = 256 << 10;
  const std::size_t buffer =
      S_ISSOCK(status.st_mode) ? kSocketBuffer : std::max(fcntl(descriptor, F_GETPIPE_SZ), 0);
  if (patience != nullptr && isatty(descriptor) != 0) patience->note_progress(true);
  for (std::size_t done = 0; done < text.size();) {
    pollfd file{descriptor, POLLOUT, 0};
    const ssize_t written = poll(&file, 1, 100) > 0 ? write(descriptor, &text[done],
                                                            std::min(text.size() - done, piece))
                                                    : 0;
    if (written < 0 && errno != EINTR && errno != EAGAIN) fail();
    done += std::max<ssize_t>(written, 0);
    if (patience == nullptr) continue;
    if (written > 0) patience->note_progress(done > buffer);
    if (patience->is_spent()) throw std::system_error(ETIMEDOUT, std::generic_category());
  }
}

void write_file(const std::filesystem::path& path, std::string_view text, const Placing& placing) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const fs::path file = fs::is_regular_file(status) ? fs::canonical(path) : fs::absolute(path);
  if (fs::exists(status)) {
    const bool is_fixed = placing.may_overwrite && access(file.parent_path().c_str(), W_OK) != 0;
    if (!fs::is_regular_file(status)) return write_in_place(file, text, placing.patience);
    if (is_fixed) return write_in_place(file, text, nullptr);
    if (access(file.c_str(), W_OK) != 0) fail();
  }
  NewFile whole(file.parent_path(), ".mutrace.", "", text);
  placing.place(whole, file);
}

NewFile::NewFile(const std::filesystem::path& directory, std::string_view prefix,
                 std::string_view suffix, std::string_view text) {
  std::string path = directory / std::string(prefix).append("XXXXXX").append(suffix);
  const Descriptor file(mkostemps(path.data(), static_cast<int>(suffix.size()), O_CLOEXEC));
  if (!file) fail();
  try {
    write_all(file.get(), text);
    // Some file systems tell of a full disk only when a descriptor is closed.
    if (close(dup(file.get())) != 0 && errno != EBADF) fail();
  } catch (const std::system_error&) {
    unlink(path.c_str());
    throw;
  }
  // The kernel's own stamp can be milliseconds old, and RunFile compares it with a run's start.
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, times.data());
  times[1] = times[0];
  futimens(file.get(), times.data());
  path_ = path;
}

NewFile::~NewFile() {
  if (!path_.empty()) unlink(path_.c_str());
}

std::filesystem::path NewFile::keep() { return std::exchange(path_, {}); }

void NewFile::rename_to(const std::filesystem::path& path) {
  // Once, as another thread must not find the zero.
  static const mode_t mask = [] {
    const mode_t old = umask(0);
    umask(old);
    return old;
  }();
  struct stat old {};
  chmod(path_.c_str(),
        stat(path.c_str(), &old) == 0 ? old.st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
  if (rename(path_.c_str(), path.c_str()) != 0) fail();
  keep();
}

}  // namespace mutrace
