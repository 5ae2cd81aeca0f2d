#include "report/analysis/lock_names.hpp"

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "report/analysis/function_names.hpp"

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

/// A small function that initializes locks for several callers is a wrapper, whatever its name. A
/// constructor is kept, since it says what the lock belongs to.
bool is_shared_initializer(const Profile& profile, const Unnamed& unnamed) {
  constexpr std::uint64_t kSmallFunction = 256;
  const Frame& frame = profile[unnamed.chosen[0]];
  return unnamed.lock->origin_is_init && unnamed.chosen.size() > 1 && !is_constructor(frame) &&
         (frame.inlined || frame.symbol_offset < kSmallFunction);
}

/// Follows the origins outwards, and chooses each frame at which they part.
void tell_apart(const Profile& profile, const std::vector<Unnamed*>& alike, std::size_t depth) {
  std::map<std::string, std::vector<Unnamed*>> by_label;
  for (Unnamed* const unnamed : alike) {
    if (depth < unnamed->frames.size()) {
      by_label[label_of(profile[unnamed->frames[depth]])].push_back(unnamed);
    }
  }
  for (const auto& [label, members] : by_label) {
    if (depth == 0 || members.size() < alike.size()) {
      for (Unnamed* const unnamed : members) unnamed->chosen.push_back(unnamed->frames[depth]);
    }
    if (members.size() > 1) tell_apart(profile, members, depth + 1);
  }
}

}  // namespace

void name_by_origin(Profile& profile, const Wrappers& wrappers, std::span<const LockId> locks) {
  std::vector<Unnamed> all;
  for (const LockId id : locks) {
    Lock& lock = profile[id];
    if (lock.naming == Lock::Naming::origin)
      all.push_back({&lock, wrappers.best_frames(lock.origin), {}});
  }
  std::map<Kind, std::vector<Unnamed*>> by_kind;
  for (Unnamed& unnamed : all) by_kind[unnamed.lock->kind].push_back(&unnamed);
  for (const auto& [kind, alike] : by_kind) tell_apart(profile, alike, 0);

  for (Unnamed& unnamed : all) {
    std::string& name = unnamed.lock->name;
    name = unnamed.chosen.empty() ? "(origin unknown)" : "";
    if (unnamed.chosen.empty()) continue;
    if (is_shared_initializer(profile, unnamed)) unnamed.chosen.erase(unnamed.chosen.begin());
    for (const FrameId frame : unnamed.chosen) {
      name.append(name.empty() ? "" : " < ").append(label_of(profile[frame]));
    }
  }
}

void name_all_by_origin(Profile& profile) {
  std::vector<LockId> all;
  for (std::size_t i = 0; i < profile.locks.size(); ++i) all.push_back(static_cast<LockId>(i));
  name_by_origin(profile, Wrappers(profile, profile.wrappers), all);
}

std::string label_of(const Lock::Member& member) {
  return member.name.empty() ? fmt::format("the one at {:#x}", member.address) : member.name;
}

std::string without_indices(std::string name) {
  for (std::size_t open = 0; (open = name.find('[', open)) != std::string::npos; ++open) {
    const std::size_t close = name.find_first_not_of("0123456789", open + 1);
    if (close != std::string::npos && name[close] == ']')
      name.replace(open + 1, close - open - 1, "*");
  }
  return name;
}

}  // namespace mutrace
