#include "preload/unwind/modules.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <span>
#include <string_view>

#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"
#include "preload/base/system.hpp"
#include "preload/base/text_buffer.hpp"

namespace mutrace {

namespace {

using Bytes = std::span<const std::uint8_t>;

std::string_view loader_name(const Library& library) {
  return library.is_program() ? "" : library.map->l_name;
}

Bytes build_id(const Library& library) {
  for (const ElfW(Phdr) & segment : library.segments()) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes =
        reinterpret_cast<const std::uint8_t*>(library.map->l_addr + segment.p_vaddr);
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
bool started_by_kernel() { return glibc_getauxval(AT_BASE) != 0; }

const char* file_to_ask(const Library& library) {
  if (!library.is_program()) return library.map->l_name;
  const char* const own = "/proc/self/exe";
  if (started_by_kernel() && sys::call(SYS_faccessat, AT_FDCWD, own, F_OK) == 0) return own;
  return reinterpret_cast<const char*>(glibc_getauxval(AT_EXECFN));
}

layout::FileVersion version_of(const char* path) {
  struct stat status {};
  sys::call(SYS_newfstatat, AT_FDCWD, path, &status, 0);
  return {status.st_ino, status.st_size, nanoseconds_in(status.st_mtim)};
}

/// The loader's name for a library may lead elsewhere by now. The kernel's follows the file.
class MappedFile {
 public:
  explicit MappedFile(const Library& library) : version(version_of(file_to_ask(library))) {
    const auto segments = library.segments();
    const auto first = std::ranges::find(segments, ElfW(Word){PT_LOAD}, &ElfW(Phdr)::p_type);
    if (library.is_program() || first == segments.end()) return;
    const std::uintptr_t page = glibc_getauxval(AT_PAGESZ);
    const std::uintptr_t start = library.map->l_addr + first->p_vaddr;
    mapping = {start & -page, (start + first->p_filesz + page - 1) & -page};
    TextBuffer<64> link;
    ((link << "/proc/self/map_files/").number(mapping.start, 0, 16) << "-")
        .number(mapping.end, 0, 16);
    const long length =
        sys::call(SYS_readlinkat, AT_FDCWD, link.data(), name_.data(), name_.size() - 1);
    if (length <= 0 || length + 1 == std::ssize(name_)) return;
    const layout::FileVersion mapped = version_of(name_.data());
    is_gone = name().ends_with(kDeleted);
    // After a chroot the kernel's name may lead nowhere.
    has_moved = is_gone || (mapped.inode != 0 && mapped != version);
    if (has_moved) version = is_gone ? layout::FileVersion{} : mapped;
  }

  [[nodiscard]] std::string_view name() const { return name_.data(); }
  [[nodiscard]] std::string_view path() const {
    return {name_.data(), name().size() - (is_gone ? kDeleted.size() : 0)};
  }

  layout::FileVersion version;
  layout::Mapping mapping{};
  bool has_moved = false;
  bool is_gone = false;

 private:
  static constexpr std::string_view kDeleted = " (deleted)";
  /// No longer, as this thread's stack may be small.
  std::array<char, 384> name_{};
};

/// A relative path is left as it is unless it leads somewhere from the present directory; the
/// reporter then tries the one that the process started in.
Ref<layout::Text> store_path(const Library& library, Slab& slab) {
  const std::string_view name = file_to_ask(library);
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
[[gnu::noinline]] bool is_same_file(const KnownModule& module, const Library& library) {
  const link_map& map = *library.map;
  if (module.bias != map.l_addr || arena.text(module.loader_name) != loader_name(library))
    return false;
  const Bytes id = build_id(library);
  if (!std::ranges::equal(id, Bytes(module.build_id.data(), module.build_id_length))) return false;
  return !id.empty() || module.is_program != 0 || module.file == MappedFile(library).version;
}

[[gnu::noinline]] Placed<KnownModule> describe(const Library& library, Slab& slab) {
  constexpr std::uint32_t kMostModules = layout::Sampling::kFirstModule - 1024;
  if (recording.module_count.load() >= kMostModules) return {};
  const auto module = slab.make<KnownModule>();
  if (!module) return {};
  const link_map& map = *library.map;
  const Bytes id = build_id(library);
  module->number = recording.module_count.fetch_add(1) + 1;
  const MappedFile file(library);
  // A descriptor's number means another file in the reporter.
  const std::string_view asked = loader_name(library);
  const bool is_descriptor =
      !file.name().empty() && (asked.starts_with("/proc/") || asked.starts_with("/dev/fd/"));
  module->path =
      file.has_moved || is_descriptor ? arena.store_text(file.path()) : store_path(library, slab);
  module->mapping = file.mapping;
  module->mapped_name = arena.store_text(file.path());
  module->bias = map.l_addr;
  module->is_program = library.is_program() ? 1 : 0;
  module->build_id_length = id.size();
  std::ranges::copy(id, module->build_id.begin());
  module->file = file.version;
  module->dynamic_section = reinterpret_cast<std::uintptr_t>(map.l_ld);
  module->loader_name = arena.store_text(loader_name(library));
  module->is_recorder = map.l_ld == _DYNAMIC && !library.is_program();
  module->is_vdso =
      reinterpret_cast<std::uintptr_t>(library.memory.data()) == glibc_getauxval(AT_SYSINFO_EHDR);
  module->seen_in.store(this_process.code_epoch.load());
  publish<layout::Module>(arena.header().modules, {module.ref.granules}, *module.pointer);
  return module;
}

}  // namespace

const KnownModule* module_at(std::uintptr_t address, Slab& slab) {
  const link_map* const map = library_at(reinterpret_cast<void*>(address));
  if (map == nullptr) return nullptr;
  const auto dynamic_section = reinterpret_cast<std::uintptr_t>(map->l_ld);
  const std::uint32_t epoch = this_process.code_epoch.acquire();
  const auto matches = [&](KnownModule& module) {
    if (module.dynamic_section != dynamic_section) return false;
    if (module.seen_in.load() == epoch) return true;
    if (!is_same_file(module, find_library(address))) return false;
    module.seen_in.store(epoch);
    return true;
  };
  return recording.modules
      .intern(scramble(dynamic_section), slab, matches,
              [&] { return describe(find_library(address), slab); })
      .pointer;
}

}  // namespace mutrace
