#include "report/live/watch.hpp"

#include "report/live/attached_process.hpp"
#include "report/live/live_process.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {

Watch::Watch(pid_t pid, Means means, const settings::Values& settings)
    : root_(pid),
      means_(means),
      settings_(settings),
      is_tree_(settings.enabled(settings::Id::tree)),
      head_{.program = name_of_thread(pid, pid), .pid = pid} {
  if (means != Means::samples) {
    means_ = Means::recordings;
    // A server's first process need have no recording.
    if (is_tree_) add_descendants();
    try {
      if (members_.empty()) add(std::make_unique<LiveProcess>(pid));
      return;
    } catch (const NoRecording&) {
      if (is_tree_) add_descendants();
      if (!members_.empty()) return;
      if (means == Means::recordings) throw;
    }
  }
  means_ = Means::samples;
  add(std::make_unique<AttachedProcess>(pid, settings_, sampler_));
  if (is_tree_) add_descendants();
}

void Watch::add(std::unique_ptr<WatchedProcess> process) {
  process->share_modules(modules_);
  Member& member = members_[process->pid()];
  member.process = std::move(process);
  // A recording may be older than the interval.
  if (has_intervals_ &&
      member.process->snapshot().runtime > std::chrono::steady_clock::now() - read_at_)
    snapshot_of(member);
}

void Watch::add_descendants() {
  constexpr int kRest = 50;
  const std::int64_t before = read_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  std::vector<pid_t> all = descendants_of(root_);
  if (living_thread_of(root_) != 0) all.insert(all.begin(), root_);
  std::erase_if(all, [&](pid_t pid) { return members_.contains(pid) || refused_.contains(pid); });
  const auto places = means_ == Means::recordings && !all.empty() ? find_recordings()
                                                                  : std::vector<RecordingPlace>();
  const std::chrono::nanoseconds cost(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before);
  search_due_ = std::chrono::steady_clock::now() + cost * kRest;
  for (const pid_t pid : all) {
    try {
      if (members_.size() >= descriptor_limit() / 32)
        throw std::runtime_error("there are too many for the limit on open files (ulimit -n)");
      if (means_ == Means::samples) {
        add(std::make_unique<AttachedProcess>(pid, settings_, sampler_));
      } else if (const auto place = recording_among(places, pid)) {
        auto process = std::make_unique<LiveProcess>(pid, *place);
        if (!process->has_ended()) add(std::move(process));
      } else if (read_process_file(pid, "maps").empty()) {
        throw std::runtime_error(process_text(pid) + " is not ours to read");
      }
    } catch (const std::runtime_error& error) {
      if (living_thread_of(pid) != 0) refused_[pid] = error.what();
    }
  }
}

Snapshot Watch::snapshot_of(Member& member) const {
  return member.process->snapshot(has_intervals_ ? &member.latest : nullptr);
}

void Watch::add_to_sum(Member& member) {
  Report part = member.process->profile_of(snapshot_of(member), settings_, std::nullopt);
  if (part.pid == root_) head_ = {.program = part.program, .pid = root_, .ending = part.ending};
  if (means_ == Means::samples && part.ending.kind == Ending::Kind::running) add_open_ends(part);
  (sum_ ? *sum_ : sum_.emplace()).add(std::move(part));
}

bool Watch::has_ended() {
  if (!is_tree_) return members_.begin()->second.process->has_ended();
  for (auto member = members_.begin(); member != members_.end();) {
    const bool is_gone = member->second.process->has_ended();
    if (is_gone) add_to_sum(member->second);
    member = is_gone ? members_.erase(member) : std::next(member);
  }
  if (std::chrono::steady_clock::now() >= search_due_) add_descendants();
  return members_.empty() && living_thread_of(root_) == 0;
}

void Watch::wait(Nanoseconds length, const std::function<bool()>& is_enough) {
  wait_for(length, [&] { return has_ended() || (is_enough && is_enough()); });
}

bool Watch::begin_intervals() {
  has_intervals_ = true;
  read_at_ = std::chrono::steady_clock::now();
  bool has_timeline = false;
  for (auto& [pid, member] : members_) has_timeline |= snapshot_of(member).timeline.has_value();
  return has_timeline;
}

void Watch::read(bool is_last) {
  for (auto& [pid, member] : members_) {
    if (is_last) member.process->settle();
  }
  if (!is_tree_) {
    snapshot_ = snapshot_of(members_.begin()->second);
    if (!is_last) snapshot_.events.clear();
    return;
  }
  read_at_ = std::chrono::steady_clock::now();
  const bool is_over = members_.empty() && living_thread_of(root_) == 0;
  for (auto& [pid, member] : members_) add_to_sum(member);
  parts_ = sum_ ? std::move(*std::exchange(sum_, {})).finish() : Parts{};
  join_open_ends(parts_.deadlocks);
  if (!is_last) parts_.events.clear();
  parts_.program = head_.program;
  parts_.pid = root_;
  parts_.ending = is_over ? head_.ending : Ending{Ending::Kind::running, 0};
  if (is_over && parts_.ending.kind == Ending::Kind::running) parts_.ending = {};
}

Report Watch::profile(const settings::Values& settings, std::optional<Defaults> only_for,
                      Progress* progress) {
  return is_tree_ ? report_on(parts_)
                  : members_.begin()->second.process->profile_of(snapshot_, settings, only_for,
                                                                 progress);
}

std::vector<std::string> Watch::notes() const {
  std::vector<std::string> notes;
  if (const std::size_t count = is_tree_ ? 0 : descendants_of(root_).size()) {
    notes.push_back(fmt::format("This leaves out its {} {}; --tree takes {} in.", count,
                                count == 1 ? "descendant" : "descendants",
                                count == 1 ? "it" : "them"));
  }
  if (!refused_.empty()) {
    notes.push_back(fmt::format("{} of the tree's processes could not be watched: {}.",
                                refused_.size(), refused_.begin()->second));
  }
  return notes;
}

}  // namespace mutrace
