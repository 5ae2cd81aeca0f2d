// Each hang, with the library and by attaching; and programs that are only slow.

#include <csignal>

#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

/// The parameter says whether the program has the library.
class Hangs : public EndToEndWith<bool> {
 protected:
  static bool has_library() { return GetParam(); }

  void start(const Command& command) {
    std::filesystem::remove(path("victim"));
    child_ = std::make_unique<Child>(has_library() ? Command{kCommand} + command : command,
                                     Variables{}, path(""));
    await("the program", [&] { return read_file(path("victim")).ends_with('\n'); });
    victim_ = std::to_string(std::stoi(read_file(path("victim"))));
  }

  Outcome look(const std::string& duration = "1s") {
    return mutrace((has_library() ? Command{"report", "--pid", victim_}
                                  : Command{"attach", victim_, "--duration=" + duration}) +
                   Command{"--fail-on=hung", "--save=saved"});
  }

  /// What a watchdog gets, on one line. It says the same from the file, and nothing of speed.
  std::string hung(const Command& command) {
    start(command);
    Outcome outcome;
    try {
      await("the verdict", [&] { return (outcome = look()).status == 3; });
    } catch (const std::runtime_error&) {
      throw std::runtime_error("it was not called hung:\n" + outcome.out + outcome.err);
    }
    EXPECT_THAT(outcome.out, ContainsRegex("^[^\n]*: hung\n"));
    EXPECT_EQ(mutrace({"report", "saved"}).out, outcome.out);
    const Json profile = reported({"saved"}).profile;
    EXPECT_EQ(profile["verdict"], "hung");
    for (const Json& finding : profile["findings"]) {
      EXPECT_THAT(finding["kind"].get<std::string>(),
                  ContainsRegex("owner_ended|held_at_fork|lock_order"));
    }
    return on_one_line(outcome.out);
  }
  std::string hung_in(const Command& scenario) {
    return hung(Command{program("hangs")} + scenario);
  }

  /// Only the library knows where a hold began.
  static std::string taken_in(const std::string& function) {
    return has_library() ? "[^T]* " + function + " hangs.cpp:" : "";
  }

  std::unique_ptr<Child> child_;
  std::string victim_;
};

TEST_P(Hangs, AnOwnerHasEnded) {
  for (const Command& way : {Command{"cancelled", "early"}, {"exits", "late"}}) {
    EXPECT_THAT(
        hung_in(Command{"owner_ends"} + way),
        ContainsRegex("owner has ended: Thread [^T]*, which has ended, has held session_lock" +
                      taken_in("send_reply") +
                      ".* has waited for session_lock for [^T]* sign_off hangs.cpp:"));
  }
}

TEST_P(Hangs, AMutexWasHeldAtTheFork) {
  EXPECT_THAT(hung_in({"held_at_fork", "mutex"}),
              ContainsRegex("held at the fork: Thread [0-9]+ of the parent held session_lock" +
                            taken_in("rotate_log") + ".* sign_off hangs.cpp:.*pthread_atfork"));
}

TEST_P(Hangs, AnRwlockWasHeldAtTheFork) {
  EXPECT_THAT(hung_in({"held_at_fork", "writer"}),
              ContainsRegex("of the parent held table_lock" + taken_in("rotate_log")));
  // Its bytes do not name a reader.
  EXPECT_THAT(hung_in({"held_at_fork", "reader"}),
              ContainsRegex(has_library() ? "of the parent held table_lock as a reader" +
                                                taken_in("rotate_log")
                                          : "has waited for table_lock"));
}

TEST_P(Hangs, AThreadJoinsItsWaiter) {
  for (const int between : {0, 1}) {
    EXPECT_THAT(hung_in({"joins_its_waiter", std::to_string(between)}),
                ContainsRegex(std::to_string(2 + between) +
                              " threads are in a deadlock: [^:]* has held session_lock.* in a join "
                              "[^T]* shut_down hangs.cpp:.* has waited for session_lock"));
  }
}

TEST_P(Hangs, AnInitializerIsInTheCycle) {
  for (const char* const kind : {"static", "once"}) {
    EXPECT_THAT(hung_in({"initializer_needs_a_lock", kind}),
                ContainsRegex("2 threads are in a deadlock:.* read_config hangs.cpp:"))
        << kind;
  }
  EXPECT_THAT(
      hung_in({"initializer_joins", "pool"}),
      ContainsRegex("2 threads are in a deadlock:.* in a join [^T]* start_pool hangs.cpp:"));
}

TEST_P(Hangs, AWaitThatOnlyTimesOutAndBeginsAgainIsOneWait) {
  EXPECT_THAT(hung_in({"retries"}),
              ContainsRegex("2 threads are in a deadlock:.* has waited for session_lock for [^T]*, "
                            "trying again after each timeout poll_for_session hangs.cpp:"));
}

TEST_P(Hangs, TheGilIsAgainstTheLoadersLock) {
  SKIP_WITHOUT(kPython);
  const std::string report = hung({kPython, "-c", R"(
import ctypes, os, threading, time
inside = threading.Event()
@ctypes.CFUNCTYPE(ctypes.c_int)
def visit():
    inside.set()
    while True: time.sleep(0.001)
threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
inside.wait()
with open('victim', 'w') as file: print(os.getpid(), file=file)
ctypes.CDLL('libanl.so.1')
)"});
  EXPECT_THAT(report, HasSubstr("2 threads are in a deadlock"));
  EXPECT_THAT(report, ContainsRegex("has waited for the GIL for [^T]*, trying again"));
  EXPECT_THAT(report, ContainsRegex("has waited for the dynamic loader"));
}

TEST_P(Hangs, AReaderIsInTheCycle) {
  EXPECT_THAT(hung_in({"through_a_reader"}),
              ContainsRegex(std::string("2 threads are in a deadlock:.* has ") +
                            (has_library() ? "" : "most likely ") +
                            "held table_lock as a reader.* log_in hangs.cpp:"));
}

TEST_P(Hangs, NoThreadIsLeftToWakeAnother) {
  EXPECT_THAT(hung_in({"standstill"}),
              ContainsRegex("none is left to wake another:.* has waited for session_lock"));
}

TEST_P(Hangs, ASlowLockIsNotHung) {
  for (const std::string way : {"sleep", "computing", "input", "join", "semaphore", "with_retries",
                                "reader", "backing_off", "after_a_hand_over"}) {
    start({program("hangs"), "slow_" + way});
    await(way, [&] {
      const Outcome outcome = look();
      EXPECT_EQ(outcome.status, 0) << way << outcome.out << outcome.err;
      const Json waits = reported({"saved"}).profile["open_waits"];
      return !waits.empty() && waits[0]["length_ns"] > 700e6;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Ways, Hangs, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "library" : "attach"; });

class KilledHangs : public Hangs {};

TEST_P(KilledHangs, TheLastReportSaysTheSame) {
  for (const Command& scenario : {Command{"owner_ends", "cancelled", "early"},
                                  {"held_at_fork", "mutex"},
                                  {"joins_its_waiter", "0"},
                                  {"retries"},
                                  {"standstill"}}) {
    hung_in(scenario);
    kill(std::stoi(victim_), SIGKILL);
    EXPECT_THAT(child_->finish().err, ContainsRegex("killed by SIGKILL[^\n]*: hung\n"))
        << scenario[0];
  }
}

INSTANTIATE_TEST_SUITE_P(Ways, KilledHangs, ::testing::Values(true));

}  // namespace
}  // namespace mutrace::test
