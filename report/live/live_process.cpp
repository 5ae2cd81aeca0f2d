#include "report/live/live_process.hpp"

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

#include "report/analysis/build_profile.hpp"
#include "report/capture/process_files.hpp"
#include "report/live/find_reporter.hpp"

namespace mutrace {

LiveProcess::LiveProcess(pid_t pid, Access access)
    : pid_(pid), pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))), files_(pid) {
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

LiveProcess::~LiveProcess() { munmap(arena_.data(), arena_.size()); }

bool LiveProcess::has_ended() const {
  return header().handshake.ending == layout::Ending::exited ||
         flock(file_.get(), LOCK_SH | LOCK_NB) == 0;
}

void LiveProcess::wait(Nanoseconds length, const std::function<bool()>& is_enough) const {
  constexpr std::int64_t kSliceNs = 20'000'000;
  const std::int64_t end =
      read_nanoseconds(CLOCK_MONOTONIC) + static_cast<std::int64_t>(length.count());
  for (std::int64_t left = 0;
       !has_ended() && (left = end - read_nanoseconds(CLOCK_MONOTONIC)) > 0;) {
    if (is_enough && is_enough()) return;
    const timespec slice{0, std::min(left, kSliceNs)};
    nanosleep(&slice, nullptr);
  }
}

bool LiveProcess::set_paused(bool is_paused) {
  layout::Window& window = header().window;
  const Ticks now = read_clock(header().process.clock);
  const bool has_changed = is_paused ? window.pause(now) : window.resume(now);
  if (!is_paused) window.start_duration(read_nanoseconds(CLOCK_MONOTONIC));
  // The reporter beats slowly in a pause.
  syscall(SYS_futex, &header().handshake.stage, FUTEX_WAKE, INT32_MAX);
  return has_changed;
}

Snapshot LiveProcess::snapshot(Reading* latest) {
  layout::Process process = header().process;
  process.pid = pid_;  // Its own may be of another namespace.
  const Ticks now = read_clock(process.clock);
  if (!end_ && has_ended()) end_ = end_of(process, header().handshake, now, pidfd_.get());
  Snapshot snapshot =
      take_snapshot(arena_, {end_ ? end_->second : now, ClockReading::take(process.clock)}, latest);
  snapshot.profile.pid = pid_;
  snapshot.profile.ending = end_ ? end_->first : Ending{Ending::Kind::running, 0};
  if (!end_) refresh_thread_names(snapshot.profile);
  return snapshot;
}

Profile LiveProcess::profile_of(Snapshot snapshot, settings::Values settings,
                                std::optional<Defaults> only_for, Progress* progress) {
  using settings::Id;
  for (std::string_view rest = environment_; !rest.empty();) {
    std::string_view entry = take_until(rest, '\0');
    const std::string_view name = take_until(entry, '=');
    for (const Id id : {Id::wrappers, Id::as_lock, Id::debug_dir, Id::track_rt}) {
      if (name == settings::describe(id).variable && !settings.given(id)) settings.set(id, entry);
    }
  }
  progress_ = progress;
  if (!symbolizer_) {
    SymbolOptions options = symbol_options(settings, only_for);
    options.on_module = [this](const std::string& path) {
      if (progress_ != nullptr) progress_->set_module(path);
    };
    symbolizer_.emplace(snapshot.directory, files_, std::move(options));
  }
  return build_profile(std::move(snapshot), *symbolizer_, settings, only_for);
}

}  // namespace mutrace
