#include "preload/lifecycle/asked_files.hpp"

#include <algorithm>
#include <utility>

#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/proc_files.hpp"
#include "preload/state/process.hpp"

namespace mutrace {
namespace {

using settings::Id;

constinit TextBuffer<PATH_MAX> path;

bool is_asked_for(Id id) {
  return image.settings.given(id) && !settings::descriptor_named_by(image.settings.text(id));
}

/// By a process that this one started.
bool was_written(std::string_view file) {
  path.resize(0);
  if (!file.starts_with('/')) path << image.directory.view() << "/";
  struct stat status {};
  return sys::call(SYS_newfstatat, AT_FDCWD, (path << file).data(), &status, 0) == 0 &&
         nanoseconds_in(status.st_mtim) >= image.started_realtime_ns;
}

}  // namespace

bool is_first_to_be_asked_for_files() {
  return std::ranges::any_of(settings::kFiles, [](Id id) {
    return is_asked_for(id) && !(environment_has(image.parent, "libmutrace") &&
                                 environment_has(image.parent, settings::describe(id).variable));
  });
}

void explain_unwritten_files() {
  if (!image.answers_for_files || sys::process_id() != image.pid) return;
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
