#include "report/analysis/wall_time.hpp"

#include <algorithm>

#include "report/model/adding.hpp"

namespace mutrace {

Wall unite(const std::vector<Wall>& parts, const Profile& profile) {
  const bool has_steps = std::ranges::all_of(
      parts, [](const Wall& part) { return part.time == Nanoseconds{} || !part.waiting.empty(); });
  const Nanoseconds step = has_steps ? profile.step : profile.runtime;
  Wall whole;
  Nanoseconds least{};
  Nanoseconds most{};
  std::map<std::uint32_t, double> busy;
  for (const Wall& part : parts) {
    add(whole.waiting, part.waiting);
    whole.is_estimated |= part.is_estimated;
    least = std::max(least, part.time);
    most += part.time;
    const Series steps = has_steps ? part.waiting : Series{{0, part.time}};
    Nanoseconds room{};
    for (const auto& [number, wait] : steps) room += std::min(wait, step);
    for (const auto& [number, wait] : steps) {
      const double share = share_of(std::min(wait, step), step) * share_of(part.time, room);
      busy[number] += (1 - busy[number]) * std::min(1.0, share);
    }
  }
  for (const auto& [number, share] : busy) whole.time += scaled(step, share);
  most = std::max(least, std::min(most, profile.runtime));
  whole.time = std::clamp(whole.time, least, most);
  constexpr double kNegligible = 0.005;
  whole.is_estimated |= share_of(most - least, most) > kNegligible;
  return whole;
}

}  // namespace mutrace
