#include "report/capture/cgroups.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <map>

#include "preload/common/text.hpp"

namespace mutrace {
namespace {

/// No limit is written as "max" in version 2, and as -1 in version 1.
std::optional<double> quota_in(const std::filesystem::path& cgroup, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(cgroup / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::map<std::filesystem::path, double> quotas_of(std::string_view membership,
                                                  const std::filesystem::path& root) {
  std::map<std::filesystem::path, double> quotas;
  while (!membership.empty()) {
    std::string_view line = take_until(membership, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (!controllers.empty() && !position_in(controllers, "cpu", ',')) continue;
    // A container may have its own cgroup mounted as the root, and the rest of the path missing.
    std::filesystem::path cgroup = root / controllers;
    for (const std::filesystem::path& step : std::filesystem::path(line)) {
      if (step != "/") cgroup /= step;
      if (const auto quota = quota_in(cgroup, controllers.empty())) quotas[cgroup] = *quota;
    }
  }
  return quotas;
}

}  // namespace

std::optional<double> cpu_quota(std::string_view membership, const std::filesystem::path& root) {
  std::optional<double> least;
  for (const auto& [cgroup, quota] : quotas_of(membership, root))
    least = std::min(quota, least.value_or(quota));
  return least;
}

Throttling::Throttling(std::string_view membership, const std::filesystem::path& root) {
  for (const auto& [cgroup, quota] : quotas_of(membership, root))
    counters_.emplace_back(open((cgroup / "cpu.stat").c_str(), O_RDONLY | O_CLOEXEC));
}

std::chrono::nanoseconds Throttling::so_far() const {
  std::uint64_t total = 0;
  for (const Descriptor& counter : counters_) {
    std::array<char, 1024> buffer;
    const ssize_t size = pread(counter.get(), buffer.data(), buffer.size(), 0);
    for (std::string_view text(buffer.data(), std::max<ssize_t>(size, 0)); !text.empty();) {
      std::string_view value = take_until(text, '\n');
      const std::string_view key = take_until(value, ' ');
      std::uint64_t count = 0;
      std::from_chars(value.data(), value.data() + value.size(), count);
      total += key == "throttled_time" ? count : key == "throttled_usec" ? count * 1000 : 0;
    }
  }
  return std::chrono::nanoseconds(total);
}

}  // namespace mutrace
