#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <regex>
#include <sstream>

#include "tests/fuzz/use_profile.hpp"

namespace mutrace::test {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

std::string sample() {
  std::ostringstream text;
  text << std::ifstream(MUTRACE_SOURCE_DIR "/tests/samples/profile-v1.json").rdbuf();
  return text.str();
}

std::string gzipped(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, 9, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

std::string complaint_about(const std::string& bytes, std::size_t largest = kLargestProfile) {
  try {
    decode_profile(bytes, largest);
    return "none";
  } catch (const BadProfile& error) {
    return error.what();
  }
}

std::string with(const std::string& pointer, const Json& value) {
  Json json = Json::parse(sample());
  json[Json::json_pointer(pointer)] = value;
  return json.dump();
}

TEST(Reader, GivesTheSameProfileHoweverItWasSavedAgain) {
  const std::string sorted = Json::parse(sample()).dump(2);
  std::string wide = "\xff\xfe";
  for (const char c : sorted) wide.append({c, '\0'});
  const std::string expected = to_json(decode_profile(sample()), {});
  for (const std::string& variant :
       {sorted, "\xef\xbb\xbf" + sorted, std::regex_replace(sorted, std::regex("\n"), "\r\n"),
        "\n " + sorted + "\n\n", wide, gzipped(sorted), gzipped("\xef\xbb\xbf" + sorted),
        with("/locks/0/wait_ns", 3372760618.0),
        with("/locks/0/from_a_later_release", {{"a", {1, 2}}})}) {
    EXPECT_EQ(to_json(decode_profile(variant), {}), expected) << variant.substr(0, 40);
  }
}

TEST(Reader, KnowsAProfileThatIsCutShortAnywhere) {
  for (const std::string& whole : {sample(), gzipped(sample())}) {
    for (std::size_t size = 2; size + 1 < whole.size(); size += 37) {
      EXPECT_THAT(complaint_about(whole.substr(0, size)), HasSubstr("is cut short")) << size;
    }
  }
}

TEST(Reader, NamesWhatIsWrong) {
  std::string flipped = gzipped(sample());
  flipped[flipped.size() - 6] ^= 1;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {" \r\n", "is empty"},
      {"[1]", "is not a mutrace profile"},
      {"{}", "it has no \"version\""},
      {R"({"traceEvents":[]})", "is a timeline"},
      {R"({"version":"1.0.0"})", "is not a mutrace profile"},
      {R"({"version":1,"locks":[]})", "it has no \"stacks\""},
      {"mutrace: report for shop", "is a report, not a saved profile"},
      {R"({"locks":[7],"stacks":3,"version":3})", "version 3, from a newer mutrace"},
      {"{\n\"version\":1,,}", "is not valid JSON: on line 2"},
      {R"({"version":1,"version":1})", "has the key \"version\" twice"},
      {sample() + sample(), "has more after the end"},
      {sample() + '\0', "a zero byte"},
      {flipped, "is damaged"},
      {with("/locks", 3), "locks is not a list"},
      {with("/locks/1/locked", -1), "locks[1].locked is not a whole number"},
      {with("/locks/1/locked", 1e30), "locks[1].locked is more than"},
      {with("/locks/0/kind", "barrier"), "locks[0] has a kind that is not that of its list"},
      {with("/locks/0/waiters/0", Json::object()), "locks[0].waiters[0] has no \"stack\""},
      {with("/stacks/1/0/line", "9"), "stacks[1][0].line is not"},
      {with("/locks/0/origin", 999), "\"price_list.guard\" refers to stack 999"},
      {with("/open_waits/0", {{"lock", 2}, {"stack", 0}}),
       "refers to lock 2, and there are only 2"},
      {with("/locks/0/holders/0/wait_ns", 1), "but its holders add up to"},
      {with("/locks/0/waiters/0/wait_ns", 1), "but its waiters add up to"},
      {with("/wait_ns", 1), "but its locks add up to"},
      {with("/locks/0/contended", 1'000'000), "more contended acquisitions"},
      {"{\"a\":" + std::string(1'000'000, '['), "nested too deeply"}};
  for (const auto& [bytes, complaint] : cases)
    EXPECT_THAT(complaint_about(bytes), HasSubstr(complaint));
}

TEST(Reader, RefusesWhatIsOrUnpacksToTooMuch) {
  const std::string filler = "{" + std::string(8 << 20, ' ');
  EXPECT_THAT(complaint_about(filler, 1 << 20), HasSubstr("the limit is 1 MiB"));
  EXPECT_THAT(complaint_about(gzipped(filler), 1 << 20), HasSubstr("is too large"));
}

std::string repeated(const std::string& item, std::size_t times) {
  std::string list = item;
  while (--times > 0) list.append(",").append(item);
  return list;
}

/// A compact profile with no rows, whose one frame has a name of that length.
std::string with_stacks(std::size_t name, const std::string& stacks) {
  return R"({"version":2,"locks":[],"frames":[{"function":")" + std::string(name, 'f') +
         R"("}],"stacks":[[],)" + stacks + "]}";
}

TEST(Reader, TakesAllUpToItsLimitsAndNothingBeyond) {
  const auto stack = [](std::size_t depth) { return "[" + repeated("0", depth) + "]"; };
  const std::vector<std::pair<std::string, std::string>> cases{
      {with_stacks(65'536, stack(4096)), "none"},
      {with_stacks(65'537, stack(1)), "frames[0].function is longer than the limit of 65536 bytes"},
      {with_stacks(1, stack(4097)), "stacks[1] has more than the limit of 4096 entries"},
      {with_stacks(65'536, repeated(stack(4096), 63)), "none"},
      {with_stacks(65'536, repeated(stack(4096), 64)), "over the limit of 16 GiB"},
      {with_stacks(1, repeated("[]", 4'000'000)), "stacks has more than the limit of 4000000"},
      {R"({"version":2,"threads":[)" + repeated("{}", 1'000'000), "all but empty"}};
  for (const auto& [bytes, complaint] : cases)
    EXPECT_THAT(complaint_about(bytes), HasSubstr(complaint));
}

TEST(Reader, OpensWhatWasSavedWithAnyText) {
  std::mt19937 random(2);
  Profile profile = decode_profile(sample());
  const std::array<std::string, 10> pieces{"a",    "\"",   "\\",     "\n",     "\x1b",
                                           "\x7f", {'\0'}, "\u00e9", "\u20ac", "\U0001f512"};
  for (int round = 0; round < 200; ++round) {
    std::string& name = profile.locks[0].name;
    name.clear();
    for (auto count = random() % 20; count > 0; --count) name += pieces[random() % pieces.size()];
    const std::string whole = name;
    const bool is_compact = round % 2 == 0;
    const std::string saved = to_json(profile, {}, is_compact);
    EXPECT_TRUE(
        std::ranges::all_of(saved, [](char c) { return c == '\n' || (c >= ' ' && c < '\x7f'); }));
    EXPECT_EQ(Json::parse(saved)["locks"][0]["name"], whole);
    EXPECT_EQ(decode_profile(saved).locks[0].name, whole);

    // Any bytes, and in some rounds too many: each that is no UTF-8 grows to three.
    for (auto count = round % 50 == 0 ? kLongestText : random() % 20; count > 0; --count)
      name += static_cast<char>(random());
    EXPECT_THAT(decode_profile(to_json(profile, {}, is_compact)).locks[0].name,
                ::testing::StartsWith(whole));
  }
}

TEST(Reader, AnyFigureInAnyPlaceIsRefusedOrRendered) {
  const Json flat = Json::parse(with("/losses/damaged_records", 1)).flatten();
  std::vector<std::string> numbers;
  for (const auto& [pointer, value] : flat.items()) {
    if (value.is_number() && !pointer.starts_with("/stacks") &&
        pointer.find("histogram/1") == std::string::npos)
      numbers.push_back(pointer);
  }
  const Json whole = Json::parse(with("/losses/damaged_records", 1));
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 300; ++round) {
    Json json = whole;
    for (int i = 0; i < 4; ++i) {
      json[Json::json_pointer(numbers[random() % numbers.size()])] =
          std::array<std::uint64_t, 4>{0, 1, INT64_MAX, UINT64_MAX}[random() % 4];
    }
    accepted += use_profile(json.dump()) ? 1 : 0;
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace mutrace::test
