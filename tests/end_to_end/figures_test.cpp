#include <pthread.h>

#include <algorithm>
#include <array>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using Figures = EndToEnd;

Command counts(const std::string& scenario, const std::string& argument = "") {
  return argument.empty() ? Command{program("counts"), scenario}
                          : Command{program("counts"), scenario, argument};
}

using EveryMutexKind = EndToEndWith<std::array<int, 4>>;

TEST_P(EveryMutexKind, CountsAreExactAndBlameSumsToTheWaiting) {
  Command command = counts("fighting");
  for (const int attribute : GetParam()) command.push_back(std::to_string(attribute));
  const Profiled run = fully_blamed(command);
  const Json& lock = run.lock("the_mutex");
  expect_figures(lock, {{"locked", 100'000},
                        {"owner_changes", run.told("changes")},
                        {"instances", 1},
                        {"open_holds", 0},
                        {"misuse", Json::array()}});
  EXPECT_LE(lock["waited_wall_ns"], lock["wait_ns"]);
}

INSTANTIATE_TEST_SUITE_P(Figures, EveryMutexKind,
                         ::testing::ValuesIn(std::vector<std::array<int, 4>>{
                             {PTHREAD_MUTEX_NORMAL, 0, 0, 0},
                             {PTHREAD_MUTEX_RECURSIVE, 0, 0, 0},
                             {PTHREAD_MUTEX_ERRORCHECK, 0, 0, 0},
                             {PTHREAD_MUTEX_ADAPTIVE_NP, 0, 0, 0},
                             {0, PTHREAD_PRIO_INHERIT, 0, 0},
                             {0, 0, PTHREAD_MUTEX_ROBUST, 0},
                             {0, 0, 0, PTHREAD_PROCESS_SHARED}}));

using EveryWayOfRecording = EndToEndWith<Variables>;

TEST_P(EveryWayOfRecording, TriesAndTimeoutsOnAMutexAreNoAcquisitions) {
  expect_figures(profile(counts("every_mutex_call"), GetParam()).lock("the_mutex"),
                 {{"locked", 5},
                  {"contended", 1},
                  {"failed_tries", 3},
                  {"timeouts", 2},
                  {"owner_changes", 1},
                  {"read_locked", 0}});
}

TEST_P(EveryWayOfRecording, ReadersAndWritersAreCountedApart) {
  expect_figures(profile(counts("every_rwlock_call"), GetParam()).lock("the_rwlock"),
                 {{"locked", 2},
                  {"contended", 1},
                  {"read_locked", 5},
                  {"read_contended", 1},
                  {"failed_tries", 1},
                  {"timeouts", 1},
                  {"owner_changes", 1},
                  {"open_holds", 0}});
}

TEST_P(EveryWayOfRecording, StandardLibraryLocksAreCounted) {
  const Profiled run = profile(counts("standard_library"), GetParam());
  EXPECT_EQ(run.lock("standard_mutex")["locked"], 20'000);
  EXPECT_EQ(run.lock("standard_recursive")["locked"], 40'000);
  EXPECT_EQ(run.lock("standard_shared")["read_locked"], 20'000);
  EXPECT_EQ(run.lock("standard_timed")["locked"], 20'000);
}

TEST_P(EveryWayOfRecording, ManyLocksOfOneOriginAreOneRow) {
  const Profiled run = profile(counts("many_locks", "197412"), GetParam());
  ASSERT_EQ(run.own_locks().size(), 1);
  expect_figures(run.lock("make_many"),
                 {{"instances", 197'412}, {"locked", 4 * 197'412}, {"owner_changes", 3 * 197'412}});
}

INSTANTIATE_TEST_SUITE_P(Figures, EveryWayOfRecording,
                         ::testing::Values(Variables{}, Variables{{"MUTRACE_HASH_SIZE", "1"}},
                                           Variables{{"MUTRACE_HASH_SIZE", "1000000"}},
                                           Variables{{"MUTRACE_NO_STAMPS", "1"}},
                                           Variables{{"MUTRACE_TIME_EVERY_HOLD", "1"}}));

/// Expects each key of `old`, at any depth, in `now` with the same type.
void expect_same_shape(const Json& old, const Json& now, const std::string& path) {
  ASSERT_EQ(old.type(), now.type()) << path;
  if (old.is_array() && !old.empty() && !now.empty())
    expect_same_shape(old.back(), now.back(), path + "[]");
  if (!old.is_object()) return;
  for (const auto& [key, value] : old.items()) {
    if (key == "hottest" || key == "defined_in" || key == "inlined" || key == "source") continue;
    ASSERT_TRUE(now.contains(key)) << path << "." << key;
    expect_same_shape(value, now[key], std::string(path).append(".").append(key));
  }
}

TEST_F(Figures, ASavedProfileHasAllThatVersionOneHad) {
  Json sample = Json::parse(read_file(kSource + "/tests/samples/profile-v1.json"));
  sample["locks"] = Json::array({sample["locks"][0]});
  expect_same_shape(sample, profile(counts("two_overlapping_waits")).profile, "profile");
}

TEST_F(Figures, TimesAgreeWithTheProgramsOwnClock) {
  const Profiled run = profile(counts("two_overlapping_waits"));
  const Json& lock = run.lock("the_mutex");
  EXPECT_THAT(lock["wait_ns"], IsBetween(500e6, run.told("waited")));
  EXPECT_THAT(lock["waited_wall_ns"], IsBetween(300e6, run.told("wall")));
  EXPECT_THAT(run.profile["waited_wall_ns"], IsBetween(300e6, run.told("wall")));
  EXPECT_THAT(lock["hold_ns"], IsBetween(400e6, run.told("held")));
  EXPECT_THAT(lock["hold_max_ns"], IsBetween(400e6, run.told("held")));
  EXPECT_EQ(lock["wait_p99_ns"], lock["wait_max_ns"]);
  expect_figures(lock, {{"contended", 2}, {"hold_estimated", false}});
}

TEST_F(Figures, TheWallTimeOfAFoldedRowCountsOverlapsOnce) {
  const Profiled run = profile(counts("waits_on_two_locks_of_one_origin"));
  EXPECT_THAT(run.profile["locks"][0]["waited_wall_ns"], IsBetween(200 * 2e6, run.told("wall")));
  expect_figures(run.profile["locks"][0], {{"instances", 2}, {"waited_wall_estimated", false}});
}

TEST_F(Figures, SleepingOnAConditionIsNeitherHoldingNorContention) {
  const Profiled run = profile(counts("sleeping_on_a_condition"));
  const Json& condition = run.lock("the_condition", "conditions");
  EXPECT_EQ(run.lock("the_mutex")["locked"], 7);
  // The two threads that the broadcast wakes may meet at the mutex.
  EXPECT_LE(run.lock("the_mutex")["contended"], 1);
  EXPECT_LT(run.lock("the_mutex")["wait_ns"], 45e6);
  EXPECT_LT(run.lock("the_mutex")["hold_ns"], 100e6);
  expect_figures(condition, {{"waits", 4},
                             {"timeouts", 2},
                             {"signals", 1},
                             {"unheard_signals", 1},
                             {"broadcasts", 1},
                             {"crowded_waits", 1}});
  EXPECT_GT(condition["wait_ns"], 390e6);
  EXPECT_GT(condition["crowded_ns"], 49e6);
}

TEST_F(Figures, ANewLockAtAnOldAddressIsANewLock) {
  const Profiled run = profile(counts("reused_addresses"));
  ASSERT_EQ(run.own_locks().size(), 4);
  for (int i = 0; i < 4; ++i) {
    expect_figures(run.own_locks()[i], {{"instances", 5000}, {"locked", 5000 * (4 - i)}});
  }
}

TEST_F(Figures, ACopyOfALockIsAnotherLock) {
  const Profiled run = profile(counts("copied_mutex"));
  EXPECT_EQ(run.lock("the_mutex")["locked"], 5000);
  EXPECT_EQ(run.lock("other_mutex")["locked"], 3);
}

TEST_F(Figures, AHugeStaticArrayIsOneRow) {
  expect_figures(profile(counts("huge_static_array")).lock("huge_array[*]"),
                 {{"instances", 20'000}, {"locked", 40'000}, {"owner_changes", 20'000}});
}

TEST_F(Figures, AThreadMayHoldAnyNumberOfLocks) {
  expect_figures(profile(counts("all_held_at_once")).lock("make_many"),
                 {{"locked", 50'000}, {"open_holds", 0}, {"misuse", Json::array()}});
}

TEST_F(Figures, EndedThreadsLeaveTheirFiguresAndNoMemory) {
  const Profiled run = profile(counts("thread_churn", "10000"), {{"MUTRACE_MAX_MEMORY", "256K"}});
  expect_figures(run.lock("the_mutex"), {{"locked", 10'000}, {"owner_changes", 9999}});
  EXPECT_EQ(run.profile["thread_count"], 10'001);
}

TEST_F(Figures, LocksInTlsDestructorsLeaveNoMemoryEither) {
  const Profiled run =
      profile(counts("thread_churn_with_a_locking_destructor"), {{"MUTRACE_MAX_MEMORY", "256K"}});
  EXPECT_EQ(run.lock("the_mutex")["locked"], 4'000'000);
}

TEST_F(Figures, AStaticLockKeepsItsRowHoweverManyItsLineHasMadeOnTheHeap) {
  const Profiled run = profile(counts("static_after_many_on_the_heap"));
  expect_figures(run.lock("the_mutex"), {{"instances", 1}, {"locked", 3}, {"contended", 1}});
  EXPECT_EQ(run.own_locks().at(1)["instances"], 1000);
}

TEST_F(Figures, OfManyHoldsThatAnotherThreadEndsNoneStaysOpen) {
  const Profiled run = profile(counts("released_by_another_thread"));
  EXPECT_EQ(total_of(run.profile["locks"], "locked"), 300);
  EXPECT_EQ(total_of(run.profile["locks"], "open_holds"), 1);
}

TEST_F(Figures, AHoldEndsWhenItsLockIsDestroyed) {
  expect_figures(profile(counts("freed_while_held")).lock("make_many"),
                 {{"locked", 50}, {"open_holds", 0}});
}

TEST_F(Figures, TwoMillionLocksFitInTheDefaultCap) {
  const Profiled run = profile(counts("many_locks", "2000000"));
  expect_figures(run.lock("make_many"), {{"instances", 2'000'000}, {"locked", 8'000'000}});
  expect_figures(run.profile["losses"], {{"calls", 0}, {"figures", 0}, {"stacks", 0}});
}

TEST_F(Figures, WhatIsLostPastTheCapIsCountedAndShown) {
  const Variables tight{{"MUTRACE_MAX_MEMORY", "256K"}, {"MUTRACE_NO_STAMPS", "1"}};
  const Profiled run = profile(counts("many_locks", "20000"), tight);
  EXPECT_GE(run.profile["losses"]["calls"], 60'000);
  EXPECT_THAT(on_one_line(preloaded(counts("many_locks", "20000"), tight).err),
              ContainsRegex("lock calls.* were lost.* cap of 256 KiB"));
}

TEST_F(Figures, OneLongHoldAmongMillionsIsTheLongestAndCountsOnce) {
  const Profiled run = profile(counts("one_long_hold_among_millions"));
  const Json& lock = run.lock("the_mutex");
  // It is not timed, and is known from the first beat in it on.
  EXPECT_THAT(lock["hold_max_ns"], IsBetween(run.told("long"), run.told("all")));
  EXPECT_GE(lock["hold_ns"], lock["hold_max_ns"]);
  EXPECT_LT(lock["hold_ns"], 10 * run.told("all"));
  expect_figures(lock, {{"locked", 5'000'000}, {"hold_estimated", true}});
}

TEST_F(Figures, ASettingTimesEveryHold) {
  const Profiled run = profile(counts("periodic_holds"), {{"MUTRACE_TIME_EVERY_HOLD", "1"}});
  EXPECT_EQ(run.lock("the_mutex")["hold_estimated"], false);
  EXPECT_GT(run.lock("the_mutex")["hold_ns"], 0.97 * run.told("held"));
}

TEST_F(Figures, ARareLockIsTimedExactlyInABusyThread) {
  const Profiled run = profile(counts("rare_lock_in_a_busy_thread"));
  EXPECT_EQ(run.lock("the_mutex")["hold_estimated"], false);
  EXPECT_EQ(run.lock("other_mutex")["hold_estimated"], true);
}

TEST_F(Figures, EveryOtherPrimitiveIsCountedInItsTable) {
  const Profiled run = profile(counts("other_primitives"));
  expect_figures(run.lock("the_spinlock"), {{"kind", "spinlock"}, {"locked", 2000}});
  expect_figures(run.lock("c11_mutex"), {{"kind", "mutex"}, {"locked", 2002}});
  expect_figures(run.lock("c11_condition", "conditions"), {{"waits", 1}, {"timeouts", 1}});
  expect_figures(run.lock("the_semaphore", "semaphores"),
                 {{"waits", 1}, {"woken", 1}, {"signals", 1}});
  EXPECT_GT(run.lock("the_semaphore", "semaphores")["wait_ns"], 49e6);
  EXPECT_EQ(run.lock("the_barrier", "barriers")["waits"], 2);
}

TEST_F(Figures, AnnotatedLocksAreNamedRankedAndBlamed) {
  const Profiled run = profile(counts("annotated", "the middle one"));
  const Json& own = run.profile["locks"][0];
  expect_figures(own, {{"name", "own lock"}, {"kind", "custom"}, {"locked", 2}, {"contended", 1}});
  EXPECT_GT(own["wait_ns"], 99e6);
  EXPECT_GT(run.blame(own, "hold_own_lock"), 99e6);
  expect_figures(run.lock("the middle one"), {{"instances", 1}, {"locked", 7}});
  expect_figures(run.lock("make_many"), {{"instances", 2}, {"locked", 14}});
}

TEST_F(Figures, TheHeaderWorksFromCWithoutPieAndNeedsNoLibrary) {
  EXPECT_EQ(native({program("c_host")}).status, 0);
  EXPECT_EQ(profile({program("c_host")}).lock("named from C")["locked"], 1);
}

}  // namespace
}  // namespace mutrace::test
