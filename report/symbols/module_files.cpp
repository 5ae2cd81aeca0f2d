#include "report/symbols/module_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "preload/common/ticks.hpp"

namespace mutrace {
namespace {

bool is_file_of(const Descriptor& file, const LoadedModule& module) {
  return file && (module.build_id.empty() ? version_of(file) == module.file
                                          : build_id_of(file) == module.build_id);
}

/// For a file that is known to be the one that was mapped, but may have been written to since.
bool is_unchanged(const Descriptor& file, const LoadedModule& module) {
  return is_file_of(file, module) ||
         (file && module.build_id.empty() && version_of(file).inode != module.file.inode);
}

}  // namespace

layout::FileVersion version_of(const Descriptor& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return {status.st_ino, status.st_size, nanoseconds_in(status.st_mtim)};
}

ModuleFiles::ModuleFiles(int pid, MapOwner owner)
    : process_(::open(fmt::format("/proc/{}", pid).c_str(), O_PATH | O_CLOEXEC)),
      root_(::open(in_process("root").c_str(), O_PATH | O_CLOEXEC)),
      program_(open_regular_file(in_process("exe"))),
      owner_(owner),
      temporary_files_(share(Descriptor(::open((root() + "tmp").c_str(), O_PATH | O_CLOEXEC)))) {}

std::string ModuleFiles::root() const { return fmt::format("/proc/self/fd/{}/", root_.get()); }

std::string ModuleFiles::in_process(std::string_view name) const {
  return fmt::format("/proc/self/fd/{}/{}", process_.get(), name);
}

std::string ModuleFiles::debug_directories() const {
  std::error_code error;
  if (!root_ || std::filesystem::equivalent(root(), "/", error)) return "";
  return fmt::format("{0}:{0}usr/lib/debug", root());
}

void ModuleFiles::pin(const LoadedModules& modules, const std::string& directory) {
  for (const auto& [number, module] : modules) adopt(number, open(number, module, directory));
}

ModuleFiles::Pinned ModuleFiles::share(Descriptor file) {
  static std::mutex mutex;
  static std::map<Descriptor::Identity, std::weak_ptr<const Descriptor>> all;
  const Descriptor::Identity identity = file.identity();
  if (!identity) return nullptr;
  const std::lock_guard lock(mutex);
  std::erase_if(all, [](const auto& each) { return each.second.expired(); });
  std::weak_ptr<const Descriptor>& known = all[identity];
  Pinned pinned = known.lock();
  if (!pinned && all.size() <= std::min<std::size_t>(descriptor_limit() / 4, 256))
    known = pinned = std::make_shared<const Descriptor>(std::move(file));
  return pinned;
}

void ModuleFiles::adopt(std::uint32_t number, Descriptor file) {
  Pinned pinned = share(std::move(file));
  const std::lock_guard lock(mutex_);
  pinned_.emplace(number, std::move(pinned));
}

Descriptor ModuleFiles::open(std::uint32_t number, const LoadedModule& module,
                             const std::string& directory) const {
  // After an exec, or under `ld.so PROGRAM`, the process's executable is another file.
  if (module.is_program && is_file_of(program_, module)) return Descriptor(dup(program_.get()));
  if (const std::lock_guard lock(mutex_); pinned_.contains(number) && pinned_.at(number)) {
    const Descriptor& file = *pinned_.at(number);
    return is_unchanged(file, module) ? Descriptor(dup(file.get())) : Descriptor();
  }
  // The process may be in a container that we are outside of.
  const std::string path = std::filesystem::path(directory) / module.path;
  for (const std::string& place : {path, root() + path}) {
    if (Descriptor file = open_regular_file(place); is_file_of(file, module)) return file;
  }
  Descriptor file = open_mapped(module);
  return is_unchanged(file, module) ? std::move(file) : Descriptor();
}

ReadBytes ModuleFiles::open_memory() const {
  return [memory = std::make_shared<Descriptor>(
              ::open(in_process("mem").c_str(), O_RDONLY | O_CLOEXEC))](
             std::uint64_t at, std::span<std::uint8_t> bytes) {
    return pread(memory->get(), bytes.data(), bytes.size(), static_cast<off_t>(at)) ==
           std::ssize(bytes);
  };
}

std::optional<ModuleFiles::MapFile> ModuleFiles::open_perf_map() const {
  using State = PerfMap::State;
  constexpr off_t kLargest = 1 << 30;
  // A file's time is that of the kernel's latest tick.
  constexpr std::int64_t kTickNs = 10'000'000;
  if (owner_.pid == 0 || !temporary_files_) return std::nullopt;
  const std::string name = fmt::format("perf-{}.map", owner_.pid);
  const Descriptor entry(
      openat(temporary_files_->get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (fstat(entry.get(), &status) != 0) return std::nullopt;
  MapFile map{{"/tmp/" + name}};
  const std::int64_t written_ns = nanoseconds_in(status.st_mtim);
  map.about.state =
      !S_ISREG(status.st_mode) || status.st_uid != owner_.user || (status.st_mode & S_IWOTH) != 0
          ? State::foreign
      : written_ns + kTickNs < owner_.started_realtime_ns ? State::stale
      : status.st_size > kLargest                         ? State::too_large
                                                          : State::read;
  if (map.about.state != State::read) return map;
  map.about.age =
      Nanoseconds(std::max<std::int64_t>(read_nanoseconds(CLOCK_REALTIME) - written_ns, 0));
  map.file = open_regular_file(fmt::format("/proc/self/fd/{}", entry.get()));
  return map.file ? std::optional(std::move(map)) : std::nullopt;
}

/// Only root may open a mapping's own file. Others may if it still has a name or a descriptor.
Descriptor ModuleFiles::open_mapped(const LoadedModule& module) const {
  namespace fs = std::filesystem;
  const std::string link =
      in_process(fmt::format("map_files/{:x}-{:x}", module.mapping.start, module.mapping.end));
  std::error_code error;
  const std::string name = fs::read_symlink(link, error);
  if (name != module.mapped_name + " (deleted)") {
    Descriptor renamed = open_regular_file(name);
    return is_file_of(renamed, module) ? std::move(renamed) : Descriptor();
  }
  if (Descriptor file = open_regular_file(link)) return file;
  const ReadBytes read = open_memory();
  // Memory files can share a name, so the first page has to be the same too.
  std::vector<std::uint8_t> mapped(1024);
  std::vector<std::uint8_t> found(mapped.size());
  if (!read(module.mapping.start, mapped)) return {};
  for (fs::directory_iterator each(in_process("fd"), error), end; each != end;
       each.increment(error)) {
    Descriptor file =
        fs::read_symlink(*each, error) == name ? open_regular_file(each->path()) : Descriptor();
    if (pread(file.get(), found.data(), found.size(), 0) > 0 && found == mapped) return file;
  }
  return copy_from_memory(module.mapping.start, read);
}

}  // namespace mutrace
