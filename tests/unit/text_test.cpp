#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <regex>

#include "report/base/printable.hpp"
#include "report/wording/cutting.hpp"

namespace mutrace {
namespace {

TEST(Cutting, IsMarkedAndSparesAnAddress) {
  EXPECT_EQ(cut_end("mariadbd+0xefe123", 17), "mariadbd+0xefe123");
  EXPECT_EQ(cut_end("mariadbd+0xefe123", 16), "mariadbd+..");
  EXPECT_EQ(cut_middle("a_very_long_program+0xefe123", 20), "a_very_lo..+0xefe123");
}

TEST(Cutting, OfAnyTextFitsAndLeavesOnlyWholeNumbersAndCharacters) {
  const std::array words{"0x7fe12a", "1,024", "3.25", "7", "name", "é€", "::", "lock_guard"};
  const std::regex number("[0-9]([0-9a-fx]|[.,][0-9])*");
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (std::size_t i = random() % 8; i > 0; --i)
      text.append(words.at(random() % words.size())).append(1, " +("[random() % 3]);
    const std::size_t size = 2 + random() % 40;
    for (const std::string& cut : {cut_end(text, size), cut_middle(text, size)}) {
      SCOPED_TRACE(::testing::Message() << text << " as " << cut);
      ASSERT_LE(cut.size(), size);
      ASSERT_EQ(cut == text, cut.find(kCutMark) == std::string::npos);
      ASSERT_EQ(printable(cut), cut);
      for (std::sregex_iterator each(cut.begin(), cut.end(), number), end; each != end; ++each)
        ASSERT_THAT(words, ::testing::Contains(each->str()));
    }
  }
}

}  // namespace
}  // namespace mutrace
