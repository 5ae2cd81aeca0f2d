// Java's lock, its latch and its semaphore have one function to wait in, and the compiler inlines
// those that would tell them apart.

#include <algorithm>
#include <map>

#include "report/names/known_frames.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

/// One side of a wake.
struct Party {
  Purpose purpose{};
  bool is_in_the_wait = false;
  /// The program's innermost function.
  std::optional<FrameId> caller;
  /// No interpreted method comes before that.
  bool is_direct = false;
};

class Wakes {
 public:
  Wakes(const Code& code, const Part& sleeper) : code_(code), sleeper_(sleeper) {
    for (const Holder& wake : sleeper.wakers_by_stack) {
      if (const auto callers = callers_of(wake)) pairs_.insert(*callers);
    }
    for (const ThreadSleeps& part : sleeper.sleeps_by_thread) {
      if (const Party& party = at(part.stack); party.is_in_the_wait && party.caller)
        threads_[*party.caller].insert(part.tid);
    }
  }

  const Party& at(StackId stack) {
    const auto [known, is_new] = parties_.try_emplace(stack);
    Party& party = known->second;
    if (!is_new) return party;
    const Judgement judgement = judge_sleep(code_, sleeper_, stack);
    party = {judgement.purpose, judgement.implementation == implementation::kJavaLock, {}, true};
    for (const FrameId id : code_[stack]) {
      party.is_direct &= !code_[id].is_interpreted();
      if (!code_[id].is_script()) continue;
      party.caller = id;
      break;
    }
    return party;
  }

  /// Functions that take one lock wake each other, and also themselves. The two ends of a queue do
  /// only the first, and two threads may simply be taking turns.
  bool is_between_takers(const Holder& wake) {
    const auto callers = callers_of(wake);
    if (!callers) return false;
    const auto [woken, waker] = *callers;
    std::set<std::int32_t> threads = threads_[woken];
    threads.insert(threads_[waker].begin(), threads_[waker].end());
    return pairs_.contains({waker, woken}) && threads.size() >= kFewestInARound &&
           (pairs_.contains({woken, woken}) || pairs_.contains({waker, waker}));
  }

 private:
  /// Empty unless the wake shows nothing but the program's function.
  std::optional<std::pair<FrameId, FrameId>> callers_of(const Holder& wake) {
    const Party& woken = at(wake.acquired_at);
    const Party& waker = at(wake.stack);
    if (!woken.is_in_the_wait || !woken.caller || !waker.caller || !waker.is_direct ||
        waker.purpose != Purpose::unclear)
      return std::nullopt;
    return std::pair(*woken.caller, *waker.caller);
  }

  const Code& code_;
  const Part& sleeper_;
  std::map<StackId, Party> parties_;
  std::set<std::pair<FrameId, FrameId>> pairs_;
  std::map<FrameId, std::set<std::int32_t>> threads_;
};

}  // namespace

std::set<StackId> sleep_ended_by_unlocks(const Code& code, const Part& sleeper) {
  struct Ends {
    Nanoseconds all{};
    Nanoseconds by_unlocks{};
    Nanoseconds by_takers{};
    /// The sleepers on a latch wake each other before they have left the wait.
    Nanoseconds otherwise{};
  };
  Wakes wakes(code, sleeper);
  std::map<StackId, Ends> by_stack;
  for (const Holder& wake : sleeper.wakers_by_stack) {
    Ends& ends = by_stack[wake.acquired_at];
    ends.all += wake.wait;
    if (const Purpose purpose = wakes.at(wake.stack).purpose; purpose != Purpose::unclear)
      (purpose == Purpose::lock ? ends.by_unlocks : ends.otherwise) += wake.wait;
    if (wakes.is_between_takers(wake)) ends.by_takers += wake.wait;
  }
  std::set<StackId> stacks;
  for (const auto& [stack, ends] : by_stack) {
    if (ends.by_unlocks > ends.all / 10 ||
        (ends.by_takers > ends.all / 10 && ends.otherwise < ends.all / 100))
      stacks.insert(stack);
  }
  return stacks;
}

}  // namespace mutrace
