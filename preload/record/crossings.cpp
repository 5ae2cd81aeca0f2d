#include "preload/record/crossings.hpp"

#include <algorithm>

#include "preload/base/proc_files.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

using layout::SharedMemory;

SharedMemory mapping_at(std::uintptr_t address) {
  SharedMemory found{.start = address, .end = address + 1};
  for_each_line("/proc/thread-self/maps", [&](std::string_view line) {
    const SharedMemory mapping = SharedMemory::of(line);
    if (mapping.has(address)) found = mapping;
    return mapping.end > address;
  });
  return found;
}

/// Something else may be mapped there at any time, but the longer it has lasted, the less likely.
bool is_trusted(const SharedMemory& memory, Ticks at) {
  const Ticks confirmed = memory.confirmed.load();
  return at - confirmed < std::clamp(confirmed - memory.found, Ticks::about_microseconds(50'000),
                                     Ticks::about_microseconds(10'000'000));
}

}  // namespace

void note_shared_memory(std::uintptr_t address, Slab& slab) {
  layout::Header& header = arena.header();
  Ref<SharedMemory> known = header.shared_memory.acquire();
  while (known && !arena[known].has(address)) known = arena[known].next;
  const Ticks at = now();
  if (known ? is_trusted(arena[known], at)
            : recording.shared_mappings.load() >= SharedMemory::kMost)
    return;
  if (known) arena[known].confirmed.store(at);
  const SharedMemory mapping = mapping_at(address);
  if ((known && arena[known].key_of(address) == mapping.key_of(address)) ||
      recording.shared_mappings.fetch_add(1) >= SharedMemory::kMost)
    return;
  const auto memory = slab.make<SharedMemory>();
  if (!memory) return;
  *memory.pointer = mapping;
  memory->confirmed.store(memory->found = at);
  publish(header.shared_memory, memory.ref, *memory.pointer);
  // A holder that never waits must be known to the reporter too, even if it dies with the lock.
  if (mapping.key != 0) image.on_occasion(Occasion::unseen_waits);
}

void log_crossing(Ledger& ledger, const layout::Ring::Event& event) {
  // The reporter reads it every few milliseconds. What is overwritten is "not placed".
  constexpr std::uint64_t kSlots = 1024;
  trace::add_to_ring(ledger, ledger.crossings, kSlots, event);
}

}  // namespace mutrace
