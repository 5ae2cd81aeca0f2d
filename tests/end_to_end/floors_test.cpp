// The linter that keeps includes pointing down.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Floors : public EndToEnd {
 protected:
  Outcome check(const std::string& folder, const std::string& included) {
    for (const char* const top : {"preload", "report"}) {
      std::filesystem::remove_all(path(top));
      std::filesystem::create_directory(path(top));
    }
    std::filesystem::create_directory(path(folder));
    write(folder + "/file.cpp", "#include \"" + included + "/file.hpp\"\n");
    return native({kSource + "/.ci/floors", path("")});
  }
};

TEST_F(Floors, AnIncludeMayPointDown) {
  EXPECT_EQ(check("preload/record", "preload/state").status, 0);
  EXPECT_EQ(check("report/capture", "preload/common").status, 0);
}

TEST_F(Floors, AFolderOfTheReporterMayHaveTwentyUnits) {
  EXPECT_EQ(check("report/rows", "report/model").status, 0);
  for (int i = 1; i <= 20; ++i) {
    for (const char* const ending : {".hpp", ".cpp"})
      write("report/rows/" + std::to_string(i) + ending, "");
    const Outcome outcome = native({kSource + "/.ci/floors", path("")});
    if (i >= 19) {
      EXPECT_EQ(outcome.err, i == 19 ? "" : "report/rows has 21 units, and may have 20\n");
    }
  }
}

TEST_F(Floors, AnyOtherFailsWithItsPlace) {
  for (const auto& [folder, included] :
       std::vector<std::pair<std::string, std::string>>{{"preload/record", "preload/lifecycle"},
                                                        {"preload/unwind", "preload/trace"},
                                                        {"preload/entry", "report/base"},
                                                        {"report/live", "report/cli"},
                                                        {"report/capture", "report/names"},
                                                        {"report/names", "report/rows"},
                                                        {"report/rows", "report/judge"},
                                                        {"report/judge", "report/wording"},
                                                        {"report/cli", "preload/record"},
                                                        {"report/model", "../cli"},
                                                        {"report/annex", "report/base"}}) {
    const Outcome outcome = check(folder, included);
    EXPECT_EQ(outcome.status, 1) << included;
    EXPECT_THAT(outcome.err,
                StartsWith(std::string(folder).append("/file.cpp:1: ").append(included)));
  }
}

}  // namespace
}  // namespace mutrace::test
