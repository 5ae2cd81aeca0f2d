// mutrace ./static-program

#include <fmt/format.h>

#include <csignal>

#include "report/capture/process_files.hpp"
#include "report/live/admission.hpp"
#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

class StaticProgram : public EndToEnd {
 protected:
  /// Returns once the watcher has had a good look.
  std::unique_ptr<Child> start(const Command& command) {
    write("state0", "");
    auto child = std::make_unique<Child>(command, Variables{}, path(""));
    await_step();
    end_step();
    await_looks(child->pid());
    return child;
  }

  Outcome watched(const Command& command) {
    const auto child = start(command);
    std::filesystem::remove(path("state0"));
    return child->finish();
  }

  const std::string program_ = program("unwatched_static");
};

TEST_F(StaticProgram, ItsReportSaysThatItIsNoTree) {
  EXPECT_THAT(on_one_line(watched({kCommand, "--tree", program_, "briefly", "0"}).err),
              HasSubstr("attach --tree takes in"));
}

TEST_F(StaticProgram, HasItsReportAndItsOwnEnding) {
  for (const auto& [how, status, words] : {std::tuple{"0", 0, "then exited,"},
                                           {"5", 5, "then exited with status 5"},
                                           {"abort", -SIGABRT, "then killed by SIGABRT"}}) {
    const Outcome outcome = watched({kCommand, program_, "briefly", how});
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_THAT(outcome.err, ContainsRegex("ledger_lock: mutex.*Waited in\n +~100%  post_entry"));
  }
}

TEST_F(StaticProgram, ItsIdleWaitsAreClassed) {
  const std::string report = watched({kCommand, program_, "resting"}).err;
  EXPECT_THAT(report, ContainsRegex("condition variable|Condition variable"));
  EXPECT_THAT(report, Not(HasSubstr("could not be classed")));
}

TEST_F(StaticProgram, ItsFilesAreThereWhenTheCommandEnds) {
  const Outcome outcome =
      watched({"sh", "-c", "$0 --save=saved -o text $1 briefly 0 && $0 report saved && cat text",
               kCommand, program_});
  EXPECT_EQ(occurrences(outcome.out, "#1 ledger_lock"), 2) << outcome.err;
}

TEST_F(StaticProgram, GetsTheSignalsThatTheCommandIsSent) {
  const auto child = start({kCommand, program_, "handles_term"});
  kill(child->pid(), SIGTERM);
  const Outcome outcome = child->finish();
  EXPECT_EQ(outcome.status, 9);
  EXPECT_THAT(outcome.err, HasSubstr("#1 ledger_lock"));
}

TEST_F(StaticProgram, KillingTheCommandKillsItAndLeavesTheReport) {
  const auto child = start({kCommand, program_, "deadlock"});
  const pid_t pid = process_meant_by(child->pid());
  EXPECT_THAT(mutrace({"attach", std::to_string(child->pid()), "--duration=100ms"}).out,
              HasSubstr("(pid " + std::to_string(pid) + ")"));
  kill(child->pid(), SIGKILL);
  EXPECT_THAT(child->finish().err, HasSubstr("3 threads are in a deadlock"));
  await("its end", [&] { return living_thread_of(pid) == 0; });
}

TEST_F(StaticProgram, ALauncherLeavesTheReportToWhatItBecomes) {
  const auto expect_one_report = [](const Outcome& outcome) {
    EXPECT_EQ(occurrences(outcome.err, kFirstLine), 1) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("#1 ledger_lock"));
  };
  expect_one_report(watched({kCommand, program_, "becomes", program_, "briefly", "0"}));

  write("state0", "");
  Child child({kCommand, program_, "becomes", program("unwatched"), "briefly", "0"}, {}, path(""));
  await_step();
  end_step();
  const std::string children = fmt::format("/proc/{0}/task/{0}/children", child.pid());
  await("the watcher's end", [&] { return occurrences(read_file(children), " ") == 1; });
  std::filesystem::remove(path("state0"));
  expect_one_report(child.finish());
}

TEST_F(StaticProgram, TheWindowAndTheOtherSettingsHold) {
  write("state0", "");
  const Child child(
      {kCommand, "--delay=100ms", "--duration=200ms", "--save=saved", program_, "briefly", "0"}, {},
      path(""));
  await("the window's end", [&] { return !files("saved").empty(); });
  EXPECT_EQ(reported({"saved"}).profile["ending"]["kind"], "running");
  for (const char* const flag : {"--only=another", "--sample-rate=0"}) {
    const Outcome outcome = mutrace({flag, program_});
    EXPECT_THAT(outcome.err, HasSubstr("It will run without a report"));
    EXPECT_EQ(outcome.status, 2);
  }
}

}  // namespace
}  // namespace mutrace::test
