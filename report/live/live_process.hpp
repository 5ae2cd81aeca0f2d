#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "report/capture/process_files.hpp"
#include "report/live/find_reporter.hpp"
#include "report/live/watched_process.hpp"

namespace mutrace {

/// A process that has the library.
///
/// The program has no descriptor of its arena, but its reporter has. We open that through /proc, so
/// the kernel decides who may. The arena stays readable after the process has gone.
class LiveProcess : public WatchedProcess {
 public:
  enum class Access { read, write };

  /// Throws NoRecording, or another std::runtime_error. It says why the process cannot be watched.
  explicit LiveProcess(pid_t pid, Access access = Access::read) : WatchedProcess(pid) {
    const pid_t reporter = find_reporter(pid);
    const auto fail = [&] {
      throw std::runtime_error(
          fmt::format("cannot open the figures of process {}: {}", pid, std::strerror(errno)));
    };
    environment_ = read_process_file(reporter, "environ");
    file_ = Descriptor(open(arena_path_of(reporter).c_str(),
                            (access == Access::read ? O_RDONLY : O_RDWR) | O_CLOEXEC));
    struct stat status {};
    layout::Tag tag{};
    if (!file_ || fstat(file_.get(), &status) != 0 || pread(file_.get(), &tag, sizeof tag, 0) < 0)
      fail();
    if (!tag.is_ours() || static_cast<std::size_t>(status.st_size) < sizeof(layout::Header)) {
      std::error_code error;
      throw std::runtime_error(fmt::format(
          "process {} runs under another build of mutrace; use {}", pid,
          std::filesystem::read_symlink(fmt::format("/proc/{}/exe", reporter), error).native()));
    }
    void* const arena =
        mmap(nullptr, status.st_size, access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE,
             MAP_SHARED, file_.get(), 0);
    if (arena == MAP_FAILED) fail();
    arena_ = {static_cast<std::byte*>(arena), static_cast<std::size_t>(status.st_size)};
  }

  [[nodiscard]] bool has_ended() const override {
    return header().handshake.ending == layout::Ending::exited ||
           flock(file_.get(), LOCK_SH | LOCK_NB) == 0;
  }

  /// Needs write access. Returns whether that was a change.
  bool set_paused(bool is_paused) {
    layout::Window& window = header().window;
    const Ticks now = read_clock(header().process.clock);
    const bool has_changed = is_paused ? window.pause(now) : window.resume(now);
    if (!is_paused) window.start_duration(read_nanoseconds(CLOCK_MONOTONIC));
    // The reporter beats slowly in a pause.
    syscall(SYS_futex, &header().handshake.stage, FUTEX_WAKE, INT32_MAX);
    return has_changed;
  }

 private:
  Descriptor file_;
};

}  // namespace mutrace
