#include "report/symbols/generated_names.hpp"

#include <algorithm>
#include <set>

namespace mutrace {
namespace {

bool has_part(const GeneratedName& name, std::string_view part) {
  return name.function.find(part) != std::string::npos;
}

/// Not `StubRoutines (1)`.
bool is_java_method(const GeneratedName& name) {
  return name.function.ends_with(')') && !has_part(name, " (");
}

bool interrupts_its_caller(const GeneratedName& name) {
  return !is_java_method(name) && (has_part(name, "Safepoint") || has_part(name, "Deopt"));
}

/// The JVM lists only the code that it has at that moment, so no two lines show that an address was
/// reused. But other code will seldom have a call in the same place.
void doubt_java_methods(std::span<const std::vector<layout::Frame>> stacks,
                        std::span<const std::uint64_t> addresses,
                        std::vector<MapNames::Entry>& entries, const ReadBytes& read) {
  std::set<std::uint64_t> checked;
  for (const std::vector<layout::Frame>& stack : stacks) {
    // The innermost frame may have been interrupted.
    bool is_in_call = false;
    for (const layout::Frame code : stack) {
      const std::uint64_t address = code.address();
      MapNames::Entry* const entry =
          code.module() == 0
              ? &entries[std::ranges::lower_bound(addresses, address) - addresses.begin()]
              : nullptr;
      if (std::array<std::uint8_t, 1> probe{}; entry != nullptr && is_in_call &&
                                               is_java_method(entry->name) &&
                                               checked.insert(address).second)
        entry->is_reused |= read(address, probe) && !call_before(address + 1, read);
      is_in_call = entry == nullptr || !interrupts_its_caller(entry->name);
    }
  }
}

}  // namespace

void GeneratedNames::look_up(std::span<const std::vector<layout::Frame>> stacks,
                             const ModuleFiles& files) {
  std::set<std::uint64_t> wanted;
  for (const std::vector<layout::Frame>& stack : stacks) {
    for (const layout::Frame code : stack) {
      if (code.module() == 0) wanted.insert(code.address());
    }
  }
  by_address_.clear();
  map_.reset();
  const auto opened = wanted.empty() ? std::nullopt : files.open_perf_map();
  if (!opened) return;
  PerfMap& map = map_.emplace(opened->about);
  if (!opened->file) return;
  const std::vector addresses(wanted.begin(), wanted.end());
  std::optional<MapNames> found = read_perf_map(opened->file, addresses);
  if (!found) {
    map = {map.file, PerfMap::State::too_large};
    return;
  }
  map.bad_lines = found->bad_lines;
  if (found->is_javas) {
    doubt_java_methods(stacks, addresses, found->entries, files.open_memory());
    for (auto& [name, is_reused] : found->entries) {
      if (!is_java_method(name) && name.function != "Interpreter") name.file = Frame::kStub;
    }
  } else {
    map.age = {};
  }
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const auto& [listed, is_reused] = found->entries[i];
    if (listed.function.empty()) continue;
    map.reused += is_reused ? 1 : 0;
    const GeneratedName name = is_reused ? GeneratedName{} : listed;
    const Frame frame{.function = name.function,
                      .file = name.file,
                      .module = std::string(Frame::kGenerated),
                      .offset = is_reused ? addresses[i] : 0,
                      .address = addresses[i]};
    by_address_[layout::Frame::of(0, addresses[i])] =
        &by_name_.try_emplace({name, frame.offset}, 1, frame).first->second;
  }
}

const std::vector<Frame>* GeneratedNames::frames_at(layout::Frame code) const {
  const auto found = by_address_.find(code);
  return found != by_address_.end() ? found->second : nullptr;
}

std::optional<Module> GeneratedNames::module() const {
  if (!map_) return std::nullopt;
  return Module{.path = std::string(Frame::kGenerated),
                .symbols = map_->state == PerfMap::State::read ? Module::Symbols::names
                                                               : Module::Symbols::none,
                .perf_map = map_};
}

}  // namespace mutrace
