#include "report/live/find_reporter.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pwd.h>
#include <sys/stat.h>

#include <set>
#include <sstream>
#include <thread>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/base/descriptor.hpp"
#include "report/capture/process_files.hpp"
#include "report/live/admission.hpp"

namespace mutrace {
namespace {

/// The inodes of the files among `maps` that could be an arena.
std::set<std::uint64_t> shared_files_in(const std::string& maps) {
  std::set<std::uint64_t> inodes;
  std::istringstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" rw-s 00000000 ") == std::string::npos) continue;
    std::string skipped;
    std::uint64_t inode = 0;
    std::istringstream(line) >> skipped >> skipped >> skipped >> skipped >> inode;
    inodes.insert(inode);
  }
  return inodes;
}

std::string why_not(pid_t pid, const std::string& maps, const std::vector<RecordingPlace>& places) {
  const std::string status = read_process_file(pid, "status");
  if (status.empty()) return fmt::format("there is no process {}", pid);
  const std::string process = process_text(pid);
  const auto owner =
      static_cast<uid_t>(std::strtol(status_field(status, "Uid").c_str(), nullptr, 10));
  if (maps.empty() && owner != geteuid() && geteuid() != 0) {
    const passwd* const user = getpwuid(owner);
    return fmt::format("{} belongs to another user, {}; only that user and root may watch it",
                       process, user != nullptr ? user->pw_name : std::to_string(owner));
  }
  if (status.find("\nState:\tZ") != std::string::npos && maps.empty())
    return process + " has ended";
  if (maps.find("/memfd:mutrace ") != std::string::npos)
    return process + " is profiled, but its reporter has died or is another user's";

  std::set<pid_t> children;
  for (const RecordingPlace& place : places) {
    const auto child = status_of(place.program);
    if (child && child->parent == pid) children.insert(place.program);
  }
  const std::string hint =
      children.empty() ? ""
                       : fmt::format(". Its children that can be watched, together with --tree: {}",
                                     fmt::join(children, ", "));
  if (maps.find("/libmutrace") == std::string::npos) {
    return fmt::format(
        "{} is not profiled; watch it as it is with mutrace attach {}, or start it with mutrace or "
        "LD_PRELOAD=libmutrace.so{}",
        process, pid, hint);
  }
  return fmt::format(
      "{} has the library, but no reporter to watch it through. It gets one with its second thread "
      "or its first wait, unless --only or --reporter rule that out. mutrace attach {} needs "
      "none{}",
      process, pid, hint);
}

}  // namespace

std::optional<RecordingPlace> recording_among(const std::vector<RecordingPlace>& places,
                                              pid_t pid) {
  const std::string maps = read_process_file(living_thread_of(pid), "maps");
  const std::set<std::uint64_t> files = shared_files_in(maps);
  const pid_t own_id = own_id_of(pid, pid);
  for (const RecordingPlace& place : places) {
    // Each namespace has its own ids, and each file system its own inodes.
    if (maps.empty() ? place.program == pid && status_of(pid)
                     : files.contains(place.inode) && (own_id == 0 || place.program == own_id))
      return place;
  }
  return std::nullopt;
}

RecordingPlace find_recording(pid_t pid) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    const auto status = status_of(pid);
    const std::vector<RecordingPlace> places = find_recordings();
    if (const auto place = recording_among(places, pid)) return *place;
    // A script may ask on the line after the one that started the program.
    constexpr std::int64_t kStartingNs = 2'000'000'000;
    if (!status || read_nanoseconds(CLOCK_REALTIME) - status->started_realtime_ns > kStartingNs) {
      throw NoRecording(why_not(pid, read_process_file(living_thread_of(pid), "maps"), places));
    }
  }
}

}  // namespace mutrace
