#include "report/analysis/merge_processes.hpp"

#include <algorithm>

#include "report/analysis/findings.hpp"
#include "report/analysis/function_names.hpp"
#include "report/analysis/join_rows.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/ranking.hpp"
#include "report/model/adding.hpp"
#include "report/saved/json.hpp"

namespace mutrace {
namespace {

template <typename Id>
void shift(Profile& part, std::size_t by) {
  for_each_member<Id>(part, [&](Id& id) { id = static_cast<Id>(position(id) + by); });
}

/// Nobody knows how far the waits of two processes overlapped, so their sum is an upper bound.
void add_wall(Nanoseconds& wall, bool& estimated, Nanoseconds more) {
  estimated |= wall > Nanoseconds{} && more > Nanoseconds{};
  wall += more;
}

}  // namespace

void Merger::adopt_stacks(Profile& part) {
  std::vector<FrameId> frame_ids;
  frame_ids.reserve(part.frames.size());
  for (const Frame& frame : part.frames) frame_ids.push_back(frames_.add(frame));
  std::vector<StackId> ids;
  for (Stack& stack : part.stacks) {
    for (FrameId& frame : stack) frame = frame_ids[position(frame)];
    const auto [known, is_new] =
        stacks_.try_emplace(stack, static_cast<StackId>(sum_.stacks.size()));
    if (is_new) sum_.stacks.push_back(stack);
    ids.push_back(known->second);
  }
  for_each_member<StackId>(part, [&](StackId& id) { id = ids[position(id)]; });
}

std::vector<LockId> Merger::find_rows(const Profile& part) {
  std::map<Key, std::size_t> seen;
  std::vector<LockId> ids;
  std::size_t count = sum_.locks.size();
  for (const Lock& lock : part.locks) {
    Key key{lock.kind, {lock.name, std::string(file_name(lock.defined_in))}};
    if (lock.naming == Lock::Naming::origin) {
      key.second = {""};
      for (const FrameId frame : sum_[lock.origin]) key.second.push_back(label_of(sum_[frame]));
    }
    std::vector<LockId>& alike = rows_[key];
    const std::size_t number = seen[key]++;
    if (number == alike.size()) alike.push_back(static_cast<LockId>(count++));
    ids.push_back(alike[number]);
  }
  return ids;
}

void Merger::add_run(const Profile& part) {
  if (spans_.empty()) {
    sum_.program = part.program;
    sum_.pid = part.pid;
    sum_.ending = part.ending;
    sum_.wrappers = part.wrappers;
    sum_.processes = 0;
  }
  mutrace::add(sum_, part);
  sum_.sampling.state = std::max(sum_.sampling.state, part.sampling.state);
  sum_.sampling.timer_refusal = std::max(sum_.sampling.timer_refusal, part.sampling.timer_refusal);
  add_wall(sum_.wall, sum_.wall_estimated, part.wall);
  for (const std::string& note : part.narrowed_to) {
    if (std::ranges::count(sum_.narrowed_to, note) == 0) sum_.narrowed_to.push_back(note);
  }
  for (const Module& module : part.modules) {
    const auto is_same = [&](const Module& known) {
      return known.path == module.path && known.build_id == module.build_id;
    };
    if (std::ranges::none_of(sum_.modules, is_same)) sum_.modules.push_back(module);
  }
  // What was left out is taken to come first, as a warm-up or the time before a window does.
  const Nanoseconds born = std::chrono::duration<std::uint64_t, std::milli>(part.started_ms);
  spans_.push_back({born + part.left_out, part.runtime, part.step, {}});
}

void Merger::add(Profile part) {
  if (!can_add_up({&sum_, &part}))
    throw std::runtime_error(
        "the profiles cannot be merged: their figures are too large to add up");
  split_rows(part);
  adopt_stacks(part);
  const std::vector<LockId> ids = find_rows(part);
  for_each_member<LockId>(part, [&](LockId& id) { id = ids[position(id)]; });
  shift<ThreadId>(part, sum_.threads.size());
  shift<TrackId>(part, sum_.tracks.size());
  add_run(part);
  for (std::size_t i = 0; i < part.locks.size(); ++i) {
    Lock& lock = part.locks[i];
    if (!lock.over_time.empty())
      spans_.back().series.emplace_back(ids[i], std::exchange(lock.over_time, {}));
    if (position(ids[i]) == sum_.locks.size()) {
      lock.id = sum_.locks.size();
      lock.paths.clear();
      sum_.locks.push_back(std::move(lock));
      continue;
    }
    Lock& row = sum_[ids[i]];
    mutrace::add(row, lock);
    add_wall(row.wall, row.wall_estimated, lock.wall);
  }
}

/// The run is the time during which any of the processes ran, so gaps between them are cut out.
void Merger::lay_out_in_time() {
  std::ranges::sort(spans_, {}, &Span::start);
  sum_.started_ms = spans_[0].start / std::chrono::milliseconds(1);
  Nanoseconds reached{};
  for (Span& span : spans_) {
    const Nanoseconds overlap = std::min(less(reached, span.start), sum_.runtime);
    reached = std::max(reached, span.start + span.length);
    span.start = sum_.runtime - overlap;
    sum_.runtime = std::max(sum_.runtime, span.start + span.length);
    sum_.step = std::max(sum_.step, span.step);
  }
  constexpr std::uint32_t kMostSteps = 128;
  sum_.step = std::max({sum_.step, sum_.runtime / kMostSteps, Nanoseconds(1)});
  for (const Span& span : spans_) {
    for (const auto& [id, series] : span.series) {
      for (const auto& [step, wait] : series) {
        // An old step is no wider than a new one, so it lies in at most two.
        const Nanoseconds start = span.start + span.step * step;
        const auto first =
            static_cast<std::uint32_t>(std::min<std::uint64_t>(start / sum_.step, kMostSteps));
        const Nanoseconds end = std::min(start + span.step, span.start + span.length);
        const double beyond = share_of(less(end, sum_.step * (first + 1)), less(end, start));
        const Nanoseconds late = std::min(wait, scaled(wait, beyond));
        sum_[id].over_time[first] += wait - late;
        if (late > Nanoseconds{}) sum_[id].over_time[first + 1] += late;
      }
    }
  }
}

Profile Merger::finish() && {
  lay_out_in_time();
  sum_.wall = std::min(sum_.wall, sum_.runtime);
  for (Lock& lock : sum_.locks) {
    combine_lists(lock);
    lock.wall = std::min(lock.wall, sum_.wall);
  }
  join_rows(sum_, Wrappers(sum_, sum_.wrappers));
  rank_locks(sum_);
  rank_threads(sum_);
  std::ranges::stable_sort(sum_.events, {}, &Event::start);
  name_all_by_origin(sum_);
  make_findings(sum_);
  return std::move(sum_);
}

}  // namespace mutrace
