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
#include "report/symbols/lock_calls.hpp"
#include "report/symbols/module_symbols.hpp"
#include "report/symbols/tail_calls.hpp"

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
  constexpr std::string_view kGuard = "guard variable for ";
  name = without_anonymous_namespaces(name.substr(name.starts_with(kGuard) ? kGuard.size() : 0));
  const std::size_t dot = name.find_last_not_of("0123456789");
  if (dot != std::string::npos && name[dot] == '.') name.resize(dot);
  return name;
}

std::string with_offset(const std::string& name, std::uint64_t offset) {
  return offset == 0 ? name : fmt::format("{}+{:#x}", name, offset);
}

/// libdw would take a relative directory to be beside each module.
std::string made_absolute(std::string_view directories, const std::filesystem::path& base) {
  std::string all;
  while (!directories.empty()) {
    if (const std::string_view each = take_until(directories, ':'); !each.empty())
      all += (all.empty() ? "" : ":") + (base / each).native();
  }
  return all;
}

}  // namespace

struct OpenModule {
  OpenModule(const LoadedModule& module, Descriptor file, std::shared_ptr<DebugFiles> finder)
      : debug_files(std::move(finder)), symbols(module, std::move(file), *debug_files) {}

  [[nodiscard]] bool is(const LoadedModule& module) const {
    const LoadedModule& own = symbols.loaded();
    return std::tie(own.bias, own.file, own.is_program, own.build_id, own.path) ==
           std::tie(module.bias, module.file, module.is_program, module.build_id, module.path);
  }

  std::shared_ptr<DebugFiles> debug_files;
  ModuleSymbols symbols;
};

Symbolizer::Symbolizer(std::string directory, ModuleFiles& files, SymbolOptions options)
    : directory_(std::move(directory)),
      files_(files),
      options_(std::move(options)),
      debug_files_(std::make_shared<DebugFiles>(
          made_absolute(options_.debug_directories, directory_), files.debug_directories())),
      fetch_deadline_(std::chrono::steady_clock::now() + options_.debuginfod_limit) {}

Symbolizer::~Symbolizer() = default;

ModuleSymbols* Symbolizer::module_of(layout::Frame frame) {
  const auto loaded = loaded_.find(frame.module());
  if (loaded == loaded_.end()) return nullptr;
  OpenModules& open = *options_.open;
  const auto found =
      std::ranges::find_if(open, [&](const auto& each) { return each->is(loaded->second); });
  if (options_.on_module && (found != open.begin() || open.empty()))
    options_.on_module(loaded->second.path);
  if (found != open.end()) {
    open.splice(open.begin(), open, found);
  } else {
    // Each has up to three descriptors: for its file, its debug file, and the file that dwz made.
    if (open.size() >= std::clamp<std::size_t>(descriptor_limit() / 8, 1, 256)) open.pop_back();
    limit_debuginfod(fetch_deadline_);
    open.push_front(std::make_shared<OpenModule>(
        loaded->second, files_.open(loaded->first, loaded->second, directory_), debug_files_));
  }
  return &open.front()->symbols;
}

void Symbolizer::note(std::uint32_t number, const ModuleSymbols& module) {
  const auto known = known_.find(number);
  // One that is opened anew has forgotten what it lacked.
  if (known == known_.end() || !known->second.description.hindrance)
    known_[number] = {module.describe(), module.modified_ns()};
}

std::vector<const Frame*> Symbolizer::frames_of(std::span<const layout::Frame> stack) {
  std::vector<const Frame*> frames;
  const auto add = [&](const std::vector<Frame>& more) {
    for (std::size_t i = more.size(); i > 0; --i) frames.push_back(&more[i - 1]);
  };
  // From the outside in, since each call tells which function the next frame is in.
  const std::string none;
  const std::string* called = &none;
  for (std::size_t i = stack.size(); i > 0; --i) {
    add(frames_at(stack[i - 1], *called));
    const Between& next = between(stack[i - 1], *called, i > 1 ? stack[i - 2] : layout::Frame{});
    add(next.frames);
    called = &next.called;
  }
  std::ranges::reverse(frames);
  return frames;
}

const Symbolizer::Between& Symbolizer::between(layout::Frame outer, const std::string& called,
                                               layout::Frame inner) {
  const auto [known, is_new] = between_.try_emplace({outer, inner, called});
  Between& between = known->second;
  if (!is_new || !loaded_.contains(outer.module())) return between;
  Destination destination;
  bool is_folded = false;
  if (ModuleSymbols* const module = module_of(inner)) {
    const DwarfIndex::Around around = module->around(module->offset_of(inner));
    destination = {inner.module() == outer.module() ? std::optional(around.start) : std::nullopt,
                   around.name};
    is_folded = around.is_folded;
  } else if (inner.bits != 0) {
    destination.name = "";
  }
  ModuleSymbols& module = *module_of(outer);
  const std::uint64_t offset = module.offset_of(outer);
  const Route route = find_route(module, offset, module.around(offset, called), destination);
  if (is_folded) between.called = route.called;
  for (const Route::Jump& jump : route.jumps) {
    std::vector<Frame> frames = frames_at(
        layout::Frame::of(outer.module(), module.loaded().bias + jump.address), jump.function);
    if (!jump.is_known) {
      frames = {frames.back()};
      frames[0].line = 0;
    }
    for (Frame& frame : frames) frame.is_tail_call = true;
    between.frames.insert(between.frames.end(), frames.begin(), frames.end());
  }
  return between;
}

const std::vector<Frame>& Symbolizer::frames_at(layout::Frame code, const std::string& called) {
  if (const std::vector<Frame>* const named = generated_.frames_at(code)) return *named;
  std::vector<Frame>& frames = frames_[{code, called}];
  if (!frames.empty()) return frames;
  ModuleSymbols* const module = module_of(code);
  if (module == nullptr) {
    frames.push_back({.offset = code.address(), .address = code.address()});
    return frames;
  }
  limit_debuginfod(fetch_deadline_);
  const std::uint64_t offset = module->offset_of(code);
  const ModuleSymbols::Symbol* const symbol = module->symbol_at(offset);
  const DwarfIndex::Around around = module->around(offset, called);
  if (DwarfIndex* const dwarf = module->dwarf()) frames = dwarf->frames_at(offset, around);
  if (frames.empty()) frames.push_back({.function = around.name});
  note(code.module(), *module);
  for (Frame& frame : frames) {
    frame.module = module->loaded().path;
    frame.offset = offset;
    frame.in_static_libc =
        frame.line == 0 && symbol != nullptr && module->is_of_static_libc(*symbol);
    frame.address = code.address();
    frame.symbol_offset = offset - around.start;
  }
  if (Frame& own = frames.back(); own.function.empty()) {
    constexpr std::size_t kMostFolded = 8;
    own.only_wraps = only_wraps_a_lock(module->image(), module->unwind_tables(), around.start);
    if (symbol != nullptr) own.folded = module->folded_into(*symbol);
    own.folded.resize(std::min(own.folded.size(), kMostFolded));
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
  if (module == nullptr) return "";
  const std::uint64_t offset = module->offset_of(code);
  if (const std::string_view callee = module->callee_before(offset + 1); !callee.empty())
    return demangle(callee);
  // A debug file has no code.
  DwarfIndex* const dwarf = module->dwarf();
  const auto call =
      dwarf != nullptr ? dwarf->call_at(offset, module->around(offset)) : std::nullopt;
  return call ? call->callee : "";
}

bool Symbolizer::has_symbol(layout::Frame data) {
  const ModuleSymbols* const module = module_of(data);
  return module != nullptr && module->symbol_at(module->offset_of(data)) != nullptr;
}

std::string Symbolizer::name_of(layout::Frame data) {
  const ModuleSymbols* const module = module_of(data);
  if (module == nullptr) return "";
  const std::uint64_t offset = module->offset_of(data);
  const ModuleSymbols::Symbol* const symbol = module->symbol_at(offset);
  return symbol != nullptr
             ? with_offset(source_name(demangle(symbol->name)), offset - symbol->start)
             : with_offset(std::string(file_name(module->loaded().path)), offset);
}

std::optional<Variable> Symbolizer::variable_at(layout::Frame data, Kind kind,
                                                std::span<const layout::Frame> users) {
  const std::string plain = name_of(data);
  if (plain.empty()) return std::nullopt;
  if (!has_symbol(data)) return Variable{plain, ""};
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
  note(data.module(), module);
  const auto type = found ? reference_in(found->die, DW_AT_type) : std::nullopt;
  if (!found || !type) return Variable{plain, ""};

  const auto path = member_path(*type, module.offset_of(data) - symbol.start, kind);
  if (!path) return std::nullopt;
  const bool is_mangled = demangle(symbol.name) != symbol.name && *symbol.name == '_';
  return Variable{
      source_name(is_mangled ? demangle(symbol.name) : qualified_name_of(found->die)) + *path,
      found->defined_in};
}

std::optional<StaticPlace> Symbolizer::place_of(layout::Frame data) {
  const auto loaded = loaded_.find(data.module());
  if (loaded == loaded_.end()) return std::nullopt;
  if (!known_.contains(data.module())) inspect(data.module());
  return StaticPlace{loaded->second.path, data.address() - loaded->second.bias};
}

std::string Symbolizer::quote(const Frame& frame, std::int64_t ran_ns) {
  constexpr std::size_t kLongestQuote = 200;
  struct stat source {};
  if (frame.line == 0 || stat(frame.file.c_str(), &source) != 0 || !S_ISREG(source.st_mode))
    return {};
  for (const auto& [number, known] : known_) {
    if (known.description.path == frame.module &&
        nanoseconds_in(source.st_mtim) > std::min(known.modified_ns, ran_ns))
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

Module Symbolizer::inspect(std::uint32_t number) {
  ModuleSymbols& module = *module_of(layout::Frame::of(number, 0));
  limit_debuginfod(fetch_deadline_);
  module.dwarf();
  note(number, module);
  return known_.at(number).description;
}

std::vector<Module> Symbolizer::modules() {
  std::vector<Module> described;
  described.reserve(known_.size());
  for (const auto& [number, known] : known_) described.push_back(known.description);
  for (const auto& [number, module] : loaded_) {
    if (module.is_program && std::ranges::none_of(described, &Module::is_program))
      described.push_back({module.path, hex_of(module.build_id), Module::Symbols::none, true});
  }
  if (const std::optional<Module> generated = generated_.module()) described.push_back(*generated);
  return described;
}

}  // namespace mutrace
