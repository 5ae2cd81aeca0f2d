#include "report/symbols/line_table.hpp"

#include <dwarf.h>

#include <algorithm>

#include "preload/common/table_bytes.hpp"
#include "report/model/units.hpp"

namespace mutrace {

LineRow LineSequence::at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(rows, address, {}, &LineRow::address);
  return after == rows.begin() ? rows.front() : after[-1];
}

std::vector<LineSequence> read_line_program(std::span<const std::uint8_t> bytes) {
  TableBytes all(bytes);
  const std::uint64_t length = all.read<std::uint32_t>();
  const bool is_wide = length == UINT32_MAX;
  TableBytes program = all.take(std::min(is_wide ? all.read<std::uint64_t>() : length,
                                         less<std::uint64_t>(bytes.size(), is_wide ? 12 : 4)));
  const std::uint64_t version = program.read<std::uint16_t>();
  program.take(version >= 5 ? 2 : 0);  // The sizes of addresses and segments.
  TableBytes header =
      program.take(is_wide ? program.read<std::uint64_t>() : program.read<std::uint32_t>());
  const std::uint64_t instruction = header.byte();
  header.take(version >= 4 ? 2 : 1);  // Operations in an instruction; where statements begin.
  const auto line_base = header.read<std::int8_t>();
  const std::uint64_t line_range = header.byte();
  const std::uint64_t first_special = header.byte();
  std::vector<std::uint8_t> operand_counts;
  for (std::uint64_t i = 1; i < first_special; ++i) operand_counts.push_back(header.byte());
  std::vector<LineSequence> sequences;
  if (version < 2 || version > 5 || line_range == 0 || !header) return sequences;

  constexpr LineRow kFirstRow{0, 1, 1};
  LineRow row = kFirstRow;
  std::vector<LineRow> rows;
  std::uint32_t first_line = 0;
  const auto emit = [&] {
    if (rows.empty()) first_line = row.line;
    if (!rows.empty() && rows.back().address == row.address) rows.pop_back();
    rows.push_back(row);
  };
  while (!program.is_empty()) {
    const std::uint64_t opcode = program.byte();
    if (opcode >= first_special) {
      row.address += (opcode - first_special) / line_range * instruction;
      row.line += line_base + (opcode - first_special) % line_range;
      emit();
      continue;
    }
    switch (opcode) {
      case 0: {
        TableBytes operands = program.take(program.unsigned_number());
        const std::uint64_t extended = operands.byte();
        if (extended == DW_LNE_set_address) row.address = operands.read<std::uint64_t>();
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
        row.address += program.unsigned_number() * instruction;
        break;
      case DW_LNS_advance_line:
        row.line += program.signed_number();
        break;
      case DW_LNS_set_file:
        row.file = program.unsigned_number();
        break;
      case DW_LNS_const_add_pc:
        row.address += (255 - first_special) / line_range * instruction;
        break;
      case DW_LNS_fixed_advance_pc:
        row.address += program.read<std::uint16_t>();
        break;
      default:
        for (int i = 0; i < operand_counts[opcode - 1]; ++i) program.unsigned_number();
    }
  }
  return sequences;
}

}  // namespace mutrace
