#include "report/cli/results.hpp"

#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <system_error>

#include "report/base/printable.hpp"
#include "report/live/kept_recording.hpp"
#include "report/output/progress.hpp"
#include "report/output/write.hpp"
#include "report/saved/saved.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {

using settings::Id;

namespace {

void check_sources_of_symbols(const settings::Values& settings) {
  for (std::string_view rest = settings.text(Id::debug_dir); !rest.empty();) {
    const std::string directory(take_until(rest, ':'));
    if (!directory.empty() && access(directory.c_str(), R_OK) != 0)
      say(fmt::format("cannot look for debug files in {}: {}", directory, std::strerror(errno)));
  }
  if (settings.enabled(Id::debuginfod) && std::getenv("DEBUGINFOD_URLS") == nullptr)
    say("--debuginfod has no server to ask: DEBUGINFOD_URLS is not set");
}

}  // namespace

void say(std::string_view text) {
  std::fputs(fmt::format("mutrace: {}\n", printable(text)).c_str(), stderr);
}

void check_files(const Options& options) {
  namespace fs = std::filesystem;
  std::vector<std::string> taken;
  if (options.command != &kRun && options.command->run != attach_command) taken = options.operands;
  for (const Id id : settings::kFiles) {
    const auto given = options.settings.find(id);
    if (given == options.settings.end()) continue;
    const std::string& path = given->second;
    const std::string_view flag = settings::describe(id).flag;
    if (settings::descriptor_named_by(path)) {
      if (id != Id::output)
        throw UsageError(fmt::format("--{} needs a file; only --output takes {}", flag, path));
      continue;
    }
    for (const std::string& other : taken) {
      std::error_code error;
      const bool is_same =
          fs::exists(path, error)
              ? fs::is_regular_file(path, error) && fs::equivalent(path, other, error)
              : fs::absolute(path).lexically_normal() ==
                    fs::absolute(other, error).lexically_normal();
      if (is_same) throw UsageError(fmt::format("--{} would write over {}", flag, other));
    }
    taken.push_back(path);
  }
}

int descriptor_for(std::string_view path) {
  return path.empty() ? STDOUT_FILENO : settings::descriptor_named_by(path).value_or(-1);
}

void write_result(std::string_view path, std::string_view text) {
  try {
    if (const int descriptor = descriptor_for(path); descriptor >= 0) {
      write_all(descriptor, text);
    } else {
      write_file(path, text);
    }
  } catch (const std::system_error& error) {
    throw std::runtime_error(fmt::format("cannot write {}: {}",
                                         path.empty() ? "the standard output" : path,
                                         error.code().message()));
  }
}

Report read_profile(const std::string& path, const Options& options) {
  Progress progress(path == "-" && isatty(STDIN_FILENO) != 0 ? -1 : STDERR_FILENO,
                    "reading " + path);
  const settings::Values settings = options.values();
  ModuleFiles files(0);
  SymbolOptions of_symbols = symbol_options(settings, std::nullopt);
  of_symbols.on_module = [&](const std::string& module) { progress.set_module(module); };
  if (std::optional<Snapshot> kept = read_kept_recording(path)) {
    Symbolizer symbolizer(kept->directory, files, of_symbols);
    return report_on(std::move(*kept), symbolizer, settings, std::nullopt);
  }
  Profile saved = load_profile(path);
  excuse_orders(saved, settings.text(Id::excuse));
  const bool seeks_symbols = settings.given(Id::debug_dir) || settings.enabled(Id::debuginfod);
  if (!settings.given(Id::wrappers) && !settings.given(Id::as_lock) && !seeks_symbols)
    return judge(std::move(saved));
  Parts parts = parts_of(std::move(saved));
  if (settings.given(Id::wrappers)) {
    parts.wrappers = settings.text(Id::wrappers);
    split_paths(parts);
  }
  if (!seeks_symbols) return report_on(std::move(parts), settings.text(Id::as_lock));
  check_sources_of_symbols(settings);
  Symbolizer symbolizer(std::filesystem::current_path(), files, of_symbols);
  return report_on(std::move(parts), settings.text(Id::as_lock), &symbolizer);
}

void require_locks(const Options& options, bool found) {
  const Narrowing narrowing = options.narrowing();
  if (found || narrowing.empty()) return;
  if (!narrowing.threads.empty() || !narrowing.functions.empty())
    return say("no waiting matches; is a name misspelt?");
  throw std::runtime_error(
      fmt::format("no lock matches --lock={}; --all lists their names", narrowing.locks[0]));
}

void require_recorded_time(const Report& profile, const std::string& source) {
  if (profile.runtime == Nanoseconds{})
    throw std::runtime_error(source + " covers no time: nothing was recorded");
}

void require_writable(const Options& options) {
  namespace fs = std::filesystem;
  for (const Id id : settings::kFiles) {
    const fs::path path = options.values().text(id);
    if (path.empty() || descriptor_for(path.native()) >= 0) continue;
    std::error_code error;
    const fs::path needed = fs::exists(path, error) ? path : fs::absolute(path).parent_path();
    if (access(needed.c_str(), W_OK) != 0)
      throw std::runtime_error(
          fmt::format("cannot write {}: {}", path.native(), std::strerror(errno)));
  }
}

}  // namespace mutrace
