#include "report/symbols/perf_map.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <numeric>
#include <random>
#include <set>

namespace mutrace {
namespace {

std::optional<MapNames> read_map(const std::string& text,
                                 std::span<const std::uint64_t> addresses) {
  const Descriptor file(memfd_create("map", MFD_CLOEXEC));
  EXPECT_EQ(write(file.get(), text.data(), text.size()), text.size());
  return read_perf_map(file, addresses);
}

TEST(PerfMap, ANameIsTheSameForEachCompilation) {
  for (const auto& [text, expected] : std::vector<std::pair<std::string, GeneratedName>>{
           {"void Shop.restock(int, long)", {"void Shop.restock(int, long)"}},
           {"$tables:expire/1", {"tables:expire/1"}},
           {"py::Shop.restock:/app/shop.py", {"Shop.restock", "/app/shop.py"}},
           {"py::<module>:<frozen site>", {"<module>", "<frozen site>"}},
           {"JS:~restock /my app/shop.js:12:20", {"restock", "/my app/shop.js"}},
           {"LazyCompile:*get size file:///shop.mjs:12", {"get size", "file:///shop.mjs"}},
           {"JS:o*'open /shop.js:1:2", {"open", "/shop.js"}},
           {"JS:^ node:fs:7:1", {"anonymous@7", "node:fs"}},
           {"py::", {"py::"}}})
    EXPECT_EQ(name_in_map(text), expected) << text;
}

TEST(PerfMap, AnyMapSaysWhatItsLinesSay) {
  std::mt19937 random(1);
  const std::vector<std::string> bad{"",
                                     "12",
                                     "12 8",
                                     "12 8 ",
                                     "zz 8 f",
                                     "0 1f47f0d60113300 4f0 f",
                                     std::string("12 8 f\0g", 8),
                                     "12 -8 f",
                                     "1ffffffffffffffff 8 f",
                                     "ffffffffffffffff 8 f",
                                     std::string(3, '\0'),
                                     "12 8 " + std::string(150'000, 'f')};
  std::vector<std::uint64_t> addresses(300);
  std::iota(addresses.begin(), addresses.end(), 0);
  for (int round = 0; round < 100; ++round) {
    std::string text;
    std::uint64_t bad_lines = 0;
    std::vector<std::set<std::string>> names(addresses.size() + 20);
    for (unsigned lines = random() % 60; lines-- > 0;) {
      if (random() % 8 == 0) {
        text += bad[random() % bad.size()] + "\n";
        ++bad_lines;
        continue;
      }
      const std::size_t start = random() % addresses.size();
      const std::size_t size = random() % 20;
      const std::string name = fmt::format("f {}", random() % 4);
      text += random() % 2 == 0 ? fmt::format("{:x} {:x} {}", start, size, name)
                                : fmt::format("{:#018x} {:#018x} {}", start, size, name);
      text += lines == 0 && round % 2 == 0 ? "" : random() % 9 == 0 ? "\r\n" : "\n";
      for (std::size_t at = start; at < start + size; ++at) names[at].insert(name);
    }
    const MapNames found = read_map(text, addresses).value();
    ASSERT_EQ(found.bad_lines, bad_lines) << round;
    for (const std::uint64_t at : addresses) {
      const auto& [name, is_reused] = found.entries[at];
      ASSERT_EQ(is_reused, names[at].size() > 1) << round << " " << at;
      ASSERT_TRUE(names[at].empty() ? name.function.empty() : names[at].contains(name.function));
    }
  }
}

TEST(PerfMap, AnyTextIsANameOfBoundedLength) {
  std::mt19937 random(2);
  const std::vector<std::string> pieces{"py", "JS", ":", "::", " ",     "/",
                                        "~",  "$",  "7", "f",  "file:", std::string(300, 'x')};
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (unsigned count = 1 + random() % 8; count-- > 0;) text += pieces[random() % pieces.size()];
    const GeneratedName name = name_in_map(text);
    ASSERT_FALSE(name.function.empty()) << text;
    ASSERT_LT(name.function.size() + name.file.size(), 600) << text;
  }
}

TEST(PerfMap, LinesThatAllCoverEverythingAreRefused) {
  std::vector<std::uint64_t> addresses(10'000);
  std::iota(addresses.begin(), addresses.end(), 0);
  std::string text;
  for (int i = 0; i < 100'000; ++i) text += "0 ffffff f\n";
  EXPECT_FALSE(read_map(text, addresses));
}

}  // namespace
}  // namespace mutrace
