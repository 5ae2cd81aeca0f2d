#include "report/render/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/analysis/function_names.hpp"
#include "report/render/words.hpp"

namespace mutrace {

Wording::Wording(const Profile& profile) : profile_(profile), wrappers_(profile, profile.wrappers) {
  for (const Lock& lock : profile.locks) {
    if (lock.naming == Lock::Naming::variable) ++name_counts_[lock.name];
  }
}

std::string Wording::headline() const {
  const double seconds =
      std::chrono::duration<double>(profile_.runtime + profile_.left_out).count();
  const std::string course =
      profile_.processes > 1 ? fmt::format("and {} more, over", exact_count(profile_.processes - 1))
                             : ending_text(profile_.ending) + " after";
  return fmt::format("{} (pid {}){} {} {:.2f} s, {}, {}", profile_.program, profile_.pid,
                     profile_.processes > 1 ? "" : ",", course, seconds,
                     counted(profile_.thread_count, "thread"), counted(profile_.cpus, "CPU"));
}

std::vector<std::string> Wording::scope_notes() const {
  std::vector<std::string> notes = profile_.narrowed_to;
  if (profile_.left_out > Nanoseconds{}) {
    const bool is_paused_now = profile_.is_paused && profile_.ending.kind == Ending::Kind::running;
    notes.insert(
        notes.begin(),
        profile_.runtime == Nanoseconds{}
            ? "Nothing was recorded: recording was paused, or had yet to start, all of that time."
            : fmt::format("The figures are for a window of {}, which is \"the run\" below.{}",
                          duration_text(profile_.runtime),
                          is_paused_now ? " Recording is paused." : ""));
  }
  return notes;
}

std::vector<std::string> Wording::summary() const {
  std::uint64_t locks = 0;
  std::uint64_t acquired = 0;
  std::uint64_t contended = 0;
  for (const Lock& lock : profile_.locks) {
    if (!lock.is_lock()) continue;
    locks += lock.instances;
    acquired += lock.acquired();
    contended += lock.contended();
  }
  const std::string totals = fmt::format("{}, {} acquisition{}", counted(locks, "lock"),
                                         short_count(acquired), acquired == 1 ? "" : "s");
  const bool is_whole = profile_.narrowed_to.empty();
  if (profile_.runtime == Nanoseconds{} && profile_.left_out > Nanoseconds{}) return {};
  if (profile_.wait() == Nanoseconds{}) {
    std::vector<std::string> lines{is_whole ? "No thread waited for a lock."
                                            : "No waiting matches."};
    if (locks > 0) lines.push_back(totals + ", none contended.");
    return lines;
  }
  const double share = share_of(profile_.wall, profile_.runtime);
  std::vector<std::string> lines{
      fmt::format(
          "Threads waited {} in all for locks. At least one was waiting for {} of the run ({}).",
          duration_text(profile_.wait()), duration_text(profile_.wall, profile_.wall_estimated),
          percent(share)),
      fmt::format("{}, {} of them contended.", totals,
                  percent(static_cast<double>(contended) /
                          static_cast<double>(std::max<std::uint64_t>(acquired, 1))))};
  constexpr double kNegligible = 0.01;
  if (share < kNegligible && is_whole)
    lines.emplace_back("That is little: these locks did not hold this run back.");
  return lines;
}

std::string Wording::title_of(const Lock& lock) const {
  constexpr std::size_t kLongestName = 60;
  std::string title = lock.name;
  if (lock.naming == Lock::Naming::variable) {
    if (title.size() > kLongestName && title.find('<') != std::string::npos) {
      const std::size_t path = title.find_first_of(".[", title.rfind("::"));
      title =
          short_name(title.substr(0, path)) + (path == std::string::npos ? "" : title.substr(path));
    }
    constexpr std::size_t kVagueName = 5;  // Such as `mutex`.
    if (name_counts_.at(lock.name) > 1 ||
        (lock.name.size() <= kVagueName && !lock.defined_in.empty())) {
      title +=
          fmt::format(" ({})", lock.defined_in.empty() ? line_of(lock.origin)
                                                       : std::string(file_name(lock.defined_in)));
    }
  }
  return lock.instances > 1 ? fmt::format("{} (x{})", title, exact_count(lock.instances)) : title;
}

std::string Wording::line_of(StackId stack) const {
  const Stack frames = wrappers_.best_frames(stack);
  return frames.empty() ? "an unknown place" : label_of(profile_[frames[0]]);
}

}  // namespace mutrace
