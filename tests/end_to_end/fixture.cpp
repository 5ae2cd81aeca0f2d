#include "tests/end_to_end/fixture.hpp"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <utility>

#include "report/cli/options.hpp"
#include "report/live/kept_recording.hpp"
#include "report/saved/saved.hpp"
#include "tests/replay/capture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

std::string search_path() {
  const char* const path = std::getenv("PATH");
  return path != nullptr ? path : "/usr/bin:/bin";
}

}  // namespace

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

std::string on_one_line(const std::string& text) {
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word;) line += word + " ";
  return line;
}

bool is_installed(const std::string& tool) {
  std::istringstream directories(search_path());
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (fs::exists(fs::path(directory) / tool)) return true;
  }
  return false;
}

bool perf_is_allowed() {
  perf_event_attr event{.type = PERF_TYPE_SOFTWARE, .size = sizeof event};
  event.exclude_kernel = 1;
  const auto file = static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0));
  return file >= 0 && close(file) == 0 &&
         read_file("/proc/self/status").find("\nSeccomp:\t2") == std::string::npos;
}

void await(const std::string& what, const std::function<bool()>& holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > end)
      throw std::runtime_error("waited in vain for " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::uint64_t total_of(const Json& list, const std::string& key) {
  std::uint64_t total = 0;
  for (const Json& item : list) total += item.at(key).get<std::uint64_t>();
  return total;
}

double Outcome::told(const std::string& name) const {
  const std::string lines = "\n" + out + err;
  const std::size_t at = lines.find("\n" + name + " ");
  if (at == std::string::npos) throw std::runtime_error("nothing told of " + name + ":" + lines);
  return std::stod(lines.substr(at + name.size() + 2));
}

Json Profiled::own_locks() const {
  Json own = Json::array();
  std::ranges::copy_if(profile.at("locks"), std::back_inserter(own),
                       [](const Json& lock) { return lock.at("kind") != "glibc_lock"; });
  return own;
}

const Json& Profiled::lock(const std::string& name, const std::string& list) const {
  std::vector<const Json*> similar;
  std::string names;
  for (const Json& entry : profile.at(list)) {
    const std::string own = entry.at("name");
    if (own == name) return entry;
    if (own.find(name) != std::string::npos) similar.push_back(&entry);
    names += "\n  " + own;
  }
  if (similar.size() != 1)
    throw std::runtime_error("not one entry is named " + name + " among" + names);
  return *similar[0];
}

std::string Profiled::functions(const Json& stack) const {
  std::string names;
  for (const Json& frame : profile.at("stacks").at(stack.get<std::size_t>())) {
    names += frame.at("function").get<std::string>() + ";";
  }
  return names;
}

double Profiled::blame(const Json& lock, const std::string& function,
                       const std::string& stack) const {
  double total = 0;
  for (const Json& holder : lock.at("holders")) {
    if (functions(holder.at(stack)).find(function) != std::string::npos) {
      total += holder.at("wait_ns").get<double>();
    }
  }
  return total;
}

Child::Child(const Command& command, const Variables& variables, const fs::path& directory) {
  Variables all = variables;
  all.insert({{"PATH", search_path()}, {"TMPDIR", directory}, {"HOME", directory}});
  std::vector<std::string> entries;
  for (const auto& [name, value] : all) entries.emplace_back(name).append("=").append(value);
  Command arguments = command;
  const std::vector<char*> argument_list = pointers_to(arguments);
  const std::vector<char*> environment = pointers_to(entries);

  std::array<std::array<int, 2>, 2> ends{};
  for (auto& pair : ends) {
    if (pipe2(pair.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
  }
  pid_ = fork();
  if (pid_ == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(ends[0][1], STDOUT_FILENO);
    dup2(ends[1][1], STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    if (chdir(directory.c_str()) == 0)
      execvpe(argument_list[0], argument_list.data(), environment.data());
    _exit(127);
  }
  for (std::size_t i = 0; i < 2; ++i) {
    close(ends[i][1]);
    pipes_[i] = ends[i][0];
  }
}

Child::~Child() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  for (const int end : pipes_) close(end);
}

Outcome Child::finish() {
  constexpr int kPatienceMs = 100'000;
  Outcome outcome{.pid = pid_};
  std::array<pollfd, 2> ends{{{pipes_[0], POLLIN, 0}, {pipes_[1], POLLIN, 0}}};
  while (ends[0].fd >= 0 || ends[1].fd >= 0) {
    if (poll(ends.data(), 2, kPatienceMs) == 0)
      throw std::runtime_error("hung: " + outcome.out + outcome.err);
    for (pollfd& end : ends) {
      if (end.revents == 0) continue;
      std::array<char, 65536> buffer{};
      const ssize_t length = read(end.fd, buffer.data(), buffer.size());
      (end.fd == pipes_[0] ? outcome.out : outcome.err).append(buffer.data(), std::max(length, 0L));
      if (length <= 0) end.fd = -1;
    }
  }
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  outcome.status = WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
  return outcome;
}

EndToEnd::EndToEnd() {
  std::string pattern = fs::temp_directory_path() / "mutrace-test-XXXXXX";
  directory_ = mkdtemp(pattern.data());
}

EndToEnd::~EndToEnd() {
  std::error_code ignored;
  fs::remove_all(directory_, ignored);
}

Outcome EndToEnd::native(const Command& command, const Variables& variables) {
  return Child(command, variables, directory_).finish();
}

Outcome EndToEnd::preloaded(const Command& command, Variables variables) {
  variables.try_emplace("LD_PRELOAD", kLibrary);
  return native(command, variables);
}

Profiled EndToEnd::profile(const Command& command, Variables variables) {
  variables.insert({{"MUTRACE_FORMAT", "json"}, {"MUTRACE_OUTPUT", path("profile")}});
  fs::remove(path("profile"));
  const Outcome outcome = preloaded(command, std::move(variables));
  if (!fs::exists(path("profile")))
    throw std::runtime_error("no profile was saved:\n" + outcome.err);
  return {outcome, Json::parse(read_file(path("profile")))};
}

Outcome EndToEnd::mutrace(Command arguments, const Variables& variables) {
  arguments.insert(arguments.begin(), kCommand);
  return native(arguments, variables);
}

Profiled EndToEnd::save(const std::string& name, const Command& command,
                        const Variables& variables) {
  Profiled run = profile(command, variables);
  fs::rename(path("profile"), path(name));
  return run;
}

Profiled EndToEnd::reported(Command arguments) {
  arguments.insert(arguments.begin(), {"report", "--format=json"});
  const Outcome outcome = mutrace(arguments);
  if (outcome.status != 0) throw std::runtime_error("no report: " + outcome.err);
  // Whatever the product writes, it must read again.
  write("again", outcome.out);
  EXPECT_THAT(mutrace({"report", "again"}).err, IsEmpty());
  return {outcome, Json::parse(outcome.out)};
}

Profiled EndToEnd::stored(const std::string& capture, const std::string& name) {
  const Report report = replay_capture(kSource + "/tests/captures/" + capture);
  write(name, to_json(report, report.findings));
  return reported({name});
}

Profiled EndToEnd::fully_blamed(const Command& command) {
  Profiled run = profile(command, {{"MUTRACE_RECORDING", "kept"}});
  const Snapshot snapshot = read_kept_recording(path("kept")).value();
  for (const Group& lock : snapshot.rows) {
    if (!lock.is_lock()) continue;
    Nanoseconds blamed{};
    for (const auto& [stacks, blame] : lock.blame) blamed += blame.total;
    // Each sum is rounded to nanoseconds.
    EXPECT_NEAR(blamed.count(), lock.wait().count(), 1000);
  }
  return run;
}

std::unique_ptr<Child> EndToEnd::start_stepped(Command arguments, Variables variables) {
  arguments.insert(arguments.begin(), program("stepped"));
  variables.try_emplace("LD_PRELOAD", kLibrary);
  auto child = std::make_unique<Child>(arguments, variables, directory_);
  await_step();
  return child;
}

void EndToEnd::await_step() {
  await("the next step", [&] { return fs::exists(path("step")); });
}

Command EndToEnd::unprivileged() {
  fs::permissions(directory_, fs::perms::all);
  for (const fs::path file :
       {kLibrary, kCommand, kBuild + "/libmutrace-lttng.so", program("stepped")}) {
    if (fs::exists(file)) fs::copy_file(file, directory_ / file.filename());
  }
  return getuid() == 0 ? Command{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
                       : Command{};
}

void EndToEnd::write(const std::string& name, const std::string& text) const {
  std::ofstream(path(name)) << text;
}

Outcome EndToEnd::expect_same_as_native(const Command& command, const Variables& variables) {
  Variables without = variables;
  without.erase("LD_PRELOAD");
  const Outcome expected = native(command, without);
  Outcome outcome = preloaded(command, variables);
  EXPECT_NE(expected.status, 127);
  EXPECT_EQ(outcome.status, expected.status) << outcome.err;
  EXPECT_EQ(outcome.out, expected.out);
  return outcome;
}

std::vector<fs::path> EndToEnd::files(const std::string& prefix) const {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_)) {
    if (entry.path().filename().native().starts_with(prefix)) found.push_back(entry.path());
  }
  return found;
}

void expect_figures(const Json& lock, const Json& expected) {
  for (const auto& [key, value] : expected.items()) {
    EXPECT_EQ(lock.at(key), value) << key << " of " << lock.value("name", "the profile");
  }
}

}  // namespace mutrace::test
