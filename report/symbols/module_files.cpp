#include "report/symbols/module_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace mutrace {
namespace {

bool is_version(const Descriptor& file, const LoadedModule& module) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_ino == module.file.inode;
}

}  // namespace

Descriptor open_regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

ModuleFiles::ModuleFiles(int pid)
    : root_(::open(fmt::format("/proc/{}/root", pid).c_str(), O_PATH | O_CLOEXEC)),
      program_(open_regular_file(fmt::format("/proc/{}/exe", pid))) {}

std::string ModuleFiles::root() const { return fmt::format("/proc/self/fd/{}/", root_.get()); }

std::string ModuleFiles::debug_directories() const {
  std::error_code error;
  if (!root_ || std::filesystem::equivalent(root(), "/", error)) return "";
  return fmt::format("{0}:{0}usr/lib/debug", root());
}

void ModuleFiles::pin(const LoadedModules& modules, const std::string& directory) {
  for (const auto& [number, module] : modules) adopt(number, open(number, module, directory));
}

void ModuleFiles::adopt(std::uint32_t number, Descriptor file) {
  const std::lock_guard lock(mutex_);
  if (pinned_.size() < std::min<std::size_t>(descriptor_limit() / 4, 256))
    pinned_.emplace(number, std::move(file));
}

Descriptor ModuleFiles::open(std::uint32_t number, const LoadedModule& module,
                             const std::string& directory) const {
  // After an exec, or under `ld.so PROGRAM`, the process's executable is another file.
  if (module.is_program && is_version(program_, module)) return Descriptor(dup(program_.get()));
  if (const std::lock_guard lock(mutex_); pinned_.contains(number) && pinned_.at(number))
    return Descriptor(dup(pinned_.at(number).get()));
  const std::string path = std::filesystem::path(directory) / module.path;
  Descriptor file = open_regular_file(path);
  if (is_version(file, module)) return file;
  // The process may be in a container that we are outside of.
  Descriptor inside = open_regular_file(root() + path);
  return is_version(inside, module) ? std::move(inside) : std::move(file);
}

}  // namespace mutrace
