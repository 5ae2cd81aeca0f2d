// As the first process of a container, and seen from outside of one.

#include <sys/syscall.h>

#include <csignal>
#include <fstream>
#include <random>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

/// Makes the command that follows the first of a pid namespace.
const Command kContainer{"unshare", "-rmpf", "--mount-proc", "--kill-child"};

Command preloading(const Command& command) {
  return Command{"env", "LD_PRELOAD=" + kLibrary} + command;
}

Command server(const std::string& ending) { return {program("containers"), "server", ending}; }

std::vector<pid_t> children_of(pid_t pid) {
  const std::string id = std::to_string(pid);
  std::ifstream list("/proc/" + id + "/task/" + id + "/children");
  return {std::istream_iterator<pid_t>(list), {}};
}

class Container : public EndToEnd {
 protected:
  void SetUp() override {
    if (native(kContainer + Command{"true"}).status != 0)
      GTEST_SKIP() << "namespaces cannot be made here";
  }

  /// Returns the id that the container's first process has outside, once that is at its step.
  pid_t start(const Command& command, const Variables& variables = {}) {
    end_step();
    container_ = std::make_unique<Child>(kContainer + command, variables, path(""));
    await_step();
    return children_of(container_->pid()).at(0);
  }

  Outcome finish() {
    end_step();
    return container_->finish();
  }

  /// The kernel then kills all else in it.
  void run_until_killed(const Variables& variables) {
    kill(start(preloading(server("exit")), variables), SIGKILL);
    container_->finish();
  }

  static void expect_the_wait(const Profiled& run) {
    const Json& lock = run.lock("the_mutex");
    EXPECT_GT(lock["wait_ns"], 195e6);
    EXPECT_GT(run.blame(lock, "keep_others_out"), 195e6);
  }

  std::unique_ptr<Child> container_;
};

class ContainerInit : public Container, public ::testing::WithParamInterface<std::string> {};

TEST_P(ContainerInit, WaitsForItsOwnChildrenOnlyAndEachGetsItsReport) {
  const Command init{program("containers"), "init", GetParam()};
  for (const Command& before : {kContainer, Command{}}) {
    const Outcome run = native(before + preloading(init));
    EXPECT_EQ(run.out, native(before + init).out);
    // The one that exits has little to say, and may by then know that it is one of three.
    EXPECT_EQ(occurrences(run.err, " 1  the_mutex") + occurrences(run.err, "mutrace: 1 worker of"),
              4)
        << run.err;
  }
}

INSTANTIATE_TEST_SUITE_P(Ways, ContainerInit,
                         ::testing::Values("wait", "wait4_all", "waitid", "polling"),
                         [](const auto& each) { return each.param; });

TEST_F(Container, TheFirstProcessLeavesNoChildToTheProgramThatItBecomes) {
  const Outcome run = native(kContainer + preloading({program("containers"), "lone_init"}));
  EXPECT_EQ(run.out, "children -1\nchildren_after_exec -1\nsignals 0\n");
  EXPECT_EQ(occurrences(run.err, " 1  the_mutex"), 1) << run.err;
}

TEST_F(Container, AShellAsTheFirstProcessWaitsForTheReportOfACrash) {
  start(preloading({"bash", "-c", "$0 server crash; exit 5", program("containers")}));
  const Outcome run = finish();
  EXPECT_EQ(run.status, 5);
  EXPECT_THAT(run.err, HasSubstr(" 1  the_mutex"));
}

TEST_F(Container, TheFirstProcessIsSampledAndCanBeWatchedFromOutside) {
  // Its files are at a path that only it has.
  fs::create_directory(path("app"));
  const std::string script =
      "mount -t tmpfs none app; cp $1 app/server; LD_PRELOAD=$0 exec app/server server exit";
  const pid_t first = start({"sh", "-ec", script, kLibrary, program("containers")});
  const Profiled live = reported({"--pid", std::to_string(first)});
  expect_the_wait(live);
  EXPECT_EQ(live.profile["sampling"]["state"], "working");
  EXPECT_EQ(live.profile["open_holds"].at(0)["thread_name"], "renamed");
  EXPECT_EQ(mutrace({"top", "--count=1", "--interval=50ms", std::to_string(first)}).status, 0);

  // Nothing that looks for the server by its name finds the keeper, and that holds no memory.
  const std::string keeper = "/proc/" + std::to_string(children_of(first).at(0));
  EXPECT_EQ(read_file(keeper + "/comm"), "mutrace-keeper\n");
  EXPECT_THAT(read_file(keeper + "/cmdline"), Not(HasSubstr("server")));
  EXPECT_THAT(finish().err, ContainsRegex("\\(pid 1\\), exited.* 1  the_mutex"));
}

TEST_F(Container, TheEntryPointPassesOnSignalsAndReports) {
  const pid_t first = start(Command{kCommand} + server("exit"));
  expect_the_wait(reported({"--pid", std::to_string(first)}));
  kill(first, SIGTERM);
  const Outcome run = container_->finish();
  EXPECT_EQ(run.status, 128 + SIGTERM);
  EXPECT_THAT(run.err, ContainsRegex("SIGTERM.* 1  the_mutex"));
}

TEST_F(Container, TheEntryPointPassesOnTheStatusAndReportsACrash) {
  for (const auto& [ending, status] : {std::pair{"leave_a_child", 7}, {"crash", 128 + SIGILL}}) {
    start(Command{kCommand} + server(ending));
    const Outcome run = finish();
    EXPECT_EQ(run.status, status);
    EXPECT_THAT(run.err, HasSubstr(" 1  the_mutex"));
  }
}

TEST_F(Container, ItWorksWithAReadOnlyRootNoTmpNoNameAndDockersFilter) {
  SKIP_WITHOUT("bwrap");
  Command refused;
  for (const long number : {SYS_perf_event_open, SYS_ptrace, SYS_process_vm_readv, SYS_kcmp,
                            SYS_unshare, SYS_setns, SYS_userfaultfd, SYS_bpf, SYS_pidfd_getfd})
    refused.push_back(std::to_string(number));
  const Command sandbox = Command{program("refusing")} + refused + Command{"--"};
  const Command bare{
      "bwrap",     "--unshare-all", "--as-pid-1", "--uid",        "4242", "--gid",     "4242",
      "--ro-bind", "/usr",          "/usr",       "--ro-bind",    kBuild, kBuild,      "--ro-bind",
      kSource,     kSource,         "--symlink",  "usr/lib",      "/lib", "--symlink", "usr/lib64",
      "/lib64",    "--proc",        "/proc",      "--remount-ro", "/",    "--chdir",   "/"};
  for (const Command& command :
       {preloading({program("bare")}), Command{kCommand, program("bare")}}) {
    const Outcome run = native(bare + sandbox + command);
    EXPECT_EQ(run.out, "served\n") << run.err;
    EXPECT_THAT(run.err, ContainsRegex("#1 cache_lock.*While others waited.*refresh_cache"));
  }
}

TEST_F(Container, ARecordingOutlivesTheKillOfEverything) {
  run_until_killed({{"MUTRACE_RECORDING", "kept"}});
  EXPECT_EQ(fs::status(path("kept")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const Profiled run = reported({"kept"});
  expect_the_wait(run);
  EXPECT_EQ(run.profile["losses"]["damaged_records"], 0);
  EXPECT_NE(run.profile["ending"]["kind"], "running");
  // Its length does not depend on when it is read.
  EXPECT_EQ(reported({"kept"}).profile["runtime_ns"], run.profile["runtime_ns"]);
}

TEST_F(Container, TheRecordingOfACrashSurvivesRestarts) {
  run_until_killed({{"MUTRACE_RECORDING", "kept"}});
  const Json crashed = reported({"kept"}).profile["runtime_ns"];
  for (int i = 0; i < 2; ++i) {
    start(preloading(server("exit")), {{"MUTRACE_RECORDING", "kept"}});
    EXPECT_EQ(reported({"kept"}).profile["ending"]["kind"], "running");
    EXPECT_THAT(finish().err, HasSubstr(" 1  the_mutex"));
  }
  expect_figures(reported({"kept"}).profile["ending"], {{"kind", "exited"}, {"code", 7}});
  EXPECT_EQ(reported({"kept.previous"}).profile["runtime_ns"], crashed);
}

TEST_F(Container, ARecordingThatDoesNotFitIsKeptInMemory) {
  fs::create_directory(path("small"));
  const std::string script =
      "mount -t tmpfs -o size=4k none small; MUTRACE_RECORDING=small/kept LD_PRELOAD=$0 exec $1";
  const Outcome run = native(kContainer + Command{"sh", "-ec", script, kLibrary, program("bare")});
  EXPECT_THAT(run.err,
              ContainsRegex("cannot keep the recording in .*/small/kept: .*#1 cache_lock"));
}

TEST_F(Container, AVolumeThatFillsUpCostsOnlyFigures) {
  fs::create_directory(path("small"));
  const std::string script =
      "mount -t tmpfs -o size=$2 none small; $0 --recording=small/kept $1 many_threads || echo "
      "status $?;"
      "$0 report small/kept";
  for (const char* const size : {"192k", "256k", "256k", "320k"}) {
    const Outcome run =
        native(kContainer + Command{"sh", "-ec", script, kCommand, program("containers"), size});
    EXPECT_EQ(run.told("status"), 7);
    EXPECT_THAT(run.err, Not(ContainsRegex("reporter died|short form")));
    for (const std::string& report : {run.err, run.out})
      EXPECT_THAT(on_one_line(report), ContainsRegex("were lost. The system refused .* the_mutex"));
  }
}

using Recording = EndToEnd;

TEST_F(Recording, IsNotLeftByAChildWithOneThreadAndNoWait) {
  mutrace({"--recording=kept", "--save=p", program("containers"), "brief_children",
           program("endings")});
  EXPECT_THAT(files("kept"), ::testing::ElementsAre(path("kept")));
  EXPECT_EQ(files("p.").size(), 4);
}

TEST_F(Recording, IsKeptByAReporterThatReplacesOne) {
  const Outcome run =
      mutrace({"--recording=kept", program("endings"), "reporter_gets", std::to_string(SIGKILL)});
  EXPECT_THAT(run.err, ContainsRegex("The first reporter died.* 1  the_mutex"));
  EXPECT_EQ(reported({"kept"}).lock("the_mutex")["contended"], 1);
}

TEST_F(Recording, ReplacesNoOtherFileAndNoneInUse) {
  write("precious", "the user's");
  fs::create_symlink("precious", path("link"));
  for (const std::string name : {"precious", "link"}) {
    const Outcome run = preloaded({program("bare")}, {{"MUTRACE_RECORDING", name}});
    EXPECT_EQ(reported({name + "." + std::to_string(run.pid)}).lock("cache_lock")["locked"], 200);
  }
  EXPECT_EQ(read_file(path("link")), "the user's");

  Child running(server("exit"), {{"LD_PRELOAD", kLibrary}, {"MUTRACE_RECORDING", "kept"}},
                path(""));
  await_step();
  preloaded({program("bare")}, {{"MUTRACE_RECORDING", "kept"}});
  EXPECT_EQ(reported({"kept"}).profile["pid"], running.pid());
  EXPECT_GT(reported({"--pid", std::to_string(running.pid())}).lock("the_mutex")["wait_ns"], 195e6);
  end_step();
  running.finish();
}

TEST_F(Recording, OfAnotherBuildIsRefusedAndADamagedOneIsSurvived) {
  mutrace({"--recording=kept", "--max-memory=1M", program("bare")});
  const std::string sound = read_file(path("kept"));
  std::string bytes = sound;
  ++bytes[8];
  write("other", bytes);
  EXPECT_THAT(mutrace({"report", "other"}).err, HasSubstr("a recording by another build"));
  write("short", sound.substr(0, 100));
  EXPECT_THAT(mutrace({"report", "short"}).err, HasSubstr("cut short"));
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    bytes = sound.substr(0, 8192 + random() % 300'000);
    for (int i = 0; i < 100; ++i) bytes[16 + random() % 8000] = static_cast<char>(random());
    write("damaged", bytes);
    EXPECT_EQ(mutrace({"report", "damaged"}).status, 0) << round;
  }
}

using PprofDirectory = EndToEnd;

TEST_F(PprofDirectory, HasTheLatestIntervalsOnly) {
  fs::create_directory(path("out"));
  const std::string earlier_run = "out/containers.99.20200101T000000.000Z.pb.gz";
  for (const std::string& name : {earlier_run, std::string("out/containers.notes")}) {
    write(name, "");
    fs::last_write_time(path(name), fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  mutrace({"--pprof-dir=out", "--pprof-every=100ms", "--pprof-keep=2", program("containers"),
           "busy_server"});
  EXPECT_EQ(std::distance(fs::directory_iterator(path("out")), {}), 3);
  EXPECT_FALSE(fs::exists(path(earlier_run)));
  EXPECT_TRUE(fs::exists(path("out/containers.notes")));
}

TEST_F(PprofDirectory, ItsIntervalsAddUpToTheRun) {
  SKIP_WITHOUT("go");
  const Profiled run = profile({program("containers"), "busy_server"},
                               {{"MUTRACE_PPROF_DIR", "out"}, {"MUTRACE_PPROF_EVERY", "300ms"}});
  Command read{"go", "tool", "pprof", "-top", "-unit=ms"};
  const std::size_t options = read.size();
  for (const auto& file : fs::directory_iterator(path("out"))) read.push_back(file.path());
  EXPECT_GT(read.size(), options + 1);
  const std::string table = native(read).out;
  EXPECT_THAT(table, HasSubstr("keep_others_out"));
  EXPECT_THAT(std::stod(table.substr(table.find("% of ") + 5)),
              IsWithin(0.01, run.lock("the_mutex")["wait_ns"].get<double>() / 1e6));
}

TEST_F(PprofDirectory, ThatCannotBeWrittenIsSaidOnce) {
  write("file", "");
  const Outcome run = mutrace({"--pprof-dir=file/out", "--pprof-every=50ms", program("bare")});
  EXPECT_EQ(occurrences(run.err, "cannot write into"), 1);
  EXPECT_THAT(run.err, HasSubstr("#1 cache_lock"));
}

}  // namespace
}  // namespace mutrace::test
