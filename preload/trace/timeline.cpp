#include "preload/trace/timeline.hpp"

#include <algorithm>

namespace mutrace::trace {
namespace {

using layout::Ring;
using settings::Id;
using Event = Ring::Event;

/// The settings, parsed once.
constinit struct {
  std::uint64_t slots;
  std::int64_t shortest_ns;
  std::int64_t trigger_ns;
} wanted{};

Ring* ring_of(Ledger& ledger) {
  if (!ledger.ring.load()) {
    // The figures come first, so rings may take no more than half of the memory.
    const std::uint64_t size = sizeof(Ring) + wanted.slots * sizeof(Event);
    const layout::Header& header = arena.header();
    const auto ring =
        header.used.load() + size <= header.capacity / 2 ? arena.make<Ring>(size) : Placed<Ring>{};
    if (!ring) return nullptr;
    ring->slots = wanted.slots;
    ledger.ring.release(ring.ref);
  }
  return &arena[ledger.ring.load()];
}

bool is_worth_keeping(Ledger& ledger, Ticks waiting) {
  if (!ledger.trigger) {
    ledger.shortest_event = ticks_in(wanted.shortest_ns);
    ledger.trigger =
        wanted.trigger_ns != 0 ? std::max(ticks_in(wanted.trigger_ns), Ticks{1}) : Ticks{INT64_MAX};
  }
  return waiting >= ledger.shortest_event;
}

void log(Ledger& ledger, Event event, Mode mode) {
  Ring* const ring = ring_of(ledger);
  if (ring == nullptr) {
    arena.header().timeline.lost.fetch_add(1);
    return;
  }
  if (mode == Mode::shared) event.traits |= Event::kShared;
  event.serial = static_cast<std::uint32_t>(ledger.life.serial);
  event.tid = ledger.life.tid;
  const std::uint64_t written = ring->written.load();
  reinterpret_cast<Event*>(ring + 1)[written % wanted.slots] = event;
  ring->written.release(written + 1);
  ledger.has_events = true;
  ledger.refresh_name(event.end);
}

}  // namespace

void start_timeline() {
  if (!image.keeps_timeline) return;
  const settings::Values& values = image.settings;
  wanted = {values.number(Id::timeline_events) + 1,
            static_cast<std::int64_t>(values.number(Id::timeline_min)),
            static_cast<std::int64_t>(values.number(Id::timeline_trigger))};
  arena.header().timeline.is_kept = 1;
  arena.header().timeline.shortest_ns = values.number(Id::timeline_min);
}

void log_wait(Ledger& ledger) {
  const layout::Wait& wait = ledger.wait;
  const Ticks length = elapsed(wait.start.load(), wait.end.load());
  if (is_worth_keeping(ledger, length) || length >= ledger.trigger) {
    const std::uint8_t traits =
        wait.phase.load() == layout::Wait::Phase::timed_out ? Event::kTimedOut : 0;
    log(ledger,
        {.start = wait.start.load(),
         .end = wait.end.load(),
         .address = wait.address,
         .group = wait.group.load(),
         .stack = wait.stack,
         .traits = traits},
        wait.mode);
  }
  if (length >= ledger.trigger) arena.header().timeline.was_triggered.release(1);
}

void log_hold(Ledger& ledger, const Hold& hold, Ticks end, StackRef released_at, Ticks caused,
              std::uint32_t waiters) {
  // A waiter that timed out leaves a token amount, and this hold made it wait however short that
  // is.
  if (!is_worth_keeping(ledger, caused) && waiters > 0) return;
  // The mean arrival of the waiters will do until the reporter has found the first.
  const Ticks start =
      hold.start ? hold.start : end - std::max(caused, Ticks{}) / std::max(waiters, 1U);
  const std::uint8_t traits = hold.start ? Event::kHold : Event::kHold | Event::kStartUnknown;
  const Site::Key key = arena[hold.site].key;
  log(ledger,
      {.start = start,
       .end = end,
       .address = hold.address.load(),
       .group = key.group(),
       .stack = hold.acquired_at,
       .released_at = released_at,
       .traits = traits},
      key.mode());
}

}  // namespace mutrace::trace
