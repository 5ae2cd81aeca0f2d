#pragma once

// For tests of what holders were doing.

#include <algorithm>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {

/// A sanitized sampler is slow: it gets few looks, and each takes a CPU from the program for long.
inline double five_points(const Outcome& run) {
  return (MUTRACE_IS_SANITIZED ? 0.2 : 0.05) + run.stolen;
}

/// The first lock's waiting, by what its holders were doing.
class Shares {
 public:
  explicit Shares(const Profiled& run) : run_(run), lock_(run.profile["locks"].at(0)) {
    EXPECT_EQ(total_of(lock_["inside"], "wait_ns"), lock_["wait_ns"]);
  }

  /// Of the entries that have these values, and `function` on their stack.
  [[nodiscard]] double of(const Json& values, const std::string& function = "") const {
    double total = 0;
    for (const Json& entry : lock_["inside"]) {
      Json patched = entry;
      patched.update(values);
      if (patched == entry && run_.functions(entry["stack"]).find(function) != std::string::npos)
        total += entry["wait_ns"].get<double>();
    }
    return total / lock_["wait_ns"].get<double>();
  }

  /// Among the time with a CPU. How much of it has none is up to the machine.
  [[nodiscard]] double with_cpu(const Json& values, const std::string& function) const {
    return of(values, function) /
           (1 - of({{"state", "preempted"}}) - of({{"activity", "handover"}}));
  }
  [[nodiscard]] double running(const std::string& function) const {
    return with_cpu({{"state", "running"}}, function);
  }

  /// For a share of a hold that has several parts. The error grows with the time between looks, and
  /// the sampler's budget of CPU time buys fewer of them for some locks and on some machines.
  [[nodiscard]] double tolerance() const {
    const double gap_ms =
        lock_.at("waited_wall_ns").get<double>() / 1e6 / lock_.value("inside_samples", 1.0);
    return five_points(run_) + 0.05 * std::clamp(gap_ms / 3 - 1, 0.0, 2.0);
  }

  void expect_the_three() const {
    EXPECT_NEAR(with_cpu({{"state", "blocked"}, {"activity", "system_call"}}, "ask_backend"), 0.6,
                tolerance())
        << run_.err;
    EXPECT_NEAR(running("compress_page"), 0.3, tolerance()) << run_.err;
    EXPECT_NEAR(running("update_index"), 0.1, tolerance()) << run_.err;
  }

 private:
  const Profiled& run_;
  const Json& lock_;
};

class Inside : public EndToEnd {
 protected:
  /// `before` is a command that runs the rest.
  Profiled run_with(const Command& before, const Command& command,
                    const std::string& profiler = kCommand) {
    const Outcome outcome = native(before + Command{profiler, "--save=saved"} + command);
    Profiled run = reported({"saved"});
    static_cast<Outcome&>(run) = outcome;
    return run;
  }
  /// The sum of as many runs as bring the error of chance down to a point or so. The sampler's
  /// budget buys fewer samples on a slower machine. The text is the last run's.
  Profiled well_sampled(const Command& before, const Command& command,
                        const std::function<void(const Outcome&)>& note = {}) {
    constexpr int kEnough = MUTRACE_IS_SANITIZED ? 300 : 3000;
    constexpr std::size_t kMostRuns = 10;
    Command files;
    Profiled run;
    double stolen = 0;
    for (int samples = 0; samples < kEnough && files.size() < kMostRuns;) {
      run = run_with(before, command);
      samples += run.profile["locks"].at(0).value("inside_samples", 0);
      stolen += run.stolen;
      if (note) note(run);
      files.push_back("run" + std::to_string(files.size()));
      std::filesystem::rename(path("saved"), path(files.back()));
    }
    run.profile = reported(files).profile;
    run.stolen = stolen / static_cast<double>(files.size());
    return run;
  }
  Profiled scenario(const Command& arguments) {
    return run_with({}, Command{program("inside")} + arguments);
  }

  const Command without_perf_{program("inside"), "without_perf"};
};

class InsideOfEach : public Inside, public ::testing::WithParamInterface<std::string> {};

}  // namespace mutrace::test
