// The locks and the idle threads of runtimes. Each release of one can change their frames.

#include <csignal>
#include <thread>

#include "tests/end_to_end/verdicts.hpp"

namespace mutrace::test {
namespace {

class Python : public EndToEnd {
 protected:
  void SetUp() override { SKIP_WITHOUT(python_); }

  Profiled in_threads(int count, const std::string& body) {
    return profile({python_, "-c",
                    "import threading, time\nlock = threading.Lock()\nwaits = []\ndef work():\n" +
                        body + "\nthreads = [threading.Thread(target=work) for _ in range(" +
                        std::to_string(count) +
                        ")]\n"
                        "for each in threads: each.start()\nfor each in threads: "
                        "each.join()\nprint('waited', sum(waits))"});
  }

  const char* const other_ = std::getenv("MUTRACE_TEST_PYTHON");
  const std::string python_ = other_ != nullptr ? other_ : kPython;
};

TEST_F(Python, TheGilIsALock) {
  const Profiled run = in_threads(4, " while time.thread_time_ns() < 150e6: sum(range(1000))");
  const Json& lock = run.profile["locks"][0];
  EXPECT_EQ(lock["name"], "the GIL");
  EXPECT_GT(lock["wait_ns"], 150e6);
  EXPECT_THAT(run.profile["findings"].dump(), HasSubstr(R"("kind":"gil")"));
}

TEST_F(Python, SoIsAThreadingLockButNoJoin) {
  const Profiled run = in_threads(
      6,
      " for _ in range(5):\n  start = time.monotonic_ns()\n  with lock:\n"
      "   waits.append(time.monotonic_ns() - start)\n   time.sleep(0.02)\n  time.sleep(0.001)");
  EXPECT_EQ(run.profile["locks"][0]["kind"], "semaphore_lock");
  EXPECT_THAT(run.profile["locks"][0]["wait_ns"],
              IsBetween(run.told("waited") / 2, run.told("waited")));
  EXPECT_LT(in_threads(2, " time.sleep(0.4)").profile["wait_ns"], 100'000'000);
}

TEST_F(Python, NorAThreadThatSeveralJoin) {
  expect_no_suspicion(in_threads(
      4, " time.sleep(0.5) if threading.current_thread() is threads[0] else threads[0].join()"));
}

TEST_F(Python, APoolThatIsFedIsIdle) {
  expect_no_suspicion(in_threads(1,
                                 " from concurrent.futures import ThreadPoolExecutor\n"
                                 " with ThreadPoolExecutor(4) as pool:\n"
                                 "  for _ in range(20): pool.submit(int); time.sleep(0.03)"));
}

class Java : public EndToEnd {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("javac");
    ASSERT_EQ(native({"javac", "-d", ".", kSource + "/tests/programs/Turns.java"}).status, 0);
  }
  Profiled run_with(const std::string& lock) { return save("saved", {"java", "Turns", lock}); }
};

TEST_F(Java, SynchronizedIsRanked) {
  const Profiled run = run_with("monitor");
  EXPECT_EQ(run.profile["locks"][0]["name"], "synchronized (Java)");
  EXPECT_THAT(run.profile["locks"][0]["wait_ns"], IsWithin(0.25, run.told("waited")));
}

TEST_F(Java, OfThoseThatParkOnlyThreadsThatWakeEachOtherAreSuspected) {
  const Profiled run = run_with("reentrant");
  const std::string text = on_one_line(mutrace({"report", "saved"}).out);
  ASSERT_THAT(text, HasSubstr("--as-lock=Parker::park ranks it"));
  const auto finding = std::ranges::find(run.profile["findings"], "woken_by_peers",
                                         [](const Json& each) { return each["kind"]; });
  ASSERT_NE(finding, run.profile["findings"].end());
  EXPECT_THAT((*finding)["evidence"]["wait_ns"], IsWithin(0.25, run.told("waited")));
  EXPECT_THAT(reported({"--as-lock=Parker::park", "saved"}).profile["locks"][0]["wait_ns"],
              IsWithin(0.25, run.told("waited")));
}

TEST_F(Java, APoolThatIsFedIsIdle) {
  const Json findings = run_with("none").profile["findings"];
  EXPECT_THAT(findings.dump(), Not(ContainsRegex("_under_lock|_holds|hot_shard"))) << findings;
  // The compiler's threads yield to each other as the machine starts.
  EXPECT_THAT(findings.dump(), Not(HasSubstr("woken_"))) << findings;
}

using Runtimes = EndToEnd;

TEST_F(Runtimes, RubysMutexGetsNoAllClear) {
  SKIP_WITHOUT("ruby");
  const std::string report =
      preloaded({"ruby", "-e",
                 "m = Mutex.new; 8.times { m.lock; t = Thread.new { m.synchronize {} }; "
                 "sleep 0.05; m.unlock; t.join }"})
          .err;
  EXPECT_THAT(report, ContainsRegex("Not explained.*Slept in.*mutex_(lock|synchronize).*Woken in"));
  EXPECT_THAT(report, IsNoAllClear());
}

TEST_F(Runtimes, TheFirstLinesSayThatTokiosLocksCannotBeSeen) {
  SKIP_WITHOUT(program("rust_locks"));
  native({"strip", program("rust_locks"), "-o", "stripped"});
  for (const std::string& file : {program("rust_locks"), path("stripped")}) {
    const std::string report = preloaded({file, "tokio"}).err;
    EXPECT_THAT(report, ContainsRegex("\n\nVerdict: ([^\n]+\n)+tokio's own locks"));
    EXPECT_THAT(report, IsNoAllClear());
  }
}

TEST_F(Runtimes, AndThatGosCannot) {
  SKIP_WITHOUT("go");
  write("main.go", "package main\nimport \"time\"\nfunc main() { time.Sleep(time.Second / 2) }\n");
  ASSERT_EQ(
      native({"go", "build", "-ldflags=-s -w", "main.go"}, {{"GOCACHE", path("cache")}}).status, 0);
  const std::string report = mutrace({"./main"}).err;
  EXPECT_THAT(report, ContainsRegex("\n\nVerdict: unsure([^\n]+\n)+Go's own locks"));
  EXPECT_THAT(report, Not(HasSubstr("could not be classed")));
}

TEST_F(Runtimes, RayonAtRestIsIdle) {
  SKIP_WITHOUT(program("rust_locks"));
  expect_no_suspicion(profile({program("rust_locks"), "rayon"}));
}

TEST_F(Runtimes, SoIsTokio) {
  SKIP_WITHOUT(program("rust_locks"));
  expect_no_suspicion(profile({program("rust_locks"), "tokio"}));
}

TEST_F(Runtimes, SoIsErlang) {
  SKIP_WITHOUT("erl");
  // While it starts, its threads do wait for the atom table's lock, by yielding. Its scripts and
  // helpers would have profiles too.
  const std::string rest = "os:cmd(\"" + kCommand + " resume \" ++ os:getpid()), timer:sleep(1000)";
  const std::string report = preloaded({"erl", "-noshell", "-eval", rest + ", halt()."},
                                       {{"MUTRACE_PAUSED", "1"}, {"MUTRACE_ONLY", "beam.smp"}})
                                 .err;
  EXPECT_THAT(report, HasSubstr("The figures are for a window of"));
  EXPECT_THAT(report, HasSubstr(kFirstLine + "beam.smp"));
  EXPECT_THAT(report, Not(HasSubstr("Threads slept")));
}

TEST_F(Runtimes, SoIsNode) {
  SKIP_WITHOUT("node");
  expect_no_suspicion(
      profile({"node", "-e", "require('fs').stat('.', () => setTimeout(Date, 800))"}));
}

TEST_F(Runtimes, SoIsMemcached) {
  SKIP_WITHOUT("memcached");
  Child server({kCommand, "--save=saved", "memcached", "-u", "root", "-s", path("socket")}, {},
               path(""));
  await("its socket", [&] { return std::filesystem::exists(path("socket")); });
  std::this_thread::sleep_for(std::chrono::seconds(1));
  kill(server.pid(), SIGTERM);
  server.finish();
  expect_no_suspicion(reported({"saved"}));
}

}  // namespace
}  // namespace mutrace::test
