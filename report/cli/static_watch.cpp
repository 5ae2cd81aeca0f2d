#include "report/cli/stand_in.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>

#include <filesystem>

#include "report/base/printable.hpp"
#include "report/capture/process_files.hpp"
#include "report/live/attached_process.hpp"
#include "report/reporter/delivery.hpp"
#include "report/symbols/executable.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;
using settings::Id;

class StaticWatch {
 public:
  StaticWatch(pid_t pid, int ending, const settings::Values& settings, Stream& stream)
      : pid_(pid), ending_(ending), settings_(settings), stream_(stream) {}

  void run() {
    for (const auto start = Lane::Clock::now() + Nanoseconds(settings_.number(Id::delay));
         Lane::Clock::now() < start;) {
      if (has_status(20ms))
        return stream_.say(
            "mutrace: the program ended before --delay was over, so nothing was watched\n");
      stream_.follow_users();
    }
    // After an exec of another static program, that has a report too.
    while (watch_image().kind == Ending::Kind::exec) {
      const auto next = read_executable(fmt::format("/proc/{}/exe", pid_));
      if (!next || !next->is_static()) return;
    }
  }

  [[nodiscard]] bool has_status(std::chrono::milliseconds patience) const {
    pollfd status{ending_, POLLIN, 0};
    return poll(&status, 1, static_cast<int>(patience.count())) > 0;
  }

 private:
  Ending watch_image() {
    AttachedProcess process(pid_, settings_);
    std::error_code error;
    Delivery delivery(settings_, process.process(), std::filesystem::current_path(error), stream_,
                      lanes_);
    constexpr std::chrono::hours kForever{1'000'000};
    process.wait(
        settings_.given(Id::duration) ? Nanoseconds(settings_.number(Id::duration)) : kForever,
        [this] {
          stream_.follow_users();
          return false;
        });
    process.settle();
    Snapshot snapshot = process.snapshot();
    snapshot.run_started_ms = delivery.run_started_ms();
    if (settings_.enabled(Id::tree)) {
      snapshot.unwatched_processes.emplace_back(
          "This is the first process alone. attach --tree takes in those of a static program.");
    }
    Ending& ending = snapshot.ending;
    if (int status = 0; ending.kind == Ending::Kind::unknown && has_status(1s) &&
                        read(ending_, &status, sizeof status) == sizeof status)
      ending = ending_for(status);
    const Report profile =
        process.profile_of(std::move(snapshot), settings_, only_shown_by(settings_));
    // A mere launcher leaves the files to what it has started. An exec goes unseen if the next
    // program ends at once.
    const bool has_locked =
        !profile.locks.empty() || std::ranges::any_of(profile.sleeps, [](const Sleep& row) {
          return row.kind != Kind::call;
        });
    const bool is_launcher =
        !has_locked && (profile.ending.kind == Ending::Kind::exec ||
                        (profile.thread_count < 2 && delivery.has_files_from_others()));
    if (!is_launcher) delivery.deliver(profile);
    while (!delivery.has_settled(Lane::Clock::now() + 20ms)) {
    }
    return profile.ending;
  }

  pid_t pid_;
  int ending_;
  const settings::Values& settings_;
  Stream& stream_;
  FileLanes lanes_;
};

}  // namespace

bool wants_static_watch(const settings::Values& settings, std::string_view program) {
  const bool is_chosen =
      !settings.given(Id::only) || position_in(settings.text(Id::only), file_name(program), ',');
  return is_chosen && settings.enabled(Id::sample_rate) && !settings.enabled(Id::paused) &&
         settings.text(Id::reporter) != "none";
}

void watch_static(pid_t pid, int ending, const settings::Values& settings) {
  const int destination =
      settings::descriptor_named_by(settings.text(Id::output)).value_or(STDERR_FILENO);
  Descriptor copy(fcntl(destination, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  close_all_but({copy.get(), ending});
  fill_standard_descriptors();
  Stream stream(std::move(copy), pid, destination);
  StaticWatch watch(pid, ending, settings, stream);
  try {
    watch.run();
  } catch (const std::exception& error) {
    stream.say(watch.has_status(100ms)
                   ? "mutrace: the program ended before it could be watched\n"
                   : fmt::format("mutrace: no report: {}\n", printable(error.what())));
  }
  while (!stream.lane().is_idle(Lane::Clock::now() + 20ms)) {
  }
}

}  // namespace mutrace
