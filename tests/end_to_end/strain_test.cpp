// A reporter that is busy, stopped, killed, blocked or short of something.

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "report/base/descriptor.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Strain : public EndToEnd {
 protected:
  /// A FIFO that has a reader, who reads nothing.
  Descriptor full_pipe(const std::string& name) {
    mkfifo(path(name).c_str(), S_IRUSR | S_IWUSR);
    Descriptor pipe(open(path(name).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    while (::write(pipe.get(), "x", 1) > 0) {
    }
    return pipe;
  }

  /// Waits until there are so many, and all are whole.
  void await_private_reports(std::ptrdiff_t count) {
    await("the private reports", [&] {
      return std::ranges::count_if(files("mutrace."), [](const auto& file) {
               return read_file(file).find(" 1  the_mutex") != std::string::npos;
             }) == count;
    });
  }
};

TEST_F(Strain, LongHoldsAreSeenOrElseTheGapIsToldWhateverBefallsTheReporter) {
  for (const int signal : {SIGSTOP, SIGKILL}) {
    const Profiled run = profile({program("strain"), "long_holds", std::to_string(signal)});
    const double seen = run.lock("the_mutex")["hold_ns"];
    const double unwatched = run.profile["losses"].value("unwatched_ns", 0.0);
    EXPECT_GT(seen, 0.5 * run.told("held")) << signal;
    EXPECT_GT(seen + unwatched, 0.85 * run.told("held")) << signal;
  }
}

TEST_F(Strain, AWindowOpensAndClosesThoughTheReporterIsKilled) {
  for (const auto& [opens, closes] : {std::pair("0", "700"), std::pair("700", "1400")}) {
    const Profiled run =
        profile({program("strain"), "window_without_a_reporter", opens, closes},
                {{"MUTRACE_DELAY", opens + std::string("ms")}, {"MUTRACE_DURATION", "700ms"}});
    EXPECT_GE(run.lock("the_mutex")["locked"], run.told("surely_inside")) << opens;
    EXPECT_LE(run.lock("the_mutex")["locked"], run.told("maybe_inside")) << opens;
  }
}

TEST_F(Strain, AnExitDuringASpikeGetsEveryOutput) {
  const Outcome run = mutrace({"--timeline=t.json", "--timeline-min=0", "--timeline-trigger=20ms",
                               "--save=p", program("strain"), "spike_at_the_end"});
  EXPECT_THAT(run.err, ContainsRegex("\n  [12]  the_mutex"));
  EXPECT_EQ(reported({"p"}).lock("other_mutex")["contended"], 500);
  EXPECT_THAT(read_file(path("t.json")), HasSubstr("wait: the_mutex"));
  EXPECT_THAT(files("t.spike"), Not(IsEmpty()));
}

TEST_F(Strain, AFullStderrCostsNoFileAndItsReportsAreKept) {
  const Descriptor pipe = full_pipe("pipe");
  const Outcome run = mutrace({"--timeline=t%p", "--timeline-trigger=2ms", "--save=p%p", "sh", "-c",
                               "for i in 1 2 3; do $0 two_holders 2>pipe >/dev/null || exit; done",
                               program("blame")});
  EXPECT_EQ(run.status, 0);
  await_private_reports(3);
  int profiles = 0;
  for (const auto& file : files("p")) {
    if (!is_regular_file(file)) continue;
    EXPECT_EQ(reported({file}).lock("the_mutex")["contended"], 6);
    ++profiles;
  }
  EXPECT_EQ(profiles, 3);
}

TEST_F(Strain, AFileThatBlocksCostsNoOtherOutput) {
  const Descriptor pipe = full_pipe("stuck");
  const Outcome run = mutrace({"--save=stuck", "--timeline=t", program("blame"), "two_holders"});
  EXPECT_THAT(run.err, ContainsRegex(" 1  the_mutex.*cannot write [^ ]*stuck: .*It is in "));
  EXPECT_THAT(read_file(path("t")), HasSubstr("wait: the_mutex"));
  EXPECT_EQ(reported({files("mutrace.blame.").at(0)}).lock("the_mutex")["contended"], 6);
}

using StrainOfLimits = EndToEnd;

TEST_F(StrainOfLimits, NoFreeDescriptorAtTheFirstThreadStillGivesAReporter) {
  const Outcome run =
      preloaded({"prlimit", "--nofile=32", program("strain"), "no_descriptor_left"});
  EXPECT_THAT(run.err, ContainsRegex("killed by SIGTERM.* 1  the_mutex"));
}

TEST_F(StrainOfLimits, MoreLibrariesThanDescriptorsAllGetTheirNames) {
  Command command{"prlimit", "--nofile=64", program("strain"), "many_libraries"};
  for (int i = 0; i < 100; ++i) {
    command.push_back(path("plugin" + std::to_string(i)));
    std::filesystem::copy_file(program("libfirst_plugin.so"), command.back());
  }
  const Json locks = profile(command).profile["locks"];
  EXPECT_EQ(std::ranges::count(locks, "first_lock", [](const Json& lock) { return lock["name"]; }),
            100);
}

TEST_F(StrainOfLimits, ASmallStackIsNotTheReporters) {
  EXPECT_THAT(preloaded({"prlimit", "--stack=131072", program("blame"), "two_holders"}).err,
              HasSubstr("=> Long holds: major_holder"));
}

}  // namespace
}  // namespace mutrace::test
