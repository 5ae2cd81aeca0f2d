#include "report/analysis/wrappers.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <string>

#include "preload/common/settings/values.hpp"
#include "report/analysis/function_names.hpp"

namespace mutrace {
namespace {

using Words = std::vector<std::string>;

/// `ethr_mutex_init` and `RWMutex` as lower-case words.
Words words_in(std::string_view name) {
  Words words{""};
  const auto is = [&](int (*test)(int), std::size_t at) {
    return at < name.size() && test(static_cast<unsigned char>(name[at])) != 0;
  };
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool begins = is(isupper, i) && i > 0 && (is(islower, i - 1) || is(islower, i + 1));
    if ((begins || !is(isalpha, i)) && !words.back().empty()) words.emplace_back();
    if (is(isalpha, i))
      words.back() += static_cast<char>(tolower(static_cast<unsigned char>(name[i])));
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

bool is_among(std::string_view list, std::string_view word) {
  return position_in(list, word).has_value();
}

bool is_lock_noun(const std::string& word) {
  return word.ends_with("mutex") || word.ends_with("mtx") ||
         is_among(
             "lock rwlock rwl spinlock spin latch monitor locker guard cond condvar cnd cv "
             "condition sem sema semaphore barrier",
             word);
}

bool is_locking_verb(const std::string& word) {
  return is_among(
      "lock unlock trylock timedlock rdlock wrlock rlock rwlock runlock rwunlock "
      "rdunlock wrunlock tryrdlock trywrlock tryrlock tryrwlock",
      word);
}

bool is_operation(const std::string& word) {
  return is_locking_verb(word) ||
         is_among(
             "init initialize create new alloc destroy acquire release enter exit leave wait "
             "timedwait twait signal broadcast notify post",
             word);
}

bool is_modifier(const std::string& word) {
  return is_among(
      "try timed read write reader writer shared exclusive recursive slow fast opt ex "
      "impl internal raw for until all one var variable final",
      word);
}

enum class WrapperSign { none, suggestive, conclusive };

WrapperSign wrapper_sign_in(const std::string& name) {
  const std::size_t split = name.rfind("::");
  const std::string own = split == std::string::npos ? name : name.substr(split + 2);
  std::string owner = split == std::string::npos ? "" : name.substr(0, split);
  owner.erase(0, owner.rfind(':') + 1);

  Words words = words_in(own);
  std::erase_if(words, is_modifier);
  Words owner_words = words_in(owner);
  std::erase_if(owner_words, is_modifier);
  if (words.empty()) return WrapperSign::none;
  const bool of_lock_class = !owner_words.empty() && is_lock_noun(owner_words.back());
  if (own == owner || own.starts_with('~'))
    return of_lock_class ? WrapperSign::conclusive : WrapperSign::none;

  const bool after_noun = words.size() > 1 && is_lock_noun(words[words.size() - 2]);
  if ((is_operation(words.back()) && (after_noun || of_lock_class)) ||
      (words.size() == 1 && is_locking_verb(words[0]))) {
    return WrapperSign::conclusive;
  }
  const bool has_lock_word =
      of_lock_class || std::ranges::any_of(words, [](const std::string& word) {
        return is_lock_noun(word) || is_locking_verb(word);
      });
  return has_lock_word ? WrapperSign::suggestive : WrapperSign::none;
}

bool is_library(const Frame& frame, std::string_view name) {
  const std::string_view module = file_name(frame.module);
  const auto starts = [](std::string_view text, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
  };
  return starts(name, {"std::", "__gnu_cxx::", "__gthread_", "boost::", "mutrace_send"}) ||
         name == "_start" || frame.file.find("/include/c++/") != std::string::npos ||
         starts(module, {"libc.so", "libstdc++.so", "libc++.so", "libgcc_s.so", "ld-linux"});
}

bool matches(std::string_view patterns, const std::string& name) {
  while (!patterns.empty()) {
    std::string pattern(take_until(patterns, ','));
    pattern.erase(0, pattern.find_first_not_of(' '));
    if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
        fnmatch(("*::" + pattern).c_str(), name.c_str(), 0) == 0) {
      return true;
    }
  }
  return false;
}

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
    names.push_back(bare_name(frame.function));
    signs.push_back(wrapper_sign_in(names.back()));
  }
  std::map<std::string, Evidence> evidence = gather_evidence(profile, names, signs);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Evidence& seen = evidence[names[i]];
    const WrapperSign by_name = seen.has_critical_section ? WrapperSign::none : signs[i];
    roles_.push_back(
        is_library(profile.frames[i], names[i])                             ? Role::library
        : by_name == WrapperSign::conclusive || matches(patterns, names[i]) ? Role::wrapper
        : by_name == WrapperSign::suggestive && seen.callers.size() > 1     ? Role::likely_wrapper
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
