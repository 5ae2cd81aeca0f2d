#pragma once

// A thread that finds a lock taken may sleep or yield for a moment, and try again. The sampler
// cannot tell that from a timer, and does not see a yield at all. What comes before and after the
// pause tells:
//
//  - Between two tries of one of our locks, it is a wait for that lock.
//  - Pauses at one stack with nothing in between are a spell. One that ends in work may have been
//    a wait for a lock that we do not know. A timer goes on for good, or works after every sleep.

#include <cstdint>

#include "preload/common/layout.hpp"

namespace mutrace {

class Call;
struct Ledger;

struct Retries {
  /// The latest try that failed, while it may yet be followed by a pause and another.
  std::uintptr_t lock;
  const layout::Site* site;
  std::uint64_t acquisitions;
  Ticks failed_at;
  bool follows_try;

  /// The latest pause.
  layout::Blocked how;
  layout::Ref<layout::Stack> stack;
  std::uintptr_t caller;
  std::uintptr_t stack_pointer;
  std::int64_t request_ns;
  Ticks start;
  Ticks end;
  bool follows_refusal;
  /// The thread's CPU time and its number of sleeps at the end of that.
  std::int64_t cpu_us;
  std::int64_t sleeps;
  /// Its recorded waits and sleeps since then.
  Ticks waited;
  bool has_woken_another;

  /// Its spell. The first pause is `owed` until a second comes.
  layout::Ref<layout::Group> group;
  Ticks owed;
  Ticks spell;
  /// Since this one, no request has been shorter than the one before it.
  std::int64_t first_request_ns;
  bool has_repeated;
  /// An earlier spell has ended in work.
  bool has_worked;
};

void note_failed_try(Ledger& ledger, std::uintptr_t lock, const layout::Site& site);

/// For a try of `lock`: since how long the thread has only paused after the last one. Else zero.
Ticks take_polling(Ledger& ledger, std::uintptr_t lock);

/// These go around a sleep or a yield. The call's variety says which. `request_ns` is zero if the
/// length is not known.
void begin_pause(Call& call, std::int64_t request_ns);
/// Returns whether the thread's next call must take the slow path.
bool end_pause(Ledger& ledger);

/// For a thread that ends.
void end_retries(Ledger& ledger);

}  // namespace mutrace
