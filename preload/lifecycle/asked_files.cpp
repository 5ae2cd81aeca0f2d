#include "preload/lifecycle/asked_files.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "preload/base/proc_files.hpp"
#include "preload/common/outdated.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/state/process.hpp"

namespace mutrace {
namespace {

using settings::Id;

constinit TextBuffer<PATH_MAX> path;

bool is_asked_for(Id id) {
  return image.settings.given(id) && !settings::descriptor_named_by(image.settings.text(id));
}

const char* path_of(std::string_view file) {
  path.resize(0);
  if (!file.starts_with('/')) path << image.directory.view() << "/";
  return (path << file).data();
}

/// By a process that this one started.
bool was_written(std::string_view file) {
  struct stat status {};
  return sys::call(SYS_newfstatat, AT_FDCWD, path_of(file), &status, 0) == 0 &&
         nanoseconds_in(status.st_mtim) >= image.started_realtime_ns;
}

/// A shell becomes its last command, which then seems to begin a run.
bool may_be_of_this_run(const char* file) {
  rusage children{};
  std::int32_t root = 0;
  return sys::call(SYS_getrusage, RUSAGE_CHILDREN, &children) == 0 && children.ru_minflt != 0 &&
         (sys::call(SYS_getxattr, file, kRunAttribute, &root, sizeof root) != sizeof root ||
          root == image.pid);
}

bool is_first_to_be_asked_for(Id id) {
  return is_asked_for(id) && !(environment_has(image.parent, "libmutrace") &&
                               environment_has(image.parent, settings::describe(id).variable));
}

bool has_report_of_this_run(Id id) {
  if (!is_asked_for(id)) return false;
  const char* const file = path_of(image.settings.text(id));
  std::int32_t root = 0;
  struct stat status {};
  struct stat process {};
  TextBuffer<32> directory;
  // The directory of a process is never older than the process.
  return sys::call(SYS_getxattr, file, kRunAttribute, &root, sizeof root) == sizeof root &&
         root != image.pid && sys::call(SYS_newfstatat, AT_FDCWD, file, &status, 0) == 0 &&
         sys::call(SYS_newfstatat, AT_FDCWD, (directory << "/proc/").number(root).data(), &process,
                   0) == 0 &&
         nanoseconds_in(status.st_mtim) > nanoseconds_in(process.st_mtim);
}

}  // namespace

bool are_files_answered_by_others() {
  const auto is_given = [](Id id) { return image.settings.given(id); };
  return image.tree_root == 0 && !image.answers_for_files &&
         !image.settings.needs_reporter_throughout() &&
         std::ranges::any_of(settings::kFiles, is_given) &&
         std::ranges::all_of(settings::kFiles,
                             [&](Id id) { return !is_given(id) || has_report_of_this_run(id); });
}

bool is_first_to_be_asked_for_files() {
  return std::ranges::any_of(settings::kFiles, is_first_to_be_asked_for);
}

void outdate_earlier_profiles() {
  // Our own command may be about to read one.
  if (image.name.view() == layout::kReporterName) return;
  for (const Id id : kProfileFiles) {
    if (!names_profile(image.settings, id)) continue;
    const char* const file = path_of(image.settings.text(id));
    struct stat status {};
    if (sys::call(SYS_newfstatat, AT_FDCWD, file, &status, 0) == 0 && S_ISREG(status.st_mode) &&
        is_first_to_be_asked_for(id) && !may_be_of_this_run(file))
      sys::call(SYS_utimensat, AT_FDCWD, file, kOutdatedTimes.data(), 0);
  }
}

void explain_unwritten_files() {
  if (!image.answers_for_files || sys::process_id() != image.pid || image.tree_root != 0) return;
  static TextBuffer<2 * PATH_MAX> line;
  (line.resize(0) << "mutrace: ").printable(image.name.view()) << " (pid ";
  line.number(image.pid) << (image.is_profiled ? ") took no lock" : ") is not in MUTRACE_ONLY");
  std::string_view link = ", so it has no report for ";
  for (const Id id : settings::kFiles) {
    if (!is_asked_for(id) || was_written(image.settings.text(id))) continue;
    (line << std::exchange(link, " or ")).printable(image.settings.text(id));
  }
  if (link == " or ") say((line << "\n").view());
}

}  // namespace mutrace
