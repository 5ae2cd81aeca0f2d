#include "preload/unwind/rule.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "preload/common/table_bytes.hpp"
#include "preload/unwind/machine.hpp"

namespace mutrace {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Base = Rule::Base;

constexpr std::uint8_t kReturnRegister = kHasLinkRegister ? 30 : 16;
constexpr std::uint32_t kStart = 0x1000;
constexpr std::uint32_t kLength = 0x10'0000;

void append(Bytes& bytes, const Bytes& more) {
  for (const std::uint8_t byte : more) bytes.push_back(byte);
}

Bytes fixed(std::uint64_t value, int size = 4) {
  Bytes bytes;
  for (int i = 0; i < size; ++i) bytes.push_back(value >> 8 * i);
  return bytes;
}

Bytes variable(std::int64_t value) {
  Bytes bytes;
  for (; value < -64 || value >= 64; value >>= 7) bytes.push_back(value | 0x80);
  bytes.push_back(value & 0x7f);
  return bytes;
}

Bytes join(std::initializer_list<Bytes> parts) {
  Bytes bytes;
  for (const Bytes& part : parts) append(bytes, part);
  return bytes;
}

/// An index, and the records of one function that begins as after x86-64's call.
Bytes tables_with(const Bytes& steps) {
  const Bytes common = join({fixed(0),
                             {1, 'z', 'P', 'L', 'R', 0, 1, 0x78, kReturnRegister, 7, 0x9b},
                             fixed(77),
                             {0x1b, 0x1b, 0x0c, kStackPointer, 8, 0x80 + kReturnRegister, 1}});
  const Bytes own =
      join({fixed(common.size() + 8), fixed(0), fixed(kLength), {4}, fixed(99), steps});
  return join({{1, 0x1b, 0x03, 0x3b},
               fixed(16),
               fixed(1),
               fixed(kStart),
               fixed(24 + common.size()),
               fixed(common.size()),
               common,
               fixed(own.size()),
               own});
}

Rule rule_at(const Bytes& tables, std::int64_t offset) {
  return read_rule(reinterpret_cast<std::uintptr_t>(tables.data()) + kStart + offset, tables.data(),
                   tables);
}

std::pair<Base, int> pair_of(Rule::Location location) { return {location.base, location.offset}; }

/// Writes random steps, and keeps what must hold after each advance.
struct RandomFunction {
  struct Row {
    std::uint32_t from = 0;
    std::pair<Base, int> sp{Base::sp, 8};
    std::pair<Base, int> pc{Base::caller_sp, -8};
    std::pair<Base, int> fp{};
  };
  Bytes steps;
  std::vector<Row> rows{Row{}};
  std::vector<Row> remembered;

  void advance(std::uint32_t distance) {
    append(steps, distance < 64    ? Bytes{static_cast<std::uint8_t>(0x40 + distance)}
                  : distance < 256 ? join({{2}, fixed(distance, 1)})
                                   : join({{3}, fixed(distance, 2)}));
    rows.push_back(rows.back());
    rows.back().from += distance;
  }

  void add_step(std::mt19937& random) {
    Row& row = rows.back();
    const int number = 1 + static_cast<int>(random() % (1U << random() % 14));
    switch (random() % 10) {
      case 0:
        append(steps, join({{0x0e}, variable(row.sp.second = number * 8)}));
        break;
      case 1:
        row.sp.first = number % 2 == 0 ? Base::fp : Base::sp;
        append(steps, {0x0d, number % 2 == 0 ? kFramePointer : kStackPointer});
        break;
      case 2:
        append(steps, join({{0x80 + kFramePointer}, variable(number)}));
        row.fp = {Base::caller_sp, number * -8};
        break;
      case 3:
        append(steps, join({{0x11, kReturnRegister}, variable(-number)}));
        row.pc = {Base::caller_sp, number * 8};
        break;
      case 4:
        append(steps, {0xc0 + kFramePointer, 0xc0 + kReturnRegister});
        row = {row.from, row.sp};
        break;
      case 5:  // Another register, a signed return address, and the size of the arguments.
        append(steps, join({{0x83}, variable(number), {0x2d, 0x2e}, variable(number)}));
        break;
      case 6:
        steps.push_back(remembered.size() < 2 ? 0x0a : 0x0b);
        if (remembered.size() < 2) return remembered.push_back(row);
        remembered.back().from = row.from;
        row = remembered.back();
        remembered.pop_back();
        break;
      default:
        advance(number);
    }
  }
};

TEST(Rules, AreWhatTheStepsBeforeAnAddressMakeThem) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    RandomFunction function;
    for (int i = 0; i < 40; ++i) function.add_step(random);
    const Bytes tables = tables_with(function.steps);
    for (std::size_t i = 0; i < function.rows.size(); ++i) {
      const RandomFunction::Row& row = function.rows[i];
      const std::uint32_t end = i + 1 < function.rows.size() ? function.rows[i + 1].from : kLength;
      for (const std::uint32_t offset : {row.from, end - 1}) {
        const Rule rule = rule_at(tables, offset);
        ASSERT_EQ(pair_of(rule.sp), row.sp) << round << " at " << offset;
        ASSERT_EQ(pair_of(rule.saved_pc), row.pc);
        ASSERT_EQ(pair_of(rule.saved_fp), row.fp);
      }
    }
    EXPECT_EQ(rule_at(tables, -1).sp.base, Base::none);
    EXPECT_EQ(rule_at(tables, kLength).sp.base, Base::none);
  }
}

TEST(Rules, FollowAStackPointerThatWasSaved) {
  const Rule rule = rule_at(tables_with({0x0f, 5, 0x70 + kStackPointer, 40, 0x06, 0x23, 8}), 0);
  EXPECT_EQ(pair_of(rule.sp), std::pair(Base::sp, 40));
  EXPECT_TRUE(rule.sp_is_saved);
  EXPECT_EQ(rule.sp_addend, 8);
}

TEST(Rules, DependOnThePlaceInAnEntryOfThePlt) {
  const Bytes tables = tables_with({0x0f, 11, 0x70 + kStackPointer, 8, 0x70 + kProgramCounter, 0,
                                    0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22});
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(tables.data()) % 16, 0);
  EXPECT_EQ(rule_at(tables, 10).sp.offset, 8);
  EXPECT_EQ(rule_at(tables, 11).sp.offset, 16);
}

TEST(Rules, EndTheStackWhereARegisterIsOutOfReach) {
  for (const Bytes& steps : {Bytes{0x07, kReturnRegister}, Bytes{0x09, kReturnRegister, 5},
                             Bytes{0x09, kFramePointer, 3}, Bytes{0x0d, 3}, Bytes{0x0b},
                             Bytes{0x3f}, Bytes{0x0f, 2, 0x73, 0}, Bytes{0x0e}}) {
    EXPECT_EQ(rule_at(tables_with(steps), 0).sp.base, Base::none) << int{steps[0]};
  }
}

/// What it reads out of bounds, the sanitized build finds.
TEST(Rules, ComeFromDamagedTablesWithoutHarm) {
  std::mt19937 random(2);
  std::array<int, 2> ended{};
  for (int round = 0; round < 5000; ++round) {
    RandomFunction function;
    for (int i = 0; i < 10; ++i) function.add_step(random);
    Bytes tables = tables_with(function.steps);
    tables[random() % tables.size()] = random();
    if (round % 4 == 0) tables.resize(random() % tables.size());
    ++ended[rule_at(Bytes(tables), kLength - 1).sp.base == Base::none ? 1 : 0];
  }
  EXPECT_GT(ended[0], 500);
  EXPECT_GT(ended[1], 500);
}

TEST(Rules, NumbersOfEveryLengthAreRead) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 2000; ++round) {
    const std::int64_t value = static_cast<std::int64_t>(random()) >> random() % 64;
    const Bytes written = variable(value);
    TableBytes bytes(written);
    EXPECT_EQ(static_cast<std::int64_t>(bytes.signed_number()), value);
    EXPECT_TRUE(bytes && bytes.is_empty());
    TableBytes cut({written.data(), written.size() - 1});
    cut.signed_number();
    EXPECT_FALSE(cut);
  }
}

}  // namespace
}  // namespace mutrace
