#pragma once

// The CPU quotas of a process's cgroups and their ancestors, in either version. `membership` is the
// text of /proc/PID/cgroup, and `root` is where cgroups are mounted.

#include <chrono>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "report/base/descriptor.hpp"

namespace mutrace {

inline constexpr const char* kCgroupRoot = "/sys/fs/cgroup";

/// The tightest, in CPUs.
std::optional<double> cpu_quota(std::string_view membership,
                                const std::filesystem::path& root = kCgroupRoot);

class Throttling {
 public:
  explicit Throttling(std::string_view membership = {},
                      const std::filesystem::path& root = kCgroupRoot);

  /// How long the quotas have kept threads off CPUs, summed over those. The kernel adds each spell
  /// when it ends.
  [[nodiscard]] std::chrono::nanoseconds so_far() const;

 private:
  std::vector<Descriptor> counters_;
};

}  // namespace mutrace
