// Servers that fork: one reporter for all, and with --tree one report.

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

#include "report/capture/process_files.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class Workers : public EndToEnd {
 protected:
  static std::set<std::string> reporters_in(const Outcome& run) {
    std::set<std::string> reporters;
    std::istringstream lines(run.out);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("reporter ")) reporters.insert(line);
    }
    return reporters;
  }

  /// Its two workers lose time until stop().
  std::unique_ptr<Child> start_server(const Command& before) {
    write("state0", "");
    auto child = std::make_unique<Child>(before + Command{program("workers"), "keeps_losing"},
                                         Variables{}, path(""));
    await("both workers", [&] { return read_file(path("ready")).size() == 2; });
    return child;
  }
  Outcome stop(Child& server) {
    std::filesystem::remove(path("state0"));
    return server.finish();
  }

  /// One that no other test counts the tasks of.
  static std::string own_user() { return std::to_string(100'000 + getpid()); }
};
using WorkersUnderLimits = Workers;
using Tree = Workers;

TEST_F(Workers, ShareOneReporterWhoseThreadsDoNotGrow) {
  for (const char* const count : {"4", "60"}) {
    const Outcome run = preloaded({program("workers"), "crowd", count, "2"});
    EXPECT_EQ(run.told("failed"), 0);
    EXPECT_EQ(reporters_in(run).size(), 1);
    // A sanitizer has one more.
    EXPECT_LE(run.told("threads"), 6);
  }
}

TEST_F(Workers, AlsoWhenOneComesAfterAnother) {
  EXPECT_LT(reporters_in(preloaded({program("workers"), "one_after_another"})).size(), 3);
}

TEST_F(Workers, ThoseWithNothingToSayShareALine) {
  const std::string err = preloaded({program("workers"), "crowd", "12", "2"}).err;
  EXPECT_EQ(occurrences(err, "Verdict: contended"), 2);
  EXPECT_EQ(occurrences(err, kFirstLine), 2) << err;
  EXPECT_THAT(err, HasSubstr("mutrace: 10 workers of workers (pid "));
  EXPECT_EQ(occurrences(err, "--tree"), 1);
}

TEST_F(Workers, ButEachHasItsFile) {
  mutrace({"--save=saved.%p", program("workers"), "crowd", "5", "1"});
  EXPECT_EQ(files("saved.").size(), 5);
}

TEST_F(Workers, EachGetsItsReportHoweverItEnds) {
  const Outcome run = mutrace({"--save=saved.%p", program("workers"), "fates"});
  for (const auto& [fate, ending, waits] : {std::tuple{"exits", "exited", 1},
                                            {"crashes", "killed", 1},
                                            {"execs", "exec", 1},
                                            {"outlives", "exited", 2}}) {
    const Profiled worker =
        reported({"saved." + std::to_string(static_cast<pid_t>(run.told(fate)))});
    // Older kernels forget the signal once the parent has seen it.
    if (worker.profile["ending"]["kind"] != "unknown" || fate != std::string("crashes")) {
      EXPECT_EQ(worker.profile["ending"]["kind"], ending);
    }
    EXPECT_EQ(worker.lock("busy_mutex")["contended"], waits) << fate;
  }
}

TEST_F(Workers, OneThatSpoilsItsRecordingSpoilsNoOther) {
  const Outcome run = mutrace({"--save=saved.%p", program("workers"), "one_scribbles"});
  const Profiled sound =
      reported({"saved." + std::to_string(static_cast<pid_t>(run.told("sound")))});
  EXPECT_EQ(sound.lock("busy_mutex")["contended"], 1);
  EXPECT_EQ(reported({"saved." + std::to_string(run.pid)}).profile["losses"]["reporter_restarted"],
            false);
}

TEST_F(Workers, EachReplacesAReporterThatWasKilled) {
  const std::string err = preloaded({program("workers"), "reporter_is_killed"}).err;
  EXPECT_EQ(occurrences(err, "#1 busy_mutex"), 2);
  EXPECT_EQ(occurrences(err, "The first reporter died"), 2);
}

TEST_F(Workers, EachUserHasItsOwnReporter) {
  if (getuid() != 0) GTEST_SKIP() << "needs root";
  unprivileged();
  const Outcome run = native({path("mutrace"), program("workers"), "other_users"});
  EXPECT_EQ(occurrences(run.err, "#1 busy_mutex"), 3) << run.err;
  EXPECT_EQ((std::set{run.told("parents_reporter"), run.told("first_reporter"),
                      run.told("second_reporter")}
                 .size()),
            3);
}

TEST_F(WorkersUnderLimits, NoneFailsForWantOfATask) {
  if (getuid() != 0) GTEST_SKIP() << "needs root";
  unprivileged();
  for (const char* const limit : {"64", "33"}) {
    const Outcome run =
        native({path("mutrace"), program("workers"), "under_a_limit", own_user(), limit});
    EXPECT_EQ(run.told("failed"), 0) << limit;
    EXPECT_THAT(run.err, HasSubstr("mutrace: "));
    await("its reporter's end", [] {
      return std::ranges::none_of(numbers_in("/proc"), [](pid_t pid) {
        return status_field(read_process_file(pid, "status"), "Uid").starts_with(own_user() + "\t");
      });
    });
  }
}

TEST_F(WorkersUnderLimits, NorInACgroup) {
  std::string group;
  for (const std::string hierarchy : {"/sys/fs/cgroup/pids/", "/sys/fs/cgroup/"}) {
    const std::string name = hierarchy + "mutrace-test-" + own_user();
    if (!group.empty() || mkdir(name.c_str(), S_IRWXU | S_IXOTH) != 0) continue;
    std::filesystem::exists(name + "/pids.max") ? void(group = name) : void(rmdir(name.c_str()));
  }
  if (group.empty()) GTEST_SKIP() << "needs a cgroup with the pids controller";
  std::ofstream(group + "/pids.max") << 33;
  unprivileged();
  const Outcome run =
      native({"sh", "-c", "echo $$ > " + group + R"(/cgroup.procs && exec "$0" "$@")",
              path("mutrace"), program("workers"), "under_a_limit", own_user(), "0"});
  await("an empty cgroup", [&] { return rmdir(group.c_str()) == 0; });
  EXPECT_EQ(run.told("failed"), 0);
  EXPECT_THAT(on_one_line(run.err), HasSubstr("near its limit on processes and threads"));
}

TEST_F(WorkersUnderLimits, AFilterThatKillsForSocketsLeavesEachItsOwnReporter) {
  const Command sandbox{program("refusing"), "kill", std::to_string(SYS_socket), "--"};
  const Outcome run = native(sandbox + Command{kCommand, program("workers"), "crowd", "4", "2"});
  EXPECT_EQ(run.told("failed"), 0);
  EXPECT_EQ(reporters_in(run).size(), 4);
  EXPECT_EQ(occurrences(run.err, "#1 busy_mutex"), 2) << run.err;
}

TEST_F(WorkersUnderLimits, NoneIsLostWhenAReporterHasTooFewFilesForAll) {
  const Command limited{"prlimit", "--nofile=128", kCommand};
  const Outcome run = native(limited + Command{program("workers"), "crowd", "12", "12"});
  EXPECT_EQ(occurrences(run.err, "#1 busy_mutex"), 12);
  native(limited + Command{"--tree", "--save=saved", program("workers"), "all_lose_time"});
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 12);
}

TEST_F(Tree, HasOneReportAndOneProfileBeforeTheProgramEnds) {
  const Outcome run = native({"sh", "-c", R"("$0" "$@"; cp saved copy)", kCommand, "--tree",
                              "--save=saved", program("workers"), "crowd", "12", "3"});
  EXPECT_EQ(occurrences(run.err, "mutrace: "), 1) << run.err;
  EXPECT_EQ(files("saved").size(), 1);
  const Profiled all = reported({"copy"});
  EXPECT_EQ(all.profile["processes"], 12);
  EXPECT_EQ(all.lock("busy_mutex")["contended"], 3);
  EXPECT_EQ(all.lock("quiet_mutex")["locked"], 12 * 3);
}

TEST_F(Tree, TakesInThoseThatCrashExecOrOutliveTheRoot) {
  mutrace({"--tree", "--save=saved", program("workers"), "fates"});
  EXPECT_EQ(files("saved").size(), 1);
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 5);
}

TEST_F(Tree, TakesInTheProgramsOfAScript) {
  const Command script{"sh", "-c",
                       R"("$0" loses_time; cd /; "$0" loses_time; exec "$0" loses_time)",
                       program("workers")};
  mutrace(Command{"--tree", "--save=saved"} + script);
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 3);
  const Profiled preloaded = profile(script, {{"MUTRACE_TREE", "1"}});
  EXPECT_EQ(preloaded.lock("busy_mutex")["contended"], 3);
  EXPECT_EQ(preloaded.profile["program"], "workers");
}

TEST_F(Tree, TwoOfThemStayApart) {
  Child other({kCommand, "--tree", "--save=other", program("workers"), "crowd", "3", "3"}, {},
              path(""));
  mutrace({"--tree", "--save=saved", program("workers"), "crowd", "3", "1"});
  other.finish();
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 1);
  EXPECT_EQ(reported({"other"}).lock("busy_mutex")["contended"], 3);
}

TEST_F(Tree, OtherUsersAreInItButCannotLookIntoIt) {
  if (getuid() != 0) GTEST_SKIP() << "needs root";
  const Outcome run = mutrace({"--tree", "--save=saved", program("workers"), "other_users"});
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 4);
  EXPECT_EQ(run.told("first_may_look"), 0);
  EXPECT_EQ(run.told("second_may_look"), 0);
}

TEST_F(Tree, ARootThatIsOutlivedDoesNotWaitAndSaysSo) {
  write("state0", "");
  Child child({"sh", "-c", R"("$0" "$@"; cp saved early; rm state0)", kCommand, "--tree",
               "--save=saved", program("workers"), "daemonizes"},
              {}, path(""));
  const Outcome run = child.finish();
  EXPECT_THAT(run.err, HasSubstr("the report comes when the last has ended"));
  EXPECT_EQ(occurrences(run.err, kFirstLine), 1);
  EXPECT_EQ(reported({"early"}).lock("busy_mutex")["contended"], 1);
  EXPECT_EQ(reported({"saved"}).lock("busy_mutex")["contended"], 2);
}

TEST_F(Tree, OneThatTookNoLockSaysSo) {
  EXPECT_THAT(mutrace({"--tree", "--save=saved", "sh", "-c", "true; true"}).err,
              HasSubstr("took no lock"));
  EXPECT_THAT(mutrace({"--tree", "sh", "-c", "exit 7"}), ::testing::Field(&Outcome::status, 7));
}

TEST_F(Tree, ASignalAsksForAllOfIt) {
  const auto server = start_server({kCommand, "--tree", "--signal=USR1", "--save=saved"});
  kill(server->pid(), SIGUSR1);
  await("the figures so far", [&] { return !files("saved").empty(); });
  const Json so_far = reported({"saved"}).profile;
  EXPECT_EQ(so_far["processes"], 2);
  EXPECT_EQ(so_far["ending"]["kind"], "running");
  stop(*server);
}

TEST_F(Tree, IsReadWhileItRuns) {
  const auto server = start_server({kCommand});
  const std::string pid = std::to_string(server->pid());
  EXPECT_THAT(mutrace({"report", "--pid", pid}).err, HasSubstr("together with --tree"));
  const Profiled all = reported({"--tree", "--pid", pid});
  EXPECT_EQ(all.profile["processes"], 2);
  EXPECT_GE(all.lock("busy_mutex")["contended"], 2);
  EXPECT_LT(reported({"--tree", "--pid", pid, "--duration=10ms"}).profile["runtime_ns"],
            all.profile["runtime_ns"].get<double>() + 1e9);
  const std::string top = mutrace({"top", "--tree", "--count=2", "--interval=300ms", pid}).out;
  EXPECT_EQ(occurrences(top, "and 1 more"), 2) << top;
  EXPECT_EQ(occurrences(top, "\nbusy_mutex"), 2) << top;
  stop(*server);
}

TEST_F(Tree, IsAttachedTo) {
  const auto server = start_server({});
  const std::string pid = std::to_string(server->pid());
  EXPECT_THAT(mutrace({"attach", "--duration=100ms", pid}).out,
              HasSubstr("leaves out its 2 descendants; --tree takes them in"));
  const Outcome all = mutrace({"attach", "--tree", "--duration=1s", "--save=saved", pid});
  EXPECT_THAT(all.out, HasSubstr("#1 busy_mutex"));
  EXPECT_EQ(reported({"saved"}).profile["processes"], 3);
  EXPECT_THAT(mutrace({"top", "--tree", "--count=1", pid}).out, HasSubstr("\nbusy_mutex"));
  stop(*server);
}

TEST_F(Tree, AWatchFollowsWorkersThatComeAndGo) {
  write("state0", "");
  Child server({"sh", "-c", R"(while [ -e state0 ]; do "$0" loses_time; done)", program("workers")},
               {}, path(""));
  mutrace({"attach", "--tree", "--duration=2s", "--save=saved", std::to_string(server.pid())});
  stop(server);
  const Profiled all = reported({"saved"});
  EXPECT_GT(all.profile["processes"], 2);
  EXPECT_GT(all.lock("busy_mutex")["wait_ns"], 0);
}

TEST_F(Tree, SavedProfilesNeedNoFlag) {
  EXPECT_THAT(mutrace({"report", "--tree", kSample}).err, HasSubstr("--tree needs --pid"));
}

}  // namespace
}  // namespace mutrace::test
