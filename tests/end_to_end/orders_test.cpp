// Deadlocks that did not happen.

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

using ::testing::ElementsAre;

class Orders : public EndToEnd {
 protected:
  /// The kinds of its findings on order. Its profile is kept in `saved`.
  std::vector<std::string> alarms_of(const Command& scenario, const Variables& variables = {}) {
    std::vector<std::string> kinds;
    const Profiled run = save("saved", Command{program("orders")} + scenario, variables);
    for (const Json& finding : run.profile["findings"]) {
      if (finding["kind"].get<std::string>().ends_with("lock_order"))
        kinds.push_back(finding["kind"]);
    }
    return kinds;
  }
  std::string text() { return on_one_line(mutrace({"report", "saved"}).out); }
  int gate(const Command& more = {}) {
    return mutrace(Command{"report", "saved", "--fail-on=lock_order"} + more).status;
  }
};

TEST_F(Orders, ACycleIsToldOnceWithAllItsLines) {
  const std::string report = on_one_line(preloaded({program("orders"), "two_locks"}).err);
  EXPECT_EQ(occurrences(report, "2 threads could have deadlocked"), 1) << report;
  const auto line_of = [](const std::string& function, int after) {
    const std::string source = read_file(kSource + "/tests/programs/orders.cpp");
    const std::size_t line = occurrences(source.substr(0, source.find(function + "() {")), "\n");
    return " " + function + " orders.cpp:" + std::to_string(line + 1 + after) + " ";
  };
  for (const auto& [function, outer, inner] : {std::array{"restock", "stock_lock", "order_lock"},
                                               {"cancel_order", "order_lock", "stock_lock"}}) {
    EXPECT_THAT(report, ContainsRegex(std::string("took ") + outer + line_of(function, 1) +
                                      "[^T]*while it held that, " + inner + line_of(function, 2)));
  }
}

TEST_F(Orders, ThreadsThatCouldHaveDeadlockedRaiseAnAlarm) {
  for (const char* const scenario :
       {"three_locks", "with_a_lock_between", "reader_and_writer", "condition_wait", "spinlock",
        "annotated", "accounts", "shared_guard", "guard_forgotten_once",
        "before_and_after_a_start"})
    EXPECT_THAT(alarms_of({scenario}), ElementsAre("lock_order")) << scenario << text();
}

TEST_F(Orders, OpenMpsLocksTakePart) {
  for (const char* const runtime : {"gnu_openmp", "llvm_openmp"}) {
    SKIP_WITHOUT(program(runtime));
    save("saved", {program(runtime), "omp_both_orders"});
    EXPECT_EQ(gate(), 3) << runtime << text();
  }
}

TEST_F(Orders, OtherCyclesAreOnlyPossible) {
  for (const auto& [scenario, why] : {std::pair{"one_thread", "one thread"},
                                      {"one_after_the_other", "did not run at once"},
                                      {"before_a_start", "did not run at once"},
                                      {"after_a_join", "did not run at once"},
                                      {"other_instances", "different instances"}}) {
    EXPECT_THAT(alarms_of({scenario}), ElementsAre("possible_lock_order")) << scenario;
    EXPECT_THAT(text(), ContainsRegex(std::string("Possible lock order[^.]*") + why));
    EXPECT_EQ(gate(), 0);
  }
}

TEST_F(Orders, ALoneThreadGetsAReportForItsCycle) {
  EXPECT_THAT(preloaded({program("orders"), "one_thread"}).err, HasSubstr("Possible lock order"));
}

TEST_F(Orders, WhatCannotDeadlockRaisesNone) {
  for (const char* const scenario : {"guarded", "scoped_lock", "with_a_deadline", "annotated_try",
                                     "readers", "ranked_accounts", "new_locks_at_old_addresses",
                                     "initialized_at_old_addresses", "recursive", "hand_over_hand"})
    EXPECT_THAT(alarms_of({scenario}), IsEmpty()) << scenario << text();
}

TEST_F(Orders, ACycleFailsTheGateUnlessItIsExcused) {
  alarms_of({"two_locks"});
  EXPECT_EQ(gate(), 3);
  EXPECT_EQ(gate({"--excuse=stock_lock/audit_lock"}), 3);
  EXPECT_EQ(gate({"--excuse=stock_lock/order_lock"}), 0);
  EXPECT_EQ(gate({"--excuse=other,cancel_*"}), 0);

  EXPECT_THAT(alarms_of({"two_locks"}, {{"MUTRACE_EXCUSE", "order_lock/stock_lock"}}), IsEmpty());
  EXPECT_EQ(gate(), 0);
  EXPECT_THAT(text(), HasSubstr("Excused: 1 cycle"));
}

TEST_F(Orders, MergedRunsHaveEachCycleOnce) {
  alarms_of({"two_locks"});
  std::filesystem::rename(path("saved"), path("first"));
  alarms_of({"two_locks"});
  EXPECT_EQ(occurrences(mutrace({"report", "first", "saved"}).out, "threads could have"), 1);
}

TEST_F(Orders, MillionsOfNestedLocksFitASmallArenaAndHideNoCycle) {
  EXPECT_THAT(alarms_of({"among_many", "2000000"}, {{"MUTRACE_MAX_MEMORY", "4M"}}),
              ElementsAre("lock_order"));
  EXPECT_THAT(text(), Not(HasSubstr("were lost")));
}

}  // namespace
}  // namespace mutrace::test
