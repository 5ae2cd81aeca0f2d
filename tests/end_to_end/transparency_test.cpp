#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using Transparency = EndToEnd;

Command hazard(const std::string& scenario) { return {program("hazards"), scenario}; }

using Seeds = EndToEndWith<int>;

TEST_P(Seeds, RandomCallsGiveTheirNativeResultsAndErrno) {
  for (const char* scenario : {"random_mutex_calls", "random_rwlock_calls", "random_other_calls"}) {
    SCOPED_TRACE(scenario);
    const Outcome outcome =
        expect_same_as_native({program("results"), scenario, std::to_string(GetParam())});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, StartsWith(kFirstLine));
  }
}

INSTANTIATE_TEST_SUITE_P(Transparency, Seeds, ::testing::Range(1, 5));

using Hazard = EndToEndWith<std::string>;

TEST_P(Hazard, RunsAsItDoesNativelyAndGetsAReport) {
  const Outcome outcome = expect_same_as_native(hazard(GetParam()));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr(kFirstLine + "hazards (pid " + std::to_string(outcome.pid)));
  EXPECT_THAT(outcome.err, Not(ContainsRegex("Misuse|short form|were lost")));
}

INSTANTIATE_TEST_SUITE_P(Transparency, Hazard,
                         ::testing::Values("forks_while_threads_lock", "vfork_and_spawn",
                                           "reused_descriptors", "locks_in_signal_handlers",
                                           "jump_out_of_a_wait", "locks_in_late_tls_destructors",
                                           "locks_in_loader_callbacks", "smallest_stack", "fiber",
                                           "alternate_signal_stack", "generated_code",
                                           "unmapped_right_after_unlock",
                                           "shared_between_processes",
                                           "thread_with_a_tiny_signal_stack", "memory_locked",
                                           "out_of_descriptors", "old_symbol_versions"),
                         [](const auto& each) { return each.param; });

TEST_F(Transparency, NoDescriptorThreadSignalChildOrVariableShows) {
  EXPECT_THAT(expect_same_as_native({program("results"), "surroundings"}).err,
              StartsWith(kFirstLine));
}

TEST_F(Transparency, ASwitchLeavesTheBytesOfLocksAlone) {
  expect_same_as_native({program("results"), "bytes_of_a_used_mutex"},
                        {{"MUTRACE_NO_STAMPS", "1"}});
}

TEST_F(Transparency, CancellationUnwindsAsBeforeAndIsNoMisuse) {
  expect_same_as_native({program("results"), "cancellation"});
  expect_figures(profile({program("results"), "cancellation"}).profile["locks"][0],
                 {{"locked", 4}, {"open_holds", 0}, {"misuse", Json::array()}});
}

TEST_F(Transparency, ACProgramsCxxLibraryStillUnwinds) {
  EXPECT_EQ(expect_same_as_native({program("c_host"), program("libfirst_plugin.so")}).out,
            "caught\ndestroyed\n");
}

TEST_F(Transparency, ThreadsStartedBeforeOurConstructorAreRecorded) {
  // A later preload's constructor runs earlier.
  const Profiled run = profile({program("c_host")},
                               {{"LD_PRELOAD", kLibrary + ":" + program("libfirst_plugin.so")}});
  EXPECT_EQ(run.lock("first_lock")["locked"], 1);
}

TEST_F(Transparency, LocksInHandlersAndLateDestructorsAreCountedExactly) {
  const Profiled handlers = profile(hazard("locks_in_signal_handlers"));
  EXPECT_EQ(handlers.lock("other_mutex")["locked"], handlers.told("handled"));
  EXPECT_EQ(handlers.lock("the_mutex")["locked"], 2 * handlers.told("rounds"));
  EXPECT_EQ(profile(hazard("locks_in_late_tls_destructors")).lock("the_mutex")["locked"], 400);
  const Profiled jumps = profile(hazard("jump_out_of_a_wait"));
  expect_figures(jumps.lock("the_mutex"), {{"timeouts", 8}, {"open_waits", 0}});
  EXPECT_EQ(jumps.lock("other_mutex")["locked"], 5);
}

TEST_F(Transparency, AThreadThatGlibcMakesIsRecordedAndGetsACrashReport) {
  const Profiled run = profile(hazard("timer_thread"));
  EXPECT_EQ(run.lock("the_mutex")["locked"], run.told("rounds"));
  EXPECT_THAT(preloaded(hazard("timer_thread"), kWholeReport).err,
              ContainsRegex("other_mutex .* 1,000 "));
}

TEST_F(Transparency, AVforkChildDoesNotSpendItsParentsReport) {
  EXPECT_EQ(profile(hazard("vfork_and_spawn")).lock("the_mutex")["locked"], 12);
}

TEST_F(Transparency, StacksAreFollowedOutOfSignalHandlers) {
  const Profiled run = profile(hazard("alternate_signal_stack"));
  EXPECT_THAT(run.functions(run.lock("other_mutex")["origin"]),
              ContainsRegex("on_strange_stack.*alternate_signal_stack.*main"));
}

using Allocator = EndToEndWith<std::string>;

TEST_P(Allocator, WorksInEitherPreloadOrder) {
  const std::string allocator = system_library(GetParam());
  SKIP_WITHOUT(allocator);
  const std::array orders{kLibrary + ":" + allocator, allocator + ":" + kLibrary};
  for (const std::string& order : orders) {
    const Outcome outcome =
        expect_same_as_native(hazard("allocating_threads"), {{"LD_PRELOAD", order}});
    EXPECT_THAT(outcome.err, Not(ContainsRegex("Misuse|were lost")));
    EXPECT_EQ(
        profile(hazard("allocating_threads"), {{"LD_PRELOAD", order}}).lock("the_mutex")["locked"],
        400);
  }
}

INSTANTIATE_TEST_SUITE_P(Transparency, Allocator,
                         ::testing::Values("libjemalloc.so.2", "libtcmalloc_minimal.so.4"));

using Limit = EndToEndWith<std::string>;

TEST_P(Limit, TheProgramRunsAsItWouldHaveAndTheReportSaysWhatItCan) {
  const Outcome outcome = expect_same_as_native(
      {"prlimit", "--stack=262144", GetParam(), program("counts"), "every_mutex_call"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("^" + kFirstLine +
                                         ".*(the_mutex|short form, because|could not be opened)"));
}

INSTANTIATE_TEST_SUITE_P(Transparency, Limit,
                         ::testing::Values("--as=16000000", "--as=200000000", "--fsize=0",
                                           "--fsize=300000", "--nofile=4", "--nofile=6",
                                           "--data=4000000"));

TEST_F(Transparency, AProcessLimitLeavesTheShortTable) {
  // The limit does not bind root, whose build directory another user may be unable to read.
  for (const std::string& file : {kLibrary, kCommand, program("endings")})
    std::filesystem::copy(file, path(""));
  std::filesystem::permissions(path(""), std::filesystem::perms::all);
  Command command{"prlimit",   "--nproc=0",  "env", "LD_PRELOAD=./libmutrace.so",
                  "./endings", "lone_thread"};
  if (getuid() == 0) command.insert(command.begin(), {"setpriv", "--reuid=65534"});
  const Outcome outcome = native(command, {{"MUTRACE_MAX", "5"}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("short form, because no process could be started"));
}

class Namespaces : public EndToEnd {
 protected:
  void SetUp() override {
    if (native({"unshare", "-rmpf", "--mount-proc", "true"}).status != 0)
      GTEST_SKIP() << "user namespaces are not allowed";
  }
  Outcome inside(const std::string& flags, const std::string& script) {
    return native({"unshare", flags, "sh", "-ec", script, kLibrary, program("endings")});
  }
};

TEST_F(Namespaces, PidOneGetsItsReportAndNoChild) {
  const Outcome outcome = inside("-rmpf",
                                 "mount -t proc proc /proc; "
                                 "LD_PRELOAD=$0 exec $1 subreaper");
  EXPECT_EQ(outcome.out, "children -1\n");
  EXPECT_THAT(outcome.err, ContainsRegex("\\(pid 1\\), exited.* 1  the_mutex"));
}

TEST_F(Namespaces, ThereIsAReportWithoutProc) {
  const Outcome outcome = native({"unshare", "-rm", "sh", "-ec",
                                  "mount -t tmpfs none /proc; LD_PRELOAD=$0 exec $1 fighting",
                                  kLibrary, program("counts")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, ContainsRegex("the_mutex .* 100k "));
}

TEST_F(Namespaces, AFullDiskSendsTheReportToStderr) {
  const Outcome outcome =
      inside("-rm",
             "mkdir full; mount -t tmpfs -o size=4k none full; head -c 4096 /dev/zero >full/x;"
             "MUTRACE_OUTPUT=full/report LD_PRELOAD=$0 $1 ending return; ls -A full");
  EXPECT_EQ(outcome.out, "buffered\nx\n");
  EXPECT_THAT(outcome.err,
              ContainsRegex("cannot write .*: No space left on device.* 1  the_mutex"));
}

using Fault = EndToEndWith<long>;

TEST_P(Fault, InASystemCallOfOursDoesNotReachTheProgram) {
  for (const int error : {ENOMEM, ENOSYS}) {
    const Outcome outcome =
        preloaded({program("sandboxed"), std::to_string(error), std::to_string(GetParam())});
    EXPECT_EQ(outcome.status, 3) << outcome.err;
    EXPECT_EQ(outcome.out, "count 20000\n");
  }
}

// All but futex, which the library makes on the program's behalf too, and those that cannot fail.
INSTANTIATE_TEST_SUITE_P(
    Transparency, Fault,
    ::testing::Values(SYS_close, SYS_close_range, SYS_dup3, SYS_execve, SYS_faccessat, SYS_fchmod,
                      SYS_fcntl, SYS_flock, SYS_ftruncate, SYS_getcwd, SYS_kill, SYS_madvise,
                      SYS_memfd_create, SYS_mmap, SYS_mremap, SYS_munmap, SYS_newfstatat,
                      SYS_openat, SYS_pidfd_open, SYS_ppoll, SYS_prctl, SYS_prlimit64, SYS_read,
                      SYS_readlinkat, SYS_rt_sigaction, SYS_rt_sigpending, SYS_rt_sigprocmask,
                      SYS_sched_getaffinity, SYS_setsid, SYS_wait4, SYS_write));

TEST_F(Transparency, ASettingAvoidsTheCallsThatASandboxWouldKillFor) {
  Command command{program("sandboxed"), "kill"};
  for (const long call :
       {SYS_memfd_create, SYS_execve, SYS_flock, SYS_mremap, SYS_wait4, SYS_kill, SYS_prctl}) {
    command.push_back(std::to_string(call));
  }
  EXPECT_EQ(preloaded(command).status, -SIGSYS);
  EXPECT_THAT(expect_same_as_native(command, {{"MUTRACE_REPORTER", "none"}}).err,
              ContainsRegex("because MUTRACE_REPORTER is none.* 20000 "));
}

TEST_F(Transparency, TheUsualFilterOfASystemdServiceCostsNeitherTheProgramNorItsReport) {
  if (getpriority(PRIO_PROCESS, 0) != 0)
    GTEST_SKIP() << "the reporter would have to drop a nice value";
  Command command{program("sandboxed"), "kill"};
  for (const long call :
       {SYS_mincore, SYS_sched_setscheduler, SYS_sched_setaffinity, SYS_setpriority, SYS_setrlimit})
    command.push_back(std::to_string(call));
  EXPECT_THAT(expect_same_as_native(command).err,
              ::testing::AllOf(HasSubstr("the_mutex"), Not(HasSubstr("short form"))));
}

TEST_F(Transparency, SystemCallsAndInitializersBehaveAsNatively) {
  for (const char* const scenario : {"system_calls", "failing_initializers"}) {
    EXPECT_EQ(expect_same_as_native({program("results"), scenario}).status, 0) << scenario;
  }
}

TEST_F(Transparency, NoRuntimeIsLoadedIntoAProgramThatHasNone) {
  const std::string map = preloaded({"cat", "/proc/self/maps"}).out;
  EXPECT_THAT(map, HasSubstr("libmutrace"));
  EXPECT_THAT(map, Not(ContainsRegex("libstdc|libc\\+\\+|libg?omp")));
}

TEST_F(Transparency, TheLibraryExportsOnlyInterposersAndNeedsNoCxxRuntime) {
  SKIP_WITHOUT("nm");
  const std::string script =
      "names() { nm -D --defined-only $1 | awk '$2 != \"A\" { sub(/@.*/, \"\", $3); print $3 }' | "
      "sort -u; };"
      "names $0 >ours; names $(ldd $0 | awk '/libc.so/ { print $3 }') | comm -23 ours - |"
      "grep -vE '^(GOMP|__kmpc|omp)_'; ldd $0 "
      ">&2";
  const Outcome outcome = native({"sh", "-ec", script, kLibrary});
  EXPECT_EQ(outcome.out, "mutrace_annotate\n");
  EXPECT_THAT(outcome.err, Not(ContainsRegex("libstdc|libc\\+\\+|omp")));
  EXPECT_THAT(native({"nm", "-Du", kLibrary}).out,
              Not(ContainsRegex(" (malloc|calloc|free|_Z|__tls_get_addr)")));
}

}  // namespace
}  // namespace mutrace::test
