#pragma once

// What the reporter's sampler finds. It keeps that in the arena, in the recorder's own kinds of
// record, so that every reader of an arena gets it with the rest.

#include <array>
#include <cstdint>

#include "preload/common/layout/thread.hpp"

namespace mutrace::layout {

/// A wait that a thread was in at the latest look. Its time so far is in the sums already.
struct SampledWait {
  /// Zero in a free record. Written last.
  Shared<std::int32_t> tid;
  Ref<SampledWait> next;
  Ring::Event wait;
  /// Its `tid` is zero if the lock names no holder.
  Ring::Event hold;
  std::uint32_t has_deadline;
};

struct Sampling {
  /// The sampler's own modules are numbered from here on.
  static constexpr std::uint32_t kFirstModule = 0xc000;

  enum class State : std::uint32_t { working, turned_off, no_reporter, refused };

  /// When the program started its second thread, or zero. Written by the program.
  Ticks wanted_since;
  Shared<TimerRefusal> timer_refusal;
  Shared<State> state;
  /// The errno of a refusal.
  Shared<std::int32_t> error;
  /// For how much of the time since then the sampler has worked.
  Shared<Ticks> covered;
  /// The longest that it has taken to look at all threads, when they were too many for one round.
  Shared<Ticks> slowest_sweep;
  /// For how long a signal or a debugger has kept an attached process stopped.
  Shared<Ticks> stopped;

  Shared<Ref<Sum>> sums;
  Shared<Ref<SampledWait>> waits;
  Shared<Ref<ThreadLife>> lives;
  Shared<Ref<Module>> modules;
  Shared<Ref<Ring>> ring;
};

}  // namespace mutrace::layout
