// The probes and tracepoints, in the real tracers.

#include <unistd.h>

#include <csignal>
#include <regex>
#include <sstream>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

const Command kProbes{"lock_create", "wait_begin", "contended_release",
                      "wait_end",    "misuse",     "lock_destroy"};
const std::string kScripts = kSource + "/docs/tracing/";

/// Each probe's arguments, as a tracer saw them in the scenario `every_probe`.
using Fired = std::map<std::string, std::vector<std::uint64_t>>;

/// `pattern` captures a probe's name, and then its six arguments.
Fired parse(const std::string& text, const std::string& pattern) {
  Fired fired;
  const std::regex expression(pattern);
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::smatch match;
    if (!std::regex_search(line, match, expression)) continue;
    for (std::size_t i = 2; i < match.size(); ++i)
      fired[match[1]].push_back(std::stoull(match[i], nullptr, 0));
  }
  return fired;
}

void expect_every_probe(Fired fired, const Outcome& run) {
  using ::testing::ElementsAre;
  using ::testing::Gt;
  const auto lock = static_cast<std::uint64_t>(run.told("lock"));
  const auto holder = static_cast<std::uint64_t>(run.told("holder"));
  const auto held = ::testing::AllOf(Gt(19'000'000), ::testing::Lt(60'000'000'000));
  const auto caller = ::testing::AllOf(Gt(lock - 1'000'000), ::testing::Lt(lock));
  EXPECT_THAT(fired["lock_create"], ElementsAre(lock, 0, 0, 0, caller, 1));
  EXPECT_THAT(fired["wait_begin"], ElementsAre(lock, 0, 0, holder, caller, 0));
  EXPECT_THAT(fired["wait_end"], ElementsAre(lock, 0, held, holder, caller, 1));
  EXPECT_THAT(fired["contended_release"], ElementsAre(lock, 0, held, holder, caller, 1));
  EXPECT_THAT(fired["misuse"], ElementsAre(lock, 0, 0, 0, caller, 0));
  EXPECT_THAT(fired["lock_destroy"], ElementsAre(lock, 0, 0, 0, caller, 0));
}

class Probes : public EndToEnd {
 protected:
  /// perf and bpftrace mount tracefs.
  Command privileged(const Command& command) { return Command{"unshare", "--mount"} + command; }

  bool can_trace() {
    return getuid() == 0 && native(privileged({"sh", "-c",
                                               "mount -t tracefs none /sys/kernel/tracing; test -w "
                                               "/sys/kernel/tracing/uprobe_events"}))
                                    .status == 0;
  }

  /// What a script prints about a process, which is ended once `is_enough` holds. bpftrace ends
  /// with it. A SIGINT would not do: bpftrace misses one that comes while it prints an event.
  std::string bpftrace(std::unique_ptr<Child> child, const Command& script,
                       const std::function<bool(const std::string&)>& is_enough) {
    Child tracer(privileged(Command{"sh", "-c", "exec \"$@\" >traced", "", "bpftrace", "-B", "none",
                                    "-p", std::to_string(child->pid())} +
                            script),
                 {}, path(""));
    await("bpftrace", [&] { return is_enough(read_file(path("traced"))); });
    child.reset();
    tracer.finish();
    std::string text = read_file(path("traced"));
    fs::remove(path("traced"));
    return text;
  }
};

TEST_F(Probes, EachHasOneNoteWithASemaphoreAndSixArgumentsInRegisters) {
  SKIP_WITHOUT("readelf");
  const std::string notes = native({"readelf", "--notes", kLibrary}).out;
  EXPECT_EQ(occurrences(notes, "Provider: mutrace"), kProbes.size());
  for (const std::string& name : kProbes) {
    EXPECT_THAT(
        notes,
        ContainsRegex(
            "Name: " + name +
            "\n[^\n]*Semaphore: 0x0*[1-9a-f][0-9a-f]*\n *Arguments:( 8@%?[a-z][a-z0-9]+){6}\n"));
  }
}

TEST_F(Probes, FireUnderGdbWithTheirArguments) {
  SKIP_WITHOUT("gdb");
  std::string script =
      "set exec-wrapper env LD_PRELOAD=" + kLibrary + "\nset args every_probe\nstart\n";
  for (const std::string& name : kProbes) {
    script.append("break -probe-stap mutrace:")
        .append(name)
        .append("\ncommands\nsilent\nprintf \"fired ")
        .append(name);
    script +=
        " %lu %lu %lu %lu %lu %lu\\n\", $_probe_arg0, $_probe_arg1, $_probe_arg2, $_probe_arg3, "
        "$_probe_arg4, $_probe_arg5\ncontinue\nend\n";
  }
  write("script", script + "continue\n");
  const Outcome run = native({"gdb", "-batch", "-nx", "-x", "script", program("stepped")});
  expect_every_probe(parse(run.out, R"(fired (\w+) (\d+) (\d+) (\d+) (\d+) (\d+) (\d+))"), run);
}

TEST_F(Probes, FireForTheOtherLocksThatAreRecordedAndNotForIdleSleep) {
  SKIP_WITHOUT("gdb");
  const auto long_waits = [&](const std::string& name, const std::string& scenario) {
    write("script", "set exec-wrapper env LD_PRELOAD=" + kLibrary + "\nset args " + scenario +
                        "\nstart\nbreak -probe-stap mutrace:wait_end\ncommands\nsilent\n"
                        "printf \"fired %d %d\\n\", $_probe_arg1, $_probe_arg2 > "
                        "100000000\ncontinue\nend\ncontinue\n");
    return native({"gdb", "-batch", "-nx", "-x", "script", program(name)}).out;
  };
  EXPECT_THAT(long_waits("other_locks", "retake"), HasSubstr("fired 0 1"));
  EXPECT_THAT(long_waits("other_locks", "call_once"), HasSubstr("fired 6 1"));
  EXPECT_THAT(long_waits("other_locks", "local_static"), HasSubstr("fired 8 1"));
  EXPECT_THAT(long_waits("sleep", "future"), Not(ContainsRegex("fired [0-9]+ 1")));
}

TEST_F(Probes, DoNotFireWhileTheirSemaphoreIsDown) {
  SKIP_WITHOUT("gdb");
  const Outcome run =
      native({"gdb", "-batch", "-nx", "-ex", "set exec-wrapper env LD_PRELOAD=" + kLibrary, "-ex",
              "start", "-ex", "rbreak ^mutrace::trace::fire", "-ex", "continue", "--args",
              program("stepped"), "every_probe"});
  EXPECT_THAT(run.out, ContainsRegex("Breakpoint 2 at.*exited normally"));
}

TEST_F(Probes, PerfRecordsWaitsWithTheirStacks) {
  SKIP_WITHOUT("perf");
  if (!can_trace()) GTEST_SKIP() << "uprobes need root";
  const Outcome run = native(privileged(
      {kScripts + "perf-waits.sh", kLibrary, "5000", program("stepped"), "two_victims"}));
  EXPECT_EQ(occurrences(run.out, " arg6=1"), 3) << run.err;
  EXPECT_THAT(run.out, ContainsRegex("reader .* victim\n.*under +[0-9]+ us: [1-3]\n"));
}

TEST_F(Probes, BpftraceRunsTheExamples) {
  SKIP_WITHOUT("bpftrace");
  if (!can_trace()) GTEST_SKIP() << "uprobes need root";
  auto child = start_stepped({"busy"});
  const std::string holder = std::to_string(child->pid());
  EXPECT_THAT(bpftrace(std::move(child), {kScripts + "slow-waits.bt", "1000"},
                       [](const std::string& text) { return occurrences(text, "waited") > 1; }),
              ContainsRegex("victim \\([0-9]+\\) waited [0-9]{4,} us for 0x[0-9a-f]+ behind " +
                            holder + " in victim"));
  end_step();
  // The histogram is printed at the end, so another probe says when there is something in it.
  write("script.bt",
        read_file(kScripts + "waits.bt") + "usdt:*:mutrace:wait_begin { printf(\"tick\\n\"); }\n");
  EXPECT_THAT(bpftrace(start_stepped({"busy"}), {"script.bt"},
                       [](const std::string& text) { return occurrences(text, "tick") > 50; }),
              ContainsRegex("@wait_us: *\n\\[[^\n]*@"));
}

TEST_F(Probes, OneTraceTiesAWaitToPythonsCollection) {
  SKIP_WITHOUT("bpftrace");
  if (!can_trace()) GTEST_SKIP() << "uprobes need root";
  if (native({"readelf", "--notes", kPython}).out.find("gc__start") == std::string::npos)
    GTEST_SKIP() << "this Python has no probes";
  auto python =
      std::make_unique<Child>(Command{"sh", "-c", "exec \"$@\" >said", "", kCommand, kPython,
                                      kSource + "/docs/example/collect.py", "1000"},
                              Variables{}, path(""));
  await("Python", [&] { return !read_file(path("said")).empty(); });
  const std::string holder = std::to_string(python->pid());
  const auto is_tied = ContainsRegex(
      "thread " + holder + "  full collection starts\n.*collection ends.*behind thread " + holder);
  EXPECT_THAT(bpftrace(std::move(python), {kScripts + "python-gc.bt"}, ::testing::Matches(is_tied)),
              is_tied);
}

TEST_F(Probes, SystemTapListsThemAndAcceptsTheExamples) {
  SKIP_WITHOUT("stap");
  const std::string release =
      native({"sh", "-c", "cd /lib/modules && ls -d */build | head -1 | cut -d/ -f1 | tr -d '\\n'"})
          .out;
  if (release.empty()) GTEST_SKIP() << "no kernel headers are installed";
  const std::string listed =
      native({"stap", "-r", release, "-L",
              "process(\"" + kLibrary + R"(").provider("mutrace").mark("*"))"})
          .out;
  for (const std::string& name : kProbes)
    EXPECT_THAT(listed, ContainsRegex(name + "\"\\)( \\$arg[1-6]:long){6}"));
  EXPECT_EQ(native({"stap", "-r", release, "-p2", kScripts + "waits.stp", kLibrary}).status, 0);
  EXPECT_EQ(
      native({"stap", "-r", release, "-p2", kScripts + "slow-waits.stp", kLibrary, "1000"}).status,
      0);
}

/// With a session daemon of the test's own. Root's would be the machine's.
class Lttng : public EndToEnd {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("lttng-sessiond");
    SKIP_WITHOUT("babeltrace2");
    SKIP_WITHOUT(kBuild + "/libmutrace-lttng.so");
    user_ = unprivileged();
    daemon_ = std::make_unique<Child>(user_ + Command{"lttng-sessiond", "--no-kernel", "--quiet"},
                                      Variables{}, path(""));
    await("the session daemon", [&] { return lttng({"list"}).status == 0; });
  }

  void TearDown() override {
    if (daemon_ && kill(daemon_->pid(), SIGTERM) == 0) daemon_->finish();
  }

  Outcome lttng(const Command& arguments) {
    return native(user_ + Command{"lttng", "--no-sessiond"} + arguments);
  }

  void start_session(const Command& options) {
    for (const Command& command : {Command{"create", "--output", path("trace")} + options,
                                   {"enable-event", "--userspace", "mutrace:*"},
                                   {"start"}}) {
      ASSERT_EQ(lttng(command).status, 0) << command[0];
    }
  }

  Outcome run(const std::string& preload = "") {
    return native(user_ + Command{"env", "LD_PRELOAD=" + preload, "LTTNG_UST_REGISTER_TIMEOUT=-1",
                                  "MUTRACE_LTTNG=1", "./mutrace", "--save=p", "./stepped",
                                  "every_probe"});
  }

  Fired recorded() {
    lttng({"destroy"});
    return parse(
        native({"babeltrace2", path("trace")}).out,
        R"(mutrace:(\w+):.* lock = (\w+), kind = (\d+), time_ns = (\d+), holder = (\d+), caller = (\w+), detail = (\d+))");
  }

  void expect_only_the_programs_own() {
    const Profiled saved = reported({"p"});
    EXPECT_EQ(saved.profile["thread_count"], 2);
    EXPECT_EQ(saved.own_locks().size(), 1) << mutrace({"report", "p"}).out;
    for (const char* const list : {"conditions", "semaphores"})
      EXPECT_THAT(saved.profile[list], IsEmpty());
  }

  Command user_;
  std::unique_ptr<Child> daemon_;
};

TEST_F(Lttng, ASessionGetsEveryEventAndTheProfileNothingOfLttngs) {
  start_session({});
  const Outcome outcome = run();
  expect_every_probe(recorded(), outcome);
  expect_only_the_programs_own();
}

TEST_F(Lttng, ASnapshotGetsThemFromAProgramThatHasLttngItself) {
  start_session({"--snapshot"});
  const Outcome outcome = run(path("libmutrace.so") + ":liblttng-ust.so.1");
  ASSERT_EQ(lttng({"snapshot", "record"}).status, 0);
  expect_every_probe(recorded(), outcome);
  expect_only_the_programs_own();
}

TEST_F(Lttng, AnAllocatorThatLocksCausesNoRecursion) {
  SKIP_WITHOUT(system_library("libjemalloc.so.2"));
  start_session({});
  EXPECT_EQ(run("libjemalloc.so.2").status, 0);
  EXPECT_THAT(recorded()["wait_end"], Not(IsEmpty()));
}

TEST_F(Lttng, TheModuleIsLoadedOnlyWhenAskedForAndItsAbsenceIsNoHarm) {
  EXPECT_THAT(mutrace({"cat", "/proc/self/maps"}).out, Not(HasSubstr("lttng")));
  fs::remove(path("libmutrace-lttng.so"));
  EXPECT_THAT(run().err,
              ContainsRegex("^mutrace: no events for LTTng: [^\n]*No such file.*#1 early_mutex"));
}

}  // namespace
}  // namespace mutrace::test
