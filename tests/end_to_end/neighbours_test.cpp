// Other software in the process.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

std::string preload_list(const std::string& first, const std::string& second) {
  return first + ":" + second;
}

class Neighbours : public EndToEnd {
 protected:
  static void expect_true_wait(const Profiled& run) {
    EXPECT_EQ(run.status, 0);
    EXPECT_THAT(run.lock("cache_lock")["wait_ns"].get<double>(),
                IsWithin(0.05 + run.stolen, run.told("waited")));
    EXPECT_EQ(run.profile["losses"]["damaged_records"], 0);
  }
};

TEST_F(Neighbours, AMockClockIsNeverRead) {
  const Profiled run = profile({program("mock_clock"), "plain"});
  expect_true_wait(run);
  EXPECT_EQ(run.told("mock_readings"), 0);
}

TEST_F(Neighbours, UnderLibfaketimeTheProgramExitsAndTheTimesAreTrue) {
  for (const char* const name : {"faketime/libfaketime.so.1", "faketime/libfaketimeMT.so.1"}) {
    const std::string library = system_library(name);
    SKIP_WITHOUT(library);
    for (const std::string& order :
         {preload_list(kLibrary, library), preload_list(library, kLibrary)}) {
      SCOPED_TRACE(order);
      expect_true_wait(profile({program("neighbours"), "plain"},
                               {{"LD_PRELOAD", order}, {"FAKETIME", "-400d"}}));
    }
  }
}

TEST_F(Neighbours, AProgramMayTurnTheCpusCounterOff) {
  const Command command{program("neighbours"), "without_counter"};
  if (native(command).status != 0) GTEST_SKIP() << "the counter cannot be turned off here";
  for (const Command& when : {Command{}, Command{"late"}}) {
    const Profiled run = profile(command + when);
    expect_true_wait(run);
    EXPECT_EQ(run.told("counter_is_off"), 1);
  }
}

}  // namespace
}  // namespace mutrace::test
