#include "report/model/merging.hpp"

#include <boost/pending/disjoint_sets.hpp>
#include <map>

namespace mutrace {

Time unite(const std::vector<Wall>& walls, const Run& run) {
  const bool has_steps = std::ranges::all_of(
      walls, [](const Wall& wall) { return wall.time == Nanoseconds{} || !wall.waiting.empty(); });
  const Nanoseconds step = has_steps ? run.step : run.runtime;
  Nanoseconds least{};
  Time whole;
  std::map<std::uint32_t, double> busy;
  for (const auto& [time, waiting] : walls) {
    least = std::max(least, time.length());
    whole += time;
    const Series steps = has_steps ? waiting : Series{{0, time}};
    Nanoseconds room{};
    for (const auto& [number, wait] : steps) room += std::min(wait, step);
    for (const auto& [number, wait] : steps) {
      const double share = share_of(std::min(wait, step), step) * share_of(time, room);
      busy[number] += (1 - busy[number]) * std::min(1.0, share);
    }
  }
  Nanoseconds likely{};
  for (const auto& [number, share] : busy) likely += scaled(step, share);
  whole.cap(std::max(least, run.runtime));
  constexpr double kNegligible = 0.005;
  whole.doubt(share_of(less(whole, least), whole) > kNegligible);
  whole.cap(std::max(least, likely));
  return whole;
}

std::vector<std::vector<std::size_t>> sets_by_keys(
    const std::vector<std::size_t>& order, const std::function<Keys(std::size_t)>& keys_of) {
  boost::disjoint_sets_with_storage<> linked(order.size());
  std::unordered_map<std::string, std::size_t> first_with;
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (std::string& key : keys_of(order[i]))
      linked.union_set(i, first_with.try_emplace(std::move(key), i).first->second);
  }
  std::vector<std::vector<std::size_t>> sets(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) sets[linked.find_set(i)].push_back(order[i]);
  std::erase_if(sets, [](const auto& set) { return set.size() < 2; });
  return sets;
}

}  // namespace mutrace
