#include "preload/trace/timeline.hpp"

#include "preload/state/clock.hpp"

namespace mutrace::trace {
using layout::Ring;

bool add_to_ring(const layout::Thread& thread, Shared<Ref<Ring>>& ring, std::uint64_t slots,
                 Ring::Event event) {
  if (!ring.load()) {
    // The figures come first, so rings may take no more than half of the memory.
    const std::uint64_t size = sizeof(Ring) + slots * sizeof event;
    const layout::Header& header = arena.header();
    const auto made =
        header.used.load() + size <= header.capacity / 2 ? arena.make<Ring>(size) : Placed<Ring>{};
    if (!made) return false;
    made->slots = slots;
    ring.release(made.ref);
  }
  event.serial = static_cast<std::uint32_t>(thread.life.serial);
  event.tid = thread.life.tid;
  Ring& own = arena[ring.load()];
  const std::uint64_t written = own.written.load();
  reinterpret_cast<Ring::Event*>(&own + 1)[written % slots] = event;
  own.written.release(written + 1);
  return true;
}

bool log_event(layout::Thread& thread, Ring::Event event, Ticks waiting) {
  layout::Timeline& timeline = arena.header().timeline;
  const std::uint64_t waiting_ns = nanoseconds_in(waiting);
  const bool triggers = (event.traits & Ring::Event::kHold) == 0 && timeline.trigger_ns != 0 &&
                        waiting_ns >= timeline.trigger_ns && is_known_lock(arena[event.group]);
  if (waiting_ns < timeline.shortest_ns && !triggers) return false;
  const bool is_added = add_to_ring(thread, thread.ring, image.ring_slots, event);
  if (!is_added) timeline.lost.fetch_add(1);
  if (triggers) timeline.was_triggered.release(1);
  return is_added;
}

}  // namespace mutrace::trace
