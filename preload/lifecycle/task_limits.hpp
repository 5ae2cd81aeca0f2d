#pragma once

// A reporter's threads count against the program's limits on tasks. Nobody knows how many more the
// program will want, so we take ours only while there are plenty.

namespace mutrace {

/// Of those that must be free. A reporter needs about a fifth of them.
inline constexpr int kSpareTasks = 40;

/// By the pids.max of our cgroup, and of those above it.
bool has_cgroup_tasks_to_spare(int wanted);

}  // namespace mutrace
