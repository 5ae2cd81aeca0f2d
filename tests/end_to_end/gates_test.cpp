// A gate passes only on the whole of the latest run.

#include <sys/xattr.h>

#include <csignal>

#include "preload/common/layout.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

class Gates : public EndToEnd {
 protected:
  /// In the script, $0 is the command, $quiet takes a lock without waiting, and $server waits for
  /// one.
  Outcome shell(const std::string& script) {
    return native({"sh", "-c", script, kCommand}, {{"quiet", program("endings") + " lone_thread"},
                                                   {"server", program("bare")},
                                                   {"crash", program("endings") + " ending abort"},
                                                   {"library", kLibrary}});
  }
  Outcome gate(const std::string& file) { return mutrace({"report", file, "--threshold=0"}); }
};

TEST_F(Gates, JudgeEveryProcessOfAScript) {
  shell("$0 --save=p sh -c '$quiet; $server; $server; :'");
  EXPECT_EQ(files("p").size(), 3);
  EXPECT_EQ(gate("p").status, 3);
  EXPECT_THAT(mutrace({"report", "p"}).err, HasSubstr("its run saved 2 other profiles"));
  if (setxattr(path("").c_str(), "user.probe", "", 0, 0) != 0)
    GTEST_SKIP() << "no extended attributes";
  EXPECT_EQ(reported({"p"}).profile["program"], "bare");
}

TEST_F(Gates, JudgeTheWorkersOfAQuietParent) {
  shell("$0 --save=base $quiet");
  shell("$0 --save=p sh -c '$server; exec $quiet'");
  EXPECT_EQ(reported({"p"}).profile["program"], "endings");
  const Outcome judged = gate("p");
  EXPECT_EQ(judged.status, 3);
  EXPECT_THAT(judged.err, ContainsRegex("in p.[0-9]+, of the same run, threads waited"));
  const Outcome compared = mutrace({"diff", "base", "p", "--fail-if-worse"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_THAT(compared.err, HasSubstr("has more waiting"));

  shell("$0 --save=p $quiet");
  EXPECT_EQ(gate("p").status, 0) << "the other file is of the run before";
}

TEST_F(Gates, AProfileThatGetsAnotherNameIsAnnounced) {
  const Outcome run = mutrace({"--save=p", program("endings"), "parent_and_worker"});
  ASSERT_EQ(files("p.").size(), 1);
  EXPECT_THAT(run.err,
              ContainsRegex("p is for another process of this run, so that of endings .* is " +
                            files("p.")[0].native()));
}

TEST_F(Gates, WaitForTheProfileOfACrash) {
  for (const std::string start : {"$0 --save=p", "LD_PRELOAD=$library MUTRACE_SAVE=p"}) {
    // A reporter that has yet to load has not said that a profile is coming.
    const Outcome run =
        shell("$0 --save=p $quiet; " + start + " $crash; $0 report p --threshold=0");
    EXPECT_THAT(run.status, ::testing::AnyOf(1, 3)) << run.err;
  }
  Child server({program("containers"), "server", "crash"},
               {{"LD_PRELOAD", kLibrary}, {"MUTRACE_SAVE", "p"}}, path(""));
  await_step();
  EXPECT_THAT(gate("p").err, HasSubstr("threads waited"));
  EXPECT_THAT(mutrace({"report", "p", "--threshold=3600s"}).err,
              HasSubstr("a later one has yet to write it"));
  kill(server.pid(), SIGKILL);
  EXPECT_THAT(gate("p").out, HasSubstr("report for containers"));
}

TEST_F(Gates, RefuseTheProfileOfTheRunBefore) {
  for (const std::string start :
       {"$0 --save=p", "LD_PRELOAD=$library MUTRACE_SAVE=p",
        "LD_PRELOAD=$library MUTRACE_SAVE=p MUTRACE_ONLY=server", "$0 --recording=p"}) {
    shell("$0 --save=p $quiet; cp p base");
    ASSERT_EQ(gate("p").status, 0);
    shell(start + " /bin/true");
    for (const Outcome& judged : {gate("p"), shell("$0 report - --threshold=0 <p"),
                                  mutrace({"diff", "base", "p", "--fail-if-worse"})}) {
      EXPECT_EQ(judged.status, 1);
      EXPECT_THAT(judged.err, HasSubstr(" is from an earlier run"));
    }
    EXPECT_EQ(read_file(path("p")), read_file(path("base")));
    EXPECT_EQ(mutrace({"report", "p"}).status, 0);
  }
}

TEST_F(Gates, TheLastCommandOfAScriptBeginsNoRun) {
  shell("$0 --save=p sh -c '$quiet; exec /bin/true'");
  EXPECT_EQ(gate("p").status, 0);
}

TEST_F(Gates, RefuseAProfileThatHasLostCalls) {
  save("whole", {program("bare")});
  save("lossy", {program("counts"), "many_locks", "20000"},
       {{"MUTRACE_MAX_MEMORY", "256K"}, {"MUTRACE_NO_STAMPS", "1"}});
  const Outcome compared = mutrace({"diff", "whole", "lossy"});
  EXPECT_EQ(compared.status, 0);
  EXPECT_THAT(compared.out, HasSubstr("Unclear: a run has lost figures"));
  EXPECT_THAT(compared.out, Not(ContainsRegex("Better|better|went")));
  EXPECT_THAT(gate("lossy").out, IsNoAllClear());
  for (const Outcome& judged :
       {gate("lossy"), mutrace({"diff", "whole", "lossy", "--fail-if-worse"}),
        mutrace({"diff", "lossy", "whole", "--threshold=3600s"})}) {
    EXPECT_EQ(judged.status, 1);
    EXPECT_THAT(judged.err, ContainsRegex("cannot judge: lossy is not whole.* were lost"));
  }
}

TEST_F(Gates, JudgeARecordingOnlyWithTheRestOfItsRun) {
  const auto lenient_gate = [this] { return mutrace({"report", "kept", "--threshold=3600s"}); };
  shell("$0 --recording=kept sh -c '$server; $server; :'");
  EXPECT_EQ(lenient_gate().status, 1);
  EXPECT_THAT(lenient_gate().err, HasSubstr("has replaced the recording of another process"));
  shell("LD_PRELOAD=$library MUTRACE_RECORDING=kept $server");
  EXPECT_EQ(lenient_gate().status, 0);
  mutrace({"--recording=kept", program("endings"), "parent_and_worker"});
  EXPECT_THAT(gate("kept").err, ContainsRegex("in kept.[0-9]+, of the same run, threads waited"));
}

TEST_F(Gates, RefuseARecordingThatIsCutShort) {
  mutrace({"--recording=kept", program("bare")});
  const std::uint64_t used = reported({"kept"}).profile["losses"]["memory_used"];
  for (const std::uint64_t size : {used - 1, used / 2, std::uint64_t{sizeof(layout::Header)}}) {
    fs::resize_file(path("kept"), size);
    const Outcome judged = mutrace({"report", "kept", "--threshold=3600s"});
    EXPECT_EQ(judged.status, 1);
    EXPECT_THAT(judged.out, IsNoAllClear());
    EXPECT_THAT(judged.out, HasSubstr("The recording is cut short"));
    EXPECT_THAT(judged.out, Not(HasSubstr("written over")));
  }
}

}  // namespace
}  // namespace mutrace::test
