// Other software in the process.

#include <dlfcn.h>
#include <pthread.h>

#include <regex>

#include "tests/end_to_end/sights.hpp"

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
                IsBetween(100e6, run.told("waited")));
    EXPECT_EQ(run.profile["losses"]["damaged_records"], 0);
  }

  static void expect_no_all_clear(const Outcome& run) {
    EXPECT_THAT(on_one_line(run.err), HasSubstr("The sampler did not run"));
    EXPECT_THAT(run.err, IsNoAllClear());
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
  for (const Command& when : {Command{}, Command{"late"}, Command{"late", "bare"}}) {
    const Profiled run = profile(command + when);
    expect_true_wait(run);
    EXPECT_EQ(run.told("counter_is_off"), 1);
  }
}

TEST_F(Neighbours, TheLibraryTakesFromTheLoaderNothingThatCouldBeReplacedOrMissing) {
  const std::string imports = native({"nm", "-D", "-u", "--format=just-symbols", kLibrary}).out;
  EXPECT_THAT(imports, HasSubstr("_r_debug"));
  // clock_gettime is only compared with glibc's.
  const std::regex allowed(
      R"((_IO_2_1_std\w+|_ITM_\w+|__gmon_start__|__clone|__cxa_finalize|(__)?environ|)"
      R"(__errno_location|__libc_stack_end|__progname_full|program_invocation_name|)"
      R"(__register_atfork|_r_debug|clock_gettime)(@GLIBC_2\.(2\.5|3\.2|17))?\n)");
  EXPECT_EQ(std::regex_replace(imports, allowed, ""), "");
}

TEST_F(Neighbours, APluginGetsTheLibrariesThatItBundles) {
  EXPECT_EQ(expect_same_as_native({program("c_host"), program("libbundling_plugin.so")}).out,
            "own 3\n");
}

TEST_F(Neighbours, ThreadSanitizerFindsNothingInUs) {
  for (const char* const name : {"bare_gcc_tsan", "bare_clang_tsan"}) {
    SKIP_WITHOUT(program(name));
    // Old runtimes cannot cope with the address randomization of new kernels.
    const Outcome run = expect_same_as_native({"setarch", "--addr-no-randomize", program(name)});
    EXPECT_EQ(run.status, 0);
    EXPECT_THAT(run.err, Not(HasSubstr("ThreadSanitizer")));
    EXPECT_THAT(run.err, HasSubstr("#1 cache_lock"));
  }
}

TEST_F(Neighbours, APrivateRobustMutexHasAllItsBlamePlaced) {
  const Profiled run = fully_blamed({program("neighbours"), "robust"});
  const Json& lock = run.lock("robust_lock");
  expect_figures(lock, {{"robust", true}, {"process_shared", false}});
  EXPECT_GT(run.blame(lock, "robust"), 0.99 * lock["wait_ns"].get<double>());
  expect_figures(profile({program("neighbours"), "robust", "shared"}).lock("robust_lock"),
                 {{"robust", true}, {"process_shared", true}});
}

TEST_F(Neighbours, ALockThatIsMappedAnewLeavesNoOpenHold) {
  for (const Command& old_mapping : {Command{}, Command{"stays"}}) {
    const Profiled run = profile(Command{program("neighbours"), "mapped_anew"} + old_mapping);
    EXPECT_THAT(run.profile["locks"], Not(IsEmpty()));
    EXPECT_THAT(run.profile["open_holds"], IsEmpty());
  }
}

TEST_F(Neighbours, AChildMayReturnFromTheSignalHandlerThatForkedIt) {
  const Outcome run =
      preloaded({program("neighbours"), "forks_in_a_handler"}, {{"MUTRACE_SAMPLE_RATE", "0"}});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.told("failures"), 0);
}

TEST_F(Neighbours, OpenMpsLocksThatAreFoundOnlyInTheLibraryWork) {
  EXPECT_EQ(expect_same_as_native({program("neighbours"), "looks_for_openmp"}).told("count"), 800);
}

TEST_F(Neighbours, AGlibcWhoseLocksAreOtherwiseIsSaidToBe) {
  // In this copy's table of exports, the reader's try leads to the writer's.
  Dl_info libc{};
  const auto entry = [&](void* function) {
    dladdr(function, &libc);
    const std::ptrdiff_t offset = static_cast<char*>(function) - static_cast<char*>(libc.dli_fbase);
    return std::string(reinterpret_cast<const char*>(&offset), sizeof offset);
  };
  void* const own = dlopen("libc.so.6", RTLD_NOW);
  const std::string reader = entry(dlsym(own, "pthread_rwlock_tryrdlock"));
  const std::string writer = entry(dlsym(own, "pthread_rwlock_trywrlock"));
  std::string bytes = read_file(libc.dli_fname);
  for (std::size_t at = 0; (at = bytes.find(reader, at)) < (256 << 10);)
    bytes.replace(at, writer.size(), writer);
  write("libc.so.6", bytes);
  const Profiled run = profile({program("bare")}, {{"LD_LIBRARY_PATH", path("")}});
  EXPECT_THAT(run.err, HasSubstr("the locks of this glibc are not as we know them"));
  EXPECT_EQ(run.lock("cache_lock")["locked"], 200);
}

TEST_F(Neighbours, AMuslProgramRunsAfterOneLine) {
  SKIP_WITHOUT(program("bare_musl"));
  const Outcome run = mutrace({program("bare_musl")});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.out, "served\n");
  EXPECT_THAT(run.err, HasSubstr("uses musl and not glibc"));
  EXPECT_EQ(occurrences(run.err, "\n"), 1);
}

TEST_F(Neighbours, A32BitProgramRunsAfterOneLine) {
  const std::string libc = "/usr/lib32/libc.so.6";
  SKIP_WITHOUT(libc);
  const Outcome expected = native({libc});
  if (expected.status != 0) GTEST_SKIP() << "this kernel runs no 32-bit program";
  const Outcome run = mutrace({libc});
  EXPECT_EQ(run.out, expected.out);
  EXPECT_THAT(run.err, HasSubstr("is a 32-bit program"));
  EXPECT_EQ(occurrences(run.err, "\n"), 1);
}

class ReportersLibraries : public EndToEnd {
 protected:
  void SetUp() override { std::filesystem::create_directory(path("lib")); }

  void expect_report(const std::string& reporter) {
    EXPECT_THAT(preloaded({program("bare")},
                          {{"LD_LIBRARY_PATH", path("lib")}, {"MUTRACE_REPORTER", reporter}})
                    .err,
                HasSubstr("#1 cache_lock"));
  }
};

TEST_F(ReportersLibraries, AreFoundThroughTheLibraryPath) {
  SKIP_WITHOUT("patchelf");
  std::filesystem::copy_file(kCommand, path("reporter"));
  std::filesystem::copy_file(system_library("libz.so.1"), path("lib/libown.so.1"));
  native({"patchelf", "--add-needed", "libown.so.1", "reporter"});
  ASSERT_EQ(native({"./reporter", "--version"}).status, 127);
  expect_report(path("reporter"));
}

TEST_F(ReportersLibraries, AreNotReplacedByTheProgramsOwn) {
  write("lib/libdw.so.1", "not for the reporter");
  expect_report(kCommand);
}

/// The parameter is how the plugin is opened.
class DirectPlugin : public EndToEndWith<std::string> {
 protected:
  static Command scenario(const std::string& name) {
    return {program("neighbours"), name, program("libdirect_plugin.so"), GetParam()};
  }
};

TEST_P(DirectPlugin, ItsHoldIsBlamedOnNoBystander) {
  const Profiled run = until_seen(scenario("plugin_holds"), {report_with("plugin_keeper")});
  const Json& lock = run.lock("cache_lock");
  EXPECT_GT(lock["wait_ns"], 0);
  EXPECT_EQ(run.blame(lock, "bystander"), 0);
  const std::string report = on_one_line(run.err);
  EXPECT_THAT(report, HasSubstr("plugin_keeper"));
  EXPECT_THAT(report, Not(HasSubstr("Move the call of")));
}

TEST_P(DirectPlugin, ItsWaitIsSeen) {
  const Profiled run = until_seen(scenario("plugin_waits"), {waiter_in("plugin_visitor")});
  const Json& lock = run.profile["locks"][0];
  expect_figures(lock, {{"name", "cache_lock"}, {"kind", "mutex"}});
}

TEST_P(DirectPlugin, ItsUnlockLeavesNoOpenHold) {
  EXPECT_THAT(profile(scenario("plugin_unlocks")).profile["open_holds"], IsEmpty());
}

TEST_P(DirectPlugin, ItsOwnThreadsAreWatched) {
  const Profiled run = until_seen(scenario("plugin_has_the_threads"), {waiter_in("plugin_keeper")});
  EXPECT_EQ(run.profile["locks"][0]["name"], "cache_lock");
}

INSTANTIATE_TEST_SUITE_P(Neighbours, DirectPlugin, ::testing::Values("deepbind", "dlmopen"),
                         [](const auto& each) { return each.param; });

TEST_F(Neighbours, ThreadsThatNobodyWatchedGetNoAllClear) {
  expect_no_all_clear(preloaded({program("neighbours"), "glibc_has_a_thread"}));
}

/// Each of its system calls is held up, so the reporter is ready long before it is asked.
TEST_F(Neighbours, ThreadsThatNobodyWatchedGetNoAllClearIfTheExitIsSlow) {
  SKIP_WITHOUT("strace");
  expect_no_all_clear(
      native({"strace", "--output=/dev/null", "--inject=all:delay_exit=10000",
              "--env=LD_PRELOAD=" + kLibrary, program("neighbours"), "glibc_has_a_thread"}));
}

}  // namespace
}  // namespace mutrace::test
