// Watching a process that was started without the library.

#include <unistd.h>

#include <csignal>
#include <thread>

#include "report/capture/process_files.hpp"
#include "report/live/attached_process.hpp"
#include "report/rows/steps.hpp"
#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class Attach : public EndToEnd {
 protected:
  /// Returns once the scenario is under way.
  void start(const Command& command) {
    child_ = std::make_unique<Child>(command, Variables{}, path(""));
    pid_ = child_->pid();
    await_step();
  }
  void start_scenario(const Command& scenario) { start(Command{program("unwatched")} + scenario); }
  [[nodiscard]] std::string id() const { return std::to_string(pid_); }

  /// Watches for that many looks, or for as many as it takes to say what holders did. Its `out` is
  /// the text report.
  Profiled attach(std::uint64_t looks = 60, const Command& before = {},
                  const std::string& command = kCommand) {
    const auto watcher = begin_watch(before, command);
    await_looks(watcher->pid(), looks);
    kill(watcher->pid(), SIGINT);
    Profiled run = result_of(watcher->finish());
    const Json& locks = run.profile["locks"];
    const std::uint64_t samples = locks.empty() ? 0 : locks[0].value("inside_samples", 0);
    const bool wants_more = looks >= kFewestSamples && samples > 0 && samples < kFewestSamples;
    if (wants_more) return attach(2 * looks, before, command);
    return run;
  }

  Profiled result_of(const Outcome& outcome) {
    if (outcome.status != 0) throw std::runtime_error("no report: " + outcome.err);
    Profiled run = reported({"saved"});
    static_cast<Outcome&>(run) = outcome;
    return run;
  }

  /// Returns once it is watching.
  std::unique_ptr<Child> begin_watch(const Command& before = {},
                                     const std::string& command = kCommand) {
    auto watcher = std::make_unique<Child>(
        before + Command{command, "attach", id(), "--duration=1h", "--save=saved"}, Variables{},
        path(""));
    await("the watch", [&] {
      const std::string status = read_process_file(watcher->pid(), "status");
      return (std::stoull("0" + status_field(status, "SigCgt"), nullptr, 16) >> (SIGINT - 1) & 1) !=
             0;
    });
    return watcher;
  }

  static void expect_waiter_and_holder(const Profiled& run, const std::string& waiter) {
    const Json& lock = run.profile["locks"].at(0);
    const double half = lock["wait_ns"].get<double>() / 2;
    EXPECT_THAT(run.functions(lock["waiters"].at(0)["stack"]), ContainsRegex(waiter)) << run.out;
    EXPECT_EQ(lock["holding_threads"].at(0)["name"], "closer") << run.out;
    EXPECT_GT(lock["holding_threads"][0]["wait_ns"], half);
    EXPECT_GT(run.blame(lock, "close_books"), half) << run.out;
  }

  std::unique_ptr<Child> child_;
  pid_t pid_ = 0;
};

class AttachTo : public Attach, public ::testing::WithParamInterface<std::string> {};

TEST_P(AttachTo, AMutexHasItsWaitingItsWaitersAndItsHolder) {
  start({program(GetParam()), "mutex"});
  const Profiled run = attach();
  EXPECT_THAT(run.profile["wait_ns"], IsWithin(0.001, run.profile["runtime_ns"].get<double>()));
  expect_waiter_and_holder(run, "post_entry");
  expect_figures(run.profile["locks"][0], {{"name", "ledger_lock"},
                                           {"kind", "mutex"},
                                           {"wait_estimated", true},
                                           {"locked_unknown", true},
                                           {"contended_unknown", true},
                                           {"hold_unknown", true}});
  EXPECT_EQ(run.own_locks().size(), 1);
  EXPECT_THAT(run.out, ContainsRegex("ledger_lock +~[0-9.]+ m?s +100% +~[0-9.]+ m?s( +-){5}\n"));
  EXPECT_THAT(run.out, ContainsRegex("blocked in p?poll +poll_for +work.hpp"));
  EXPECT_THAT(run.out, ContainsRegex("Waited in\n +~100%  post_entry"));
  EXPECT_THAT(mutrace({"report", "saved", "--all"}).out,
              ContainsRegex("\n  work_arrived +~[0-9.]+ m?s( +-){6}\n"));
}

TEST_P(AttachTo, PerfGivesARunningHoldersStack) {
  if (!perf_is_allowed()) GTEST_SKIP() << "perf events are refused here";
  start({program(GetParam()), "computing"});
  await("a stack", [&] {
    return ::testing::Value(attach().out,
                            ContainsRegex("running +compute_for[^\n]*\n +compress_page"));
  });
}

TEST_P(AttachTo, ADeadlockHasItsCycleAndEachThreadsStack) {
  start({program(GetParam()), "deadlock"});
  const Profiled run = attach();
  ASSERT_EQ(run.profile["cycles"].size(), 1) << run.out;
  std::map<std::string, std::string> waits_for;
  for (const Json& step : run.profile["cycles"][0]) {
    waits_for[step["wait"]["thread_name"]] = step["obstacle"]["thread_name"];
    EXPECT_THAT(run.functions(step["wait"]["stack"]), ContainsRegex("post_entry.*move_entry"));
  }
  EXPECT_EQ(
      waits_for,
      (Variables{{"forward", "sideways"}, {"sideways", "backward"}, {"backward", "forward"}}));
  EXPECT_THAT(run.out,
              ContainsRegex("^[^\n]*: hung\n\nVerdict[^\n]*\n\n3 threads are in a deadlock"));
  EXPECT_THAT(run.out, HasSubstr("(sideways) has waited for stdout (stdio)"));
}

TEST_P(AttachTo, IdleThreadsWaitForNoLockAndThatIsNoAllClear) {
  start({program(GetParam()), "idle"});
  const Profiled run = attach(5);
  EXPECT_THAT(run.profile["locks"], IsEmpty()) << run.out;
  EXPECT_EQ(run.profile["conditions"].size() + run.profile["semaphores"].size() +
                run.profile["barriers"].size(),
            3)
      << run.out;
  EXPECT_THAT(
      run.out,
      HasSubstr("No thread was seen waiting for a known lock.\nThese are samples from outside"));
}

INSTANTIATE_TEST_SUITE_P(Builds, AttachTo,
                         ::testing::Values("unwatched", "unwatched_framed", "unwatched_static",
                                           "unwatched_static_framed"),
                         [](const auto& each) { return each.param; });

TEST_F(Attach, APluginsLockIsOneRowHoweverOftenThatIsLoaded) {
  const Command scenario{"plugins", program("libfirst_plugin.so"), program("libother_plugin.so")};
  start_scenario(scenario);
  const auto watcher = begin_watch();
  fs::remove(path("step"));
  const Profiled watched = result_of(watcher->finish());
  child_ = std::make_unique<Child>(
      Command{kCommand, "--save=saved", program("unwatched")} + scenario, Variables{}, path(""));
  await_step();
  fs::remove(path("step"));
  for (const Profiled& run : {watched, result_of(child_->finish())}) {
    std::vector<std::string> names;
    for (const Json& lock : run.profile["locks"]) {
      if (lock["name"].get<std::string>().ends_with("_lock") && lock.contains("static_place") &&
          lock["static_place"]["module"].get<std::string>().ends_with("_plugin.so"))
        names.push_back(lock["name"]);
    }
    EXPECT_THAT(names, ::testing::ElementsAre("other_lock", "first_lock")) << run.out << run.err;
  }
  EXPECT_EQ(watched.lock("other_lock")["instances"], 1);
}

TEST_F(Attach, EachKindOfLockIsNamedWithItsHolder) {
  for (const auto& [scenario, waiter, figures] :
       std::vector<std::tuple<Command, std::string, Json>>{
           {{"special", "recursive"},
            "post_entry",
            {{"name", "special_lock.mutex"}, {"variety", "recursive"}}},
           {{"special", "inheriting"}, "post_entry", {{"kind", "mutex"}, {"protocol", "inherit"}}},
           {{"special", "robust"}, "post_entry", {{"kind", "mutex"}, {"robust", true}}},
           {{"special", "timed"}, "post_entry", {{"kind", "mutex"}, {"variety", "plain"}}},
           {{"heap"}, "post_entry", {{"kind", "mutex"}, {"named_by", "origin"}, {"instances", 1}}},
           {{"writers"},
            "post_entry",
            {{"name", "catalog_lock"}, {"kind", "rwlock"}, {"read_wait_ns", 0}}},
           {{"readers"}, "read_catalog", {{"name", "catalog_lock"}, {"kind", "rwlock"}}},
           {{"stdio"}, "print_entry", {{"name", "stdout (stdio)"}}}}) {
    SCOPED_TRACE(scenario.back());
    start_scenario(scenario);
    const Profiled run = attach();
    const Json& lock = run.profile["locks"].at(0);
    expect_figures(lock, figures);
    expect_waiter_and_holder(run, waiter);
    EXPECT_EQ(lock["read_wait_ns"] == lock["wait_ns"], scenario[0] == "readers");
    end_step();
  }
}

TEST_F(Attach, ReadersAreNotNamedAndItSaysSo) {
  start_scenario({"behind_readers"});
  EXPECT_THAT(attach().out, HasSubstr("An rwlock does not name its readers"));
}

TEST_F(Attach, TheEndOfAConditionWaitWaitsForTheMutex) {
  start_scenario({"retake"});
  const Profiled run = attach();
  EXPECT_EQ(run.profile["locks"].at(0)["name"], "queue_lock");
  EXPECT_THAT(run.profile["conditions"], IsEmpty());
}

TEST_F(Attach, AThreadThatWaitsForItselfIsNamed) {
  start_scenario({"relock"});
  EXPECT_THAT(attach().out, HasSubstr("A thread is in a deadlock with itself"));
}

TEST_F(Attach, AnOwnerThatHasEndedIsNamed) {
  for (const char* const scenario : {"owner_ended", "main_ended"}) {
    start_scenario({scenario});
    const Profiled run = attach();
    EXPECT_THAT(run.out, ContainsRegex("Thread [0-9]+, which has ended, has held ledger_lock"))
        << scenario;
    EXPECT_EQ(run.profile["findings"].at(0)["kind"], "owner_ended");
    EXPECT_THAT(run.profile["cycles"], IsEmpty());
    end_step();
  }
}

TEST_F(Attach, BusyThreadsThatComeAndGoAreInNoDeadlockAndAbandonNothing) {
  start_scenario({"no_deadlock"});
  for (int i = 0; i < 5; ++i) {
    const Profiled run = attach(10);
    EXPECT_THAT(run.profile["cycles"], IsEmpty());
    EXPECT_THAT(run.out, Not(HasSubstr("has ended")));
  }
}

TEST_F(Attach, ThreadsThatLiveForOneWaitAreCounted) {
  start_scenario({"churn"});
  const Profiled run = attach(200);
  EXPECT_THAT(run.profile["cycles"], IsEmpty());
  EXPECT_THAT(run.functions(run.lock("ledger_lock")["waiters"].at(0)["stack"]),
              HasSubstr("post_entry"));
}

TEST_F(Attach, TwoThreadsAreFoundAmongFiveThousand) {
  start_scenario({"taking_turns", "5000"});
  const Profiled run = attach(20);
  EXPECT_EQ(run.profile["thread_count"], 5003);
  EXPECT_THAT(run.lock("ledger_lock")["holding_threads"].at(0)["name"],
              ContainsRegex("closer|poster"));
}

TEST_F(Attach, FiveThousandWaitersAreAllCounted) {
  start_scenario({"crowd", "5000"});
  const Profiled run = attach(3);
  EXPECT_THAT(run.profile["wait_ns"].get<double>(),
              IsWithin(0.02, 5000 * run.profile["runtime_ns"].get<double>()));
  EXPECT_EQ(run.profile["open_waits"].size(), 5000);
}

TEST_F(Attach, AnExitOrAnExecEndsTheWatch) {
  for (const auto& [how, words] :
       Variables{{"exec", "then replaced by exec"}, {"exit", "then exited with status 7"}}) {
    start_scenario({"then", how});
    const auto watcher = begin_watch();
    await_looks(watcher->pid());
    end_step();
    const Profiled run = result_of(watcher->finish());
    EXPECT_THAT(run.out, HasSubstr(words));
    expect_waiter_and_holder(run, "post_entry");
    EXPECT_THAT(run.out, Not(HasSubstr("has ended")));
  }
}

TEST_F(Attach, TheNextProgramsWaitsAreLeftOutHoweverLateAnExecIsNoticed) {
  Child child({"sh", "-c", ": >began; until [ -e go ]; do sleep 0.01; done; exec $0 briefly 0",
               program("unwatched")},
              {}, path(""));
  await("the shell to begin", [&] { return fs::exists(path("began")); });
  AttachedProcess process(child.pid(), {});
  write("state0", "");
  write("go", "");
  await_step();
  await_looks(getpid(), 5);
  fs::remove(path("state0"));
  EXPECT_EQ(child.finish().status, 0);
  EXPECT_EQ(process.profile_of(process.snapshot(), {}, std::nullopt).wait(), Nanoseconds{});
}

TEST_F(Attach, AHungProcessThatIsKilledKeepsItsCycle) {
  start_scenario({"deadlock"});
  const auto watcher = begin_watch();
  await_looks(watcher->pid());
  kill(pid_, SIGKILL);
  EXPECT_THAT(result_of(watcher->finish()).out,
              ContainsRegex("then killed by SIGKILL[^\n]*: hung\n.*3 threads are in a deadlock"));
}

TEST_F(Attach, ADurationEndsTheWatchAsCtrlCDoes) {
  start_scenario({"relock"});
  const Profiled run = result_of(mutrace({"attach", id(), "--duration=100ms", "--save=saved"}));
  EXPECT_GE(run.profile["runtime_ns"], 100e6);
  EXPECT_EQ(run.own_locks().size(), 1);
}

TEST_F(Attach, AStoppedProcessIsCalledSoAndStaysStopped) {
  start_scenario({"retake"});
  kill(pid_, SIGSTOP);
  const auto is_stopped = [&] {
    return status_field(read_process_file(pid_, "status"), "State").starts_with('T');
  };
  await("the stop", is_stopped);
  const Profiled run = attach();
  EXPECT_THAT(run.out, HasSubstr("kept the process stopped for"));
  EXPECT_THAT(run.out, HasSubstr("stopped with its process"));
  EXPECT_THAT(run.profile["findings"], IsEmpty());
  EXPECT_TRUE(is_stopped());
}

TEST_F(Attach, ATimedWaitIsSeenAfterAStop) {
  start_scenario({"timed_and_stuck"});
  kill(pid_, SIGSTOP);
  await("the stop",
        [&] { return status_field(read_process_file(pid_, "status"), "State").starts_with('T'); });
  kill(pid_, SIGCONT);
  EXPECT_EQ(attach().profile["locks"].at(0)["name"], "special_lock.mutex");
}

TEST_F(Attach, TheProcessNoticesNothingThoughWeAreKilled) {
  start_scenario({"sensitive"});
  const auto state = [&] {
    const std::string status = read_process_file(pid_, "status");
    return status_field(status, "TracerPid") + status_field(status, "SigCgt") +
           status_field(status, "Threads") +
           std::to_string(numbers_in("/proc/" + id() + "/fd").size());
  };
  attach();
  const std::string before = state();
  for (int i = 0; i < 10; ++i) {
    const auto watcher = begin_watch();
    std::this_thread::sleep_for(i * 13ms);
    EXPECT_EQ(state(), before);
  }
  EXPECT_EQ(state(), before);
  end_step();
  EXPECT_EQ(child_->finish().told("interruptions"), 0);
}

TEST_F(Attach, WithoutPerfItSaysRunningAndHowToGetTheStacks) {
  start_scenario({"computing"});
  await("a running holder", [&] {
    return ::testing::Value(
        on_one_line(attach(60, kWithoutPerf).out),
        ContainsRegex("% running .*perf events, which were refused. To allow them"));
  });
}

TEST_F(Attach, ItOutlivesAFilterThatKillsForAskingWhereStacksAre) {
  start_scenario({"mutex"});
  expect_waiter_and_holder(
      attach(60, {program("refusing"), "kill", std::to_string(SYS_get_robust_list), "--"}),
      "post_entry");
}

TEST_F(Attach, WithoutSymbolsALockIsToldByItsMemory) {
  SKIP_WITHOUT("strip");
  ASSERT_EQ(native({"strip", "-o", "bare", program("unwatched_static")}).status, 0);
  start({"./bare", "mutex"});
  const Profiled run = attach();
  EXPECT_EQ(run.profile["locks"].at(0)["kind"], "mutex");
  EXPECT_EQ(run.profile["locks"][0]["holding_threads"].at(0)["name"], "closer");
  EXPECT_THAT(on_one_line(run.out), HasSubstr("could not be classed, and may be locks"));
}

TEST_F(Attach, AnOrdinaryUserGetsNamesThoughTheProgramAndItsLibcWereReplaced) {
  const Command as_user = unprivileged();
  fs::copy_file(program("unwatched"), path("server"));
  fs::copy_file(system_library("libc.so.6"), path("libc.so.6"));
  start(as_user + Command{"env", "LD_LIBRARY_PATH=" + path(""), "./server", "mutex"});
  for (const char* const file : {"server", "libc.so.6"}) {
    fs::remove(path(file));
    fs::copy_file(kCommand, path(file));
  }
  const Profiled run = attach(60, as_user, "./mutrace");
  EXPECT_EQ(run.profile["locks"].at(0)["name"], "ledger_lock");
  expect_waiter_and_holder(run, "pthread_mutex_lock.*post_entry");
}

TEST_F(Attach, NamespacesWithOtherFilesAndThreadIdsAreSeenThrough) {
  const Command apart{"unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"};
  if (native(apart + Command{"true"}).status != 0) GTEST_SKIP() << "no namespaces can be made here";
  fs::create_directory(path("inside"));
  for (const auto& [scenario, words] :
       Variables{{"mutex", "ledger_lock: mutex.*Held by\n[^\n]*closer"},
                 {"deadlock", "3 threads are in a deadlock"},
                 {"owner_ended", "which has ended, has held ledger_lock"}}) {
    start(apart +
          Command{"sh", "-c",
                  "mount -t tmpfs none inside && cp $0 inside/server && exec inside/server $1",
                  program("unwatched"), scenario});
    for (const pid_t process : numbers_in("/proc")) {
      if (status_of(process).value_or(ProcessStatus{}).parent == child_->pid()) pid_ = process;
    }
    EXPECT_THAT(attach().out, ContainsRegex(words));
    end_step();
  }
}

TEST_F(Attach, ARefusalNamesItsCauseAndTheRemedy) {
  const Command as_user = unprivileged();
  fs::copy_file(program("unwatched"), path("server"));
  const auto refusal = [&](const Command& before, const std::string& pid) {
    const Outcome outcome = native(before + Command{"./mutrace", "attach", pid});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(occurrences(outcome.err, "\n"), 1) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(refusal({}, "2000000000"), HasSubstr("there is no process 2000000000"));
  start(as_user + Command{"./server", "undumpable"});
  EXPECT_THAT(refusal(as_user, id()), ContainsRegex("is not dumpable.*CAP_SYS_PTRACE"));
  end_step();
  start(as_user + Command{"./server", "idle"});
  EXPECT_THAT(refusal({}, std::to_string(numbers_in("/proc/" + id() + "/task").back())),
              HasSubstr("is a thread of process " + id()));
  if (getuid() == 0) {
    EXPECT_THAT(refusal({"setpriv", "--reuid=1", "--regid=1", "--clear-groups"}, id()),
                HasSubstr("belongs to another user, nobody"));
    EXPECT_THAT(refusal({"setpriv", "--bounding-set=-sys_ptrace"}, id()),
                ContainsRegex("sudo -u|--cap-add=SYS_PTRACE"));
  }
  kill(pid_, SIGKILL);
  await("its end", [&] { return living_thread_of(pid_) == 0; });
  EXPECT_THAT(refusal({}, id()), HasSubstr("has ended"));
}

TEST_F(Attach, EveryFormatAndNarrowingWorks) {
  start_scenario({"mutex"});
  const Outcome outcome = mutrace({"attach", id(), "--duration=200ms", "--save=saved",
                                   "--timeline=trace", "--thread=poster", "--threshold=5%"});
  EXPECT_EQ(outcome.status, 3) << outcome.err;
  EXPECT_THAT(read_file(path("trace")), HasSubstr("ledger_lock"));
  for (const char* const format : {"text", "json", "folded", "html"})
    EXPECT_THAT(mutrace({"report", "saved", "--format", format}).out, HasSubstr("close_books"))
        << format;
  EXPECT_EQ(mutrace({"report", "saved", "--format=pprof"}).status, 0);
  EXPECT_THAT(mutrace({"report", "saved", "--format=classic"}).out, HasSubstr("post_entry"));
  EXPECT_THAT(mutrace({"diff", "saved", "saved"}).out, HasSubstr("These are samples from outside"));
  EXPECT_EQ(mutrace({"attach", id(), "--sample-rate=0"}).status, 2);
  if (native({kPython, "-c", "import jsonschema"}).status != 0)
    GTEST_SKIP() << "python3-jsonschema is not installed";
  const Outcome check = native({kPython, kSource + "/tests/readers/validate.py",
                                kSource + "/docs/profile.schema.json", "saved"});
  EXPECT_EQ(check.status, 0) << check.err;
}

TEST_F(Attach, TopFallsBackToIt) {
  start_scenario({"mutex"});
  const std::string text = mutrace({"top", id(), "-n2", "-i300ms"}).out;
  EXPECT_EQ(occurrences(text, "\nledger_lock "), 2) << text;
  EXPECT_THAT(text, HasSubstr("samples from outside"));
}

TEST_F(Attach, ItAlsoWorksOnAProcessThatHasTheLibrary) {
  start({kCommand, program("unwatched"), "mutex"});
  const Profiled run = attach();
  EXPECT_EQ(run.profile["locks"].at(0)["name"], "ledger_lock");
  expect_waiter_and_holder(run, "post_entry");
}

}  // namespace
}  // namespace mutrace::test
