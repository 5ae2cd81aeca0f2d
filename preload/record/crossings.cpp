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
    const auto next = [&](char separator) { return number_in(take_until(line, separator), 16); };
    const std::uint64_t start = next('-');
    const std::uint64_t end = next(' ');
    if (address < start || address >= end) return start > address;
    const bool is_shared = take_until(line, ' ').ends_with('s');
    const std::uint64_t offset = next(' ');
    const std::uint64_t major = next(':');
    const std::uint64_t device = major << 20 | next(' ');
    const std::uint64_t inode = number_in(take_until(line, ' '));
    // A System V segment shows its id there, which may be some memory file's inode too.
    const std::uint64_t is_segment = line.find("/SYSV") != std::string_view::npos ? 1 : 0;
    const std::uint64_t file = scramble(scramble(device << 1 | is_segment) + inode);
    found = {.start = start, .end = end, .key = is_shared ? file + offset : 0};
    return true;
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
