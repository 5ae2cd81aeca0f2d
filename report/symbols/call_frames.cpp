#include "report/symbols/call_frames.hpp"

#include <dwarf.h>

#include <array>
#include <cstdlib>

#include "report/symbols/calls.hpp"
#include "report/symbols/debug_files.hpp"

namespace mutrace {
namespace {

/// As DWARF numbers them.
constexpr Dwarf_Word kStackPointer = kThisMachine == Machine::x86_64 ? 7 : 31;
constexpr Dwarf_Word kFramePointer = kThisMachine == Machine::x86_64 ? 6 : 29;

struct SavedRegister {
  std::optional<std::int64_t> offset;
  bool is_undefined = false;
};

SavedRegister where_is(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* steps = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, room.data(), &steps, &count) != 0) return {};
  if (count == 0) return {std::nullopt, steps != nullptr};
  const bool is_at_offset = steps[0].atom == DW_OP_call_frame_cfa &&
                            (count == 1 || (count == 2 && steps[1].atom == DW_OP_plus_uconst));
  if (!is_at_offset) return {};
  return {count == 1 ? 0 : static_cast<std::int64_t>(steps[1].number)};
}

std::optional<FrameRule> rule_in(Dwarf_Frame* frame) {
  Dwarf_Op* base = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame, &base, &count) != 0 || count != 1 || base->atom != DW_OP_bregx ||
      (base->number != kStackPointer && base->number != kFramePointer)) {
    return std::nullopt;
  }
  FrameRule rule{base->number == kFramePointer, static_cast<std::int64_t>(base->number2)};
  const SavedRegister link = where_is(frame, dwarf_frame_info(frame, nullptr, nullptr, nullptr));
  rule.return_address = link.offset;
  rule.is_outermost = link.is_undefined;
  rule.frame_pointer = where_is(frame, kFramePointer).offset;
  return rule;
}

}  // namespace

CallFrames::CallFrames(const Descriptor& file)
    : elf_(open_elf(file)),
      tables_(elf_kind(elf_.get()) == ELF_K_ELF ? dwarf_getcfi_elf(elf_.get()) : nullptr,
              dwarf_cfi_end),
      image_(elf_.get()) {}

std::vector<std::uint8_t> CallFrames::build_id() const { return build_id_of(elf_.get()); }

std::optional<FrameRule> CallFrames::rule_at(std::uint64_t address) {
  const auto [known, is_new] = rules_.try_emplace(address);
  if (Dwarf_Frame* frame = nullptr;
      is_new && dwarf_cfi_addrframe(tables_.get(), address, &frame) == 0) {
    const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, std::free);
    known->second = rule_in(frame);
  }
  return known->second;
}

}  // namespace mutrace
