// mutrace [OPTIONS] PROGRAM...

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>

#include "installed_paths.inc"
#include "preload/common/outdated.hpp"
#include "preload/common/ticks.hpp"
#include "report/base/variable.hpp"
#include "report/cli/options.hpp"
#include "report/cli/results.hpp"
#include "report/cli/stand_in.hpp"
#include "report/symbols/executable.hpp"

namespace mutrace {
namespace {

namespace fs = std::filesystem;
using settings::Id;

// As env and the shells have them.
constexpr int kOurFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

constexpr const char* kIsStatic = "is statically linked";
constexpr const char* kUsesMusl = "uses musl and not glibc";

void add_to_list(const char* name, const std::string& first, const std::string& second) {
  setenv(name, (first + (first.empty() || second.empty() ? "" : ":") + second).c_str(), 1);
}

/// Beside us in the build tree, or in the lib directory of an installed tree, wherever it is now.
std::optional<fs::path> find_library() {
  std::error_code error;
  fs::path self = fs::read_symlink("/proc/self/exe", error);
  if (error) self = fs::canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), error);
  const fs::path directory = self.parent_path();
  for (const fs::path& candidate :
       {directory, directory / MUTRACE_LIBDIR_FROM_BINDIR, fs::path(MUTRACE_INSTALLED_LIBDIR)}) {
    fs::path library = fs::canonical(candidate / "libmutrace.so", error);
    if (!error && candidate.is_absolute()) return library;
  }
  return std::nullopt;
}

/// The file that execvp will run, or the interpreter if that is a script.
std::string file_behind(const std::string& program) {
  std::string file = program;
  const std::string path = variable("PATH");
  for (std::string_view rest = path; program.find('/') == std::string::npos && !rest.empty();) {
    file = fs::path(take_until(rest, ':')) / program;
    std::error_code error;
    if (access(file.c_str(), X_OK) == 0 && fs::is_regular_file(file, error)) break;
  }
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return file;
  std::ifstream script(file);
  if (script.get() == '#' && script.get() == '!') script >> file;
  return file;
}

std::optional<std::string> obstacle_to_preloading(const std::string& file,
                                                  const Executable& program,
                                                  const Executable& library) {
  if (program.word_size != library.word_size) return "is a 32-bit program";
  if (!program.is_for_machine_of(library)) return "is built for another architecture than mutrace";
  if (file_name(program.interpreter).starts_with("ld-musl")) return kUsesMusl;
  struct stat status {};
  stat(file.c_str(), &status);
  if ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "is setgid";
  if (getuid() != 0 && getxattr(file.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities";
  }
  return program.is_static() ? std::optional<std::string>(kIsStatic) : std::nullopt;
}

enum class Plan : std::uint8_t { preload, watch, leave_alone };

Plan prepare_for(const std::string& program, const fs::path& library) {
  const std::string file = file_behind(program);
  const auto executable = read_executable(file);
  const auto own = read_executable(library);
  if (!executable || !own) return Plan::preload;
  if (const auto obstacle = obstacle_to_preloading(file, *executable, *own)) {
    const bool is_watched =
        obstacle == kIsStatic && wants_static_watch(settings::Values().read(environ), file);
    say(fmt::format("{} {}, so the library cannot be preloaded into it. It will {}.", file,
                    *obstacle, is_watched ? "be watched from outside" : "run without a report"));
    if (is_watched) return Plan::watch;
    // Its loader would complain of the library, or refuse to start. Other programs ignore it, and
    // may start some that do not.
    const bool is_foreign = !executable->is_for_machine_of(*own) || obstacle == kUsesMusl;
    return is_foreign ? Plan::leave_alone : Plan::preload;
  }
  for (const std::string& needed : executable->needed) {
    // Dynamic ASan refuses to start unless it is the first library.
    if (needed.starts_with("libasan.so") || needed.starts_with("libclang_rt.asan")) {
      add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", variable("ASAN_OPTIONS"));
    }
  }
  return Plan::preload;
}

/// The loader splits LD_PRELOAD at spaces and colons, but LD_LIBRARY_PATH at colons only.
bool preload(const fs::path& library) {
  if (library.native().find_first_of(":;") != std::string::npos) {
    say(fmt::format("the loader cannot preload {}: its path has a colon or semicolon",
                    library.native()));
    return false;
  }
  const bool has_space = library.native().find(' ') != std::string::npos;
  if (has_space) add_to_list("LD_LIBRARY_PATH", library.parent_path(), variable("LD_LIBRARY_PATH"));
  if (variable("LD_PRELOAD").find("libmutrace.so") == std::string::npos) {
    add_to_list("LD_PRELOAD", variable("LD_PRELOAD"), has_space ? library.filename() : library);
  }
  return true;
}

/// A child that starts in another directory must mean the same file.
std::string anchored(Id id, const std::string& value) {
  const bool is_file =
      std::ranges::count(settings::kFiles, id) > 0
          ? !settings::descriptor_named_by(value)
          : id == Id::recording || id == Id::pprof_dir || (id == Id::reporter && value != "none");
  return is_file ? fs::absolute(value).native() : value;
}

/// The library does this too, but it may not get into the program.
void outdate_earlier_profiles(const settings::Values& settings) {
  for (const Id id : kProfileFiles) {
    const fs::path file = settings.text(id);
    if (std::error_code error; names_profile(settings, id) && fs::is_regular_file(file, error))
      utimensat(AT_FDCWD, file.c_str(), kOutdatedTimes.data(), 0);
  }
}

int become(std::vector<std::string> command) {
  if (settings::Values().read(environ).enabled(Id::tree))
    setenv(settings::kTreeVariable,
           fmt::format("{}.{:x}", getpid(), read_nanoseconds(CLOCK_REALTIME)).c_str(), 1);
  const std::vector<char*> pointers = pointers_to(command);
  execvp(pointers[0], pointers.data());
  const int error = errno;
  const bool may_be_command = error == ENOENT && command[0].find('/') == std::string::npos;
  say(fmt::format("cannot run {}: {}{}", command[0], std::strerror(error),
                  may_be_command ? "; mutrace --help lists the commands" : ""));
  return error == ENOENT || error == ENOTDIR ? kNotFound : kCannotRun;
}

}  // namespace

int run_command(const Options& options) {
  if (options.operands.empty()) {
    for (const auto& [id, value] : options.settings) {
      const settings::Setting& setting = settings::describe(id);
      if (setting.kind == settings::Kind::path)
        throw UsageError(fmt::format("no program to run; {} was taken as the {} of --{}", value,
                                     setting.value_name, setting.flag));
    }
    throw UsageError("no program to run");
  }
  check_files(options);

  const auto library = find_library();
  if (!library) {
    say("cannot find libmutrace.so, which belongs beside this program or "
        "in " MUTRACE_LIBDIR_FROM_BINDIR);
    return kOurFailure;
  }
  for (const auto& [id, value] : options.settings) {
    setenv(std::string(settings::describe(id).variable).c_str(), anchored(id, value).c_str(), 1);
  }
  outdate_earlier_profiles(settings::Values().read(environ));
  const Plan plan = prepare_for(options.operands[0], *library);
  if (plan != Plan::leave_alone && !preload(*library)) return kOurFailure;
  const auto run = [&] { return become(options.operands); };
  if (plan == Plan::watch) {
    return stand_in_for(run, [](pid_t pid, int ending) {
      watch_static(pid, ending, settings::Values().read(environ));
    });
  }
  // When the first process of a container dies, the kernel kills its reporter too.
  return plan == Plan::preload && getpid() == 1 ? stand_in_for(run, {}) : run();
}

}  // namespace mutrace
