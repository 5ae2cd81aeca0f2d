#include "report/rows/lock_names.hpp"

#include <fmt/format.h>

#include <string>
#include <vector>

#include "report/names/function_names.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

struct Unnamed {
  Lock* lock;
  Stack frames;
  std::vector<FrameId> chosen;
};

bool is_constructor(const Frame& frame) {
  const std::string name = "::" + bare_name(frame.function);
  const std::size_t last = name.rfind("::");
  return std::string_view(name).substr(0, last).ends_with(name.substr(last));
}

/// Follows the origins outwards, and chooses each frame at which they part.
void tell_apart(const Code& code, const std::vector<Unnamed*>& alike, std::size_t depth) {
  std::map<std::string, std::vector<Unnamed*>> by_label;
  for (Unnamed* const unnamed : alike) {
    if (depth < unnamed->frames.size()) {
      by_label[label_of(code[unnamed->frames[depth]])].push_back(unnamed);
    }
  }
  for (const auto& [label, members] : by_label) {
    if (depth == 0 || members.size() < alike.size()) {
      for (Unnamed* const unnamed : members) unnamed->chosen.push_back(unnamed->frames[depth]);
    }
    if (members.size() > 1) tell_apart(code, members, depth + 1);
  }
}

void name_alike(const Code& code, const std::vector<Lock*>& locks, bool are_paths) {
  constexpr std::ptrdiff_t kMostFrames = 3;
  std::vector<Unnamed> all;
  all.reserve(locks.size());
  std::vector<Unnamed*> alike;
  alike.reserve(locks.size());
  for (Lock* const lock : locks)
    alike.push_back(&all.emplace_back(Unnamed{lock, code.best_frames(lock->origin), {}}));
  tell_apart(code, alike, 0);
  for (auto& [lock, frames, chosen] : all) {
    if (chosen.size() > 1 && !are_paths && lock->origin_is_init &&
        may_initialize_for_others(code[chosen[0]]))
      chosen.erase(chosen.begin());
    if (std::ssize(chosen) > kMostFrames)
      chosen.erase(chosen.begin() + 1, chosen.end() - (kMostFrames - 1));
    lock->name = chosen.empty() ? "(origin unknown)" : "";
    for (const FrameId frame : chosen)
      lock->name.append(lock->name.empty() ? "" : " < ").append(label_of(code[frame]));
  }
}

/// Gives the members their indices, if the instances are evenly spaced.
void number_members(Part& lock) {
  constexpr std::uint64_t kFewest = 4;
  const std::uint64_t count = lock.instances;
  const std::uint64_t sum = lock.addresses.value_or(Addresses{}).sum;
  const std::uint64_t highest = lock.addresses.value_or(Addresses{}).highest;
  // The distances from the highest add up to a triangular number of strides.
  const std::uint64_t strides = count * (count - 1) / 2;
  const std::uint64_t distances = highest * count - sum;
  const std::uint64_t stride =
      count >= kFewest && count <= UINT32_MAX && distances % strides == 0 ? distances / strides : 0;
  const auto fits = [&](std::uint64_t address) {
    return stride != 0 && (highest - address) % stride == 0 && (highest - address) / stride < count;
  };
  const bool is_array =
      fits(lock.address) && std::ranges::all_of(lock.members, fits, &Lock::Member::address);
  for (Lock::Member& member : lock.members) {
    if (!member.name.empty() && !member.name.starts_with('[')) continue;
    member.name =
        is_array ? fmt::format("[{}]", count - 1 - (highest - member.address) / stride) : "";
  }
  // Each path may have made an array of its own.
  for (Part& path : is_array ? std::span<Part>() : std::span(lock.paths)) {
    number_members(path);
    for (const Lock::Member& numbered : path.members) {
      const auto same = std::ranges::find(lock.members, numbered.address, &Lock::Member::address);
      if (same != lock.members.end() && same->name.empty()) same->name = numbered.name;
    }
  }
}

}  // namespace

bool may_initialize_for_others(const Frame& frame) {
  constexpr std::uint64_t kSmallFunction = 256;
  return !is_constructor(frame) && (frame.inlined || frame.symbol_offset < kSmallFunction);
}

void name_by_origin(Parts& parts) {
  std::map<Kind, std::vector<Lock*>> by_kind;
  for (Part& row : parts.rows) {
    if (row.naming == Lock::Naming::origin) by_kind[row.kind].push_back(&row);
    std::vector<Lock*> paths;
    for (Lock& path : row.paths) paths.push_back(&path);
    name_alike(parts, paths, true);
    number_members(row);
  }
  for (const auto& [kind, alike] : by_kind) name_alike(parts, alike, false);
}

std::string label_of(const Lock::Member& member) {
  if (!member.name.empty() && !member.name.starts_with('[')) return member.name;
  return fmt::format("{} at {:#x}", member.name.empty() ? "the one" : member.name, member.address);
}

std::string Titles::of(const Row& lock) const {
  constexpr std::size_t kLongestName = 60;
  constexpr std::size_t kVagueName = 5;  // Such as `mutex`.
  std::string title = lock.name;
  if (lock.naming != Lock::Naming::variable) return title;
  if (title.size() > kLongestName && title.find('<') != std::string::npos) {
    const std::size_t path = title.find_first_of(".[", title.rfind("::"));
    title =
        short_name(title.substr(0, path)) + (path == std::string::npos ? "" : title.substr(path));
  }
  if (name_counts_.at(lock.name) == 1 && (lock.name.size() > kVagueName || lock.defined_in.empty()))
    return title;
  const Stack origin = code_.best_frames(lock.origin);
  return fmt::format("{} ({})", title,
                     !lock.defined_in.empty() ? std::string(file_name(lock.defined_in))
                     : origin.empty()         ? "an unknown place"
                                              : label_of(code_[origin[0]]));
}

}  // namespace mutrace
