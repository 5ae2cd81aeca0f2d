#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "report/capture/process_files.hpp"
#include "report/live/find_reporter.hpp"
#include "report/live/watched_process.hpp"

namespace mutrace {

/// A process that has the library. Its arena stays readable after it has gone.
class LiveProcess : public WatchedProcess {
 public:
  using Access = MappedArena::Access;

  /// Throws NoRecording, or another std::runtime_error. It says why the process cannot be watched.
  explicit LiveProcess(pid_t pid, Access access = Access::read)
      : LiveProcess(pid, find_recording(pid), access) {}
  LiveProcess(pid_t pid, const RecordingPlace& place, Access access = Access::read)
      : WatchedProcess(pid), reporter_(place.reporter) {
    environment_ = read_process_file(reporter_, "environ");
    file_ = place.open(access == Access::read ? O_RDONLY : O_RDWR);
    if (!file_ && errno == ENOENT) throw NoRecording(fmt::format("process {} has ended", pid));
    if (file_) mapping_ = MappedArena::of(file_, access);
    if (!mapping_) {
      throw std::runtime_error(
          fmt::format("cannot open the figures of process {}: {}", pid, std::strerror(errno)));
    }
    if (!mapping_->header().tag.is_ours()) {
      std::error_code error;
      throw std::runtime_error(fmt::format(
          "process {} runs under another build of mutrace; use {}", pid,
          std::filesystem::read_symlink(fmt::format("/proc/{}/exe", reporter_), error).native()));
    }
    arena_ = mapping_->bytes;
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
    syscall(SYS_tgkill, reporter_, reporter_, layout::kDoorbell);
    return has_changed;
  }

 private:
  pid_t reporter_;
  Descriptor file_;
  std::shared_ptr<MappedArena> mapping_;
};

}  // namespace mutrace
