#include "report/compare/spread.hpp"

#include <gtest/gtest.h>

#include <random>

namespace mutrace {
namespace {

TEST(Spread, AChangeMustExceedTheRangesAndATenth) {
  EXPECT_EQ((Sides{{90, 100, 110}, {60, 70, 80}}.trend()), Trend::down);
  EXPECT_EQ((Sides{{80, 100, 120}, {70, 83, 96}}.trend()), Trend::flat);
  EXPECT_EQ((Sides{{100, 101, 102}, {105, 106, 107}}.trend()), Trend::flat);
  EXPECT_EQ((Sides{{100, 200, 900}, {1, 2, 3}}.trend()), Trend::down);
  EXPECT_EQ((Sides{{0, 50, 400}, {1900, 2000, 2100}}.trend()), Trend::up);
  EXPECT_EQ((Sides{{100}, {83}}.trend()), Trend::down);
  EXPECT_EQ((Sides{{100}, {83}}.trend(20)), Trend::flat);
  EXPECT_EQ((Sides{{0, 0}, {0, 0}}.trend()), Trend::flat);
}

TEST(Spread, NoiseAloneIsSeldomAChangeAndAHalvingNearlyAlways) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 0.15);
  for (const auto& [runs, most_alarms] : {std::pair{3, 60}, {5, 15}}) {
    int alarms = 0;
    int found = 0;
    for (int round = 0; round < 1000; ++round) {
      Sides figure;
      for (int i = 0; i < runs; ++i) {
        figure.before.push_back(noise(random));
        figure.after.push_back(noise(random));
      }
      alarms += figure.trend() != Trend::flat ? 1 : 0;
      for (double& run : figure.after) run /= 2;
      found += figure.trend() == Trend::down ? 1 : 0;
    }
    EXPECT_LE(alarms, most_alarms) << runs;
    EXPECT_GE(found, 950) << runs;
  }
}

}  // namespace
}  // namespace mutrace
