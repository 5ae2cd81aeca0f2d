#include "report/probes/address_space.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "preload/common/layout/sampling.hpp"
#include "report/base/glibc_files.hpp"
#include "report/symbols/debug_files.hpp"

namespace mutrace {
namespace {

ReadBytes code_of(const AddressSpace::Module& module) {
  return [&](std::uint64_t at, auto bytes) { return module.image.read(at, bytes); };
}

}  // namespace

AddressSpace::Module::Module(const Descriptor& file) : elf(open_elf(file)) {}

void AddressSpace::unload(Mapping& mapping) {
  std::erase(unloaded_, nullptr);
  unloaded_.push_back(std::move(mapping.module));
  unwinder_.forget_code();
}

void AddressSpace::read_map() {
  std::map<std::uint64_t, Mapping> files;
  std::pair<std::uint64_t, Mapping> latest;
  std::unordered_map<std::uint64_t, std::uint64_t> base_by_inode;
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  code_.clear();
  sequels_.clear();
  thread_ = kernel_.living_thread();
  std::istringstream lines(kernel_.read_whole(thread_, "maps"));
  for (std::string line; std::getline(lines, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    std::array<char, 5> rights{};
    int path = 0;
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
                    &start, &end, rights.data(), &offset, &inode, &path) != 5)
      continue;
    // lld maps a file's first page once for each segment that begins in it. A longer mapping before
    // that is the program's own, as when it reads its symbols.
    const bool repeats_page =
        inode == latest.second.inode && latest.second.end - latest.first <= page;
    if (inode != 0 && offset == 0 && !repeats_page)
      latest = {start, Mapping{line.substr(path), inode, end}};
    if (const auto base = base_by_inode.find(inode); base != base_by_inode.end() &&
                                                     inode != latest.second.inode &&
                                                     base->second != files.rbegin()->first)
      sequels_[start] = base->second;
    if (rights[2] != 'x') continue;
    code_[end] = start;
    if (inode == 0 || inode != latest.second.inode) continue;
    base_by_inode[inode] = latest.first;
    files.insert(std::exchange(latest, {}));
  }
  for (auto& [base, old] : files_) {
    const auto same = files.find(base);
    if (same != files.end() && same->second.inode == old.inode && old.was_opened) {
      same->second = std::move(old);
    } else if (old.module) {
      unload(old);
    }
  }
  files_ = std::move(files);
}

/// The headers and the build id are in the first bytes. A copy from memory differs in where its
/// sections are.
bool AddressSpace::is_loaded_at(std::uint64_t base, const Module& module) {
  std::array<std::uint8_t, 1024> expected{};
  const ElfImage& image = module.image;
  std::size_t size = expected.size();
  while (size >= sizeof(Elf64_Ehdr) && !image.read(image.start(), std::span(expected).first(size)))
    size /= 2;
  const auto found = read<decltype(expected)>(base);
  constexpr std::size_t kHeader = sizeof(Elf64_Ehdr);
  return size > kHeader && found &&
         std::equal(expected.begin() + kHeader, expected.begin() + size, found->begin() + kHeader);
}

/// A plugin may come and go for ever, and more often than we can afford to read the map.
std::unique_ptr<AddressSpace::Module> AddressSpace::reload(std::uint64_t base) {
  for (std::unique_ptr<Module>& old : unloaded_) {
    if (old && !old->loaded.build_id.empty() && old->loaded.bias + old->image.start() == base &&
        is_loaded_at(base, *old))
      return std::move(old);
  }
  return nullptr;
}

std::unique_ptr<AddressSpace::Module> AddressSpace::open_module(std::uint64_t base,
                                                                const Mapping& mapping) {
  constexpr std::uint32_t kMostModules = 0x1000;
  const std::string path = mapping.path.substr(0, mapping.path.rfind(" (deleted)"));
  if (std::unique_ptr<Module> old = reload(base)) return old;
  if (opened_ == kMostModules) return nullptr;
  const std::string program = fmt::format("/proc/{}/exe", thread_);
  struct stat status {};
  const bool is_program = stat(program.c_str(), &status) == 0 && status.st_ino == mapping.inode;
  Descriptor file;
  std::unique_ptr<Module> module;
  // The map gives a path from our root if it can, and only root may open a mapping's own file.
  for (const std::string& place :
       {is_program ? program : fmt::format("/proc/{}/root/{}", thread_, path), path,
        fmt::format("/proc/{}/map_files/{:x}-{:x}", thread_, base, mapping.end)}) {
    file = open_regular_file(place);
    module = std::make_unique<Module>(file);
    if (is_loaded_at(base, *module)) break;
    file = {};
  }
  if (!file) {
    file = copy_from_memory(base, [this](std::uint64_t at, auto bytes) {
      return read(at, std::as_writable_bytes(bytes));
    });
    module = std::make_unique<Module>(file);
  }
  if (!file) return nullptr;
  module->number = layout::Sampling::kFirstModule + opened_++;
  module->loaded = {path, base - module->image.start(), build_id_of(module->elf.get()),
                    version_of(file), is_program};
  const std::string_view name = file_name(path);
  module->is_loader = name.starts_with("ld-linux") || name.starts_with("ld-2");
  module->is_static = is_program && !module->is_loader && module->image.is_static();
  module->is_recorder = name.starts_with("libmutrace.so");
  module->is_glibc = is_file_of_glibc(name);
  kept_files_.adopt(module->number, std::move(file));
  return module;
}

bool AddressSpace::is_code(std::uint64_t address) const {
  const auto range = code_.upper_bound(address);
  return range != code_.end() && range->second <= address;
}

AddressSpace::Module* AddressSpace::module_at(std::uint64_t address) {
  auto file = files_.upper_bound(address);
  if (file == files_.begin()) return nullptr;
  --file;
  if (auto sequel = sequels_.upper_bound(address);
      sequel != sequels_.begin() && (--sequel)->first > file->first)
    file = files_.find(sequel->second);
  if (file == files_.end()) return nullptr;
  auto& [base, mapping] = *file;
  const auto now = kernel_.now();
  if (!std::exchange(mapping.was_opened, true)) {
    mapping.module = open_module(base, mapping);
    mapping.checked = now;
  }
  Module* const module = mapping.module.get();
  if (module == nullptr || address - module->loaded.bias >= module->image.end()) return nullptr;
  // Another library may have been loaded in its place.
  if (now - mapping.checked > std::chrono::milliseconds(1)) {
    if (!module->is_glibc && !module->loaded.is_program && !is_loaded_at(base, *module)) {
      unload(mapping);
      if ((mapping.module = reload(base))) {
        mapping.inode = mapping.module->loaded.file.inode;
        return module_at(address);
      }
      files_.erase(file);
      code_.clear();
      return nullptr;
    }
    mapping.checked = now;
  }
  return module;
}

AddressSpace::Module* AddressSpace::module_of_code(std::uint64_t address) {
  Module* const module = module_at(address);
  if (module != nullptr || is_code(address)) return module;
  map_reading_.do_if_affordable(kernel_, [this] { read_map(); });
  return module_at(address);
}

std::optional<CallTarget> AddressSpace::call_before(std::uint64_t address) {
  Module* const module = is_code(address) ? module_at(address) : nullptr;
  if (module == nullptr) return std::nullopt;
  const std::uint64_t bias = module->loaded.bias;
  const auto [known, is_new] = module->calls.try_emplace(address - bias);
  if (is_new) known->second = mutrace::call_before(address - bias, code_of(*module));
  return known->second ? std::optional(in_process(*known->second, *module)) : std::nullopt;
}

CallTarget AddressSpace::in_process(CallTarget call, const Module& module) {
  if (call.kind == CallTarget::Kind::unknown) return call;
  const std::uint64_t address = call.address + module.loaded.bias;
  const auto function =
      call.kind == CallTarget::Kind::function ? address : read<std::uint64_t>(address);
  return function ? CallTarget{CallTarget::Kind::function, *function} : CallTarget{};
}

std::optional<UnwindTables::Function> AddressSpace::function_at(std::uint64_t address) {
  Module* const module = module_at(address);
  if (module == nullptr) return std::nullopt;
  const std::uint64_t bias = module->loaded.bias;
  const auto [known, is_new] = module->functions.try_emplace(address - bias);
  if (is_new) known->second = module->tables.function_at(address - bias);
  if (!known->second) return std::nullopt;
  return UnwindTables::Function{known->second->start + bias, known->second->end + bias};
}

const std::vector<CallTarget>& AddressSpace::exits_of(std::uint64_t start, Module& module) {
  constexpr std::uint64_t kMostSearched = 8192;
  // In a larger function, a jump through a register is more likely that of a switch.
  constexpr std::uint64_t kLargestThunk = 64;
  const auto [known, is_new] = module.exits.try_emplace(start);
  const auto function = is_new ? module.tables.function_at(start) : std::nullopt;
  const std::uint64_t size = function ? function->end - start : 0;
  const ReadBytes read = code_of(module);
  for (std::uint64_t at = start; at < start + std::min(size, kMostSearched); ++at) {
    const std::optional<CallTarget> jump = jump_at(at, read);
    if (!jump) continue;
    const bool is_exit =
        jump->kind == CallTarget::Kind::unknown ? size <= kLargestThunk
        : jump->kind == CallTarget::Kind::slot
            ? true
            : jump->address - start >= size && module.tables.starts_function(jump->address);
    if (is_exit) known->second.push_back(*jump);
  }
  return known->second;
}

AddressSpace::Leads AddressSpace::leads_to(CallTarget call, std::uint64_t target, int jumps) {
  if (call.kind == CallTarget::Kind::unknown) return Leads::may;
  Module* const module = jumps > 0 && call.address != target ? module_at(call.address) : nullptr;
  if (module == nullptr) return call.address == target ? Leads::yes : Leads::no;
  Leads best = Leads::no;
  for (const CallTarget exit : exits_of(call.address - module->loaded.bias, *module)) {
    best = std::max(best, leads_to(in_process(exit, *module), target, jumps - 1));
    if (best == Leads::yes) break;
  }
  return best;
}

}  // namespace mutrace
