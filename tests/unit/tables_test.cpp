#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "preload/arena/intern_table.hpp"
#include "preload/record/holds.hpp"
#include "preload/record/notes.hpp"
#include "preload/record/tally_table.hpp"

namespace mutrace {
namespace {

using layout::Sum;
using Tries = layout::measure::FailedTries;

template <typename Work>
void in_threads(unsigned count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned i = 0; i < count; ++i) threads.emplace_back(work, i);
}

class Tables : public ::testing::TestWithParam<unsigned> {
 protected:
  void SetUp() override { ASSERT_TRUE(arena.create(64 << 20)); }
  static std::mt19937_64 seeded(unsigned stream = 0) {
    return std::mt19937_64(GetParam() * 100 + stream);
  }
};

TEST_P(Tables, ATallyTableOfAnyStartingSizeAgreesWithAMap) {
  std::mt19937_64 random = seeded();
  for (const std::uint64_t starting_size : {std::uint64_t{1}, std::uint64_t{3371}, UINT64_MAX}) {
    TallyTable<Sum> table;
    Shared<Ref<Sum>> list{};
    Slab slab;
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint64_t> expected;
    for (int i = 0; i < 20'000; ++i) {
      const auto key = Sum::Key::of({static_cast<std::uint32_t>(random() % 70)},
                                    Tries{static_cast<std::uint32_t>(random() % 70)});
      Sum* sum = table.find(key);
      if (sum == nullptr) sum = table.add(key, list, starting_size, slab, [](Sum&) {});
      sum->count.increment();
      ++expected[{key.group.granules, key.as<Tries>().stack.granules}];
    }
    decltype(expected) listed;
    for (auto ref = list.load(); ref; ref = arena[ref].next) {
      const Sum& sum = arena[ref];
      EXPECT_TRUE(listed
                      .try_emplace({sum.key.group.granules, sum.key.as<Tries>().stack.granules},
                                   sum.count.load())
                      .second);
    }
    EXPECT_EQ(listed, expected);
  }
}

TEST_P(Tables, HoldsAgreeWithASet) {
  std::mt19937_64 random = seeded();
  Holds holds(*arena.make<layout::Thread>().pointer);
  Slab slab;
  std::set<std::uintptr_t> expected;
  for (int i = 0; i < 50'000; ++i) {
    const std::uintptr_t address = 4096 + random() % (1 + i % 700) * 40;
    Hold* const hold = holds.find(address);
    ASSERT_EQ(hold != nullptr, expected.contains(address));
    if (hold == nullptr) {
      Hold* const added = holds.add(address, slab);
      ASSERT_EQ(added->relocks, 0);
      added->relocks = address;
      expected.insert(address);
    } else {
      ASSERT_EQ(hold->relocks, address);
      holds.remove(*hold);
      expected.erase(address);
    }
  }
  for (Hold* hold = nullptr; (hold = holds.any()) != nullptr; holds.remove(*hold)) {
    ASSERT_EQ(expected.erase(hold->address.load()), 1);
  }
  EXPECT_TRUE(expected.empty() && holds.empty());
}

TEST_P(Tables, RacingThreadsInternEachKeyOnceDespiteEqualHashes) {
  struct Record {
    std::uint64_t hash;
    std::uint64_t key;
  };
  InternTable<Record> table;
  ASSERT_TRUE(table.create());
  std::array<std::map<std::uint64_t, Ref<Record>>, 4> seen;
  const auto is = [](std::uint64_t key) {
    return [key](const Record& record) { return record.key == key; };
  };
  in_threads(seen.size(), [&](unsigned thread) {
    std::mt19937_64 random = seeded(thread);
    Slab slab;
    for (int i = 0; i < 20'000; ++i) {
      const std::uint64_t key = random() % 10'000;
      seen[thread][key] = table
                              .intern(scramble(key / 3), slab, is(key),
                                      [&] {
                                        const auto record = slab.make<Record>();
                                        record->key = key;
                                        return record;
                                      })
                              .ref;
    }
  });
  for (const auto& own : seen) {
    for (const auto& [key, ref] : own) ASSERT_EQ(table.find(scramble(key / 3), is(key)).ref, ref);
  }
  EXPECT_FALSE(table.find(scramble(0), is(10'000)));
}

TEST_P(Tables, RacingAllocationsDoNotOverlapAndStopAtTheCap) {
  ASSERT_TRUE(arena.create(4 << 20));
  std::array<std::map<std::uint64_t, std::uint64_t>, 4> blocks;
  in_threads(blocks.size(), [&](unsigned thread) {
    std::mt19937_64 random = seeded(thread);
    for (;;) {
      const std::uint64_t size = 1 + random() % 3000;
      const std::uint64_t offset = arena.allocate(size, 64);
      if (offset == 0) return;
      blocks[thread][offset] = size;
      std::fill_n(arena.place<char>(offset).pointer, size, 'x');
    }
  });
  for (auto& own : blocks) blocks[0].merge(own);
  std::uint64_t end = sizeof(layout::Header);
  for (const auto& [offset, size] : blocks[0]) {
    ASSERT_GE(offset, end);
    ASSERT_EQ(offset % 64, 0);
    end = offset + size;
  }
  EXPECT_LE(end, 4 << 20);
  EXPECT_GT(end, (4 << 20) - 4000);
}

TEST_P(Tables, WhatRacingThreadsAreChargedSumsToWhatTheyWaited) {
  Waiters waiters{};
  // It starts just below where the word's sum wraps.
  std::atomic<std::int64_t> clock{(std::int64_t{1} << 48) - 1000};
  std::atomic<std::int64_t> balance{0};
  in_threads(4, [&](unsigned thread) {
    std::mt19937_64 random = seeded(thread);
    const auto now = [&] { return Ticks{clock += static_cast<std::int64_t>(random() % 100)}; };
    for (int i = 0; i < 20'000; ++i) {
      const Ticks start = now();
      waiters.join(start);
      if (random() % 2 == 0) balance -= waiters.take(now()).count;
      const Ticks end = now();
      balance += (end - start - waiters.leave(end)).count;
    }
  });
  EXPECT_EQ(balance, 0);
  EXPECT_FALSE(waiters.any());
}

TEST_P(Tables, WallTimeIsTheUnionOfTheWaits) {
  std::mt19937_64 random = seeded();
  layout::WallTime wall{};
  std::set<std::int64_t> covered;
  for (std::int64_t start = 1; start < 10'000; start += static_cast<std::int64_t>(random() % 40)) {
    const std::int64_t end = start + static_cast<std::int64_t>(random() % 50);
    wall.cover({start}, {end});
    for (std::int64_t tick = start; tick < end; ++tick) covered.insert(tick);
  }
  EXPECT_EQ(wall.total.load().count, covered.size());
}

INSTANTIATE_TEST_SUITE_P(Seeds, Tables, ::testing::Range(0U, 4U));

TEST(Arena, KeepsItsAddressesInAFileAndGrowsThereWithoutADescriptor) {
  ASSERT_TRUE(arena.create(64 << 20));
  const Placed<char> before = arena.make<char>(300'000);
  *before.pointer = 'a';
  const int file = memfd_create("test", 0);
  const int reader = dup(file);
  ASSERT_EQ(arena.move_into(file, UINT64_MAX), 0);
  close(file);
  const Placed<char> after = arena.make<char>(5 << 20);
  ASSERT_TRUE(after);
  ++*before.pointer;
  *after.pointer = 'c';
  std::array<char, 2> seen{};
  EXPECT_EQ(pread(reader, seen.data(), 1, before.ref.offset()), 1);
  EXPECT_EQ(pread(reader, &seen[1], 1, after.ref.offset()), 1);
  EXPECT_EQ(seen, (std::array{'b', 'c'}));
  close(reader);
}

}  // namespace
}  // namespace mutrace
