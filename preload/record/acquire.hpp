#pragma once

// The one path by which every kind of lock is acquired, whenever quick.hpp does not apply.

#include <cerrno>
#include <cstdint>

#include "preload/record/notes.hpp"
#include "preload/record/sampling.hpp"
#include "preload/record/thread.hpp"
#include "preload/record/unwinding.hpp"

namespace mutrace {

/// One call that asks for a lock.
struct Request {
  Lock lock;
  Mode mode;
  std::uintptr_t return_address;
  bool has_deadline = false;
  /// The uncontended path has just found the lock taken.
  bool found_busy = false;
  /// When, if the clock was read.
  Ticks busy_since{};
};

/// The record of one Request. All that can be looked up is, before the real call, so that little is
/// left to do inside the program's critical section. False if the call is not to be recorded.
class Acquisition {
 public:
  explicit Acquisition(const Request& request);

  explicit operator bool() const { return site_ != nullptr && visit_; }

  /// The lock is taken: the wait starts now.
  void begin_wait();

  /// For a lock that looked free but cannot be tried: prepares for begin_wait_in_hindsight().
  void expect_no_wait() { start_ = now(); }
  void begin_wait_in_hindsight();

  /// Records the result of the real call, which it returns.
  int finish(int result);
  int finish_try(int result);

  /// Makes the real call, which cancellation or a longjmp from a signal handler may never finish.
  template <typename Block>
  int block(Block real_call) {
    return unless_unwound(real_call, [this] {
      finish(ETIMEDOUT);
      visit_.leave();
    });
  }

  /// For a wait that spans calls: ends this record with the wait open, and takes it up in another.
  void suspend_wait();
  void resume_wait();

  [[nodiscard]] bool is_waiting() const { return waiting_; }
  [[nodiscard]] bool is_held_by_caller() const {
    return visit_->held.find(request_.lock.address) != nullptr;
  }

 private:
  void acquired();
  void end_wait(layout::Wait::Phase outcome, Ticks end, Ticks keep);
  Ticks charge_previous_holder();
  void announce_end(Ticks waited, bool has_acquired) const;
  void take_stack();

  Request request_;
  Visit visit_;
  Site* site_ = nullptr;
  StackRef stack_{};
  Sample sample_{};
  Ticks start_{};
  bool waiting_ = false;
  bool is_counted_ = true;
  /// The thread that had the lock when the wait began, if a tracer was listening.
  std::int32_t holder_ = 0;
};

/// `try_lock` gives 0, EBUSY or an error, and changes nothing unless it succeeds.
template <typename Try, typename Block>
int acquire(const Request& request, Try try_lock, Block block) {
  Acquisition acquisition(request);
  if (!acquisition) return block();
  const int tried = request.found_busy ? EBUSY : try_lock();
  if (tried != EBUSY) return acquisition.finish(tried);
  acquisition.begin_wait();
  return acquisition.finish(acquisition.block(block));
}

/// For a call that must be made just as it is, and that does not wait.
template <typename Call>
int acquire_directly(const Request& request, Call call) {
  Acquisition acquisition(request);
  return acquisition ? acquisition.finish(call()) : call();
}

template <typename Try>
int try_acquire(const Request& request, Try try_lock) {
  Acquisition acquisition(request);
  if (!acquisition) return request.found_busy ? EBUSY : try_lock();
  return acquisition.finish_try(request.found_busy ? EBUSY : try_lock());
}

/// An exclusive holder notes that the lock is its own. The first owner is no change.
[[gnu::always_inline]] inline void note_owner(Shared<Stamp>& stamp, Site& site) {
  const Stamp seen = stamp.load();
  if (seen.owner() == local.owner) [[likely]] {
    return;
  }
  if (seen.owner() != 0) site.owner_changes.increment();
  stamp.store(seen.owned_by(local.owner));
}

/// With MUTRACE_TRACK_RT, notes the calling thread's scheduling class in the group.
void note_scheduling(Group& group);

}  // namespace mutrace
