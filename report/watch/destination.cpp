#include "report/watch/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "report/render/words.hpp"
#include "report/watch/files.hpp"
#include "report/watch/process_files.hpp"

namespace mutrace {
namespace {

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// The reporters of a run share one stream, and take turns at it. A POSIX lock is the kind that
/// belongs to a process and not to the open file.
void take_turn(int stream, short type) {
  struct flock last_byte {
    .l_type = type, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1
  };
  constexpr int kAttempts = 2000;
  for (int i = 0; i < kAttempts && fcntl(stream, F_SETLK, &last_byte) != 0 &&
                  (errno == EAGAIN || errno == EACCES);
       ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

/// A program that has changed its user hides its descriptors from us. So we let go of the pipe for
/// an instant, see whether that was its end, and if not take it up again.
Descriptor unless_last_writer(Descriptor pipe) {
  const auto reopen = [](const Descriptor& file, int mode) {
    return Descriptor(
        open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), mode | O_NONBLOCK | O_CLOEXEC));
  };
  const Descriptor reader = reopen(pipe, O_RDONLY);
  if (!reader || !reopen(reader, O_WRONLY)) return pipe;
  pipe = {};
  pollfd state{reader.get(), 0, 0};
  return poll(&state, 1, 0) == 1 ? Descriptor() : reopen(reader, O_WRONLY);
}

void save_privately(const Profile& profile, const Format& format, std::string_view report) {
  constexpr std::size_t kLongestName = 64;
  std::string name = profile.program.substr(0, kLongestName);
  std::ranges::replace_if(
      name, [](char c) { return c <= ' ' || c == '/' || c == '\x7f'; }, '_');
  for (const std::string_view directory : {variable("TMPDIR"), std::string_view("/tmp")}) {
    if (directory.empty()) continue;
    try {
      NewFile(directory, fmt::format("mutrace.{}.{}.", name, profile.pid),
              fmt::format(".{}", format.extension), report)
          .keep();
      return;
    } catch (const std::system_error&) {
      continue;  // There is no one left to tell.
    }
  }
}

}  // namespace

Destination::Destination(const settings::Values& settings, const layout::Process& process,
                         const std::string& directory, Descriptor stream)
    : pid_(process.pid), programs_descriptor_(process.destination), stream_(std::move(stream)) {
  struct stat status {};
  has_reader_ =
      fstat(stream_.get(), &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
  const std::string_view output = settings.text(settings::Id::output);
  if (!output.empty() && !settings::descriptor_named_by(output))
    output_.emplace(output, directory, process);
}

void Destination::follow_program() {
  // A program that closes stderr on its way out is given time to finish.
  constexpr std::chrono::milliseconds kGrace{700};
  if (!stream_ || !has_reader_) return;
  const auto now = std::chrono::steady_clock::now();
  const std::optional<bool> has_it =
      still_has_descriptor(pid_, programs_descriptor_, stream_.get());
  if (has_it == true) {
    moved_on_.reset();
  } else if (!moved_on_) {
    moved_on_ = now;
  } else if (now - *moved_on_ > kGrace) {
    stream_ = has_it.has_value() ? Descriptor() : unless_last_writer(std::move(stream_));
    moved_on_.reset();
  }
}

bool Destination::wants_colour() const {
  return !output_ && isatty(stream_.get()) != 0 && variable("NO_COLOR").empty() &&
         variable("TERM") != "dumb";
}

void Destination::deliver(const Profile& profile, const Format& format, std::string_view report,
                          const std::function<void()>& on_stall) {
  std::string reason;
  if (output_) {
    try {
      output_->write(report, profile.ending.kind == Ending::Kind::exec);
      return;
    } catch (const std::system_error& error) {
      reason = fmt::format("mutrace: cannot write {}: {}. The report follows.\n",
                           printable(output_->path().native()), error.code().message());
    }
  }
  try {
    take_turn(stream_.get(), F_WRLCK);
    write_all(stream_.get(), reason.append(report), on_stall);
    take_turn(stream_.get(), F_UNLCK);
  } catch (const std::system_error&) {
    save_privately(profile, format, report);
  }
}

}  // namespace mutrace
