#include "preload/base/libraries.hpp"

#include <algorithm>
#include <array>

#include "preload/base/glibc.hpp"
#include "preload/base/system.hpp"
#include "preload/common/shared.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for our own first byte
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace mutrace {
namespace {

/// glibc's dl_find_object, which older headers lack.
struct FoundObject {
  std::uint64_t flags;
  const std::uint8_t* start;
  const std::uint8_t* end;
  const link_map* map;
  const std::uint8_t* unwind_index;
  std::array<std::uint64_t, 7> reserved;
};
MUTRACE_IN_TABLE Real<int(std::uintptr_t, FoundObject*)> glibc_find_object{
    {nullptr, "_dl_find_object", RealSymbol::From::glibc}};

const std::uintptr_t* words_in(const link_map* map) {
  return reinterpret_cast<const std::uintptr_t*>(map);
}

/// The private part of a link_map begins with `l_real`, which points to the entry itself.
bool is_entry(const link_map* map) {
  return words_in(map)[sizeof *map / 8] == reinterpret_cast<std::uintptr_t>(map);
}

/// Which word of a link_map is the private `l_map_start`, with `l_map_end` after it; or zero. It
/// moves from one version to the next, so we look for our own bounds in our own entry.
std::size_t place_of_bounds() {
  static constinit Shared<std::size_t> known{};
  if (known.load() != 0) return known.load();
  const link_map* own = _r_debug.r_map;
  while (own != nullptr && own->l_ld != _DYNAMIC) own = own->l_next;
  if (own == nullptr || !is_entry(own)) return 0;
  constexpr std::size_t kMostWords = 128;
  constexpr std::uintptr_t kLargestSize = 1 << 30;
  const auto start = reinterpret_cast<std::uintptr_t>(&__ehdr_start);
  const auto data = reinterpret_cast<std::uintptr_t>(&known);
  for (std::size_t i = sizeof *own / 8; i < kMostWords && known.load() == 0; ++i) {
    if (words_in(own)[i] == start && words_in(own)[i + 1] - data < kLargestSize) known.store(i);
  }
  return known.load();
}

}  // namespace

std::span<const ElfW(Phdr)> Library::segments() const {
  if (is_program()) {
    return {reinterpret_cast<const ElfW(Phdr)*>(glibc_getauxval(AT_PHDR)),
            glibc_getauxval(AT_PHNUM)};
  }
  const auto* file = reinterpret_cast<const ElfW(Ehdr)*>(memory.data());
  constexpr std::size_t kFirstPage = 4096;
  if (std::memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
      file->e_phoff + file->e_phnum * sizeof(ElfW(Phdr)) > kFirstPage) {
    return {};
  }
  return {reinterpret_cast<const ElfW(Phdr)*>(memory.data() + file->e_phoff), file->e_phnum};
}

Library find_library(std::uintptr_t address) {
  if (!glibc_find_object.exists()) return search_loaders_list(address);
  FoundObject found;
  if (glibc_find_object.resolved(address, &found) != 0) return {};
  Library library{found.map, {found.start, found.end}, found.unwind_index};
  if (!library.is_program()) return library;
  // Of a program with gaps between its segments, glibc gives the one segment.
  for (const ElfW(Phdr) & segment : library.segments()) {
    const auto* const start =
        reinterpret_cast<const std::uint8_t*>(found.map->l_addr + segment.p_vaddr);
    if (segment.p_type != PT_LOAD) continue;
    found.start = std::min(found.start, start);
    found.end = std::max(found.end, start + segment.p_memsz);
  }
  return {found.map, {found.start, found.end}, found.unwind_index};
}

const link_map* library_at(const void* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  if (!glibc_find_object.exists()) return search_loaders_list(number).map;
  FoundObject found;
  return glibc_find_object.resolved(number, &found) == 0 ? found.map : nullptr;
}

Library search_loaders_list(std::uintptr_t address) {
  const std::size_t bounds = place_of_bounds();
  // Another thread may be unloading a library, which frees its memory and then its entry.
  const auto is_there = [](const void* memory) {
    return __atomic_load_n(reinterpret_cast<int*>(&_r_debug.r_state), __ATOMIC_ACQUIRE) !=
               r_debug::RT_DELETE ||
           sys::is_readable(reinterpret_cast<std::uintptr_t>(memory));
  };
  for (const link_map* map = bounds != 0 ? _r_debug.r_map : nullptr;
       map != nullptr && is_there(map) && is_there(words_in(map) + bounds) && is_entry(map);
       map = map->l_next) {
    const std::uintptr_t start = words_in(map)[bounds];
    const std::uintptr_t end = words_in(map)[bounds + 1];
    if (start == 0 || address < start || address >= end) continue;
    Library library{map, {reinterpret_cast<const std::uint8_t*>(start), end - start}};
    if (!is_there(library.memory.data())) continue;
    for (const ElfW(Phdr) & segment : library.segments()) {
      if (segment.p_type == PT_GNU_EH_FRAME)
        library.unwind_index = reinterpret_cast<const std::uint8_t*>(map->l_addr + segment.p_vaddr);
    }
    return library;
  }
  return {};
}

bool can_find_libraries() { return glibc_find_object.exists() || place_of_bounds() != 0; }

}  // namespace mutrace
