#include "report/reporter/delivery.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "report/base/printable.hpp"
#include "report/base/variable.hpp"
#include "report/capture/process_files.hpp"
#include "report/output/progress.hpp"
#include "report/output/write.hpp"

namespace mutrace {
namespace {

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

/// Returns where, or nothing.
std::string save_privately(const Profile& profile, const Format& format, std::string_view report) {
  constexpr std::size_t kLongestName = 64;
  std::string name = profile.program.substr(0, kLongestName);
  std::ranges::replace_if(
      name, [](char c) { return c <= ' ' || c == '/' || c == '\x7f'; }, '_');
  for (const std::string& directory : {variable("TMPDIR"), std::string("/tmp")}) {
    if (directory.empty()) continue;
    try {
      return NewFile(directory, fmt::format("mutrace.{}.{}.", name, profile.pid),
                     fmt::format(".{}", format.extension), report)
          .keep();
    } catch (const std::system_error&) {
      continue;
    }
  }
  return "";
}

std::string where_instead(const Profile& profile, const Format& format, std::string_view report) {
  const std::string path = save_privately(profile, format, report);
  return path.empty() ? "It could not be kept elsewhere either.\n"
                      : fmt::format("It is in {}\n", printable(path));
}

/// Returns the start of a message if it fails.
std::string try_to_write(RunFile& output, const Profile& profile, const Format& format,
                         std::string_view report) {
  try {
    output.write(report, profile.ending.kind == Ending::Kind::exec, format.names_process);
    return "";
  } catch (const std::system_error& error) {
    return fmt::format("mutrace: cannot write {}: {}. ", printable(output.path().native()),
                       error.code().message());
  }
}

}  // namespace

Delivery::Delivery(const settings::Values& settings, const layout::Process& process,
                   const std::string& directory, Descriptor stream)
    : settings_(settings),
      pid_(process.pid),
      programs_descriptor_(process.destination),
      stream_(std::move(stream)) {
  struct stat status {};
  has_reader_ =
      fstat(stream_.get(), &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
  const std::string_view output = settings.text(settings::Id::output);
  if (!output.empty() && !settings::descriptor_named_by(output))
    output_.emplace(settings, settings::Id::output, directory, process);
  for (const auto& [id, format] :
       {std::pair{settings::Id::save, "json"}, {settings::Id::timeline, "timeline"}}) {
    if (settings.given(id))
      copies_.emplace_back(RunFile(settings, id, directory, process), &format_named(format));
    if (settings.given(id) && id == settings::Id::timeline) timeline_ = copies_.back().first.path();
  }
}

void Delivery::follow_program() {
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

bool Delivery::wants_colour() const { return !output_ && mutrace::wants_colour(stream_.get()); }

std::string Delivery::write_copies(const Profile& profile) {
  std::string messages;
  for (auto& [file, format] : copies_) {
    const std::string copy = format->render(profile, {settings_});
    const std::string failure = try_to_write(file, profile, *format, copy);
    if (!failure.empty()) messages += failure + where_instead(profile, *format, copy);
  }
  return messages;
}

void Delivery::deliver_files(const Profile& profile) {
  const Format& format = format_named(settings_.text(settings::Id::format));
  const std::string failure =
      output_ ? try_to_write(*output_, profile, format, format.render(profile, {settings_})) : "";
  say(write_copies(profile) + (failure.empty() ? "" : failure + "It is tried again at the end.\n"));
}

void Delivery::deliver_spike(const Profile& profile) {
  constexpr std::uint64_t kMostFiles = 10;
  const Format& format = format_named("timeline");
  const std::string trace = format.render(profile, {settings_});
  std::filesystem::path path =
      timeline_.empty()
          ? fmt::format("{}/mutrace.json", variable("TMPDIR").empty() ? "/tmp" : variable("TMPDIR"))
          : timeline_.native();
  path.replace_filename(fmt::format("{}.spike-{}-{}{}", path.stem().native(), pid_,
                                    spikes_++ % kMostFiles + 1, path.extension().native()));
  std::string outcome = "the timeline is in " + path.native();
  try {
    NewFile(path.parent_path(), ".mutrace.", "", trace).rename_to(path);
  } catch (const std::system_error& error) {
    outcome = fmt::format("cannot write {}: {}", path.native(), error.code().message());
  }
  // A stream that is to have a profile must get nothing else.
  if (!output_ && format_named(settings_.text(settings::Id::format)).extension != "txt") return;
  say(fmt::format("mutrace: a wait passed {}; {}\n", settings_.text(settings::Id::timeline_trigger),
                  printable(outcome)));
}

void Delivery::deliver(const Profile& profile, const Format& format, std::string_view report,
                       const std::function<void()>& on_stall) {
  // The files come first, so that they are there for whoever has seen the report.
  std::string messages = write_copies(profile);
  const std::string failure = output_ ? try_to_write(*output_, profile, format, report) : "";
  if (output_ && failure.empty()) {
    report = {};
  } else if (format.is_binary && (output_ || isatty(stream_.get()) != 0)) {
    messages +=
        (output_ ? failure : fmt::format("mutrace: {} is not for a terminal. ", format.name)) +
        where_instead(profile, format, report);
    report = {};
  } else if (output_) {
    messages += failure + "The report follows.\n";
  }
  if (!say(messages.append(report), on_stall) && !report.empty())
    save_privately(profile, format, report);
}

bool Delivery::say(std::string_view text, const std::function<void()>& on_stall) {
  if (text.empty()) return true;
  try {
    take_turn(stream_.get(), F_WRLCK);
    write_all(stream_.get(), text, on_stall);
    take_turn(stream_.get(), F_UNLCK);
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace mutrace
