// A saved frame has its module and its offset, and so can be looked up like one of a run.

#include "report/names/namer.hpp"

namespace mutrace {
namespace {

int merit_of(const Module& module) {
  using Symbols = Module::Symbols;
  return module.symbols == Symbols::lines   ? (module.hindrance ? 3 : 4)
         : module.symbols == Symbols::names ? 2
         : module.symbols == Symbols::none  ? 1
                                            : 0;
}

/// The modules that the symbolizer knows more of than the profile does.
class Gaining {
 public:
  Gaining(const Parts& saved, Symbolizer& symbolizer) : symbolizer_(symbolizer) {
    for (const Frame& frame : saved.frames)
      biases_.try_emplace(frame.module, less(frame.address, frame.offset));
    for_each_row(saved.rows, [&](const Row& row) {
      if (const auto& place = row.static_place)
        biases_.try_emplace(place->module, less(row.address, place->offset));
    });
    std::uint32_t number = 0;
    for (const Module& module : saved.modules) {
      // Only a build id shows that a file is the right one, and a frame gives only a path.
      const BuildId id = build_id_in(module.build_id);
      if (id.empty() || (module.symbols == Module::Symbols::lines && !module.hindrance) ||
          std::ranges::count(saved.modules, module.path, &Module::path) > 1 ||
          ++number >= layout::Sampling::kFirstModule)
        continue;
      symbolizer.add_modules(
          {{number, {module.path, biases_[module.path], id, {}, module.is_program}}});
      if (merit_of(symbolizer.inspect(number)) > merit_of(module)) numbers[module.path] = number;
    }
  }

  /// Zero in any other module.
  layout::Frame address_of(const std::string& module, std::uint64_t offset) {
    return numbers.contains(module) ? layout::Frame::of(numbers[module], biases_[module] + offset)
                                    : layout::Frame{};
  }

  /// Zero unless it is static, in one of these. Without a place, its address may show that it is.
  layout::Frame place_of(const std::optional<StaticPlace>& saved, std::uint64_t address) {
    if (saved) return address_of(saved->module, saved->offset);
    for (const auto& [path, number] : numbers) {
      if (const auto place = layout::Frame::of(number, address); symbolizer_.has_symbol(place))
        return place;
    }
    return {};
  }

  std::map<std::string, std::uint32_t> numbers;

 private:
  Symbolizer& symbolizer_;
  std::map<std::string, std::uint64_t> biases_;
};

/// The frames in other modules stay as they are. The symbolizer takes their addresses to be in no
/// module, and gives a bare frame for each.
void rename_stack(Namer& namer, Gaining& gaining, const Code& saved, const Stack& stack) {
  std::vector<layout::Frame>& addresses = namer.snapshot.addresses.emplace_back();
  std::vector<Stack> kept(1);
  for (const FrameId id : stack) {
    const Frame& frame = saved[id];
    const layout::Frame address = gaining.address_of(frame.module, frame.offset);
    if (address.bits == 0) kept.back().push_back(id);
    if (!frame.was_recorded()) continue;
    addresses.push_back(address.bits != 0 ? address : layout::Frame::of(0, frame.address | 1));
    kept.emplace_back();
  }
  Stack& renamed = namer.code.stacks.emplace_back();
  auto own = kept.begin();
  const auto add_kept = [&] {
    for (const FrameId id : std::exchange(*own, {})) renamed.push_back(namer.id_of(&saved[id]));
  };
  for (const Frame* const frame : namer.names.frames_of(addresses)) {
    add_kept();
    if (!frame->module.empty()) renamed.push_back(namer.id_of(frame));
    if (frame->was_recorded()) ++own;
  }
  add_kept();
}

void add_row(Namer& namer, Gaining& gaining, Part part) {
  Group& row = namer.snapshot.rows.emplace_back(Group{std::move(part)});
  const layout::Frame first = row.naming != Lock::Naming::given
                                  ? gaining.place_of(row.static_place, row.address)
                                  : layout::Frame{};
  bool is_one_variable = row.origin_is_init || !row.members.empty();
  for (const Lock::Member& member : row.members) {
    const layout::Frame place = gaining.place_of(member.static_place, member.address);
    if (place.bits != 0) namer.snapshot.static_members[member.address] = place;
    is_one_variable &= namer.names.function_around(place) == namer.names.function_around(first);
  }
  // A merged profile has an instance for each process.
  if (row.instances <= namer.snapshot.processes) {
    row.place = first;
  } else if (first.bits != 0 && (row.static_place || is_one_variable)) {
    row.first_member = first;
    row.overflowed = true;
  }
  if (row.place.bits != 0) row.naming = Lock::Naming::origin;
  if (row.naming == Lock::Naming::origin) row.name.clear();
  if (row.goes_by_address()) {
    row.slept_on = {row.address};
    row.instances = less<std::uint64_t>(row.instances, 1);
  }
  for (const Holder& holder : row.holders) row.blame[{holder.acquired_at, holder.stack}];
  row.is_new_lock = !row.is_lock();
}

}  // namespace

void add_symbols(Parts& saved, Symbolizer& symbolizer) {
  saved.symbols_were_sought = true;
  Gaining gaining(saved, symbolizer);
  if (gaining.numbers.empty()) return;
  split_paths(saved);
  Namer namer{{saved, {}, {}}, symbolizer};
  for (const Stack& stack : saved.stacks) rename_stack(namer, gaining, saved, stack);
  for (Part& part : saved.rows) add_row(namer, gaining, std::move(part));
  classify_sleep(namer);
  for (Group& row : namer.snapshot.rows) {
    row.is_new_lock &= row.is_lock();
    if (row.is_new_lock && row.holders.empty()) row.holders = {{.wait = row.wait()}};
  }
  fold_by_origin(namer, SIZE_MAX);
  std::vector<Module> modules = std::move(saved.modules);
  saved = describe(std::move(namer), nullptr);
  for (Module& module : modules) {
    if (gaining.numbers.contains(module.path))
      module = *std::ranges::find(saved.modules, module.path, &Module::path);
  }
  saved.modules = std::move(modules);
}

}  // namespace mutrace
