#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "preload/common/settings/values.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

class Launcher : public EndToEnd {
 protected:
  void compile(const std::string& flags) {
    const Outcome outcome =
        native({"sh", "-c", "gcc -I$0 $0/tests/programs/c_host.c -o built " + flags, kSource});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
};

TEST_F(Launcher, LeavesTheStatusTheSignalAndTheArgumentsToTheProgram) {
  EXPECT_EQ(mutrace({program("endings"), "ending", "exit"}).status, 3);
  EXPECT_EQ(mutrace({program("endings"), "ending", "signal", "15"}).status, -SIGTERM);
  EXPECT_EQ(mutrace({"-ad", "echo", "--max=x", "-h"}).out, "--max=x -h\n");
  EXPECT_EQ(mutrace({"--", "printenv", "LD_PRELOAD"}, {{"LD_PRELOAD", "libm.so.6"}}).out,
            "libm.so.6:" + fs::canonical(kLibrary).native() + "\n");
}

TEST_F(Launcher, FailsAsAShellDoes) {
  std::ofstream(path("plain")).put('\n');
  EXPECT_EQ(mutrace({"no-such-program"}).status, 127);
  EXPECT_EQ(mutrace({"./plain"}).status, 126);
  EXPECT_THAT(mutrace({"./plain"}).err, HasSubstr("./plain: Permission denied"));
}

TEST_F(Launcher, NamesABadFlagOrValueBeforeAnythingStarts) {
  for (const auto& [flag, message] :
       Variables{{"--format=xml", "--format=xml is not one of text, classic, json"},
                 {"--hash-size=0", "--hash-size=0 is not a whole number from 1 up"},
                 {"--max=-1", "--max=-1 is not"},
                 {"--max-memory=9G", "from 256K to 4G"},
                 {"--frams=3", "unknown option --frams; did you mean --frames?"},
                 {"--trap=1", "--trap takes no value"},
                 {"--output=", "--output needs a value"},
                 {"-x", "unknown option -x"}}) {
    const Outcome outcome = mutrace({flag, "echo", "started"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.out, IsEmpty());
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Launcher, ABadVariableGetsOneLineAndTheDefault) {
  const Outcome outcome = preloaded({"sh", "-c", "$0 every_mutex_call; true", program("counts")},
                                    {{"MUTRACE_FRAMES", "many"}});
  EXPECT_THAT(
      outcome.err,
      StartsWith("mutrace: MUTRACE_FRAMES=many is not a whole number from 1 up; using 16\n" +
                 kFirstLine));
}

TEST_F(Launcher, EverySettingHasItsFlagInTheHelpTheManualAndTheCompletions) {
  const std::string help = mutrace({"--help"}).out;
  for (const settings::Setting& setting : settings::kTable) {
    std::string flag = "--" + std::string(setting.flag);
    const std::string variable(setting.variable);
    for (const std::string& text : {help, read_file(kBuild + "/manual/mutrace.bash"),
                                    read_file(kBuild + "/manual/_mutrace")}) {
      EXPECT_THAT(text, HasSubstr(flag));
    }
    EXPECT_THAT(read_file(kBuild + "/manual/mutrace.1"), HasSubstr(variable));
    const std::string value = setting.kind == settings::Kind::toggle ? "1"
                              : setting.kind == settings::Kind::time ? "2s"
                              : setting.fallback.empty()             ? "/x"
                                                         : std::string(setting.fallback);
    if (setting.kind != settings::Kind::toggle) flag += "=" + value;
    EXPECT_EQ(mutrace({flag, "printenv", variable}).out, value + "\n");
  }
  EXPECT_THAT(mutrace({"--version"}).out, ContainsRegex("^mutrace [0-9]+\\.[0-9]+"));
  EXPECT_THAT(read_file(kSource + "/docs/settings.md"),
              HasSubstr(read_file(kBuild + "/manual/settings-tables.md")))
      << "docs/settings.md is out of date: its tables are build/manual/settings-tables.md";
}

TEST_F(Launcher, BashCompletesFlagsAndTheirValues) {
  const auto complete = [&](const std::string& words) {
    return native({"bash", "-c",
                   ". $0; COMP_WORDS=(" + words +
                       "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _mutrace; echo ${COMPREPLY[*]}",
                   kBuild + "/manual/mutrace.bash"})
        .out;
  };
  EXPECT_EQ(complete("mutrace --tra"), "--track-rt --trap\n");
  EXPECT_EQ(complete("mutrace --max = 3 --format = cl"), "classic\n");
}

TEST_F(Launcher, ZshCompletesFlags) {
  SKIP_WITHOUT("zsh");
  const std::string script =
      "zmodload zsh/zpty; zpty shell zsh -fi; zpty -w shell \"fpath=($0 \\$fpath); autoload "
      "compinit; compinit -uD\";"
      "zpty -w shell $'mutrace --format=cl\\t\\C-aecho \\C-e-\\'\\'end'; zpty -r shell seen "
      "'*-end*'; print -r -- $seen";
  EXPECT_THAT(native({"zsh", "-fc", script, kBuild + "/manual"}).out,
              HasSubstr("mutrace --format=classic-end"));
}

TEST_F(Launcher, SaysUpFrontWhenPreloadingCannotWork) {
  SKIP_WITHOUT("gcc");
  compile("-static");
  EXPECT_THAT(mutrace({"./built"}).err, HasSubstr("./built is statically linked"));
  std::fstream(path("built")).seekp(18).put('\x16');
  EXPECT_THAT(mutrace({"./built"}).err, HasSubstr("another architecture"));
}

TEST_F(Launcher, SaysUpFrontThatAProgramIsSetuid) {
  if (getuid() != 0) GTEST_SKIP() << "only root can give a file to another user";
  fs::copy_file(program("c_host"), path("setuid"));
  ASSERT_EQ(chown(path("setuid").c_str(), 65534, 0), 0);
  chmod(path("setuid").c_str(), 04755);
  EXPECT_THAT(mutrace({"./setuid"}).err, HasSubstr("./setuid is setuid"));
}

TEST_F(Launcher, DoesWhatDynamicAsanNeeds) {
  SKIP_WITHOUT("gcc");
  compile("-fsanitize=address");
  const Outcome outcome = mutrace({"--all", "./built"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("named from C"));
}

TEST_F(Launcher, AnInstalledTreeWorksWhenMovedToAPathWithSpaces) {
  ASSERT_EQ(native({"cmake", "--install", kBuild, "--prefix", path("first")}).status, 0);
  fs::rename(path("first"), path("my tools"));
  EXPECT_THAT(native({path("my tools/bin/mutrace"), program("counts"), "every_mutex_call"}).err,
              HasSubstr(" 1  the_mutex"));
  for (const char* file :
       {"include/mutrace.h", "share/man/man1/mutrace.1", "share/doc/mutrace/settings.md"}) {
    EXPECT_TRUE(fs::exists(path("my tools/") + file)) << file;
  }
}

TEST_F(Launcher, ProfilesOnlyTheNamedPrograms) {
  const std::string text =
      mutrace({"--only=other,counts", "sh", "-c", "$0 every_mutex_call; $1 ending return",
               program("counts"), program("endings")})
          .err;
  EXPECT_THAT(text, StartsWith(kFirstLine + "counts"));
  EXPECT_EQ(occurrences(text, kFirstLine), 1);
}

TEST_F(Launcher, MisuseIsReportedWithItsStackAndCanTrap) {
  const std::string text = on_one_line(mutrace({program("counts"), "misuse"}).err);
  EXPECT_THAT(
      text,
      HasSubstr("other_mutex was unlocked while it was free, 1 time unlock_wrongly counts.cpp"));
  EXPECT_THAT(
      text,
      HasSubstr("the_mutex was unlocked by a thread that did not hold it, 1 time unlock_wrongly"));
  EXPECT_THAT(text, HasSubstr("the_mutex was destroyed while it was held, 1 time misuse"));
  EXPECT_THAT(text, Not(HasSubstr("Still open")));
  EXPECT_EQ(mutrace({"--trap", program("counts"), "misuse"}).status, -SIGTRAP);
  EXPECT_EQ(mutrace({"--trap", program("hazards"), "forks_while_threads_lock"}).status, 0);
}

TEST_F(Launcher, RealTimeLocksPassEveryFilterAndInversionIsPointedOut) {
  const Outcome outcome = mutrace({"-r", "--locked-min=99", program("counts"), "real_time"});
  if (outcome.told("refused") != 0) GTEST_SKIP() << "SCHED_FIFO is not allowed";
  EXPECT_EQ(occurrences(outcome.err, "[RT]"), 2);
  EXPECT_EQ(occurrences(outcome.err, "Priority inversion"), 1);
  EXPECT_THAT(outcome.err, HasSubstr("threads share the_mutex"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("other_mutex")));
}

TEST_F(Launcher, TheTextReportFitsItsWidthAndSaysWhenNothingWaited) {
  std::istringstream lines(mutrace({program("blame"), "chain"}).err);
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 100) << line;
  EXPECT_THAT(mutrace({"--max=1", program("counts"), "reused_addresses"}).err,
              ContainsRegex("No thread waited for a lock.\n20,000 locks, 50.0k "
                            "acquisitions.*x5,000.* 20.0k .*3 more rows"));
}

TEST_F(Launcher, TheClassicReportHasTheOriginalsLayout) {
  const Outcome outcome = mutrace({"--format=classic", program("counts"), "standard_library"});
  EXPECT_THAT(outcome.err,
              StartsWith("mutrace: Showing statistics for process counts (pid " +
                         std::to_string(outcome.pid) + ").\nmutrace: 4 mutexes used.\n"));
  EXPECT_THAT(
      mutrace({"--format=classic", "-a", "--mutex-order=n-locked", program("counts"),
               "standard_library"})
          .err,
      ContainsRegex(
          "\nMutex #[0-9]+ \\(0x0x[0-9a-f]+\\) first referenced "
          "by:\n\t[^\n]*counts\\([^\n]*\\+0x[0-9a-f]+\\) \\[0x[0-9a-f]+\\]"
          ".*\nmutrace: Showing 4 most contended mutexes:\n\n"
          " Mutex #   Locked  Changed    Cont. tot.Time\\[ms\\] avg.Time\\[ms\\] max.Time\\[ms\\]  "
          "Flags\n"
          "[ 0-9]{8}    40000[ 0-9]{18}([ 0-9]{9}\\.[0-9]{3}){3} M-\\.r-\\.\n.* W-\\.\\.\\.r\n"
          ".*estimated.*\nmutrace: Total runtime is [0-9.]+ ms.\n\nmutrace: Results for SMP with "
          "[0-9]+ processors.\n$"));
  EXPECT_THAT(mutrace({"--format=classic", program("counts"), "every_mutex_call"}).err,
              HasSubstr("No mutex contended"));
}

TEST_F(Launcher, EverySortKeyIsKnown) {
  for (const settings::Id id : {settings::Id::mutex_order, settings::Id::cond_order}) {
    for (std::string_view keys = settings::describe(id).choices; !keys.empty();) {
      const std::string flag = "--" + std::string(settings::describe(id).flag) + "=" +
                               std::string(take_until(keys, ' '));
      EXPECT_THAT(mutrace({flag, program("c_host")}).err, HasSubstr("named from C")) << flag;
    }
  }
}

TEST_F(Launcher, TextFromTheProgramStaysText) {
  const std::string name = "a\x1b[2J\n\"b\xff";
  EXPECT_THAT(mutrace({"--max=5", program("counts"), "annotated", name}).err,
              HasSubstr("a\\x1b[2J\\x0a\"b\\xff"));
  EXPECT_EQ(
      profile({program("counts"), "annotated", name}).lock("a\x1b[2J\n\"b\xef\xbf\xbd")["locked"],
      7);
}

}  // namespace
}  // namespace mutrace::test
