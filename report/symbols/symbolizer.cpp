#include "report/symbols/symbolizer.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "preload/common/settings/values.hpp"
#include "preload/common/ticks.hpp"
#include "report/symbols/dies.hpp"
#include "report/symbols/member_path.hpp"
#include "report/symbols/module_symbols.hpp"

namespace mutrace {
namespace {

/// libdw asks the servers in DEBUGINFOD_URLS by itself, and a silent one can stall it for minutes.
void limit_debuginfod(std::chrono::steady_clock::time_point deadline) {
  const auto left =
      std::chrono::ceil<std::chrono::seconds>(deadline - std::chrono::steady_clock::now());
  if (left.count() <= 0) {
    unsetenv("DEBUGINFOD_URLS");
    return;
  }
  for (const char* const limit : {"DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME"}) {
    setenv(limit, std::to_string(left.count()).c_str(), 1);
  }
  setenv("DEBUGINFOD_RETRY_LIMIT", "0", 1);
}

/// As the source has it: no anonymous namespaces, nor GCC's numbers for a function's statics.
/// The guard of a static goes by the name of that.
std::string source_name(std::string name) {
  for (const std::string_view noise : {"(anonymous namespace)::", "guard variable for "}) {
    for (std::size_t at = 0; (at = name.find(noise)) != std::string::npos;)
      name.erase(at, noise.size());
  }
  const std::size_t dot = name.find_last_not_of("0123456789");
  if (dot != std::string::npos && name[dot] == '.') name.resize(dot);
  return name;
}

std::string with_offset(const std::string& name, std::uint64_t offset) {
  return offset == 0 ? name : fmt::format("{}+{:#x}", name, offset);
}

}  // namespace

Symbolizer::Symbolizer(std::string directory, ModuleFiles& files, SymbolOptions options)
    : directory_(std::move(directory)),
      files_(files),
      options_(std::move(options)),
      fetch_deadline_(std::chrono::steady_clock::now() + options_.debuginfod_limit) {
  // libdw would take a relative directory to be beside each module.
  const std::string given = std::exchange(options_.debug_directories, "");
  for (std::string_view rest = given; !rest.empty();) {
    options_.debug_directories +=
        (std::filesystem::path(directory_) / take_until(rest, ':')).native();
    if (!rest.empty()) options_.debug_directories += ':';
  }
  if (const std::string inside = files.debug_directories(); !inside.empty())
    options_.debug_directories += (given.empty() ? "" : ":") + inside;
}

Symbolizer::~Symbolizer() = default;

ModuleSymbols* Symbolizer::module_of(layout::Frame frame) {
  const auto loaded = loaded_.find(frame.module());
  if (loaded == loaded_.end()) return nullptr;
  if (!open_.empty() && open_.front().first == frame.module()) return open_.front().second.get();
  if (options_.on_module) options_.on_module(loaded->second.path);
  const auto open =
      std::ranges::find(open_, frame.module(), [](const auto& each) { return each.first; });
  if (open != open_.end()) {
    open_.splice(open_.begin(), open_, open);
  } else {
    // Each has up to three descriptors: for its file, its debug file, and the file that dwz made.
    if (open_.size() >= std::max<std::size_t>(descriptor_limit() / 8, 1)) open_.pop_back();
    limit_debuginfod(fetch_deadline_);
    open_.emplace_front(frame.module(),
                        std::make_unique<ModuleSymbols>(
                            loaded->second, files_.open(loaded->first, loaded->second, directory_),
                            options_.debug_directories));
  }
  return open_.front().second.get();
}

const std::vector<Frame>& Symbolizer::frames_at(layout::Frame code) {
  std::vector<Frame>& frames = frames_[code];
  if (!frames.empty()) return frames;
  ModuleSymbols* const module = module_of(code);
  if (module == nullptr) {
    frames.push_back({.offset = code.address(), .address = code.address()});
    return frames;
  }
  const std::uint64_t offset = module->offset_of(code);
  const ModuleSymbols::Symbol* const symbol = module->symbol_at(offset);
  const std::string function = symbol != nullptr ? demangle(symbol->name) : "";
  limit_debuginfod(fetch_deadline_);
  if (DwarfIndex* const dwarf = module->dwarf()) frames = dwarf->frames_at(offset, function);
  if (frames.empty()) frames.push_back({.function = function});
  if (!known_.contains(code.module()))
    known_[code.module()] = {module->describe(), module->modified_ns()};
  for (Frame& frame : frames) {
    frame.module = module->loaded().path;
    frame.offset = offset;
    frame.in_static_libc =
        frame.line == 0 && symbol != nullptr && module->is_of_static_libc(*symbol);
    frame.address = code.address();
    frame.symbol_offset = symbol != nullptr ? offset - symbol->start : 0;
  }
  return frames;
}

layout::Frame Symbolizer::function_around(layout::Frame code) {
  const ModuleSymbols* const module = module_of(code);
  const auto* const symbol =
      module != nullptr ? module->symbol_at(module->offset_of(code)) : nullptr;
  if (symbol == nullptr) return code;
  return layout::Frame::of(code.module(), module->loaded().bias + symbol->start);
}

std::string Symbolizer::callee_at(layout::Frame code) {
  ModuleSymbols* const module = module_of(code);
  return module != nullptr ? demangle(module->callee_before(module->offset_of(code) + 1)) : "";
}

std::optional<std::string> Symbolizer::symbol_around(layout::Frame data) {
  const ModuleSymbols* const module = module_of(data);
  const auto* const symbol =
      module != nullptr ? module->symbol_at(module->offset_of(data)) : nullptr;
  if (symbol == nullptr) return std::nullopt;
  return with_offset(source_name(demangle(symbol->name)), module->offset_of(data) - symbol->start);
}

std::optional<Variable> Symbolizer::variable_at(layout::Frame data, Kind kind,
                                                std::span<const layout::Frame> users) {
  const auto plain = symbol_around(data);
  if (!plain) return std::nullopt;
  ModuleSymbols& module = *module_of(data);
  const ModuleSymbols::Symbol& symbol = *module.symbol_at(module.offset_of(data));
  std::vector<std::uint64_t> code;
  for (const layout::Frame user : users) {
    if (user.module() == data.module()) code.push_back(module.offset_of(user));
  }
  limit_debuginfod(fetch_deadline_);
  DwarfIndex* const dwarf = module.dwarf();
  // A local symbol is not the one that an external declaration of the same name means.
  const bool is_local = symbol.preference < 2;
  const auto found = dwarf != nullptr
                         ? dwarf->variable_at(symbol.start, is_local ? "" : symbol.name, code,
                                              options_.search_limit)
                         : std::nullopt;
  const auto type = found ? reference_in(found->die, DW_AT_type) : std::nullopt;
  if (!found || !type) return Variable{*plain, ""};

  const auto path = member_path(*type, module.offset_of(data) - symbol.start, kind);
  if (!path) return std::nullopt;
  const bool is_mangled = demangle(symbol.name) != symbol.name && *symbol.name == '_';
  return Variable{
      source_name(is_mangled ? demangle(symbol.name) : qualified_name_of(found->die)) + *path,
      found->defined_in};
}

std::string Symbolizer::quote(const Frame& frame) {
  constexpr std::size_t kLongestQuote = 200;
  struct stat source {};
  if (frame.line == 0 || stat(frame.file.c_str(), &source) != 0 || !S_ISREG(source.st_mode))
    return {};
  for (const auto& [number, known] : known_) {
    if (known.description.path == frame.module &&
        nanoseconds_in(source.st_mtim) > known.modified_ns)
      return {};
  }
  std::ifstream file(frame.file);
  std::string line;
  for (std::uint32_t number = 0; number < frame.line; ++number) {
    if (!std::getline(file, line)) return {};
  }
  line.erase(line.find_last_not_of(" \t\r") + 1).erase(0, line.find_first_not_of(" \t"));
  return line.substr(0, kLongestQuote);
}

std::vector<Module> Symbolizer::modules() const {
  std::vector<Module> described;
  described.reserve(known_.size());
  for (const auto& [number, known] : known_) described.push_back(known.description);
  return described;
}

}  // namespace mutrace
