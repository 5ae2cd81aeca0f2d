#include "tests/end_to_end/sights.hpp"

#include <fmt/format.h>

#include <fstream>
#include <thread>

#include "report/capture/process_files.hpp"
#include "report/live/find_reporter.hpp"
#include "report/live/live_process.hpp"
#include "report/text/text_report.hpp"

namespace mutrace::test {
namespace {

bool has_function(const Report& profile, StackId stack, const std::string& function) {
  std::string names;
  for (const FrameId frame : profile[stack]) names += profile[frame].function + ";";
  return names.find(function) != std::string::npos;
}

Sight holder_that(const std::string& function, const std::function<bool(const Inside&)>& fits) {
  return [=](const Report& profile) {
    return std::ranges::any_of(profile.locks, [&](const Lock& lock) {
      return std::ranges::any_of(lock.inside, [&](const Inside& inside) {
        return fits(inside) &&
               (function.empty() ||
                (!inside.unplaced && has_function(profile, inside.stack, function)));
      });
    });
  };
}

std::string text_of(const Report& profile) { return render_text(profile, {settings::Values()}); }

/// Its status file, or nothing.
std::string sampler_under(pid_t pid) {
  for (const pid_t tid : numbers_in(fmt::format("/proc/{}/task", pid))) {
    const std::string thread = fmt::format("/proc/{}/task/{}/", pid, tid);
    if (name_of_thread(pid, tid) == "sampler") return thread + "status";
    std::ifstream children(thread + "children");
    for (pid_t child = 0; children >> child;) {
      if (std::string found = sampler_under(child); !found.empty()) return found;
    }
  }
  return "";
}

}  // namespace

Sight holder_in(Activity activity, const std::string& function) {
  return holder_that(function, [=](const Inside& inside) { return inside.activity == activity; });
}

Sight holder_in_or_after(const std::string& function, Activity activity) {
  return holder_that(function, [=](const Inside& inside) {
    return inside.activity == activity && inside.in_or_after;
  });
}

Sight holder_caught_in(const std::string& function) {
  return holder_that(function, [](const Inside& inside) {
    return inside.activity == Activity::running && !inside.in_or_after;
  });
}

Sight holder_running_without_a_place() {
  return [](const Report& profile) {
    constexpr std::uint64_t kMany = 40;
    return !profile.locks.empty() && profile.locks[0].inside_samples >= kMany &&
           holder_that("", [](const Inside& inside) {
             return inside.activity == Activity::running && inside.unplaced;
           })(profile);
  };
}

Sight waiter_in(const std::string& function) {
  return [=](const Report& profile) {
    const auto has_it = [&](const Row& row) {
      return std::ranges::any_of(row.waiters, [&](const Waiter& waiter) {
        return has_function(profile, waiter.stack, function);
      });
    };
    return std::ranges::any_of(profile.locks, has_it) ||
           std::ranges::any_of(profile.sleeps, has_it);
  };
}

Sight report_with(const std::string& pattern) {
  return [matcher = ::testing::Matcher<std::string>(ContainsRegex(pattern))](
             const Report& profile) { return matcher.Matches(on_one_line(text_of(profile))); };
}

void await_looks(pid_t pid, std::uint64_t looks) {
  std::string status;
  std::uint64_t enough = 0;
  await("the sampler's looks", [&] {
    // One that has watched a launcher ends with the exec.
    const std::string rests = status_field(read_file(status), "voluntary_ctxt_switches");
    if (!rests.empty()) {
      if (enough == 0) enough = std::stoull(rests) + looks;
      return std::stoull(rests) >= enough;
    }
    status = sampler_under(pid);
    enough = 0;
    return false;
  });
}

Profiled EndToEnd::until_seen(const Command& command, const std::vector<Sight>& sights,
                              const Command& before, const Variables& variables,
                              const std::string& profiler) {
  const auto state = [](std::size_t number) { return "state" + std::to_string(number); };
  for (std::size_t i = 0; i < sights.size(); ++i) write(state(i), "");
  Child child(before + Command{profiler, "--save=saved"} + command, variables, directory_);
  std::optional<LiveProcess> process;
  await("the reporter", [&] {
    try {
      process.emplace(child.pid());
    } catch (const NoRecording&) {
      if (living_thread_of(child.pid()) == 0)
        throw std::runtime_error("it has ended: " + child.finish().err);
    }
    return process.has_value();
  });
  for (std::size_t i = 0; i < sights.size(); ++i) {
    Report so_far;
    try {
      await(state(i), [&] {
        // Each profile takes some of the CPU time that the scenario is waiting for.
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        const bool has_ended = process->has_ended();
        if (sights[i](so_far = process->profile_of(process->snapshot(), {}, std::nullopt)))
          return true;
        if (has_ended) throw std::runtime_error("it ended before " + state(i) + " was seen");
        return false;
      });
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(
          fmt::format("{}, with this so far:\n{}", error.what(), text_of(so_far)));
    }
    std::filesystem::remove(path(state(i)));
  }
  const Outcome outcome = child.finish();
  return {outcome, reported({"saved"}).profile};
}

}  // namespace mutrace::test
