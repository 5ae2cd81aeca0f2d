#include "report/analysis/wrappers.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "report/analysis/function_names.hpp"
#include "report/analysis/known_frames.hpp"
#include "report/analysis/lock_words.hpp"

namespace mutrace {
namespace {

/// What the profile's stacks show of each function.
struct Evidence {
  std::set<std::string> callers;
  bool has_critical_section = false;
};

std::map<std::string, Evidence> gather_evidence(const Profile& profile,
                                                const std::vector<std::string>& names,
                                                const std::vector<WrapperSign>& signs) {
  std::map<std::string, Evidence> evidence;
  for (const Stack& stack : profile.stacks) {
    for (std::size_t i = 0; i + 1 < stack.size(); ++i) {
      if (signs[position(stack[i])] != WrapperSign::suggestive) continue;
      std::set<std::string>& callers = evidence[names[position(stack[i])]].callers;
      if (callers.size() < 2) callers.insert(place_of(profile[stack[i + 1]]));
    }
  }
  for (const Lock& lock : profile.locks) {
    if (!lock.is_lock()) continue;
    for (const Holder& holder : lock.holders) {
      for (const FrameId releasing : profile[holder.stack]) {
        const std::string& name = names[position(releasing)];
        // A condition wait both releases and acquires, but at one call.
        const auto is_same = [&](FrameId acquiring) {
          return acquiring != releasing && names[position(acquiring)] == name;
        };
        if (!name.empty() && std::ranges::any_of(profile[holder.acquired_at], is_same) &&
            !is_library(profile[releasing], name)) {
          evidence[name].has_critical_section = true;
          break;
        }
      }
    }
  }
  return evidence;
}

}  // namespace

Wrappers::Wrappers(const Profile& profile, std::string_view patterns) : profile_(profile) {
  std::vector<std::string> names;
  std::vector<WrapperSign> signs;
  for (const Frame& frame : profile.frames) {
    names.push_back(frame.only_wraps ? identity_of(frame) : bare_name(frame.function));
    signs.push_back(frame.only_wraps ? WrapperSign::suggestive : wrapper_sign_in(names.back()));
  }
  std::map<std::string, Evidence> evidence = gather_evidence(profile, names, signs);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Evidence& seen = evidence[names[i]];
    const WrapperSign by_name = seen.has_critical_section ? WrapperSign::none : signs[i];
    const Frame& frame = profile.frames[i];
    constexpr std::uint64_t kAtOnce = 48;
    const bool is_likely =
        seen.callers.size() > 1 || (frame.only_wraps && frame.symbol_offset < kAtOnce);
    roles_.push_back(mutrace::is_library(frame, names[i]) ? Role::library
                     : by_name == WrapperSign::conclusive || matches(patterns, frame)
                         ? Role::wrapper
                     : by_name == WrapperSign::suggestive && is_likely ? Role::likely_wrapper
                                                                       : Role::program);
  }
}

Stack Wrappers::without_libraries(StackId stack) const {
  Stack frames = profile_[stack];
  std::erase_if(frames, [&](FrameId frame) { return role(frame) == Role::library; });
  return frames;
}

Stack Wrappers::telling_frames(StackId stack) const {
  Stack frames = without_libraries(stack);
  auto first = frames.begin();
  for (auto frame = frames.begin(); frame != frames.end(); ++frame) {
    // A nameless function that a wrapper calls is part of that wrapper.
    if (role(*frame) == Role::wrapper || (role(*frame) == Role::likely_wrapper && frame == first)) {
      first = frame + 1;
    } else if (!profile_[*frame].function.empty() ||
               profile_[*frame].module != profile_[*first].module) {
      break;
    }
  }
  frames.erase(frames.begin(), first);
  return frames;
}

Stack Wrappers::best_frames(StackId stack) const {
  Stack frames = telling_frames(stack);
  if (!frames.empty()) return frames;
  frames = without_libraries(stack);
  return frames.empty() ? profile_[stack] : Stack{frames.back()};
}

std::optional<FrameId> Wrappers::likely_wrapper_in(StackId stack) const {
  std::optional<FrameId> found;
  for (const FrameId frame : profile_[stack]) {
    if (role(frame) == Role::program) return found;
    if (role(frame) == Role::likely_wrapper) found = frame;
  }
  return std::nullopt;
}

}  // namespace mutrace
