// The names of generated code: in a runtime of our own, and then in four real ones.

#include <fmt/format.h>
#include <unistd.h>

#include <fstream>
#include <regex>

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;

std::string map_of(pid_t pid) { return fmt::format("/tmp/perf-{}.map", pid); }

class Generated : public EndToEnd {
 protected:
  ~Generated() override {
    for (const pid_t pid : pids_) fs::remove(map_of(pid));
  }

  /// Its map is removed when the test ends.
  Profiled owned(Profiled run) {
    pids_.push_back(run.profile["pid"]);
    return run;
  }

  /// Returns while a thread waits, with the lines that its map is to have.
  std::string start_shop(const Command& before = {kCommand, "--save=saved",
                                                  "--timeline=trace.json"}) {
    fs::remove(path("lines"));
    shop_ = std::make_unique<Child>(before + Command{program("generated"), "shop"}, Variables{},
                                    path(""));
    await_step();
    map_ = map_of(pids_.emplace_back(shop_->pid()));
    fs::remove(map_);
    return read_file(path("lines"));
  }

  void write_map(const std::string& text) {
    std::ofstream(map_) << text;
    fs::permissions(map_, fs::perms::owner_read | fs::perms::owner_write);
  }

  /// Returns its report.
  std::string finish() {
    end_step();
    return on_one_line(shop_->finish().err);
  }

  static std::string waiter_of(const Profiled& run) {
    return run.functions(run.lock("the_mutex")["waiters"].at(0)["stack"]);
  }

  static constexpr const char* kWaiter =
      "take_turn[^;]*;Shop.checkOut;[^;]*dispatch[^;]*;Shop.serve;[^;]*customer";

  std::unique_ptr<Child> shop_;
  std::string map_;
  std::vector<pid_t> pids_;
};

TEST_F(Generated, AStackGoesThroughItAndKeepsItsNamesInEveryFormat) {
  write_map(start_shop());
  EXPECT_THAT(finish(), ContainsRegex("Held by.*Shop.restock"));
  fs::remove(map_);
  const Profiled run = reported({"saved"});
  EXPECT_THAT(waiter_of(run), ContainsRegex(kWaiter));
  for (const std::string format : {"folded", "html", "timeline", "classic"})
    EXPECT_THAT(mutrace({"report", "--owner-changed-min=0", "--format=" + format, "saved"}).out,
                HasSubstr("Shop.restock"))
        << format;
  mutrace({"report", "--format=pprof", "-o", "pprof.gz", "saved"});
  EXPECT_THAT(native({"zcat", "pprof.gz"}).out, HasSubstr("Shop.restock"));
}

TEST_F(Generated, SoItDoesFromOutside) {
  write_map(start_shop({}));
  const std::string pid = std::to_string(shop_->pid());
  await("a look at the waiter", [&] {
    mutrace({"attach", "--duration=100ms", "--save=saved", pid});
    return !reported({"saved"}).profile["locks"].empty();
  });
  EXPECT_THAT(waiter_of(reported({"saved"})), ContainsRegex(kWaiter));
}

TEST_F(Generated, AContainerHasItsOwnTmpAndItsOwnIds) {
  const Command container{"unshare", "-rmpf", "--mount-proc", "--kill-child"};
  if (native(container + Command{"true"}).status != 0) GTEST_SKIP() << "no namespaces here";
  // The build may be under /tmp too.
  const std::string script =
      "exec 3<$0; mount -t tmpfs none /tmp; mkdir -p $0; mount -c --bind /proc/self/fd/3 $0; "
      "LD_PRELOAD=$0/libmutrace.so exec $1 $2";
  const std::string lines = start_shop(container + Command{"sh", "-ec", script, kBuild});
  const std::string first = std::to_string(
      std::stoi(read_file(fmt::format("/proc/{0}/task/{0}/children", shop_->pid()))));
  map_ = "/proc/" + first + "/root" + map_of(1);
  write_map(lines);
  EXPECT_THAT(waiter_of(reported({"--pid", first})), ContainsRegex(kWaiter));
  EXPECT_THAT(finish(), HasSubstr("Shop.restock"));
}

TEST_F(Generated, AMapThatAnotherCouldHaveWrittenIsNotUsed) {
  const std::vector<std::function<void()>> ways{
      [&] { fs::permissions(map_, fs::perms::all); },
      [&] {
        fs::remove(map_);
        fs::create_symlink(path("lines"), map_);
      },
      [&] { ASSERT_EQ(chown(map_.c_str(), 65534, 65534), 0); }};
  for (const auto& spoil : std::span(ways).first(geteuid() == 0 ? 3 : 2)) {
    write_map(start_shop());
    spoil();
    EXPECT_THAT(finish(), AllOf(HasSubstr(map_ + " was not used: it is no plain file"),
                                Not(HasSubstr("Shop."))));
  }
}

TEST_F(Generated, NorOneOfAnEarlierProcess) {
  const auto before = fs::file_time_type::clock::now() - std::chrono::milliseconds(100);
  write_map(start_shop());
  fs::last_write_time(map_, before);
  EXPECT_THAT(finish(), AllOf(HasSubstr("it is older than the process"), Not(HasSubstr("Shop."))));
}

TEST_F(Generated, AnAddressThatTwoFunctionsHaveHadGetsNoName) {
  const std::string lines = start_shop();
  write_map(lines + "nonsense\n12 zz top\n" +
            std::regex_replace(lines, std::regex("restock"), "audit"));
  EXPECT_THAT(finish(), AllOf(HasSubstr("Skipped 2 bad lines"), HasSubstr("No name for 1 call"),
                              Not(ContainsRegex("restock|audit"))));
  EXPECT_THAT(waiter_of(reported({"saved"})), ContainsRegex(kWaiter));
}

TEST_F(Generated, ANameIsOnlyText) {
  write_map(std::regex_replace(start_shop(), std::regex("restock"), "re\x1b[2J\xff;stock"));
  EXPECT_THAT(finish(), AllOf(HasSubstr("Shop.re"), Not(ContainsRegex("\x1b|\xff"))));
  EXPECT_THAT(mutrace({"report", "--format=folded", "saved"}).out, Not(HasSubstr(";stock")));
}

TEST_F(Generated, AWildFramePointerOnlyEndsTheStack) {
  const Sight off_the_stack = [](const Report& report) {
    return !report.locks.empty() &&
           std::ranges::any_of(report.locks[0].holders, [&](const Holder& holder) {
             return !report[holder.stack].empty() &&
                    report[report[holder.stack].back()].function == "on_the_heap";
           });
  };
  const Profiled run =
      owned(until_seen({program("generated"), "wild_frame_pointers"}, {off_the_stack}));
  EXPECT_EQ(run.out, "survived 1\n");
}

class GeneratedJava : public Generated, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("javac");
    ASSERT_EQ(native({"javac", "-d", ".", kSource + "/tests/programs/Turns.java"}).status, 0);
  }

  /// Each method is compiled at its first calls, and the thread waits for that.
  Profiled run_with(const std::string& lock) {
    return owned(
        save("saved", {"java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
                       "-XX:+DumpPerfMapAtExit", "-Xbatch", "-XX:TieredStopAtLevel=1",
                       "-XX:CompileThresholdScaling=0.005", GetParam(),
                       "-XX:CompileCommand=dontinline,Turns::*", "Turns", lock}));
  }

  /// Each method has a row. The pool's sleep would take them beyond what was waited.
  static void expect_rows(const Profiled& run, const std::string& sort, const Command& methods) {
    double waited = 0;
    for (const std::string& method : methods) {
      const Json& lock = run.lock(fmt::format("{} (Java) under Turns.{}", sort, method));
      EXPECT_GT(run.blame(lock, "Turns." + method, "stack"), 0);
      waited += lock["wait_ns"].get<double>();
    }
    EXPECT_THAT(waited, IsBetween(run.told("waited") / 3, run.told("waited")));
  }
};

TEST_P(GeneratedJava, AMonitorGoesByItsMethods) {
  expect_rows(run_with("monitor"), "synchronized", {"inMonitor", "alsoInMonitor"});
}

TEST_P(GeneratedJava, AndSoDoesALock) {
  expect_rows(run_with("reentrant"), "Lock", {"underLock", "alsoUnderLock"});
}

TEST_P(GeneratedJava, ALatchAndAPoolAreNoLocks) {
  const Profiled run = run_with("latch");
  for (const Json& lock : run.profile["locks"])
    EXPECT_THAT(lock["name"], Not(ContainsRegex("^Lock .* under Turns.(meet|takeTurns)")));
  EXPECT_THAT(run.profile["conditions"].dump(), HasSubstr("PlatformParker"));
}

INSTANTIATE_TEST_SUITE_P(Compilers, GeneratedJava, ::testing::Values("-XX:+Inline", "-XX:-Inline"),
                         [](const auto& each) { return each.index == 0 ? "Inlining" : "Plain"; });

TEST_F(Generated, ErlangsReportSaysWhichFunctionKeepsATable) {
  SKIP_WITHOUT("erlc");
  ASSERT_EQ(native({"erlc", kSource + "/tests/programs/tables.erl"}).status, 0);
  // On a busy machine, its start has more waiting than all that follows.
  const std::string resume = "os:cmd(\"" + kCommand + " resume \" ++ os:getpid()).";
  const Profiled run = owned(until_seen(
      {"erl", "+S", "2:2", "+sbwt", "none", "+JPperf", "map", "-noshell", "-eval", resume, "-s",
       "tables", "main"},
      {report_with("#1 an ETS table under tables:.* Where its holder is known, that is mostly "
                   "tables:expire/1.* Waited in .*tables:look_up/1")},
      {}, {{"MUTRACE_ONLY", "beam.smp"}, {"MUTRACE_PAUSED", "1"}}));
  EXPECT_GT(run.blame(run.profile["locks"].at(0), "tables:expire/1", "stack"), 0);
  // Its yields are part of that waiting.
  EXPECT_THAT(run.profile["findings"].dump(), Not(HasSubstr(R"("slept_in":"tables:)")));
}

TEST_F(Generated, PythonsNamesTheHolderAndTheWaiter) {
  const char* const given = std::getenv("MUTRACE_TEST_PYTHON");
  const std::vector<std::string> known{given != nullptr ? given : "python3", "python3.13",
                                       "python3.12"};
  const auto python = std::ranges::find_if(known, [&](const std::string& each) {
    return is_installed(each) &&
           native({each, "-c", "import sys; sys.is_stack_trampoline_active()"}).status == 0;
  });
  if (python == known.end()) GTEST_SKIP() << "no Python from 3.12 on is installed";
  write("shop.py", R"(import os, threading, time
lock = threading.Lock()
def restock():
    with lock: time.sleep(0.02)
def check_out():
    with lock: pass
def serve(step):
    while os.path.exists("state0"): step(); time.sleep(0.002)
threads = [threading.Thread(target=serve, args=[each]) for each in [restock] + 3 * [check_out]]
for each in threads: each.start()
for each in threads: each.join()
)");
  const std::string binary =
      native({*python, "-c", "import sys; print(sys.executable, end='')"}).out;
  const Profiled run = owned(until_seen(
      {binary, "-X", "perf", "shop.py"},
      {report_with(
          "Held by [^%]*% restock shop.py serve shop.py.* Waited in [^%]*% check_out shop.py")}));
  EXPECT_GT(run.blame(run.profile["locks"].at(0), "restock", "stack"), 0);
}

TEST_F(Generated, NodesRanksALockThatIsMadeOfAtomics) {
  SKIP_WITHOUT("node");
  if (std::stoi(native({"node", "-p", "process.versions.node"}).out) < 20)
    GTEST_SKIP() << "before Node.js 20, workers write over each other's lines";
  write("shop.js", R"(const { Worker, workerData: words } = require("node:worker_threads");
const rest = (ms) => Atomics.wait(words, 1, 0, ms);
function lock() { while (Atomics.exchange(words, 0, 1)) Atomics.wait(words, 0, 1); }
function unlock() { Atomics.store(words, 0, 0); Atomics.notify(words, 0, 1); }
function restock() { lock(); rest(20); unlock(); }
const workerData = new Int32Array(new SharedArrayBuffer(8));
if (words) for (; require("node:fs").existsSync("state0"); rest(2)) restock();
else for (let i = 0; i < 3; ++i) new Worker(__filename, { workerData });
)");
  const Profiled run = owned(until_seen(
      {"node", "--perf-basic-prof-only-functions", "--interpreted-frames-native-stack", "shop.js"},
      {report_with("#1 Atomics.wait under restock.* Held by [^%]*% restock shop.js")}));
  // V8's own locks keep their own names, and the rest is no lock.
  for (const Json& lock : run.profile["locks"])
    EXPECT_THAT(lock["name"], Not(ContainsRegex("shop.js|under rest$")));
}

TEST_F(Generated, WithoutAMapOneLineGivesTheFlags) {
  SKIP_WITHOUT(kPython);
  const std::string report = preloaded({kPython, "-c",
                                        "import threading as t, time\nlock = t.Lock()\nwith lock:\n"
                                        " t.Thread(target=lock.acquire).start(); time.sleep(0.2)"})
                                 .err;
  EXPECT_EQ(occurrences(report, "\nTo name Python code: python -X perf"), 1) << report;
}

}  // namespace
}  // namespace mutrace::test
