#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "preload/common/layout.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

using Endings = EndToEnd;

Command endings(const std::string& scenario, const std::string& argument = "") {
  return argument.empty() ? Command{program("endings"), scenario}
                          : Command{program("endings"), scenario, argument};
}

struct Way {
  Command how;
  std::string first_line;
  friend void PrintTo(const Way& way, std::ostream* out) { *out << way.how[0] << way.how.back(); }
};

using EveryEnding = EndToEndWith<Way>;

TEST_P(EveryEnding, GivesOneReportAndTheProgramsOwnStatus) {
  Command command = endings("ending");
  command.insert(command.end(), GetParam().how.begin(), GetParam().how.end());
  const Outcome outcome = expect_same_as_native(command);
  EXPECT_EQ(occurrences(outcome.err, kFirstLine), 1) << outcome.err;
  // A thread that locks until the very end may get enough CPU time to rank its own mutex first.
  const std::string rank = GetParam().how[0] == "locking" ? "\n  [12]  " : "\n  1  ";
  EXPECT_THAT(outcome.err, ContainsRegex("^[^\n]*\\), (" + GetParam().first_line + ") after .*" +
                                         rank + "the_mutex"));
}

// The fixture reaps only after the report, so the signal can be learned on any kernel.
INSTANTIATE_TEST_SUITE_P(Endings, EveryEnding,
                         ::testing::ValuesIn(std::vector<Way>{
                             {{"return"}, "exited"},
                             {{"exit"}, "exited with status 3"},
                             {{"_exit"}, "exited with status 4"},
                             {{"_Exit"}, "exited with status 4"},
                             {{"quick_exit"}, "exited with status 5"},
                             {{"handler"}, "exited with status 6"},
                             {{"pthread_exit"}, "exited"},
                             {{"closed"}, "exited"},
                             {{"locking"}, "exited"},
                             {{"exec"}, "replaced by exec"},
                             {{"failed_exec"}, "exited"},
                             {{"abort"}, "killed by SIGABRT"},
                             {{"signal", "11"}, "killed by SIGSEGV"},
                             {{"signal", "15"}, "killed by SIGTERM"},
                             {{"signal", "9"}, "killed by SIGKILL"},
                             {{"group"}, "killed by SIGINT"}}));

TEST_F(Endings, TheReportPrecedesWhatTheShellDoesNext) {
  const Outcome outcome =
      preloaded({"sh", "-c", "$0 ending return 2>&1; echo prompt", program("endings")});
  EXPECT_THAT(outcome.out, ContainsRegex("^buffered\n" + kFirstLine + ".*\nprompt\n$"));
  EXPECT_THAT(outcome.err, IsEmpty());
}

TEST_F(Endings, ThreadsAlwaysGetAReportAndOneThreadOneLine) {
  EXPECT_THAT(preloaded(endings("threads_without_locks")).err,
              HasSubstr("No thread waited for a lock"));
  EXPECT_THAT(preloaded({"true"}).err, IsEmpty());
  EXPECT_THAT(preloaded(endings("lone_thread")).err,
              ContainsRegex("^" + kFirstLine + "endings [^\n]*1 thread[^\n]*\n$"));
  EXPECT_EQ(profile(endings("lone_crash")).lock("the_mutex")["locked"], 5);
}

TEST_F(Endings, AFileThatIsNotWrittenIsExplainedInOneLine) {
  const auto line = [](const std::string& why, const std::string& names) {
    return ::testing::MatchesRegex("mutrace: [a-z]+ \\(pid [0-9]+\\) " + why +
                                   ", so it has no report for " + names + "\n");
  };
  EXPECT_THAT(mutrace({"--format=html", "-o", "f.html", "true"}).err,
              line("took no lock", path("f.html")));
  EXPECT_THAT(mutrace({"--save=p", "--timeline=t", "sh", "-c", "/bin/true; /bin/true; exit"}).err,
              line("took no lock", path("p") + " or " + path("t")));
  EXPECT_THAT(mutrace(Command{"--save=p", "--only=other"} + endings("lone_thread")).err,
              line("is not in MUTRACE_ONLY", path("p")));
  EXPECT_THAT(mutrace({"--save=p", "sh", "-c", "$0 lone_thread; exit", program("endings")}).err,
              Not(HasSubstr("no report")));
}

TEST_F(Endings, EachForkedWorkerReportsItsOwnWorkAndTheParentGetsTheFile) {
  for (const char* parent_locks : {"", "only_afterwards"}) {
    for (const fs::path& old : files("profile")) fs::remove(old);
    const Profiled run = profile(endings("prefork", parent_locks));
    EXPECT_EQ(run.profile["pid"], run.pid);
    std::multiset<int> work;
    for (const fs::path& file : files("profile.")) {
      const Json worker = Json::parse(read_file(file));
      EXPECT_EQ(file.extension(), "." + worker["pid"].dump());
      ASSERT_EQ(worker["locks"].size(), 1);
      work.insert(worker["locks"][0]["locked"].get<int>());
    }
    EXPECT_THAT(work, ::testing::ElementsAre(1, 2, 3));
  }
}

TEST_F(Endings, ReportsOnOneStreamAreWhole) {
  const std::string text = preloaded(endings("prefork"), {{"MUTRACE_FORMAT", "json"}}).err;
  std::istringstream stream(text);
  for (int i = 0; i < 4; ++i) {
    Json each;
    stream >> each;
    EXPECT_EQ(each["version"], 1);
  }
}

TEST_F(Endings, AProgramUnderAWrapperScriptGetsExactlyTheFileOnEveryRun) {
  for (int run = 0; run < 3; ++run) {
    const Outcome outcome =
        preloaded({"sh", "-c", "$0 lone_thread & echo pid $!; wait", program("endings")},
                  {{"MUTRACE_OUTPUT", "report"}});
    EXPECT_THAT(read_file(path("report")),
                HasSubstr("(pid " + std::to_string(static_cast<int>(outcome.told("pid")))));
    EXPECT_EQ(files("report").size(), 1);
  }
}

TEST_F(Endings, AShellThatBecomesItsSecondRunReplacesItsFirst) {
  if (setxattr(path("").c_str(), "user.probe", "", 0, 0) != 0)
    GTEST_SKIP() << "no extended attributes";
  native({"sh", "-c", "$0 -o report $1 lone_thread; exec $0 -o report $1 lone_thread", kCommand,
          program("endings")});
  EXPECT_EQ(files("report").size(), 1);
}

TEST_F(Endings, SiblingsUnderAScriptDoNotOverwriteEachOther) {
  preloaded({"sh", "-c", "$0 ending exit; $0 ending exit; exec $0 lone_thread", program("endings")},
            {{"MUTRACE_OUTPUT", "report"}});
  EXPECT_EQ(files("report").size(), 3);
}

TEST_F(Endings, OfAScriptsLoneThreadsThatNeverWaitOnlyTheFirstGetsAFileUnlessItRunsLong) {
  if (setxattr(path("").c_str(), "user.probe", "", 0, 0) != 0)
    GTEST_SKIP() << "no extended attributes";
  const Command script{"sh", "-c", "for i in $(seq 20); do $0 lone_thread; done; $0 lone_idler; :",
                       program("endings")};
  for (const char* const earlier_run : {"none", "one"}) {
    const Outcome outcome = preloaded(script, {{"MUTRACE_OUTPUT", "report"}});
    EXPECT_THAT(outcome.err, Not(HasSubstr("no contention")));
    // On a busy machine, a few may be slow.
    EXPECT_THAT(files("report").size(), ::testing::AllOf(::testing::Ge(2), ::testing::Lt(21)))
        << earlier_run;
    for (const auto& file : files("report.")) std::filesystem::remove(file);
  }
  preloaded(script, {{"MUTRACE_OUTPUT", "each.%p"}});
  EXPECT_EQ(files("each").size(), 21);
}

TEST_F(Endings, TheOutputMayNameThePidOrStandardOutput) {
  const Outcome outcome = preloaded(endings("lone_thread"), {{"MUTRACE_OUTPUT", "report-%p.txt"}});
  EXPECT_THAT(read_file(path("report-" + std::to_string(outcome.pid) + ".txt")),
              StartsWith(kFirstLine));
  EXPECT_THAT(preloaded(endings("lone_thread"), {{"MUTRACE_OUTPUT", "/dev/stdout"}}).out,
              StartsWith(kFirstLine));
}

TEST_F(Endings, AnUnwritableOutputSendsTheReportToStderrWithTheReason) {
  const Outcome outcome =
      expect_same_as_native(endings("ending", "exit"), {{"MUTRACE_OUTPUT", "no/such/file"}});
  EXPECT_THAT(outcome.err,
              ContainsRegex("^mutrace: cannot write .*no/such/file: No such file.* 1  the_mutex"));
}

TEST_F(Endings, ADaemonLetsThePipeEndAndLeavesAPrivateReport) {
  EXPECT_EQ(occurrences(preloaded(endings("daemonize")).err, kFirstLine), 1);
  std::ofstream(path("done")).put('\n');
  const auto saved = [&] { return files("mutrace.endings."); };
  await("the saved report", [&] { return !saved().empty() && !read_file(saved()[0]).empty(); });
  EXPECT_THAT(read_file(saved()[0]), HasSubstr("child_mutex"));
  EXPECT_THAT(read_file(saved()[0]), Not(HasSubstr("the_mutex")));
  EXPECT_EQ(fs::status(saved()[0]).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Endings, NothingIsWrittenIntoAFileThatTookStderrsNumber) {
  for (const Variables& variables : {Variables{}, Variables{{"MUTRACE_REPORTER", "none"}}}) {
    EXPECT_EQ(preloaded(endings("stderr_reused_for_data"), variables).told("descriptor"), 2);
    EXPECT_THAT(read_file(path("data")), IsEmpty());
  }
  EXPECT_EQ(files("mutrace.endings.").size(), 2);
}

TEST_F(Endings, ASubreaperSeesNoChild) {
  EXPECT_THAT(expect_same_as_native(endings("subreaper")).err, HasSubstr(" 1  the_mutex"));
}

TEST_F(Endings, ASubreaperDoesNotAdoptItsWorkersReporter) {
  EXPECT_THAT(expect_same_as_native(endings("subreaper_with_a_worker")).err,
              HasSubstr(" 1  child_mutex"));
}

TEST_F(Endings, ALoneThreadThatSleptOnASemaphoreGetsItsTable) {
  EXPECT_THAT(preloaded(endings("lone_sleeper"), kWholeReport).err, HasSubstr("never_posted"));
}

TEST_F(Endings, ADaemonThatHidesItsDescriptorsLetsThePipeEndToo) {
  Command command = endings("daemonize", "hidden");
  if (getuid() == 0) command.insert(command.begin(), {"setpriv", "--bounding-set=-sys_ptrace"});
  preloaded(command);
  EXPECT_THAT(files("mutrace.endings."), IsEmpty());
  std::ofstream(path("done")).put('\n');
  await("the saved report", [&] { return !files("mutrace.endings.").empty(); });
}

TEST_F(Endings, AMissingReporterLeavesTheShortTableAndTheReason) {
  fs::copy(kLibrary, path(""));
  const Outcome alone =
      expect_same_as_native(endings("ending", "exit"), {{"LD_PRELOAD", path("libmutrace.so")}});
  EXPECT_THAT(alone.err, ContainsRegex("^" + kFirstLine +
                                       ".*not found beside the library.* 2 +1  endings\\+0x"));
  const Outcome broken =
      expect_same_as_native(endings("ending", "exit"), {{"MUTRACE_REPORTER", "/bin/false"}});
  EXPECT_THAT(broken.err, HasSubstr("because the reporter died"));
}

TEST_F(Endings, AReporterOfAnotherBuildIsRefusedByName) {
  std::string other = read_file(kLibrary);
  const std::string digest(reinterpret_cast<const char*>(&layout::kDigest), sizeof layout::kDigest);
  if (occurrences(other, digest) == 0) GTEST_SKIP() << "the digest is not in one piece here";
  for (std::size_t at = 0; (at = other.find(digest, at)) != std::string::npos;) other[at] ^= 1;
  write("libmutrace.so", other);
  EXPECT_THAT(preloaded(endings("ending", "exit"),
                        {{"LD_PRELOAD", path("libmutrace.so")}, {"MUTRACE_REPORTER", kCommand}})
                  .err,
              HasSubstr("because the mutrace program is of another build than the library"));
}

TEST_F(Endings, AKilledReporterIsReplaced) {
  const Outcome outcome = preloaded(endings("reporter_gets", std::to_string(SIGKILL)));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("The first reporter died.* 1  the_mutex"));
}

TEST_F(Endings, AStoppedReporterIsGivenUpOnAndEnded) {
  const Outcome outcome = preloaded(endings("reporter_gets", std::to_string(SIGSTOP)));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("because the reporter did not answer"));
}

TEST_F(Endings, NoReporterOutlivesItsWork) {
  const auto reporter = static_cast<int>(preloaded(endings("reporter_gets", "0")).told("reporter"));
  await("the reporter's end",
        [&] { return access(("/proc/" + std::to_string(reporter) + "/exe").c_str(), F_OK) != 0; });
}

TEST_F(Endings, OtherThreadsDoNotRunOnWhileTheReportIsAwaited) {
  EXPECT_EQ(preloaded(endings("thread_that_must_not_outlive_exit")).status, 0);
}

TEST_F(Endings, ADamagedArenaIsSaidToBe) {
  EXPECT_THAT(preloaded(endings("scribbles_on_the_arena")).err,
              ContainsRegex("^" + kFirstLine + ".*The recording is damaged"));
}

TEST_F(Endings, ASignalGivesTheFiguresSoFarOnlyIfAskedFor) {
  EXPECT_EQ(preloaded(endings("asks_for_figures", "profile")).status, -SIGUSR1);
  const Profiled run =
      profile(endings("asks_for_figures", "profile"), {{"MUTRACE_SIGNAL", "SIGUSR1"}});
  const Json interim = Json::parse(read_file(path("interim")));
  EXPECT_EQ(interim["ending"]["kind"], "running");
  EXPECT_EQ(interim["locks"][0]["locked"], 2);
  EXPECT_EQ(run.lock("the_mutex")["locked"], 12);
}

}  // namespace
}  // namespace mutrace::test
