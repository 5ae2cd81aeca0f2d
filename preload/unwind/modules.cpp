#include "preload/unwind/modules.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <span>
#include <string_view>

#include "preload/base/system.hpp"

namespace mutrace {

namespace {

using Bytes = std::span<const std::uint8_t>;

bool is_program(const link_map& map) { return map.l_name == nullptr || map.l_name[0] == '\0'; }
std::string_view loader_name(const link_map& map) { return is_program(map) ? "" : map.l_name; }

std::span<const ElfW(Phdr)> segments(const dl_find_object& found) {
  if (is_program(*found.dlfo_link_map)) {
    return {reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  }
  const auto* file = static_cast<const ElfW(Ehdr)*>(found.dlfo_map_start);
  constexpr std::size_t kFirstPage = 4096;
  if (std::memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
      file->e_phoff + file->e_phnum * sizeof(ElfW(Phdr)) > kFirstPage) {
    return {};
  }
  const auto* bytes = static_cast<const std::byte*>(found.dlfo_map_start);
  return {reinterpret_cast<const ElfW(Phdr)*>(bytes + file->e_phoff), file->e_phnum};
}

Bytes build_id(const dl_find_object& found) {
  for (const ElfW(Phdr) & segment : segments(found)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes =
        reinterpret_cast<const std::uint8_t*>(found.dlfo_link_map->l_addr + segment.p_vaddr);
    const std::size_t slack = segment.p_align == 8 ? 7 : 3;
    for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) < segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
      const std::size_t value = (at + sizeof note + note.n_namesz + slack) & ~slack;
      if (value + note.n_descsz > segment.p_memsz) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
          std::memcmp(&note + 1, "GNU", 4) == 0 &&
          note.n_descsz <= sizeof(layout::Module::build_id)) {
        return {notes + value, note.n_descsz};
      }
      at = (value + note.n_descsz + slack) & ~slack;
    }
  }
  return {};
}

/// Run as `ld.so PROGRAM`, a process has the loader for its executable.
bool started_by_kernel() { return getauxval(AT_BASE) != 0; }

const char* file_to_ask(const link_map& map) {
  if (!is_program(map)) return map.l_name;
  const char* const own = "/proc/self/exe";
  if (started_by_kernel() && sys::call(SYS_faccessat, AT_FDCWD, own, F_OK) == 0) return own;
  return reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

layout::FileVersion file_version(const link_map& map) {
  struct stat status {};
  sys::call(SYS_newfstatat, AT_FDCWD, file_to_ask(map), &status, 0);
  return {status.st_ino, status.st_size, nanoseconds_in(status.st_mtim)};
}

/// A relative path is left as it is unless it leads somewhere from the present directory; the
/// reporter then tries the one that the process started in.
Ref<layout::Text> store_path(const link_map& map, Slab& slab) {
  const std::string_view name = file_to_ask(map);
  const bool is_link = name == "/proc/self/exe";
  if (!is_link &&
      (name.starts_with('/') || sys::call(SYS_faccessat, AT_FDCWD, name.data(), F_OK) != 0)) {
    return arena.store_text(name);
  }
  // The buffer is in the arena because this thread's stack may be small.
  const auto text = slab.make<layout::Text>(sizeof(layout::Text) + PATH_MAX + name.size());
  if (!text) return {};
  char* const path = reinterpret_cast<char*>(text.pointer + 1);
  const long length = is_link ? sys::call(SYS_readlinkat, AT_FDCWD, name.data(), path, PATH_MAX)
                              : sys::call(SYS_getcwd, path, PATH_MAX);
  if (length <= 0) return arena.store_text(name);
  text->length = length;
  if (!is_link) {
    path[length - 1] = '/';
    text->length += name.copy(path + length, name.size());
  }
  return text.ref;
}

/// A library loaded again in its old place is the old module, so that reloading costs no memory.
bool is_same_file(const KnownModule& module, const dl_find_object& found) {
  const link_map& map = *found.dlfo_link_map;
  if (module.bias != map.l_addr || arena.text(module.loader_name) != loader_name(map)) return false;
  const Bytes id = build_id(found);
  if (!std::ranges::equal(id, Bytes(module.build_id.data(), module.build_id_length))) return false;
  return !id.empty() || module.is_program != 0 || module.file == file_version(map);
}

Placed<KnownModule> describe(const dl_find_object& found, Slab& slab) {
  constexpr std::uint32_t kMostModules = layout::Sampling::kFirstModule - 1024;
  if (recording.module_count.load() >= kMostModules) return {};
  const auto module = slab.make<KnownModule>();
  if (!module) return {};
  const link_map& map = *found.dlfo_link_map;
  const Bytes id = build_id(found);
  module->number = recording.module_count.fetch_add(1) + 1;
  module->path = store_path(map, slab);
  module->bias = map.l_addr;
  module->is_program = is_program(map) ? 1 : 0;
  module->build_id_length = id.size();
  std::ranges::copy(id, module->build_id.begin());
  module->file = file_version(map);
  module->dynamic_section = reinterpret_cast<std::uintptr_t>(map.l_ld);
  module->loader_name = arena.store_text(loader_name(map));
  module->is_recorder = map.l_ld == _DYNAMIC && !is_program(map);
  module->is_vdso =
      reinterpret_cast<std::uintptr_t>(found.dlfo_map_start) == getauxval(AT_SYSINFO_EHDR);
  module->seen_in.store(this_process.code_epoch.load());
  publish<layout::Module>(arena.header().modules, {module.ref.granules}, *module.pointer);
  return module;
}

}  // namespace

const KnownModule* module_at(std::uintptr_t address, Slab& slab) {
  // Unlike dl_iterate_phdr and dladdr, this takes no lock.
  dl_find_object found;
  if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return nullptr;
  const auto dynamic_section = reinterpret_cast<std::uintptr_t>(found.dlfo_link_map->l_ld);
  const std::uint32_t epoch = this_process.code_epoch.acquire();
  const auto matches = [&](KnownModule& module) {
    if (module.dynamic_section != dynamic_section) return false;
    if (module.seen_in.load() == epoch) return true;
    if (!is_same_file(module, found)) return false;
    module.seen_in.store(epoch);
    return true;
  };
  return recording.modules
      .intern(scramble(dynamic_section), slab, matches, [&] { return describe(found, slab); })
      .pointer;
}

}  // namespace mutrace
