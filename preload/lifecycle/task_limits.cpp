#include "preload/lifecycle/task_limits.hpp"

#include "preload/base/proc_files.hpp"
#include "preload/base/text_buffer.hpp"

namespace mutrace {

bool has_cgroup_tasks_to_spare(int wanted) {
  // One launch at a time uses it.
  static TextBuffer<512> path;
  const auto read = [&](std::string_view hierarchy, std::string_view group, const char* file) {
    path.resize(0) << "/sys/fs/cgroup" << hierarchy << group << file;
    std::array<char, 24> buffer{};
    return number_in(read_start_of(path.data(), buffer));
  };
  bool is_near = false;
  for_each_line("/proc/self/cgroup", [&](std::string_view group) {
    take_until(group, ':');
    const std::string_view controllers = take_until(group, ':');
    if (!controllers.empty() && controllers != "pids") return false;
    const std::string_view hierarchy = controllers.empty() ? "" : "/pids";
    for (;; group.remove_suffix(file_name(group).size() + 1)) {
      const std::uint64_t most = read(hierarchy, group, "/pids.max");
      is_near = most != 0 && read(hierarchy, group, "/pids.current") + wanted > most;
      if (is_near || !group.starts_with('/')) return is_near;
    }
  });
  return !is_near;
}

}  // namespace mutrace
