#pragma once

// Whether a call is recorded is decided here, once, when it leaves the quick path.

#include <cstdint>

#include "preload/record/ledger.hpp"
#include "preload/record/lock_view.hpp"

namespace mutrace {

/// A stay in the recorder, during which the thread's quick path is closed and its ledger is ours.
/// False if nothing may be recorded. Async-signal-safe.
class Visit {
 public:
  /// Finds a ledger for a thread that is new, was forked, or is in a signal handler; or null.
  using Admit = Ledger* (*)(std::size_t level);

  /// Without `admit`, such a thread is turned away.
  [[gnu::always_inline]] explicit Visit(ThreadState& state, Admit admit = nullptr)
      : thread(state), level_(state.depth.load()) {
    thread.depth.store(level_ + 1);
    thread.quick_epoch = ThreadState::kClosed;
    signal_fence();
    if (!thread.is_hidden) {
      const bool is_usual = level_ == 0 && thread.epoch == recording.open_epoch.load() &&
                            thread.ledgers[0] != nullptr;
      ledger_ = is_usual ? thread.ledgers[0] : admit != nullptr ? admit(level_) : nullptr;
    }
    epoch_ = thread.epoch;
  }
  [[gnu::always_inline]] ~Visit() { leave(); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  /// Ends the stay early, as for a frame that cancellation or longjmp may discard.
  [[gnu::always_inline]] void leave() {
    if (thread.ended && *this) [[unlikely]] {
      return_borrowed_ledger(thread, level_);
    }
    ledger_ = nullptr;
    signal_fence();
    if (level_ == 0 && thread.ledgers[0] != nullptr && !thread.ended)
      thread.quick_epoch = thread.epoch;
    thread.depth.store(level_);
  }

  /// Turns false if a signal handler forks during a wait and the child returns from it.
  [[gnu::always_inline]] explicit operator bool() const {
    return ledger_ != nullptr && epoch_ == recording.epoch.load();
  }
  Ledger& operator*() const { return *ledger_; }
  Ledger* operator->() const { return ledger_; }

  /// The thread's stack, from the call into the library that returns to `return_address`.
  [[gnu::always_inline]] [[nodiscard]] StackRef stack_from(std::uintptr_t return_address) const {
    return ledger_->stack_taker.take(return_address, thread.stack, ledger_->slab);
  }

  ThreadState& thread;

 private:
  static void return_borrowed_ledger(ThreadState& thread, std::size_t level);

  Ledger* ledger_ = nullptr;
  std::uint64_t epoch_;
  std::uint8_t level_;
};

/// What a call does. `signal` is any use of a condition variable, semaphore or barrier.
enum class Act : std::uint8_t { acquire, release, signal, create, destroy, name };

/// A visit for one of the program's calls. False if that call is not to be recorded.
class Call : public Visit {
 public:
  /// `describe()` gives the lock.
  template <typename Describe>
  [[gnu::always_inline]] Call(ThreadState& state, Admit admit, Act act, Describe describe,
                              std::uintptr_t return_address)
      : Visit(state, admit),
        lock(describe()),
        caller(return_address),
        stack_pointer(callers_stack_pointer()) {
    if (*this && (image.is_unusual || lock.has(LockView::kIsInvalid) || is_paused() ||
                  recording.header->window.is_dozing()))
      decide(act);
  }

  [[nodiscard]] StackRef stack() const { return stack_from(caller); }

  LockView lock;
  const std::uintptr_t caller;
  /// The caller's, or a little below that.
  const std::uintptr_t stack_pointer;
  /// The call falls in a pause. It counts in no figure, and if it is recorded at all, that is only
  /// to finish what began before, or to keep track of which lock is which.
  bool is_in_pause = false;

 private:
  void decide(Act act);
  bool matters_in_pause(Act act);
  bool may_end_anothers_hold();
};

/// Most locks are made in the warm-up that a pause is there to skip, and their origins name them.
/// But a thread that goes on making them must not go on paying.
inline constexpr std::uint32_t kMostInitsWhilePaused = 20'000;

}  // namespace mutrace
