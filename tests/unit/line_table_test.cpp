#include "report/symbols/line_table.hpp"

#include <dwarf.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace mutrace {
namespace {

struct Encoding {
  std::vector<std::uint8_t> bytes;

  void fixed(std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i) bytes.push_back(value >> (8 * i));
  }
  /// As a signed LEB128, which is the unsigned one too for a number that is not negative.
  void varying(std::int64_t value) {
    for (; value < -64 || value > 63; value >>= 7) bytes.push_back(value | 0x80);
    bytes.push_back(value & 0x7f);
  }
  void operation(std::uint8_t code, std::int64_t operand) {
    bytes.push_back(code);
    varying(operand);
  }
  void block(const Encoding& inner, int size_of_length) {
    fixed(inner.bytes.size(), size_of_length);
    bytes.insert(bytes.end(), inner.bytes.begin(), inner.bytes.end());
  }
};

constexpr int kLineBase = -5;
constexpr int kLineRange = 14;
constexpr int kFirstSpecial = 13;

void encode(const LineSequence& sequence, Encoding& program) {
  LineRow last{sequence.rows[0].address, 1, 1};
  program.bytes.insert(program.bytes.end(), {0, 9, DW_LNE_set_address});
  program.fixed(last.address, 8);
  for (const LineRow row : sequence.rows) {
    const auto step = static_cast<std::int64_t>(row.address - last.address);
    const std::int64_t lines = std::int64_t{row.line} - last.line;
    program.operation(DW_LNS_set_file, row.file);
    program.operation(DW_LNS_set_column, 200);
    if (step < 16 && lines >= kLineBase && lines < kLineBase + kLineRange) {
      program.bytes.push_back(kFirstSpecial + step * kLineRange + lines - kLineBase);
    } else {
      program.operation(DW_LNS_advance_pc, step);
      program.operation(DW_LNS_advance_line, lines);
      program.bytes.push_back(DW_LNS_copy);
    }
    last = row;
  }
  program.bytes.push_back(DW_LNS_fixed_advance_pc);
  program.fixed(sequence.end - last.address, 2);
  program.bytes.insert(program.bytes.end(), {0, 1, DW_LNE_end_sequence});
}

std::vector<std::uint8_t> encode(const std::vector<LineSequence>& sequences, int version,
                                 bool is_wide) {
  Encoding header{{1}};
  if (version >= 4) header.bytes.push_back(1);
  header.bytes.insert(header.bytes.end(),
                      {1, static_cast<std::uint8_t>(kLineBase), kLineRange, kFirstSpecial, 0, 1, 1,
                       1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0});
  Encoding program;
  program.fixed(version, 2);
  if (version >= 5) program.fixed(8, 2);
  program.block(header, is_wide ? 8 : 4);
  for (const LineSequence& sequence : sequences) encode(sequence, program);
  Encoding unit;
  if (is_wide) unit.fixed(UINT32_MAX, 4);
  unit.block(program, is_wide ? 8 : 4);
  return unit.bytes;
}

/// They overlap, as those of dropped code do.
std::vector<LineSequence> any_sequences(std::mt19937& random) {
  std::vector<LineSequence> sequences(1 + random() % 4);
  for (LineSequence& sequence : sequences) {
    LineRow row{random() % 64, 1, 100'000};
    for (std::size_t i = 1 + random() % 20; i > 0; --i) {
      const std::uint32_t reach = random() % 2 == 0 ? 8 : 4000;
      row.address += 1 + random() % reach;
      row.line += random() % reach - reach / 2;
      row.file = random() % 300;
      sequence.rows.push_back(row);
    }
    sequence.end = row.address + 1 + random() % 100;
  }
  return sequences;
}

TEST(LineTable, AnyProgramOfAnyVersionGivesItsSequencesApart) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const std::vector<LineSequence> given = any_sequences(random);
    const auto read = read_line_program(encode(given, 2 + round % 4, round % 3 == 0));
    ASSERT_EQ(read.size(), given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      ASSERT_EQ(read[i].rows, given[i].rows);
      ASSERT_EQ(read[i].end, given[i].end);
      ASSERT_EQ(read[i].at(given[i].end - 1), given[i].rows.back());
    }
  }
}

TEST(LineTable, DamageGivesNoSequenceThatIsEmptyOrOutOfOrder) {
  std::mt19937 random(2);
  std::size_t survivors = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::uint8_t> bytes = encode(any_sequences(random), 2 + round % 4, false);
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = random();
    if (round % 2 == 0) bytes.resize(random() % bytes.size());
    for (const LineSequence& sequence : read_line_program(bytes)) {
      ++survivors;
      ASSERT_FALSE(sequence.rows.empty());
      ASSERT_TRUE(std::ranges::is_sorted(sequence.rows, {}, &LineRow::address));
    }
  }
  EXPECT_GT(survivors, 100);
}

}  // namespace
}  // namespace mutrace
