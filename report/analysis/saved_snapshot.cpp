#include "report/analysis/saved_snapshot.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace mutrace {
namespace {

int merit_of(const Module& module) {
  using Symbols = Module::Symbols;
  return module.symbols == Symbols::lines   ? (module.hindrance ? 3 : 4)
         : module.symbols == Symbols::names ? 2
         : module.symbols == Symbols::none  ? 1
                                            : 0;
}

/// Where each module was loaded.
std::map<std::string, std::uint64_t> biases_in(const Profile& profile) {
  std::map<std::string, std::uint64_t> biases;
  for (const Frame& frame : profile.frames)
    biases.try_emplace(frame.module, less(frame.address, frame.offset));
  for (const Lock& lock : profile.locks) {
    if (const auto& place = lock.static_place)
      biases.try_emplace(place->module, less(lock.address, place->offset));
  }
  return biases;
}

class Restorer {
 public:
  Restorer(Profile profile, Symbolizer& symbolizer,
           const std::map<std::string, std::uint32_t>& gaining)
      : snapshot_{std::move(profile)},
        profile_(snapshot_.profile),
        symbolizer_(symbolizer),
        gaining_(gaining),
        biases_(biases_in(profile_)) {}

  Snapshot restore() && {
    snapshot_.stacks.clear();
    for (Stack& stack : profile_.stacks)
      snapshot_.stacks.push_back(addresses_of(std::exchange(stack, {})));
    profile_.frames.clear();
    std::set<std::uint64_t> ids;
    for (Lock& lock : profile_.locks) {
      if (ids.contains(lock.id)) lock.id = *ids.rbegin() + 1;
      ids.insert(lock.id);
      snapshot_.groups.push_back(group_for(lock));
    }
    return std::move(snapshot_);
  }

 private:
  layout::Frame address_in(const std::string& module, std::uint64_t offset) {
    return layout::Frame::of(gaining_.at(module), biases_[module] + offset);
  }

  std::vector<layout::Frame> addresses_of(const Stack& stack) {
    std::vector<layout::Frame> addresses;
    Stack kept;
    for (const FrameId id : stack) {
      const Frame& frame = profile_[id];
      if (gaining_.contains(frame.module)) {
        if (frame.was_recorded()) addresses.push_back(address_in(frame.module, frame.offset));
        continue;
      }
      kept.push_back(id);
      if (frame.inlined) continue;
      const auto [known, is_new] = made_up_.try_emplace(std::exchange(kept, {}));
      if (is_new) {
        std::vector<Frame> frames;
        for (const FrameId each : known->first) frames.push_back(profile_[each]);
        known->second = symbolizer_.address_for(std::move(frames));
      }
      addresses.push_back(known->second);
    }
    return addresses;
  }

  /// Zero unless it is static, in a module that gains. Older profiles give only its address.
  layout::Frame place_of(const std::optional<StaticPlace>& saved, std::uint64_t address) {
    if (saved)
      return gaining_.contains(saved->module) ? address_in(saved->module, saved->offset)
                                              : layout::Frame{};
    for (const auto& [path, number] : gaining_) {
      const layout::Frame place = layout::Frame::of(number, address);
      if (biases_.contains(path) && symbolizer_.has_symbol(place)) return place;
    }
    return {};
  }

  Snapshot::Group group_for(Lock& lock) {
    Snapshot::Group group;
    const layout::Frame first = lock.naming != Lock::Naming::given
                                    ? place_of(lock.static_place, lock.address)
                                    : layout::Frame{};
    bool is_one_variable = lock.origin_is_init || !lock.members.empty();
    for (const Lock::Member& member : lock.members) {
      const layout::Frame place = place_of(member.static_place, member.address);
      if (place.bits != 0) snapshot_.static_members[member.address] = place;
      is_one_variable &= symbolizer_.function_around(place) == symbolizer_.function_around(first);
    }
    // A merged profile has an instance for each process.
    if (lock.instances <= profile_.processes) {
      group.place = first;
    } else if (first.bits != 0 && (lock.static_place || is_one_variable)) {
      group.first_member = first;
      group.overflowed = true;
    }
    if (group.place.bits != 0) lock.naming = Lock::Naming::origin;
    if (lock.naming == Lock::Naming::origin) lock.name.clear();
    if (lock.is_made_of_sleep() || lock.kind == Kind::futex || lock.wait_estimated) {
      group.addresses = {lock.address};
      lock.instances = less<std::uint64_t>(lock.instances, 1);
    }
    for (const Holder& holder : lock.holders) group.blame[{holder.acquired_at, holder.stack}];
    return group;
  }

  Snapshot snapshot_;
  Profile& profile_;
  Symbolizer& symbolizer_;
  const std::map<std::string, std::uint32_t>& gaining_;
  std::map<std::string, std::uint64_t> biases_;
  /// For the frames of the other modules.
  std::map<Stack, layout::Frame> made_up_;
};

}  // namespace

std::map<std::string, std::uint32_t> find_better_symbols(const Profile& profile,
                                                         Symbolizer& symbolizer) {
  std::map<std::string, std::uint64_t> biases = biases_in(profile);
  std::map<std::string, std::uint32_t> gaining;
  std::uint32_t number = 0;
  for (const Module& module : profile.modules) {
    // Only a build id shows that a file is the right one, and a frame gives only its module's path.
    const BuildId id = build_id_in(module.build_id);
    if (id.empty() || (module.symbols == Module::Symbols::lines && !module.hindrance) ||
        std::ranges::count(profile.modules, module.path, &Module::path) > 1 ||
        ++number >= layout::Sampling::kFirstModule)
      continue;
    symbolizer.add_modules(
        {{number, {module.path, biases[module.path], id, {}, module.is_program}}});
    if (merit_of(symbolizer.inspect(number)) > merit_of(module)) gaining[module.path] = number;
  }
  return gaining;
}

Snapshot as_snapshot(Profile profile, Symbolizer& symbolizer,
                     const std::map<std::string, std::uint32_t>& gaining) {
  return Restorer(std::move(profile), symbolizer, gaining).restore();
}

}  // namespace mutrace
