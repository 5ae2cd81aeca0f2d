// Each stored capture, through the analysis and into every format.

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "report/text/text_report.hpp"
#include "tests/fuzz/use_profile.hpp"
#include "tests/replay/capture.hpp"

namespace mutrace::test {
namespace {

const std::filesystem::path kCaptures = MUTRACE_SOURCE_DIR "/tests/captures";

std::vector<std::string> names_of_captures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kCaptures)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class Capture : public ::testing::TestWithParam<std::string> {
 protected:
  void expect_reports_of(const Report& profile) const {
    for (const auto& [file, report] : reports_of(profile, folder_)) {
      std::ostringstream expected;
      expected << std::ifstream(file).rdbuf();
      EXPECT_EQ(expected.str(), report)
          << "If the change is meant: build/tests/keep_capture accept " << folder_;
    }
  }

  const std::filesystem::path folder_ = kCaptures / GetParam();
  const Report profile_ = replay_capture(folder_);
};

TEST_P(Capture, GivesItsReportsAlsoOnceItHasBeenSaved) {
  expect_reports_of(profile_);
  for (const bool is_compact : {false, true}) {
    const Report loaded = judge(decode_profile(to_json(profile_, profile_.findings, is_compact)));
    expect_reports_of(loaded);
    EXPECT_TRUE(to_json(loaded, loaded.findings) == to_json(profile_, profile_.findings));
  }
}

TEST_P(Capture, GivesItsTextAlsoWhereOnlyWhatThatShowsIsLookedUp) {
  const settings::Values defaults;
  EXPECT_EQ(render_text(replay_capture(folder_, Defaults::ours), {defaults}),
            render_text(profile_, {defaults}));
}

TEST_P(Capture, FitsOnAScreenAndBeginsWithItsAnswer) {
  const std::string text = render_text(profile_, {settings::Values()});
  EXPECT_LE(std::ranges::count(text, '\n'), profile_.verdict == Run::Verdict::clear ? 15 : 60);
  if (const std::size_t table = text.find("  #  Lock");
      table != std::string::npos && !profile_.hang) {
    EXPECT_LE(std::ranges::count(text.substr(0, table), '\n'), 12);
  }
}

TEST_P(Capture, HasPartsThatAddUpAndGoesIntoEveryFormat) {
  for (const Lock& lock : profile_.locks) {
    EXPECT_EQ(total_wait(lock.waiters), lock.wait()) << lock.name;
    EXPECT_EQ(total_wait(lock.inside), lock.wait()) << lock.name;
  }
  EXPECT_TRUE(use_profile(to_json(profile_, {}, true)));
}

INSTANTIATE_TEST_SUITE_P(Stored, Capture, ::testing::ValuesIn(names_of_captures()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mutrace::test
