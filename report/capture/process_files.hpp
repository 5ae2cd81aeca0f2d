#pragma once

// What /proc says of a process. Everything here copes with its absence.

#include <sched.h>
#include <sys/types.h>

#include <cstdint>
#include <istream>
#include <optional>
#include <string>
#include <vector>

#include "preload/common/layout.hpp"
#include "report/model/loaded_module.hpp"
#include "report/model/run.hpp"

namespace mutrace {

struct ProcessStatus {
  pid_t parent;
  bool is_exiting;
  /// As wait() gives it.
  int exit_status;
  /// To within a clock tick, and never late.
  std::int64_t started_realtime_ns;
};

/// The text of a `stat` file. False if there was none.
class StatFields {
 public:
  explicit StatFields(const std::string& text);

  explicit operator bool() const { return !fields_.empty(); }
  /// By its number in proc(5), from 3 on. Zero if the text ends before that.
  std::int64_t operator[](std::size_t number) const;
  [[nodiscard]] std::size_t last() const { return fields_.size() + 2; }
  [[nodiscard]] bool is_exiting() const;
  [[nodiscard]] bool is_being_killed() const;

 private:
  std::vector<std::string> fields_;
};

std::vector<pid_t> numbers_in(const std::string& directory);
std::string read_process_file(pid_t pid, std::string_view name);

/// What follows `name` and its colon in a `status` file.
std::string status_field(const std::string& status, std::string_view name);
/// One of its sets of capabilities, such as `CapEff`.
std::uint64_t capabilities_in(const std::string& status, std::string_view name);
/// A thread's id in each pid namespace from ours to its own, as a `status` file has them.
std::vector<pid_t> ids_in(const std::string& status);
/// Of a `comm` file.
std::string name_in(const std::string& comm);
std::string name_of_thread(pid_t pid, pid_t tid);

/// The id that a thread has in its own pid namespace. Zero if it has ended.
pid_t own_id_of(pid_t pid, pid_t tid);
/// Zero if there is no such thread.
pid_t process_of_thread(pid_t tid);
/// Ours. glibc has gettid() only from 2.30 on.
pid_t own_thread_id();

/// An id under which /proc shows the process's memory and files. A main thread that has called
/// pthread_exit shows none. Zero if no thread is alive.
pid_t living_thread_of(pid_t pid);

/// Of an open `mem` file, which stays with one image: whether that has exited or been replaced.
bool image_has_ended(int memory);

/// In the /proc of another pid namespace, a process's number is a stranger's.
bool has_own_proc();

/// Of the text of /proc/stat: for how long those CPUs have had nothing to run. Empty if it lists
/// none of them.
std::optional<std::chrono::nanoseconds> idle_time_in(std::istream& statistics,
                                                     const cpu_set_t& cpus);

/// Of our own process.
bool has_seccomp_filter();
void close_all_but(std::initializer_list<int> kept);

std::optional<ProcessStatus> status_of(pid_t pid);
/// Where it is known when the process made its latest exec, that counts as its start.
MapOwner map_owner(pid_t pid, std::int64_t image_started_realtime_ns = 0);

/// Those that are alive, each after its parent. mutrace's own processes are left out.
std::vector<pid_t> descendants_of(pid_t pid);

/// Whether it is a reporter, a keeper or a watcher.
bool is_our_helper(pid_t pid);

/// Of a status as wait() gives it.
Ending ending_for(int status);

/// How and when a process ended that is not our child. `pidfd` may be anything if there is none.
std::pair<Ending, Ticks> end_of(const layout::Process& process, const layout::Handshake& handshake,
                                Ticks now, int pidfd);

/// Whether the process's `descriptor` is still the file that our `copy` is, if we may know.
std::optional<bool> still_has_descriptor(pid_t pid, int descriptor, int copy);

/// Takes the names of threads that are still alive from the kernel.
void refresh_thread_names(Run& run);

}  // namespace mutrace
