#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "report/base/printable.hpp"
#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

StackId add_stack(Profile& profile, const std::vector<std::string>& functions) {
  Stack stack;
  for (const std::string& function : functions) {
    stack.push_back(static_cast<FrameId>(profile.frames.size()));
    profile.frames.push_back({.function = function, .file = function + ".c", .line = 1});
  }
  profile.stacks.push_back(stack);
  return static_cast<StackId>(profile.stacks.size() - 1);
}

Profile marked(Profile profile) {
  mark_wrappers(profile, profile.locks);
  return profile;
}

TEST(FunctionNames, AreShortenedForReading) {
  for (const auto& [whole, expected] : std::map<std::string, std::string>{
           {"main", "main"},
           {"Cache::find(int) const", "Cache::find"},
           {"(anonymous namespace)::work(void*)", "work"},
           {"void Box<int>::put<long>(long&&)", "Box<int>::put<long>"},
           {"std::vector<int> Table<std::pair<int, std::vector<char> > >::rows[abi:cxx11]()",
            "Table<...>::rows"},
           {"Key::operator<(Key const&) const", "Key::operator<"},
           {"Task::operator()()", "Task::operator()"},
           {"run(int)::{lambda(char)#1}::operator()(char) const", "run::lambda"},
           {"run()::$_3::operator()() const", "run::lambda"},
           {"Broken<(", "Broken<("}}) {
    EXPECT_EQ(short_name(whole), expected);
  }
}

TEST(Wrappers, AreKnownByTheirNames) {
  for (const auto& [function, is_wrapper] :
       std::map<std::string, bool>{{"ethr_mutex_init", true},
                                   {"ethr_rwmutex_init_opt", true},
                                   {"uv_mutex_lock", true},
                                   {"uv_rwlock_rdlock", true},
                                   {"rocksdb::port::Mutex::Lock()", true},
                                   {"rocksdb::port::RWMutex::ReadLock()", true},
                                   {"MutexLock::~MutexLock()", true},
                                   {"std::lock_guard<std::mutex>::lock_guard(std::mutex&)", true},
                                   {"Spin::try_lock()", true},
                                   {"Cache::Cache()", false},
                                   {"Block::init()", false},
                                   {"clock_init", false},
                                   {"take_lock", false},
                                   {"init_locks", false},
                                   {"LockManager::Detect()", false}}) {
    Profile profile;
    const StackId stack = add_stack(profile, {function, "caller"});
    EXPECT_EQ(marked(profile).telling_frames(stack).size(), is_wrapper ? 1 : 2) << function;
  }
}

TEST(Wrappers, ALockWordAndSeveralCallersMakeOneUnlessItHasACriticalSection) {
  Profile profile;
  const StackId stack = add_stack(profile, {"item_lock", "get"});
  add_stack(profile, {"item_lock", "set"});
  EXPECT_EQ(marked(profile).telling_frames(stack).size(), 1);
  profile.locks.emplace_back().holders.push_back({add_stack(profile, {"item_lock", "get"}), stack});
  EXPECT_EQ(marked(profile).telling_frames(stack).size(), 2);
}

TEST(Wrappers, IncludeTheirNamelessCalleesAndThoseAroundAConditionWait) {
  Profile profile;
  const StackId stripped = add_stack(profile, {"", "ethr_rwmutex_rwlock", "", "ets_insert"});
  const StackId sleep = add_stack(profile, {"uv_cond_wait", "worker"});
  profile.locks.emplace_back().holders.push_back({sleep, sleep});
  EXPECT_EQ(marked(profile).telling_frames(stripped).size(), 2);
  EXPECT_EQ(marked(profile).telling_frames(sleep).size(), 1);
}

TEST(GeneratedCode, OfWhatAMapDoesNotListOnlyAStubOfV8IsPassedOver) {
  for (const auto& [callee, expected] :
       {std::pair{"v8::internal::Builtin_AtomicsWait", "restock"}, {"Builtins_CEntry", ""}}) {
    Profile profile;
    const StackId stack = add_stack(profile, {callee, "", "restock"});
    profile.frames[0].module = "/usr/bin/node";
    profile.frames[2].module = Frame::kGenerated;
    EXPECT_EQ(profile[marked(profile).telling_frames(stack).at(0)].function, expected);
  }
}

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

class Findings : public ::testing::Test {
 protected:
  Findings() {
    profile.runtime = 1s;
    lock().exclusive = {.acquired = 1'000'000, .contended = 5000, .wait = 500ms};
    lock().holds.add({1'000'000, 100ms});
  }

  Lock& lock() { return profile.locks[0]; }

  bool finds(std::string_view kind, Nanoseconds mean_hold = 100ns) {
    const StackId stack = add_stack(profile, {"work"});
    profile.frames.back().module = module;
    lock().holders = {{stack, stack, 1, lock().wait(), mean_hold}};
    profile = judge(profile);
    return std::ranges::any_of(profile.findings, [&](const Finding& finding) {
      return finding.kind == kind && finding.locks[0] == LockId{};
    });
  }

  std::string advice() const {
    std::set<std::string> said;
    return fmt::to_string(fmt::join(Wording(profile).sentences_on(LockId{}, said), " "));
  }

  Report profile{{{}, {}, std::vector<LockRow>(2)}};
  /// That of the holder.
  std::string module;
};

TEST_F(Findings, ManyShortHoldsNeedBothRateAndWaiting) {
  EXPECT_TRUE(finds("many_short_holds"));
  EXPECT_FALSE(finds("many_short_holds", 5ms));
  lock().exclusive.acquired = 500;
  EXPECT_FALSE(finds("many_short_holds"));
  lock().exclusive = {.acquired = 1'000'000, .contended = 5000, .wait = 100us};
  EXPECT_FALSE(finds("many_short_holds"));
}

TEST_F(Findings, TrafficIsNoCauseWhereAFreeLocksHolderLostItsCpu) {
  lock().inside = {{.activity = Activity::preempted, .wait = 400ms}, {.wait = 100ms}};
  EXPECT_FALSE(finds("many_short_holds"));
  lock().exclusive_hold.total = 800ms;
  EXPECT_TRUE(finds("many_short_holds"));
}

TEST_F(Findings, FewerThreadsAreNotAdvisedWhereEachHadACpu) {
  lock().inside = {{.activity = Activity::preempted, .wait = 400ms}, {.wait = 100ms}};
  profile.usable_millicpus = 2000;
  const auto advice_for = [&](std::uint32_t threads) {
    profile.runnable_threads = threads;
    EXPECT_TRUE(finds("preempted_holder"));
    return advice();
  };
  EXPECT_THAT(advice_for(3), HasSubstr("3 threads ready at once, and 2 CPUs. Keep other work"));
  EXPECT_THAT(advice_for(2), HasSubstr("seldom had more threads ready than its 2 CPUs"));
  EXPECT_THAT(advice_for(2), Not(HasSubstr("Keep other work")));
}

TEST_F(Findings, LongHoldsGoByTheHoldsThatAreBlamed) {
  EXPECT_TRUE(finds("long_holds", 5ms));
  EXPECT_FALSE(finds("long_holds"));
}

TEST_F(Findings, AHolderWithoutACpuInvertsPrioritiesIfARealTimeThreadWaits) {
  lock().inside = {{.activity = Activity::preempted, .wait = 400ms}, {.wait = 100ms}};
  lock().real_time_use = true;
  EXPECT_FALSE(finds("preempted_holder"));
  EXPECT_TRUE(finds("priority_inversion"));
  EXPECT_THAT(advice(), AllOf(HasSubstr("PTHREAD_PRIO_INHERIT"), Not(HasSubstr("threads than"))));
  lock().protocol = Lock::Protocol::inherit;
  EXPECT_FALSE(finds("priority_inversion"));
}

TEST_F(Findings, NoLineOfARuntimeIsToBeChanged) {
  for (const char* const file : {"/opt/jdk/lib/server/libjvm.so", "/usr/bin/python3.11"}) {
    module = file;
    EXPECT_FALSE(finds("long_holds", 5ms));
    EXPECT_FALSE(finds("many_short_holds"));
    EXPECT_TRUE(finds("in_a_runtime"));
  }
  module = "/usr/lib/python3/site-packages/ledger.so";
  EXPECT_TRUE(finds("long_holds", 5ms));
}

TEST_F(Findings, WaitingForAFreeLockIsPutDownToHandovers) {
  lock().exclusive.acquired = 5000;
  lock().inside = {{.activity = Activity::handover, .wait = 400ms}, {.wait = 100ms}};
  EXPECT_TRUE(finds("handovers"));
  EXPECT_THAT(advice(), HasSubstr("take the lock less often"));
}

TEST_F(Findings, TriesSpinOnlyIfTheyMostlyFail) {
  lock().tries = {{.failed = 50'000, .succeeded = 100}};
  EXPECT_TRUE(finds("spinning_tries"));
  lock().tries = {{.failed = 50'000, .succeeded = 900'000}};
  EXPECT_FALSE(finds("spinning_tries"));
}

TEST_F(Findings, AChainMustExplainAGoodPartOfTheWaiting) {
  lock().holders_waited_for = {{LockId{1}, 400ms}};
  EXPECT_TRUE(finds("chain"));
  lock().holders_waited_for = {{LockId{1}, 10ms}};
  EXPECT_FALSE(finds("chain"));
}

TEST_F(Findings, AnElementOfAStaticArrayCanBeAHotShard) {
  profile.locks.resize(8);
  for (std::size_t i = 0; i < 8; ++i) {
    profile.locks[i].name = i < 3 ? "table.shards[" + std::to_string(i) + "].guard" : "table+0x40";
    profile.locks[i].naming = Lock::Naming::variable;
  }
  EXPECT_TRUE(finds("hot_shard"));
  for (Lock& shard : profile.locks) shard.exclusive.wait = 500ms;
  EXPECT_FALSE(finds("hot_shard"));
}

TEST_F(Findings, AShardThatHadOneLongWaitIsNotHot) {
  lock().instances = 1024;
  lock().members = {{.name = "shards[7].guard", .wait = 400ms, .waits = 4000}};
  EXPECT_TRUE(finds("hot_shard"));
  EXPECT_THAT(advice(), AllOf(HasSubstr("Many short holds"), Not(HasSubstr("shard the data"))));
  lock().members[0].waits = 12;
  EXPECT_FALSE(finds("hot_shard"));
}

TEST_F(Findings, LocksThatOnlyShareTheirOriginAreNoShards) {
  lock().instances = 897;
  lock().members = {{.address = 0x1000, .wait = 490ms, .waits = 4900, .held = 980ms}};
  lock().exclusive_hold.total = 990ms;
  EXPECT_FALSE(finds("hot_shard"));
  EXPECT_THAT(advice(), HasSubstr("shard the data"));
  EXPECT_THAT(Wording(profile).fullness(lock()),
              ::testing::StartsWith("the hottest was held ~98%"));
}

TEST_F(Findings, ShardsThatAreSeldomMetButLongWaitedForAreNotToldToShard) {
  lock().instances = 64;
  lock().exclusive = {.acquired = 1'000'000, .contended = 1000, .wait = 21s};
  lock().exclusive_hold.total = 100ms;
  lock().waits.add({1000, 21s});
  EXPECT_FALSE(finds("many_short_holds"));
}

TEST_F(Findings, LocksThatWaitForEachOtherGetNoAdviceOnTheirHolds) {
  profile.locks[1] = profile.locks[0];
  lock().holders_waited_for = {{LockId{1}, 400ms}};
  profile.locks[1].holders_waited_for = {{LockId{0}, 400ms}};
  EXPECT_TRUE(finds("circle", 5s));
  EXPECT_FALSE(finds("long_holds", 5s));
  profile.deadlocks = {{{.wait = {.lock = LockId{0}}}, {.wait = {.lock = LockId{1}}}}};
  EXPECT_FALSE(finds("long_holds", 5s));
  EXPECT_THAT(profile.findings, ::testing::IsEmpty());
}

TEST_F(Findings, EachThingIsSaidOnceAndOnlyWhereItMatters) {
  const StackId stack = add_stack(profile, {"work"});
  LockRow model = profile.locks[0];
  profile.locks.clear();
  for (const Nanoseconds wait : {2000ms, 1000ms, 500ms, 7ms}) {
    model.name = "lock" + std::to_string(profile.locks.size());
    model.exclusive.wait = wait;
    model.holders = {{stack, stack, 1, wait, 5ms}};
    model.inside = {{.activity = Activity::preempted, .wait = wait / 2}, {.wait = wait / 2}};
    profile.locks.push_back(model);
  }
  profile = judge(profile);
  const Wording wording(profile);
  std::set<std::string> said;
  const auto on = [&](std::uint32_t id) { return wording.sentences_on(LockId{id}, said); };
  using ::testing::ElementsAre, ::testing::EndsWith;
  EXPECT_THAT(on(0),
              ElementsAre(EndsWith("The same goes for lock1, lock2."), EndsWith("swap it in.")));
  EXPECT_THAT(on(1), ElementsAre(EndsWith("causes 100% of the waiting.")));
  EXPECT_THAT(on(3), ElementsAre());
}

TEST(Deadlocks, AreCyclesOfSettledWaitsWithoutDeadlines) {
  Profile profile{{}, {}, std::vector<LockRow>(1)};
  for (const int tid : {1, 2, 3}) {
    profile.open_holds.push_back({.tid = tid, .address = std::uint64_t(tid)});
    profile.open_waits.push_back({.tid = tid, .address = std::uint64_t(tid % 3 + 1), .length = 1s});
  }
  profile.open_waits.push_back({.tid = 0, .address = 1, .length = 1s});
  const auto cycles = [&] { return find_hangs(profile), profile.deadlocks; };
  ASSERT_EQ(cycles().size(), 1);
  EXPECT_EQ(cycles()[0].size(), 3);
  profile.open_waits[1].has_deadline = true;
  EXPECT_TRUE(cycles().empty());
  profile.open_waits[1].is_retried = true;
  EXPECT_TRUE(cycles().empty()) << "it may have let go between its tries";
  profile.open_holds[1].length = 1s;
  EXPECT_EQ(cycles().size(), 1);
  profile.open_waits[1] = {.tid = 2, .address = 3, .length = 5us};
  EXPECT_TRUE(cycles().empty());
}

TEST(Histogram, GivesQuantilesAsTheMeansOfItsBins) {
  Histogram histogram;
  histogram.add({980, 980 * 12us});
  histogram.add({20, 20 * 3ms});
  EXPECT_EQ(histogram.quantile(0.5), 12us);
  EXPECT_EQ(histogram.quantile(0.99), 3ms);
}

TEST(Words, RoundWithoutOverflowingTheirUnit) {
  EXPECT_EQ(duration_text(999'700ns), "1.0 ms");
  EXPECT_EQ(duration_text(estimated(27'940ms)), "~27.9 s");
  EXPECT_EQ(short_count(999'900), "1.0M");
  EXPECT_EQ(exact_count(197'412), "197,412");
  EXPECT_EQ(percent(0.00001), "<0.1%");
  EXPECT_EQ(percent(estimated(0.00001)), "<0.1%");
  EXPECT_EQ(percent(estimated(0.012)), "~1.2%");
}

TEST(Words, KeepLettersAndEscapeWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("grün"), "grün");
  EXPECT_EQ(printable("\x1b\xc2\x9b\xc3"), "\\x1b\\xc2\\x9b\\xc3");
}

}  // namespace
}  // namespace mutrace
