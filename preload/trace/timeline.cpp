#include "preload/trace/timeline.hpp"

#include "preload/state/clock.hpp"

namespace mutrace::trace {
namespace {

using layout::Ring;

Ring* ring_of(layout::Thread& thread) {
  if (!thread.ring.load()) {
    // The figures come first, so rings may take no more than half of the memory.
    const std::uint64_t size = sizeof(Ring) + image.ring_slots * sizeof(Ring::Event);
    const layout::Header& header = arena.header();
    const auto ring =
        header.used.load() + size <= header.capacity / 2 ? arena.make<Ring>(size) : Placed<Ring>{};
    if (!ring) return nullptr;
    ring->slots = image.ring_slots;
    thread.ring.release(ring.ref);
  }
  return &arena[thread.ring.load()];
}

}  // namespace

bool log_event(layout::Thread& thread, Ring::Event event, Ticks waiting) {
  layout::Timeline& timeline = arena.header().timeline;
  const std::uint64_t waiting_ns = nanoseconds_in(waiting);
  const bool triggers = (event.traits & Ring::Event::kHold) == 0 && timeline.trigger_ns != 0 &&
                        waiting_ns >= timeline.trigger_ns && is_known_lock(arena[event.group]);
  if (waiting_ns < timeline.shortest_ns && !triggers) return false;
  Ring* const ring = ring_of(thread);
  if (ring == nullptr) {
    timeline.lost.fetch_add(1);
  } else {
    event.serial = static_cast<std::uint32_t>(thread.life.serial);
    event.tid = thread.life.tid;
    const std::uint64_t written = ring->written.load();
    reinterpret_cast<Ring::Event*>(ring + 1)[written % image.ring_slots] = event;
    ring->written.release(written + 1);
  }
  if (triggers) timeline.was_triggered.release(1);
  return ring != nullptr;
}

}  // namespace mutrace::trace
