#include "report/names/order_cycles.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

namespace mutrace {
namespace {

using Doubt = LockOrder::Doubt;
using Step = OrderCycle::Step;
using Steps = std::vector<Step>;
using Member = SeenNesting::Lock;
using Node = std::pair<std::uint64_t, std::uint32_t>;

bool are_readers(const Member& a, const Member& b) {
  return a.mode == Mode::shared && b.mode == Mode::shared;
}

/// Gives each step a thread of its own, such that `fits` holds for any two.
bool cast(Steps& steps, std::vector<const layout::Nesting::Witness*>& chosen, const auto& fits,
          int& tries) {
  if (chosen.size() == steps.size()) return true;
  Step& step = steps[chosen.size()];
  for (const layout::Nesting::Witness& witness : step.nesting->witnesses) {
    const auto goes_with = [&](const auto* other) {
      return other->serial.load() != witness.serial.load() && fits(*other, witness);
    };
    if (--tries < 0 || !std::ranges::all_of(chosen, goes_with)) continue;
    chosen.push_back(&witness);
    if (cast(steps, chosen, fits, tries)) {
      step.tid = witness.tid;
      return true;
    }
    chosen.pop_back();
  }
  return false;
}

Doubt doubt_of_threads(Steps& steps) {
  const auto has_cast = [&](const auto& fits) {
    std::vector<const layout::Nesting::Witness*> chosen;
    int tries = 1000;
    return cast(steps, chosen, fits, tries);
  };
  if (has_cast([](auto& a, auto& b) { return !a.comes_before(b) && !b.comes_before(a); }))
    return Doubt::none;
  return has_cast([](auto&, auto&) { return true; }) ? Doubt::not_at_once : Doubt::one_thread;
}

/// The locks are its nodes: each instance, or each family.
class Graph {
 public:
  Graph(std::span<const SeenNesting> nestings, bool is_of_families)
      : is_of_families_(is_of_families) {
    std::set<std::vector<Node>> known;
    for (const SeenNesting& nesting : nestings) {
      for (const Member& held : nesting.held) {
        const Node from = node_of(held);
        const Node to = node_of(nesting.taken);
        if (!held.group || from == to) continue;
        directions_[{from, to}] |= held.address < nesting.taken.address ? 1 : 2;
        std::vector<Node> all{from, to, {position(held.mode), position(nesting.taken.mode)}};
        for (const Member& other : nesting.held) all.push_back(node_of(other));
        if (!is_of_families || known.insert(all).second)
          edges_[from][to].push_back({&nesting, &held, nesting.witnesses[0].tid});
      }
    }
    trim();
  }

  /// Each pair of edges that lead back, and for any other edge a shortest way.
  void find(const std::function<void(OrderCycle)>& found) {
    std::set<std::pair<std::uint32_t, std::uint32_t>> settled;
    const auto classes_of = [](const Step& step) {
      return std::pair(step.held->family, step.nesting->taken.family);
    };
    const auto offer = [&](Steps steps) {
      const std::optional<Doubt> doubt = steps.empty() ? std::nullopt : judge(steps);
      for (const Step& step : doubt == Doubt::none ? steps : Steps())
        settled.insert(classes_of(step));
      if (doubt) found({std::move(steps), *doubt});
    };
    for_each_edge([&](Node from, Node to, const Step& step) {
      const auto back = edges_.at(to).find(from);
      if (to < from || back == edges_.at(to).end()) return;
      for (const Step& other : back->second) {
        if (--budget_ > 0) offer({step, other});
      }
    });
    budget_ = kBudget;
    // A few instances of each class first, so that no large class uses up the time.
    std::map<std::pair<std::uint32_t, std::uint32_t>, int> searches;
    constexpr int kMostSearches = 64;
    for_each_edge([&](Node from, Node to, const Step& step) {
      if (!settled.contains(classes_of(step)) && ++searches[classes_of(step)] <= kMostSearches)
        offer(way_back(from, to, step));
    });
  }

 private:
  static constexpr std::int64_t kBudget = 500'000;

  [[nodiscard]] Node node_of(const Member& lock) const {
    return is_of_families_ && lock.group ? Node{0, lock.family}
                                         : Node{lock.address, lock.generation};
  }

  void for_each_edge(const auto& visit) const {
    for (const auto& [from, targets] : edges_) {
      for (const auto& [to, steps] : targets) {
        for (const Step& step : steps) visit(from, to, step);
      }
    }
  }

  /// Drops what leads into no cycle, which is as a rule all.
  void trim() {
    std::map<Node, std::vector<Node>> sources;
    for (const auto& [from, targets] : edges_) {
      for (const auto& [to, steps] : targets) sources[to].push_back(from);
    }
    std::vector<Node> ends;
    for (const auto& [node, from] : sources) {
      if (!edges_.contains(node)) ends.push_back(node);
    }
    while (!ends.empty()) {
      const Node end = ends.back();
      ends.pop_back();
      edges_.erase(end);
      for (const Node& from : sources[end]) {
        if (edges_.at(from).erase(end) != 0 && edges_.at(from).empty()) ends.push_back(from);
      }
    }
  }

  /// The lock that both hold, so that they cannot be there at once. A variable if there is one.
  [[nodiscard]] const Member* guard_of(const Step& a, const Step& b) const {
    const Member* guard = nullptr;
    for (const Member& first : a.nesting->held) {
      for (const Member& second : b.nesting->held) {
        if (node_of(first) == node_of(second) && !are_readers(first, second) &&
            (guard == nullptr || first.is_static || &first == a.held || &second == b.held))
          guard = &first;
      }
    }
    return guard;
  }

  static bool can_block(const Step& waiting, const Step& holding) {
    return !are_readers(waiting.nesting->taken, *holding.held) || holding.held->prefers_writers;
  }

  /// Empty if there is none.
  Steps way_back(Node goal, Node start, const Step& first) {
    struct Visit {
      Node node;
      const Step* step;
      std::size_t before;
    };
    std::vector<Visit> visits{{start, &first, SIZE_MAX}};
    std::set<Node> reached{start};
    for (std::size_t at = 0; at < visits.size() && budget_ > 0; ++at) {
      Steps way;
      for (std::size_t i = at; i != SIZE_MAX; i = visits[i].before) way.push_back(*visits[i].step);
      std::ranges::reverse(way);
      for (const auto& [to, steps] : edges_.at(visits[at].node)) {
        budget_ -= std::ssize(way);
        if (reached.contains(to) || (to == goal && at == 0)) continue;
        const auto next = std::ranges::find_if(steps, [&, to = to](const Step& step) {
          return can_block(way.back(), step) && (to != goal || can_block(step, first)) &&
                 std::ranges::none_of(way, [&](auto& each) { return guard_of(each, step); });
        });
        if (next == steps.end()) continue;
        if (to == goal) return way.push_back(*next), way;
        reached.insert(to);
        visits.push_back({to, &*next, at});
      }
    }
    return {};
  }

  /// Empty if it is no danger.
  std::optional<Doubt> judge(Steps& steps) const {
    Doubt doubt = Doubt::none;
    int directions = 0;
    bool has_variable = false;
    bool has_guard = false;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      const Step& next = steps[(i + 1) % steps.size()];
      if (!can_block(step, next)) return std::nullopt;
      if (are_readers(step.nesting->taken, *next.held)) doubt = std::max(doubt, Doubt::readers);
      if (is_of_families_ || step.held->may_be_several) doubt = Doubt::other_instances;
      directions |= directions_.at({node_of(*step.held), node_of(step.nesting->taken)});
      has_variable = has_variable || step.held->is_static;
      for (const Step& other : std::span(steps).first(i)) {
        const Member* const guard = guard_of(step, other);
        if (guard != nullptr && (guard->is_static || is_of_families_)) return std::nullopt;
        has_guard = has_guard || guard != nullptr;
      }
    }
    // Locks that are always taken in the order of their addresses.
    if (is_of_families_) return directions == 3 ? std::optional(doubt) : std::nullopt;
    const Doubt of_threads = doubt_of_threads(steps);
    // A lone thread has used one guard, such as its connection's. Another thread would have its
    // own, but the same variable.
    if (has_guard && !(has_variable && of_threads == Doubt::one_thread)) return std::nullopt;
    return std::max(doubt, of_threads);
  }

  bool is_of_families_;
  std::map<Node, std::map<Node, Steps>> edges_;
  /// A bit for edges to higher addresses, and one for those to lower ones.
  std::map<std::pair<Node, Node>, int> directions_;
  std::int64_t budget_ = kBudget;
};

}  // namespace

std::vector<OrderCycle> find_order_cycles(std::span<const SeenNesting> nestings) {
  using Key = std::set<std::uint32_t>;
  const auto keys_of = [](const OrderCycle& cycle) {
    std::pair<Key, Key> keys;
    for (const Step& step : cycle.steps) {
      keys.first.insert(step.held->group.granules);
      keys.second.insert(step.nesting->taken.stack.granules);
    }
    return keys;
  };
  const auto rank = [](const OrderCycle& cycle) {
    return std::pair(cycle.doubt, cycle.steps.size());
  };
  std::map<std::pair<Key, Key>, OrderCycle> best;
  for (const bool is_of_families : {false, true}) {
    Graph(nestings, is_of_families).find([&](OrderCycle cycle) {
      const auto [known, is_new] = best.try_emplace(keys_of(cycle), cycle);
      if (rank(cycle) < rank(known->second)) known->second = std::move(cycle);
    });
  }
  std::vector<OrderCycle> cycles;
  cycles.reserve(best.size());
  for (auto& [keys, cycle] : best) cycles.push_back(std::move(cycle));
  std::ranges::stable_sort(cycles, {}, rank);
  constexpr std::size_t kMostCycles = 256;
  std::set<Key> told;
  std::vector<OrderCycle> kept;
  for (OrderCycle& cycle : cycles) {
    const auto [groups, stacks] = keys_of(cycle);
    const bool has_new_groups = told.insert(groups).second;
    if (told.insert(stacks).second && has_new_groups && kept.size() < kMostCycles)
      kept.push_back(std::move(cycle));
  }
  return kept;
}

}  // namespace mutrace
