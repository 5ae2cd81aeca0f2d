// Watching a running process, in a real terminal where that matters.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "preload/common/ticks.hpp"
#include "report/live/live_process.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Live : public EndToEnd {
 protected:
  static std::string id_of(const Child& child) { return std::to_string(child.pid()); }

  /// The window of `report --duration` around what `meanwhile` does. It ends with the child too.
  Profiled window_on(const Child& child, const std::function<void()>& meanwhile) {
    Child report({kCommand, "report", "--pid", id_of(child), "--duration=1h", "--format=json"}, {},
                 path(""));
    await("the window to open", [&] {
      return read_file("/proc/" + id_of(report) + "/syscall")
          .starts_with(std::to_string(SYS_clock_nanosleep) + " ");
    });
    meanwhile();
    if (child.pid() != 0) kill(report.pid(), SIGINT);
    write("window", report.finish().out);
    return reported({"window"});
  }
};

TEST_F(Live, AReportHasTheFiguresSoFarAndChangesNone) {
  const auto child = start_stepped({"phases"}, {{"MUTRACE_SAVE", "end"}});
  next_step();
  const Profiled now = reported({"--pid", id_of(*child)});
  EXPECT_EQ(now.profile["ending"]["kind"], "running");
  EXPECT_EQ(now.own_locks().size(), 2);
  expect_figures(now.lock("early_mutex"), {{"locked", 5202}, {"contended", 1}});
  next_step();
  end_step();
  EXPECT_EQ(child->finish().status, 0);
  EXPECT_EQ(reported({"end"}).lock("early_mutex")["locked"], 5302);
}

TEST_F(Live, AWindowHasOnlyWhatHappenedInIt) {
  const auto child = start_stepped({"phases"});
  const Profiled window = window_on(*child, [&] { next_step(); });
  expect_figures(
      window.lock("early_mutex"),
      {{"locked", 100}, {"contended", 0}, {"wait_ns", 0}, {"wait_max_ns", 0}, {"instances", 1}});
  expect_figures(window.lock("middle_mutex"), {{"locked", 5002}, {"contended", 1}});
  EXPECT_GE(window.profile["wait_ns"], 20'000'000);
  EXPECT_EQ(window.profile["threads"].size(), 1);
  EXPECT_EQ(window.profile["waited_wall_ns"], window.profile["wait_ns"]);
}

TEST_F(Live, AWaitThatBeganBeforeTheWindowCountsFromItsStart) {
  const auto child = start_stepped({"holds_across_both_steps"});
  next_step();
  const Profiled window = window_on(*child, [&] {
    end_step();
    child->finish();
  });
  EXPECT_EQ(window.profile["ending"]["kind"], "exited");
  const Json& lock = window.lock("early_mutex");
  EXPECT_EQ(lock["contended"], 1);
  // Short of the 300 ms that had passed before.
  const double most = window.profile["runtime_ns"].get<double>() + 100e6;
  for (const char* const key : {"wait_ns", "wait_max_ns", "hold_ns"})
    EXPECT_LE(lock[key], most) << key;
  EXPECT_LE(lock["holders"][0]["mean_hold_ns"], most);
}

TEST_F(Live, AStallBeforeTheWindowIsNotBlamedInIt) {
  const auto child = start_stepped({"convoy_after_a_stall"});
  const auto opened = static_cast<double>(read_nanoseconds(CLOCK_MONOTONIC));
  double released = 0;
  const Profiled window = window_on(*child, [&] {
    end_step();
    released = child->finish().told("released");
  });
  const Json& lock = window.lock("early_mutex");
  const double by_serving = window.blame(lock, "serve");
  EXPECT_GE(by_serving, 590e6);
  EXPECT_LE(lock["wait_ns"].get<double>() - by_serving, 4 * (released - opened) + 500e6);
}

TEST_F(Live, AWindowIsNotWatchedInVain) {
  const auto child = start_stepped({"phases"});
  const Command watch{"report", "--pid", id_of(*child), "--duration=1h"};
  EXPECT_THAT(mutrace(watch + Command{"-o", "nowhere/report"}).err,
              HasSubstr("cannot write nowhere/report"));
  EXPECT_THAT(mutrace(watch + Command{"--timeline=t"}).err, HasSubstr("has no timeline"));
}

TEST_F(Live, ADeadlockShowsInAReportInAWindowAndInTop) {
  const auto child = start_stepped({"deadlock"});
  EXPECT_THAT(mutrace({"report", "--pid", id_of(*child)}).out,
              ContainsRegex("still running.*2 threads are in a deadlock"));
  EXPECT_EQ(reported({"--pid", id_of(*child), "--lock=late"}).profile["cycles"].size(), 1);
  const Profiled window = reported({"--pid", id_of(*child), "--duration=50ms"});
  EXPECT_EQ(window.profile["cycles"].size(), 1);
  EXPECT_THAT(window.profile["wait_ns"],
              IsWithin(0.001, 2 * window.profile["runtime_ns"].get<double>()));
  const std::string intervals = mutrace({"top", id_of(*child), "-n2", "-i20ms"}).out;
  EXPECT_EQ(occurrences(intervals, "Deadlock: thread"), 2);
  EXPECT_THAT(intervals, Not(HasSubstr("\x1b")));
}

TEST_F(Live, PlainIntervalsEndWithTheProgram) {
  const auto child = start_stepped({"busy"});
  Child top({"sh", "-c", "exec $0 top -i 50ms $1 >intervals", kCommand, id_of(*child)}, {},
            path(""));
  await("an interval", [&] {
    return read_file(path("intervals")).find("culprit stepped.cpp") != std::string::npos;
  });
  kill(child->pid(), SIGKILL);
  EXPECT_EQ(top.finish().status, 0);
  EXPECT_THAT(read_file(path("intervals")), ContainsRegex("killed by SIGKILL|ended after"));
}

TEST_F(Live, AProcessThatCannotBeWatchedGetsTheReason) {
  const Child lone({"sleep", "100"}, {{"LD_PRELOAD", kLibrary}}, path(""));
  await("the library", [&] {
    return read_file("/proc/" + id_of(lone) + "/maps").find("libmutrace") != std::string::npos;
  });
  for (const auto& [pid, reason] : Variables{
           {std::to_string(getpid()), "is not profiled; watch it as it is with mutrace attach"},
           {"2000000000", "there is no process 2000000000"},
           {id_of(lone), "has the library, but no reporter"}}) {
    for (const Command& command : {Command{"report", "--pid", pid}, {"pause", pid}}) {
      const Outcome outcome = mutrace(command);
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, HasSubstr(reason));
    }
  }
}

TEST_F(Live, AnotherUserIsToldSoAndCannotOpenTheArena) {
  if (getuid() != 0) GTEST_SKIP() << "only root can be two users";
  const Command as_nobody = unprivileged();
  const auto child = start_stepped({"phases"});
  const Outcome outcome =
      native(as_nobody + Command{"./mutrace", "report", "--pid", id_of(*child)});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("belongs to another user, root"));
  const Command read_arena{"head", "-c7", find_recording(child->pid()).path};
  EXPECT_EQ(native(read_arena).out, "mutrace");
  EXPECT_THAT(native(as_nobody + read_arena).err, HasSubstr("Permission denied"));
}

TEST_F(Live, AServiceThatIsStoppedTogetherWithItsReporterStillGetsItsReport) {
  const auto child = start_stepped({"phases"});
  const pid_t reporter = find_reporter(child->pid());
  kill(reporter, SIGTERM);
  kill(child->pid(), SIGTERM);
  EXPECT_THAT(child->finish().err, HasSubstr("#1 early_mutex"));
}

TEST_F(Live, ARecordingIsOpenedThoughItsReporterHasJustMovedIt) {
  const auto child = start_stepped({"phases"});
  RecordingPlace place = find_recording(child->pid());
  place.path = "/proc/" + std::to_string(place.reporter) + "/fd/0";
  EXPECT_EQ(LiveProcess(child->pid(), place).snapshot().pid, child->pid());
  ++place.inode;
  EXPECT_THROW(LiveProcess(child->pid(), place), NoRecording);
}

class Terminal : public Live {
 protected:
  void SetUp() override { SKIP_WITHOUT("tmux"); }
  void TearDown() override { tmux({"kill-server"}); }

  std::string tmux(const Command& arguments) {
    return native(Command{"tmux", "-S", "socket", "-f", "/dev/null"} + arguments,
                  {{"LANG", "C.UTF-8"}, {"SHELL", "/bin/sh"}})
        .out;
  }
  void open(const std::string& command) {
    tmux({"new-session", "-d", "-x120", "-y60", command + "; echo status $?; sleep 100"});
  }
  std::string screen() { return tmux({"capture-pane", "-p"}); }
  void press(const std::string& key) { tmux({"send-keys", key}); }

  void expect_screen(const ::testing::Matcher<std::string>& matcher) {
    std::string seen;
    EXPECT_NO_THROW(await("the screen", [&] { return matcher.Matches(seen = screen()); })) << seen;
  }
};

TEST_F(Terminal, TopSortsPausesOpensALockAndSurvivesAResizeAndTheProgramsEnd) {
  const auto child = start_stepped({"busy"});
  open(kCommand + " top -i 500ms " + id_of(*child));
  expect_screen(ContainsRegex("early_mutex[^\n]*culprit stepped.cpp:[0-9]+\nlate_mutex"));
  press("p");
  expect_screen(HasSubstr("PAUSED"));
  const std::string paused = screen();
  usleep(900'000);
  EXPECT_EQ(screen(), paused);
  press("ss");
  expect_screen(ContainsRegex("late_mutex[^\n]*\nearly_mutex.*sort: acquisitions"));
  press("Down");
  press("Enter");
  expect_screen(ContainsRegex("early_mutex: mutex.*Held by.*culprit.*Waited in.*victim"));
  // There is room for one digit of the id.
  tmux({"resize-window", "-x25"});
  expect_screen(ContainsRegex("stepped \\(pid ?\\.\\.\n"));
  press("Left");
  press("p");
  tmux({"resize-window", "-x8", "-y2"});
  expect_screen(HasSubstr("q quit"));
  tmux({"resize-window", "-x70", "-y12"});
  expect_screen(ContainsRegex("Max wait\nlate_mutex[^\n]*\nearly_mutex.*\nq quit[^\n]*\n$"));
  kill(child->pid(), SIGKILL);
  expect_screen(HasSubstr("ENDED"));
  press("q");
  expect_screen(HasSubstr("status 0"));
}

TEST_F(Terminal, SlowWorkShowsProgressAndThenErasesIt) {
  mkfifo(path("slow").c_str(), 0600);
  open(kCommand + " report --format=folded slow");
  expect_screen(ContainsRegex("^mutrace: [0-9]+ s, reading slow"));
  write("slow", read_file(kSample));
  expect_screen(ContainsRegex("^main;PriceList::refresh.*status 0"));
}

TEST_F(Terminal, GetsNoBinaryFormat) {
  open(kCommand + " report --format=pprof " + kSample + "; " + kCommand + " --format=pprof " +
       program("stepped") + " two_victims");
  expect_screen(ContainsRegex(
      "not for a terminal; give --output.*not for a terminal. It is in .*pb.gz\nstatus 0"));
}

}  // namespace
}  // namespace mutrace::test
