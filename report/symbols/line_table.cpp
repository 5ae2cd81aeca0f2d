#include "report/symbols/line_table.hpp"

#include <dwarf.h>

#include <algorithm>
#include <utility>

namespace mutrace {
namespace {

/// Gives zeros beyond the end.
struct LineBytes {
  std::span<const std::uint8_t> rest;

  LineBytes take(std::uint64_t count) {
    const auto taken = rest.first(std::min<std::uint64_t>(count, rest.size()));
    rest = rest.subspan(taken.size());
    return {taken};
  }

  std::uint64_t fixed(std::uint64_t size) {
    const auto bytes = take(size).rest;
    std::uint64_t value = 0;
    for (std::size_t i = bytes.size(); i > 0; --i) value = value << 8 | bytes[i - 1];
    return value;
  }

  /// LEB128.
  std::uint64_t varying(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = fixed(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80)
        return is_signed && byte >= 0x40 ? value | ~std::uint64_t{0x7f} << shift : value;
    }
    return value;
  }
};

}  // namespace

LineRow LineSequence::at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(rows, address, {}, &LineRow::address);
  return after == rows.begin() ? rows.front() : after[-1];
}

std::vector<LineSequence> read_line_program(std::span<const std::uint8_t> bytes) {
  LineBytes all{bytes};
  const std::uint64_t length = all.fixed(4);
  const bool is_wide = length == UINT32_MAX;
  LineBytes program = all.take(is_wide ? all.fixed(8) : length);
  const std::uint64_t version = program.fixed(2);
  program.take(version >= 5 ? 2 : 0);  // The sizes of addresses and segments.
  LineBytes header = program.take(program.fixed(is_wide ? 8 : 4));
  const std::uint64_t instruction = header.fixed(1);
  header.take(version >= 4 ? 2 : 1);  // Operations in an instruction; where statements begin.
  const std::uint64_t line_base = (header.fixed(1) ^ 0x80) - 0x80;
  const std::uint64_t line_range = header.fixed(1);
  const std::uint64_t first_special = header.fixed(1);
  std::vector<LineSequence> sequences;
  if (version < 2 || version > 5 || line_range == 0 || header.rest.size() + 1 < first_special)
    return sequences;

  constexpr LineRow kFirstRow{0, 1, 1};
  LineRow row = kFirstRow;
  std::vector<LineRow> rows;
  std::uint32_t first_line = 0;
  const auto emit = [&] {
    if (rows.empty()) first_line = row.line;
    if (!rows.empty() && rows.back().address == row.address) rows.pop_back();
    rows.push_back(row);
  };
  while (!program.rest.empty()) {
    const std::uint64_t opcode = program.fixed(1);
    if (opcode >= first_special) {
      row.address += (opcode - first_special) / line_range * instruction;
      row.line += line_base + (opcode - first_special) % line_range;
      emit();
      continue;
    }
    switch (opcode) {
      case 0: {
        LineBytes operands = program.take(program.varying());
        const std::uint64_t extended = operands.fixed(1);
        if (extended == DW_LNE_set_address) row.address = operands.fixed(8);
        if (extended != DW_LNE_end_sequence) break;
        if (!rows.empty() && std::ranges::is_sorted(rows, {}, &LineRow::address))
          sequences.push_back({rows, row.address, first_line});
        rows.clear();
        row = kFirstRow;
        break;
      }
      case DW_LNS_copy:
        emit();
        break;
      case DW_LNS_advance_pc:
        row.address += program.varying() * instruction;
        break;
      case DW_LNS_advance_line:
        row.line += program.varying(true);
        break;
      case DW_LNS_set_file:
        row.file = program.varying();
        break;
      case DW_LNS_const_add_pc:
        row.address += (255 - first_special) / line_range * instruction;
        break;
      case DW_LNS_fixed_advance_pc:
        row.address += program.fixed(2);
        break;
      default:
        for (int i = 0; i < header.rest[opcode - 1]; ++i) program.varying();
    }
  }
  return sequences;
}

}  // namespace mutrace
