// The other side of locks that processes share.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class SharedLocks : public EndToEnd {
 protected:
  static std::string id_of(const Outcome& run, const std::string& role) {
    return std::to_string(static_cast<pid_t>(run.told(role)));
  }
  Profiled saved_by(const Outcome& run, const std::string& role) {
    return reported({"saved." + id_of(run, role)});
  }
  std::string report_of(const Outcome& run, const std::string& role) {
    return on_one_line(mutrace({"report", "saved." + id_of(run, role)}).out);
  }

  /// Lets a scenario end once the report on its stuck victim has `text`.
  Outcome once_stuck(const Command& arguments, const std::string& text) {
    write("state0", "");
    Child child(Command{kCommand} + arguments, {}, path(""));
    await(text, [&] {
      const std::string victim = read_file(path("victim"));
      return victim.ends_with('\n') &&
             mutrace({"report", "--pid", std::to_string(std::stoi(victim))}).out.find(text) !=
                 std::string::npos;
    });
    std::filesystem::remove(path("state0"));
    return child.finish();
  }
};

class SharedKinds : public SharedLocks, public ::testing::WithParamInterface<const char*> {};

TEST_P(SharedKinds, TheVictimNamesTheHolderAndTheCulpritSaysWhatItDid) {
  const Outcome run = mutrace({"--save=saved.%p", program("shared_locks"), "forked", GetParam()});
  const Profiled victim = saved_by(run, "victim");
  const Json& lock = victim.profile["locks"].at(0);
  EXPECT_THAT(lock["wait_ns"], IsBetween(6 * 40e6, run.told("waited")));
  EXPECT_THAT(victim.blame(lock, "expunge"), IsWithin(0.01, lock["wait_ns"].get<double>()));
  EXPECT_EQ(lock["holding_threads"].at(0)["tid"], run.told("culprit"));
  EXPECT_THAT(
      report_of(run, "victim"),
      ContainsRegex("Held by 100% expunge shared_locks.cpp:[0-9]+ .* Held in ~100% process " +
                    id_of(run, "culprit")));
  EXPECT_THAT(report_of(run, "victim"), Not(ContainsRegex("of the run:|held <|not placed|Rare")));

  const Profiled culprit = saved_by(run, "culprit");
  EXPECT_EQ(culprit.profile["verdict"], "contended");
  EXPECT_EQ(culprit.profile["wait_ns"], 0);
  EXPECT_THAT(total_of(culprit.profile["locks"].at(0)["kept_waiting"], "wait_ns"),
              IsWithin(0.01, lock["wait_ns"].get<double>()));
  EXPECT_THAT(report_of(run, "culprit"),
              ContainsRegex("kept other processes waiting for [^.]*, most of that behind expunge"));
  EXPECT_EQ(
      mutrace({"report", "saved." + id_of(run, "culprit"), "--fail-on=kept_others_waiting"}).status,
      3);
}

TEST_P(SharedKinds, InATreeItIsOneLockWithAllOfItsHolds) {
  const Profiled run =
      profile({program("shared_locks"), "forked", GetParam()}, {{"MUTRACE_TREE", "1"}});
  ASSERT_EQ(run.own_locks().size(), 1);
  const Json lock = run.own_locks()[0];
  EXPECT_EQ(lock["instances"], 1);
  EXPECT_EQ(lock["locked"].get<int>() + lock["read_locked"].get<int>(), 12);
  EXPECT_GE(lock["hold_ns"], 6 * 39e6);
  EXPECT_THAT(run.blame(lock, "expunge"), IsWithin(0.01, lock["wait_ns"].get<double>()));
  EXPECT_FALSE(lock.contains("kept_waiting"));
  EXPECT_EQ(lock["owner_changes_unknown"], true);
}

INSTANTIATE_TEST_SUITE_P(Every, SharedKinds,
                         ::testing::Values("mutex", "writer", "reader", "semaphore"),
                         [](const auto& each) { return each.param; });

TEST_F(SharedLocks, BothSidesOfAConditionVariableAreTold) {
  const Outcome run = mutrace({"--save=saved.%p", program("shared_locks"), "forked", "condition"});
  EXPECT_THAT(report_of(run, "victim"),
              ContainsRegex("woken in 100% expunge shared_locks.cpp:[0-9]+ .* ~100% process " +
                            id_of(run, "culprit")));
  EXPECT_THAT(report_of(run, "culprit"),
              ContainsRegex("Kept other processes waiting for [^,]*, until 100% expunge"));
  // A consumer that waits for work has lost nothing.
  EXPECT_NE(saved_by(run, "culprit").profile["verdict"], "contended");
}

TEST_F(SharedLocks, ASemaphoreThatOnlyWakesHasNoHolds) {
  const Profiled run = profile({program("shared_locks"), "wakes_only"}, {{"MUTRACE_TREE", "1"}});
  EXPECT_THAT(run.own_locks(), IsEmpty());
  EXPECT_GE(run.profile["semaphores"].at(0)["wait_ns"], 6 * 39e6);
  EXPECT_EQ(run.profile["verdict"], "unsure");
}

TEST_F(SharedLocks, TheProgramsMayHaveBeenStartedApart) {
  native({program("shared_locks"), "make"});
  Child culprit({kCommand, program("shared_locks"), "culprit", "mutex"}, {}, path(""));
  const Outcome victim = mutrace({program("shared_locks"), "victim", "mutex"});
  EXPECT_THAT(on_one_line(victim.err), ContainsRegex("Held by [0-9]+% expunge"));
  EXPECT_THAT(culprit.finish().err, HasSubstr("It kept other processes waiting"));
}

TEST_F(SharedLocks, AHolderWithoutTheLibraryIsNotGuessedAt) {
  native({program("shared_locks"), "make"});
  Child culprit({program("shared_locks"), "culprit", "mutex"}, {}, path(""));
  const std::string report = mutrace({program("shared_locks"), "victim", "mutex"}).err;
  culprit.finish();
  EXPECT_THAT(report, HasSubstr("100%  (not placed: another process"));
  EXPECT_THAT(report, Not(ContainsRegex("held <|=> ")));
}

TEST_F(SharedLocks, TheDeathOfARobustMutexsOwnerIsTold) {
  const Outcome run = mutrace({"--save=saved.%p", program("shared_locks"), "owner_dies", "robust"});
  const std::string report = report_of(run, "victim");
  EXPECT_THAT(report, HasSubstr("taken over from an owner that had died, 1 time"));
  EXPECT_THAT(report,
              ContainsRegex("Held by 100% take_and_die .* process " + id_of(run, "culprit")));
  EXPECT_NE(saved_by(run, "victim").profile["verdict"], "hung");
}

TEST_F(SharedLocks, AnyOtherLeavesItsWaitersHung) {
  const Outcome run =
      once_stuck({"--save=saved.%p", program("shared_locks"), "owner_dies", "plain"}, "has ended");
  EXPECT_EQ(saved_by(run, "victim").profile["verdict"], "hung");
  EXPECT_THAT(report_of(run, "victim"),
              ContainsRegex("Process " + id_of(run, "culprit") +
                            ", which has ended, has held [^P]* take_and_die shared_locks.cpp"));
}

TEST_F(SharedLocks, ADeadlockBetweenProcessesIsInBothReports) {
  const Outcome run =
      once_stuck({"--save=saved.%p", program("shared_locks"), "deadlock"}, "in a deadlock");
  for (const auto& [own, other] : {std::pair{"victim", "culprit"}, {"culprit", "victim"}}) {
    EXPECT_EQ(saved_by(run, own).profile["verdict"], "hung") << own;
    EXPECT_THAT(report_of(run, own), ContainsRegex("2 threads are in a deadlock:.* Process " +
                                                   id_of(run, other) + " [^ ]* has held"));
  }
}

TEST_F(SharedLocks, AndOnceInThatOfTheTree) {
  once_stuck({"--tree", "--save=saved", program("shared_locks"), "deadlock"}, "in a deadlock");
  const Json profile = reported({"saved"}).profile;
  EXPECT_EQ(profile["cycles"].size(), 1);
  EXPECT_EQ(profile["open_waits"].size(), 2);
  EXPECT_EQ(profile["open_holds"].size(), 2);
}

TEST_F(SharedLocks, AttachingToTheTreeFindsItToo) {
  write("state0", "");
  Child server({program("shared_locks"), "deadlock"}, {}, path(""));
  Json profile;
  await("the deadlock", [&] {
    mutrace({"attach", "--tree", "--duration=1s", "--save=saved", std::to_string(server.pid())});
    return (profile = reported({"saved"}).profile)["verdict"] == "hung";
  });
  std::filesystem::remove(path("state0"));
  const Outcome run = server.finish();
  ASSERT_EQ(profile["cycles"].size(), 1);
  EXPECT_EQ(profile["cycles"][0].size(), 2);
  EXPECT_THAT(on_one_line(mutrace({"report", "saved"}).out),
              ContainsRegex("Process " + id_of(run, "culprit") + " [^ ]* has held"));
}

TEST_F(SharedLocks, ButNoneWhereWorkersTakeTurnsWithOneLock) {
  write("state0", "");
  Child server({program("shared_locks"), "take_turns"}, {}, path(""));
  await("the workers", [&] { return std::filesystem::exists(path("victim")); });
  mutrace({"attach", "--tree", "--duration=2s", "--save=saved", std::to_string(server.pid())});
  std::filesystem::remove(path("state0"));
  server.finish();
  const Profiled all = reported({"saved"});
  EXPECT_EQ(all.profile["verdict"], "contended");
  EXPECT_EQ(all.profile["locks"].at(0)["instances"], 1);
}

}  // namespace
}  // namespace mutrace::test
