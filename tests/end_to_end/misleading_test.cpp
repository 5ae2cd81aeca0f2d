// Builds and runs that invite a wrong name or line.

#include "tests/end_to_end/misleading.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

namespace mutrace::test {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;

const std::string kMember = "store::aisle.bins[2].guard";

/// For each compiler. Each test goes through the linkers.
class EveryCompiler : public Misleading, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    for (const char* const tool :
         {"g++", "objcopy", "ld.gold", "ld.lld", "mold", "llvm-symbolizer"})
      SKIP_WITHOUT(tool);
    SKIP_WITHOUT(GetParam());
  }

  void build(const std::string& flags) { compile(GetParam() + " " + flags); }

  void for_each_linker(const std::string& flags, const std::function<void()>& check,
                       const Command& linkers = {"bfd", "gold", "lld", "mold"}) {
    for (const std::string& linker : linkers) {
      SCOPED_TRACE(linker);
      link(fmt::format("-fuse-ld={} {}", linker, flags));
      check();
    }
  }

  void expect_true_names() {
    EXPECT_THAT(text_of({"static"}),
                AllOf(HasSubstr("#1 " + kMember + ": mutex"),
                      HasSubstr("Held by 100% store::refill " + at("refill")),
                      HasSubstr("Waited in 100% store::refill " + at("refill")),
                      Not(HasSubstr("No debug symbols"))));
  }

  /// Each recorded address of the waiter's stack, with all that is inlined there.
  void expect_lines_of_llvm(const std::string& file) {
    const Profiled run = profile({"./prog", "static"});
    Command command{"llvm-symbolizer", "--obj=" + file, "--functions=none", "--output-style=GNU"};
    std::string ours;
    for (const Json& frame :
         run.profile["stacks"][run.lock(kMember)["waiters"][0]["stack"].get<int>()]) {
      if (frame["module"] != path("prog") || frame.contains("tail_call")) continue;
      ours += fmt::format("{}:{}\n", std::filesystem::path(frame["file"]).filename().native(),
                          frame["line"].get<int>());
      if (!frame.contains("inlined")) command.push_back(frame["offset"].dump());
    }
    std::string theirs;
    std::istringstream lines(native(command).out);
    for (std::string line; std::getline(lines, line);)
      theirs += std::filesystem::path(line.substr(0, line.find(' '))).filename().native() + "\n";
    EXPECT_THAT(ours, HasSubstr(at("refill")));
    EXPECT_EQ(ours, theirs);
  }
};

TEST_P(EveryCompiler, CodeThatTheLinkerDroppedLendsNoLines) {
  build("-ffunction-sections");
  for_each_linker("", [&] { expect_lines_of_llvm("prog"); });
  // There llvm-symbolizer can be misled too.
  for_each_linker("-Wl,--gc-sections", [&] { expect_true_names(); });
}

TEST_P(EveryCompiler, TypesInUnitsOfTheirOwnGiveMembers) {
  for (const std::string version : {"4", "5"}) {
    build("-fdebug-types-section -gdwarf-" + version);
    for_each_linker("", [&] { expect_true_names(); }, {"bfd", "lld"});
  }
}

TEST_P(EveryCompiler, DwzsCommonFileIsUsedOrNamedAsMissing) {
  SKIP_WITHOUT("dwz");
  // dwz does not know the forms that Clang uses in DWARF 5.
  build(GetParam() == "g++" ? "" : "-gdwarf-4");
  link();
  shell("cp prog twin; dwz -m \"$PWD/common.debug\" prog twin; test -s common.debug");
  expect_true_names();
  shell("mkdir elsewhere; mv common.debug elsewhere");
  EXPECT_THAT(text_of({"static"}), AllOf(HasSubstr("common.debug, which was not found"),
                                         Not(AnyOf(HasSubstr(" :: "), HasSubstr("gthr-default")))));
  save("p", {"./prog", "static"});
  EXPECT_EQ(reported({"p", "--debug-dir=elsewhere"}).profile["locks"][0]["name"], kMember);
}

TEST_P(EveryCompiler, SplitDwarfGivesTheTrueLineOrItsCause) {
  SKIP_WITHOUT("llvm-dwp");
  build("-gsplit-dwarf -gdwarf-4");
  for_each_linker("", [&] { expect_true_names(); });
  shell("llvm-dwp *.dwo -o package; rm *.dwo");
  const auto blames_no_header = Not(ContainsRegex("% [^ ]+ (gthr-default|std_mutex)"));
  EXPECT_THAT(text_of({"static"}),
              AllOf(ContainsRegex("-gsplit-dwarf, and [^ ]*misleading.dwo was not found"),
                    blames_no_header));
  shell("mv package prog.dwp");
  EXPECT_THAT(text_of({"static"}), AllOf(AnyOf(HasSubstr("prog.dwp, which this libdw cannot read"),
                                               HasSubstr("store::refill " + at("refill"))),
                                         blames_no_header));
}

TEST_P(EveryCompiler, CompressedSectionsGiveTheTrueLineOrItsCause) {
  build("");
  link("-Wl,--compress-debug-sections=zlib");
  expect_true_names();
  if (native({"objcopy", "--compress-debug-sections=zstd", "prog"}).status != 0)
    GTEST_SKIP() << "this objcopy has no zstd";
  EXPECT_THAT(text_of({"static"}), AllOf(AnyOf(HasSubstr("is compressed with zstd"),
                                               HasSubstr("store::refill " + at("refill"))),
                                         Not(HasSubstr("build with -g"))));
}

TEST_P(EveryCompiler, FoldedCodeGoesByWhatItsCallerCalledOrSaysThatItCannot) {
  build(GetParam() == "g++" ? "-ffunction-sections -fno-ipa-icf" : "-ffunction-sections");
  const auto check = [&] {
    EXPECT_EQ(native({"sh", "-c",
                      "nm prog | grep -E '_ZN(5Inbox5drain|6Outbox5flush)EPFvvE$' | cut -c-16 | "
                      "uniq | wc -l"})
                  .out,
              "1\n");
    const Profiled run = profile({"./prog", "twins", "pointer"});
    for (const auto& [lock, function, other] :
         {std::tuple{"inbox", "Inbox::drain", "Outbox"}, {"outbox", "Outbox::flush", "Inbox"}}) {
      for (const Json& holder : run.lock(lock)["holders"]) {
        const Json& frame = run.profile["stacks"][holder["acquired_at"].get<int>()][0];
        EXPECT_THAT(frame["function"], Not(HasSubstr(other)));
        EXPECT_THAT(frame.dump(), HasSubstr(function));
        EXPECT_THAT(frame["line"], AnyOf(0, line_of(std::strchr(function, ':') + 2)));
      }
    }
    EXPECT_THAT(text_of({"pointer"}),
                ContainsRegex("linker has folded .* Inbox::drain or Outbox::flush"));
  };
  for_each_linker("-Wl,--icf=all", check, {"gold", "lld", "mold"});
}

TEST_P(EveryCompiler, AFunctionThatEndsInATailCallToLockOrInitIsRestored) {
  build("");
  for_each_linker("", [&] {
    // Clang describes no call of a constructor.
    const std::string maker =
        GetParam() == "g++" ? "Pool::Pool " + at("pool_init", "misleading_other.cpp") : "";
    EXPECT_THAT(text_of({"tail"}),
                AllOf(HasSubstr("#1 " + maker), HasSubstr("Held by 100% check_out " +
                                                          at("check_out", "misleading_other.cpp") +
                                                          " in_tail_calls " + at("checks_out"))));
  });
}

TEST_F(Misleading, AFileThatNothingTiesToTheProgramLendsItNoNames) {
  compile("g++");
  link("-Wl,--build-id=none");
  shell("mv prog prog.debug");
  link("-s -no-pie -Wl,--build-id=none");
  EXPECT_THAT(text_of({"static"}),
              AllOf(HasSubstr("has no build id"), Not(HasSubstr("misleading.cpp"))));
}

INSTANTIATE_TEST_SUITE_P(WrongNames, EveryCompiler, ::testing::Values("g++", "clang++"),
                         [](const auto& each) { return each.param == "g++" ? "gcc" : "clang"; });

/// With a build id and without.
class MappedFile : public Misleading, public ::testing::WithParamInterface<std::string> {
 protected:
  /// `lib/plugin.so` is what runs. `decoy` has another with the same relative path.
  void SetUp() override {
    SKIP_WITHOUT("gcc");
    write("plugin.c",
          "#include <pthread.h>\nstatic pthread_mutex_t LOCK;\n"
          "static __attribute__((noipa)) int WORK(void) {\n"
          "return pthread_mutex_lock(&LOCK) + pthread_mutex_unlock(&LOCK); }\n"
          "int entry(void) { return WORK() + 1; }");
    const std::string build = "gcc -O1 -g -shared -fPIC plugin.c -Wl,--build-id=" + GetParam();
    shell("mkdir -p lib decoy/lib; " + build +
          " -DLOCK=true_lock -DWORK=true_work -o lib/plugin.so;" + build +
          " -DLOCK=fake_lock -DWORK=fake_work -o decoy/lib/plugin.so");
  }

  std::string names_after(const std::string& scenario, const Command& as_user = {}) {
    std::filesystem::copy_file(program("names_gcc"), path("host"));
    const Outcome run =
        native(as_user + Command{"env", "LD_PRELOAD=" + path("libmutrace.so"),
                                 "MUTRACE_FORMAT=json", "./host", "library", scenario});
    EXPECT_EQ(run.status, 0) << run.err;
    EXPECT_THAT(run.err, AllOf(HasSubstr("\"locks\""), Not(HasSubstr("fake_"))));
    return run.err;
  }

  static auto has_true_names() { return AllOf(HasSubstr("true_lock"), HasSubstr("true_work")); }
};

TEST_P(MappedFile, IsFoundByARelativePathAcrossAChdir) {
  EXPECT_THAT(names_after("chdir", unprivileged()), has_true_names());
}

TEST_P(MappedFile, IsReadFromAMemfd) {
  EXPECT_THAT(names_after("memfd", unprivileged()), has_true_names());
}

TEST_P(MappedFile, IsReadOrElseExplainedOnceReplacedOrDeleted) {
  const Command as_user = unprivileged();
  shell("chmod -R a+rwX lib decoy; cp -a lib lib.kept; cp -a decoy decoy.kept");
  for (const std::string scenario : {"replace", "delete"}) {
    for (const Command& user : {as_user, Command{}}) {
      shell("rm -rf lib decoy host; cp -a lib.kept lib; cp -a decoy.kept decoy");
      // Only root may open a file through its mapping.
      if (user.empty() && getuid() == 0 &&
          std::filesystem::exists(*std::filesystem::directory_iterator("/proc/self/map_files"))) {
        EXPECT_THAT(names_after(scenario), has_true_names());
      } else {
        EXPECT_THAT(names_after(scenario, user),
                    AnyOf(has_true_names(), AllOf(HasSubstr("file_gone"), HasSubstr("\"entry\""))));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(WrongNames, MappedFile, ::testing::Values("sha1", "none"),
                         [](const auto& each) { return each.param; });

class Rows : public Misleading {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("g++");
    compile("g++");
    link();
  }
};

TEST_F(Rows, GoByTheLineThatMakesTheLockAndKeepTheirPaths) {
  const Profiled run = save("p", {"./prog", "queues"});
  ASSERT_EQ(run.own_locks().size(), 1);
  const Json& row = run.profile["locks"][0];
  expect_figures(
      row, {{"name", "Queue::Queue " + at("queue_init")}, {"instances", 2}, {"contended", 2}});
  EXPECT_EQ(total_of(row["paths"], "wait_ns"), row["wait_ns"]);
  EXPECT_THAT(on_one_line(mutrace({"report", "p"}).out),
              AllOf(HasSubstr("Initialized on 2 paths"), HasSubstr("< open_input"),
                    HasSubstr("< open_output")));
}

TEST_F(Rows, OfAnOlderProfileAreJoinedForAComparison) {
  Json old = save("new", {"./prog", "queues"}).profile;
  Json rows = old["locks"][0]["paths"];
  ASSERT_EQ(rows.size(), 2);
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows[i]["id"] = old["locks"][0]["id"].get<int>() + i;
  old["locks"] = rows;
  write("old", old.dump());
  const Outcome diff = mutrace({"diff", "old", "new", "--format=json"});
  ASSERT_EQ(diff.status, 0) << diff.err;
  const Json changes = Json::parse(diff.out)["changes"];
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0]["before"], changes[0]["after"]);
}

TEST_F(Rows, OfShardsAreOneWhateverTookEachFirstAndListTheHottestByIndex) {
  const Profiled run = save("p", {"./prog", "shards"});
  ASSERT_EQ(run.own_locks().size(), 1);
  const Json& row = run.profile["locks"][0];
  EXPECT_EQ(row["instances"], 8);
  std::vector<std::string> members;
  for (const Json& member : row["members"]) members.push_back(member["name"]);
  EXPECT_THAT(members, ::testing::UnorderedElementsAre("[5]", "[2]"));
  EXPECT_EQ(row["hottest"]["address"], row["members"][0]["address"]);
  EXPECT_THAT(on_one_line(mutrace({"report", "p"}).out),
              ContainsRegex("hottest of the 8 [0-9]+% \\[[25]\\] at 0x"));
}

TEST_F(Rows, OfTwoArraysGiveEachMemberItsIndexInItsOwn) {
  const Profiled run = save("p", {"./prog", "arrays"});
  ASSERT_EQ(run.own_locks().size(), 1);
  const Json& row = run.profile["locks"][0];
  EXPECT_EQ(row["instances"], 16);
  std::vector<std::string> members;
  for (const Json& member : row["members"]) members.push_back(member["name"]);
  EXPECT_THAT(members, ::testing::UnorderedElementsAre("[3]", "[6]"));
}

}  // namespace
}  // namespace mutrace::test
