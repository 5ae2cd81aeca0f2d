#include "report/compare/matching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

/// What is left of a lock in another run.
struct Likeness {
  LockId id;
  const LockRow* lock;
  /// It has a name that a rebuild keeps, which `program+0x4040` is not.
  bool is_named = false;
  /// Of its origin, innermost first; and the lines or offsets, which keep their order.
  std::vector<std::string> functions = {};
  std::vector<std::uint64_t> lines = {};
  /// Nothing that the other run has too says where it is from.
  bool is_nameless = false;
  /// The functions with a real part in its waiting, and the one that first used it.
  std::set<std::string> users = {};
  /// Offsets in builds that both runs have: its place or the whole stacks of its inits; and the
  /// innermost calls that initialize it, or failing those take it.
  std::set<std::string> places = {};
  std::set<std::string> calls = {};
  bool is_settled = false;
};

class Likenesses {
 public:
  Likenesses(const Trial& run, const Trial& other) : profile_(run.profile) {
    for (const Module& module : profile_.modules) {
      if (run.shared_with(other, module.path) != nullptr) builds_[module.path] = module.build_id;
    }
  }

  [[nodiscard]] std::vector<Likeness> all() const {
    std::vector<Likeness> all;
    for (const LockRow& lock : profile_.locks) {
      Likeness& likeness = all.emplace_back(Likeness{static_cast<LockId>(all.size()), &lock});
      add_origin(likeness);
      add_users(likeness);
      if (lock.naming != Lock::Naming::given) add_offsets(likeness);
    }
    return all;
  }

 private:
  /// Empty unless the other run has that build.
  [[nodiscard]] std::string offset_in(const std::string& module, std::uint64_t offset) const {
    const auto build = builds_.find(module);
    return build != builds_.end() ? fmt::format("{}+{:x} ", build->second, offset) : "";
  }

  [[nodiscard]] std::string function_of(FrameId id) const {
    const Frame& frame = profile_[id];
    return !frame.function.empty() ? bare_name(frame.function)
                                   : offset_in(frame.module, frame.offset - frame.symbol_offset);
  }

  void add_origin(Likeness& likeness) const {
    const Lock& lock = *likeness.lock;
    const auto& place = lock.static_place;
    likeness.is_named =
        lock.naming != Lock::Naming::origin &&
        !(place && lock.name.starts_with(fmt::format("{}+0x", file_name(place->module))));
    if (place) likeness.lines.push_back(place->offset);
    for (const FrameId id : profile_.best_frames(lock.origin)) {
      const Frame& frame = profile_[id];
      likeness.functions.push_back(function_of(id));
      likeness.lines.push_back(frame.line != 0 ? frame.line : frame.offset);
    }
    likeness.is_nameless =
        !likeness.is_named && (likeness.functions.empty() || likeness.functions[0].empty());
  }

  void add_users(Likeness& likeness) const {
    const Lock& lock = *likeness.lock;
    std::map<std::string, Nanoseconds> parts;
    const auto add_user = [&](StackId stack, Nanoseconds wait) {
      if (const Stack frames = profile_.telling_frames(stack); !frames.empty())
        parts[function_of(frames[0])] += wait;
    };
    if (!lock.origin_is_init) add_user(lock.origin, lock.wait());
    for (const Waiter& waiter : lock.waiters) add_user(waiter.stack, waiter.wait);
    for (const Holder& holder : lock.holders) add_user(holder.acquired_at, holder.wait);
    for (const auto& [function, wait] : parts) {
      if (!function.empty() && wait >= lock.wait() / 10) likeness.users.insert(function);
    }
  }

  void add_offsets(Likeness& likeness) const {
    const auto add_call = [&](StackId stack) {
      const Stack frames = profile_.best_frames(stack);
      const std::string call =
          frames.empty() ? "" : offset_in(profile_[frames[0]].module, profile_[frames[0]].offset);
      if (!call.empty()) likeness.calls.insert(call);
      return !call.empty();
    };
    for (const Lock& path : paths_of(*likeness.lock)) {
      std::string place;
      if (const auto& own = path.static_place; own && path.instances <= profile_.processes) {
        place = offset_in(own->module, own->offset);
      } else if (!path.origin_is_init) {
        add_call(path.origin);
        std::ranges::for_each(path.taken_at, add_call);
        for (const Waiter& waiter : path.waiters) add_call(waiter.stack);
      } else if (add_call(path.origin)) {
        for (const FrameId id : profile_[path.origin]) {
          if (const Frame& frame = profile_[id]; frame.was_recorded())
            place += offset_in(frame.module, frame.offset);
        }
      }
      if (!place.empty()) likeness.places.insert(place);
    }
  }

  const Profile& profile_;
  std::map<std::string, std::string> builds_;
};

/// Larger is more alike. Zero is nothing in common.
std::tuple<double, std::size_t> resemblance(const Likeness& a, const Likeness& b) {
  const auto shared = static_cast<double>(
      std::ranges::count_if(a.users, [&](const auto& user) { return b.users.contains(user); }));
  const std::size_t same_path =
      std::ranges::mismatch(a.functions, b.functions).in1 - a.functions.begin();
  return {shared / std::max(1.0, static_cast<double>(a.users.size() + b.users.size()) - shared),
          same_path};
}

class Matcher {
 public:
  Matcher(const Trial& before, const Trial& after)
      : sides_{Likenesses(before, after).all(), Likenesses(after, before).all()},
        matches_(sides_[1].size()) {}

  std::vector<std::optional<Match>> match() && {
    pair_by_offsets(&Likeness::places);
    pair_by_offsets(&Likeness::calls);
    settle_strangers();
    // A mutex that a fix has made an rwlock is still the same lock, so the kind is in no key.
    pair_by([](const Likeness& each) {
      return each.is_named
                 ? Words{"", each.lock->name, std::string(file_name(each.lock->defined_in))}
                 : each.functions;
    });
    pair_by([](const Likeness& each) {
      if (each.is_named) return Words{"", each.lock->name};
      return each.functions.empty() ? Words{} : Words{each.functions[0]};
    });
    Candidates rest;
    for_each_unsettled([&](std::size_t side, Likeness& each) {
      if (!each.is_named) rest[side].push_back(&each);
    });
    pair_by_resemblance(rest, kMostlyShared);
    return std::move(matches_);
  }

 private:
  using Words = std::vector<std::string>;
  using Candidates = std::array<std::vector<Likeness*>, 2>;
  static constexpr double kMostlyShared = 0.5;

  void for_each_unsettled(const std::function<void(std::size_t, Likeness&)>& visit) {
    for (std::size_t side = 0; side < 2; ++side) {
      for (Likeness& each : sides_[side]) {
        if (!each.is_settled) visit(side, each);
      }
    }
  }

  void pair(Likeness& before, Likeness& after, Pairing pairing) {
    if (before.is_settled || after.is_settled) return;
    before.is_settled = after.is_settled = true;
    matches_[position(after.id)] = {before.id, pairing};
  }

  /// Those that alone have an offset, on either side.
  void pair_by_offsets(std::set<std::string> Likeness::*offsets) {
    std::map<std::string, Candidates> owners;
    for_each_unsettled([&](std::size_t side, Likeness& each) {
      for (const std::string& offset : each.*offsets) owners[offset][side].push_back(&each);
    });
    for (const auto& [offset, both] : owners) {
      if (both[0].size() == 1 && both[1].size() == 1)
        pair(*both[0][0], *both[1][0], Pairing::offset);
    }
  }

  /// The other run has the code that makes such a lock, and has not made it.
  void settle_strangers() {
    std::array<std::set<std::string>, 2> calls;
    std::array<bool, 2> knows_places{};
    for_each_unsettled([&](std::size_t side, Likeness& each) {
      calls[side].insert(each.calls.begin(), each.calls.end());
    });
    // A run that gives no place for any static lock may have this one all the same.
    for (std::size_t side = 0; side < 2; ++side) {
      for (const Likeness& each : sides_[side])
        knows_places[side] |= each.lock->static_place.has_value();
    }
    for_each_unsettled([&](std::size_t side, Likeness& each) {
      each.is_settled = !each.is_named && !each.places.empty() &&
                        (!each.lock->static_place || knows_places[1 - side]) &&
                        std::ranges::none_of(each.calls, [&](const std::string& call) {
                          return calls[1 - side].contains(call);
                        });
    });
  }

  void pair_by(const std::function<Words(const Likeness&)>& key) {
    std::map<Words, Candidates> alike;
    for_each_unsettled(
        [&](std::size_t side, Likeness& each) { alike[key(each)][side].push_back(&each); });
    for (auto& [words, candidates] : alike) {
      if (candidates[0].size() == candidates[1].size()) {
        pair_off(candidates);
      } else {
        pair_by_resemblance(candidates, 0);
      }
    }
  }

  void pair_off(Candidates& candidates) {
    for (auto& side : candidates) {
      std::ranges::stable_sort(side, {}, [](const Likeness* each) {
        return std::tie(each->lines, each->lock->kind, each->lock->id);
      });
    }
    // Lines can be swapped, so their order counts only where the users say nothing.
    if (candidates[0].size() > 1 || candidates[0][0]->is_nameless)
      pair_by_resemblance(candidates, kMostlyShared);
    for (auto& side : candidates)
      std::erase_if(side, [](const Likeness* each) { return each->is_settled; });
    const auto same_lines = [](const Likeness* a, const Likeness* b) {
      return a->lines == b->lines;
    };
    const bool is_sure =
        candidates[0].size() == 1 || (std::equal(candidates[0].begin(), candidates[0].end(),
                                                 candidates[1].begin(), same_lines) &&
                                      std::adjacent_find(candidates[0].begin(), candidates[0].end(),
                                                         same_lines) == candidates[0].end());
    for (std::size_t i = 0; i < candidates[0].size(); ++i) {
      Likeness& before = *candidates[0][i];
      Likeness& after = *candidates[1][i];
      const bool has_other_users = !before.is_named && !before.users.empty() &&
                                   !after.users.empty() &&
                                   std::get<0>(resemblance(before, after)) == 0;
      pair(before, after,
           !is_sure || before.is_nameless || has_other_users ? Pairing::guess
           : before.is_named                                 ? Pairing::name
                                                             : Pairing::origin);
    }
  }

  /// Ties go by the candidates' order. Only the first are compared, as the cost is quadratic.
  void pair_by_resemblance(const Candidates& candidates, double least_shared) {
    struct Couple {
      std::tuple<double, std::size_t> resemblance;
      std::ptrdiff_t nearness;
      Likeness* before;
      Likeness* after;
    };
    constexpr std::ptrdiff_t kMostCompared = 300;
    std::vector<Couple> couples;
    for (std::ptrdiff_t i = 0; i < std::min(std::ssize(candidates[0]), kMostCompared); ++i) {
      for (std::ptrdiff_t j = 0; j < std::min(std::ssize(candidates[1]), kMostCompared); ++j) {
        const Couple couple{resemblance(*candidates[0][i], *candidates[1][j]), -std::abs(i - j),
                            candidates[0][i], candidates[1][j]};
        if (std::get<0>(couple.resemblance) >= least_shared) couples.push_back(couple);
      }
    }
    std::ranges::stable_sort(couples, std::greater{}, [](const Couple& each) {
      return std::tie(each.resemblance, each.nearness);
    });
    for (const Couple& couple : couples) {
      if (couple.before->is_settled || couple.after->is_settled) continue;
      const auto is_rival = [&](const Couple& other) {
        return (other.before == couple.before) != (other.after == couple.after) &&
               other.resemblance == couple.resemblance;
      };
      const bool is_sure = std::get<0>(couple.resemblance) >= kMostlyShared &&
                           std::ranges::none_of(couples, is_rival);
      pair(*couple.before, *couple.after, is_sure ? Pairing::users : Pairing::guess);
    }
  }

  std::array<std::vector<Likeness>, 2> sides_;
  std::vector<std::optional<Match>> matches_;
};

}  // namespace

const Module* Trial::shared_with(const Trial& other, const std::string& path) const {
  const auto own = std::ranges::find(profile.modules, path, &Module::path);
  const bool is_shared =
      own != profile.modules.end() && !own->build_id.empty() &&
      std::ranges::count(other.profile.modules, own->build_id, &Module::build_id) > 0;
  return is_shared ? &*own : nullptr;
}

std::vector<std::optional<Match>> match_locks(const Trial& before, const Trial& after) {
  return Matcher(before, after).match();
}

}  // namespace mutrace
