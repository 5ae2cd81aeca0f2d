#pragma once

// The words that stand for enumerators in a saved profile, in the order of each enumeration.

#include <array>
#include <string_view>

#include "report/model/profile.hpp"

namespace mutrace {

template <typename... Words>
constexpr auto word_list(Words... words) {
  return std::array<std::string_view, sizeof...(Words)>{words...};
}

constexpr auto words_for(Kind /*tag*/) {
  std::array<std::string_view, kKinds.size()> words;
  std::ranges::transform(kKinds, words.begin(), &KindNames::in_profiles);
  return words;
}
constexpr auto words_for(Lock::Variety /*tag*/) {
  return word_list("plain", "recursive", "error_checking", "adaptive", "prefers_readers",
                   "prefers_writers", "prefers_writers_nonrecursive");
}
constexpr auto words_for(Lock::Protocol /*tag*/) { return word_list("none", "inherit", "protect"); }
constexpr auto words_for(Lock::Naming /*tag*/) { return word_list("origin", "variable", "given"); }
constexpr auto words_for(MisuseKind /*tag*/) {
  return word_list("unlock_of_free", "unlock_by_other", "destroy_of_held", "owner_died");
}
constexpr auto words_for(Activity /*tag*/) {
  return word_list("unsampled", "handover", "running", "system_call", "sleep", "page_fault", "lock",
                   "preempted", "throttled", "stopped");
}
constexpr auto words_for(Inside::State /*tag*/) {
  return word_list("running", "blocked", "preempted");
}
constexpr auto words_for(TimerRefusal /*tag*/) {
  return word_list("none", "turned_off", "old_kernel", "own_profiler", "refused", "attached",
                   "attached_without_perf");
}
constexpr auto words_for(Module::Symbols /*tag*/) {
  return word_list("lines", "names", "none", "file_changed", "file_missing");
}
constexpr auto words_for(Module::Hindrance::Kind /*tag*/) {
  return word_list("dwz_missing", "dwo_missing", "dwp_unreadable", "zstd_unreadable", "file_gone");
}
constexpr auto words_for(PerfMap::State /*tag*/) {
  return word_list("read", "foreign", "stale", "too_large");
}
constexpr auto words_for(Event::Kind /*tag*/) { return word_list("wait", "hold"); }
constexpr auto words_for(Sampling::State /*tag*/) {
  return word_list("working", "turned_off", "no_reporter", "refused", "absent");
}
constexpr auto words_for(LockOrder::Doubt /*tag*/) {
  return word_list("none", "readers", "not_at_once", "one_thread", "other_instances");
}
constexpr auto words_for(Run::Verdict /*tag*/) {
  return word_list("unsure", "clear", "contended", "hung");
}
constexpr auto words_for(Ending::Kind /*tag*/) {
  return word_list("unknown", "running", "exited", "killed", "exec");
}

template <typename Enumeration>
constexpr std::string_view word_for(Enumeration value) {
  return words_for(value).at(static_cast<std::size_t>(value));
}

/// The lists that hold the locks and the sleep, in the order in which they are numbered.
inline constexpr std::array kLockLists{"locks",    "conditions", "semaphores",
                                       "barriers", "futexes",    "calls"};

constexpr std::size_t list_for(Kind kind) {
  return is_lock(kind) ? 0 : 1 + position(kind) - position(Kind::condition);
}

}  // namespace mutrace
