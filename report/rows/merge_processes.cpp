#include "report/rows/merge_processes.hpp"

#include <algorithm>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

template <typename Id>
void change(Parts& parts, const auto& new_id) {
  const auto replace = [&](Id& id) { id = static_cast<Id>(new_id(position(id))); };
  for_each_member<Id>(static_cast<Run&>(parts), replace);
  for_each_member<Id>(parts.rows, replace);
}

constexpr std::uint32_t kMostSteps = 128;

/// Nobody knows how far the waits of two processes overlapped, so their sum is an upper bound.
void add_wall(Time& wall, Time more) {
  wall.doubt(wall > Nanoseconds{} && more > Nanoseconds{});
  wall += more;
}

}  // namespace

void Merger::adopt_stacks(Parts& part) {
  std::vector<FrameId> frame_ids;
  frame_ids.reserve(part.frames.size());
  for (const Frame& frame : part.frames) frame_ids.push_back(frames_.add(sum_, frame));
  std::vector<StackId> ids;
  for (Stack& stack : part.stacks) {
    for (FrameId& frame : stack) frame = frame_ids[position(frame)];
    const auto [known, is_new] =
        stacks_.try_emplace(stack, static_cast<StackId>(sum_.stacks.size()));
    if (is_new) sum_.stacks.push_back(stack);
    ids.push_back(known->second);
  }
  change<StackId>(part, [&](std::size_t id) { return ids[id]; });
}

/// Those that are to be one row get one id.
void Merger::give_ids(Parts& part) {
  std::map<Key, std::size_t> seen;
  for (Lock& lock : part.rows) {
    Key key{lock.kind, {lock.name, std::string(file_name(lock.defined_in))}};
    if (lock.naming == Lock::Naming::origin) {
      key.second = {""};
      for (const FrameId frame : sum_[lock.origin]) key.second.push_back(label_of(sum_[frame]));
    }
    std::vector<std::uint64_t>& alike = rows_[key];
    const std::size_t number = seen[key]++;
    const auto shared = by_shared_id_.find({lock.kind, lock.shared_id});
    const bool is_known = shared != by_shared_id_.end();
    if (number == alike.size()) alike.push_back(is_known ? shared->second : ids_++);
    lock.id = is_known ? shared->second : alike[number];
    if (lock.shared_id.empty()) continue;
    by_shared_id_.try_emplace({lock.kind, lock.shared_id}, lock.id);
    SharedRow& row = shared_rows_[lock.id];
    row.ids.insert(lock.shared_id);
    row.most_instances = std::max(row.most_instances, lock.instances);
  }
}

void Merger::add_run(const Run& part) {
  if (spans_.empty()) {
    sum_.program = part.program;
    sum_.pid = part.pid;
    sum_.ending = part.ending;
    sum_.wrappers = part.wrappers;
    sum_.processes = 0;
  }
  const bool has_clocks = part.clocks && (spans_.empty() || sum_.clocks);
  mutrace::add<Run>(sum_, part);
  if (!has_clocks) sum_.clocks.reset();
  if (has_clocks) {
    sum_.clocks->knows_idle_cpus = false;
    sum_.clocks->idle_cpus = {};
    sum_.clocks->idle_cpus_over_time.clear();
  }
  sum_.sampling.state = std::max(sum_.sampling.state, part.sampling.state);
  sum_.sampling.timer_refusal = std::max(sum_.sampling.timer_refusal, part.sampling.timer_refusal);
  add_wall(sum_.wall, part.wall);
  for (const std::string& note : part.narrowed_to) {
    if (std::ranges::count(sum_.narrowed_to, note) == 0) sum_.narrowed_to.push_back(note);
  }
  for (const Module& module : part.modules) {
    const auto is_same = [&](const Module& known) {
      return known.path == module.path && known.build_id == module.build_id &&
             (!module.perf_map ||
              (known.perf_map && known.perf_map->state == module.perf_map->state));
    };
    if (std::ranges::none_of(sum_.modules, is_same)) sum_.modules.push_back(module);
  }
  // What was left out is taken to come first, as a warm-up or the time before a window does.
  const Nanoseconds born = std::chrono::duration<std::uint64_t, std::milli>(part.started_ms);
  spans_.push_back({born + part.left_out, part.runtime, part.step, {}});
  // The processes have seen the same idle CPUs, and each by its own steps.
  if (Span& longest = spans_[knows_idle_cpus_];
      part.clocks && part.clocks->knows_idle_cpus &&
      (!longest.clocks || longest.length < part.runtime)) {
    longest.clocks.reset();
    spans_[knows_idle_cpus_ = spans_.size() - 1].clocks = part.clocks;
  }
}

void Merger::add(Profile profile) {
  if ((bulk_ += profile.bulk()) >= 0x1p64L)
    throw std::runtime_error(
        "the profiles cannot be merged: their figures are too large to add up");
  Parts part = parts_of(std::move(profile));
  split_paths(part);
  adopt_stacks(part);
  give_ids(part);
  change<LockId>(part, [&](std::size_t id) { return id + sum_.rows.size(); });
  change<ThreadId>(part, [&](std::size_t id) { return id + sum_.threads.size(); });
  for (Event& event : part.events)
    event.track = static_cast<TrackId>(position(event.track) + sum_.tracks.size());
  for_each_member<Pending>(static_cast<Run&>(part), [&](Pending& pending) {
    if (pending.pid == 0 && part.processes == 1) pending.pid = part.pid;
  });
  add_run(part);
  for (Part& row : part.rows) {
    if (!row.over_time.empty())
      spans_.back().series.emplace_back(row.id, std::exchange(row.over_time, {}));
    sum_.rows.push_back(std::move(row));
  }
  // Each time would be slow, and only at the end would take the memory of all the profiles.
  if (sum_.rows.size() > 2 * ids_) gather();
}

void Merger::gather() {
  merge_rows(
      sum_, sum_.rows, [](const Part& row) { return Keys{std::to_string(row.id)}; },
      [&](Part& row) {
        // Each process has first used it somewhere else, and its name must not depend on their
        // order.
        const auto rank = [&](const Part& path) {
          std::vector<std::string> labels;
          for (const FrameId frame : sum_[path.origin]) labels.push_back(label_of(sum_[frame]));
          return std::tuple(path.naming == Lock::Naming::origin, !path.origin_is_init,
                            labels.empty(), labels);
        };
        if (!row.shared_id.empty()) {
          const Part& first = *std::ranges::min_element(row.paths, {}, rank);
          std::tie(row.name, row.naming, row.origin, row.origin_is_init) =
              std::tie(first.name, first.naming, first.origin, first.origin_is_init);
        }
        row.wall = {};
        for (const Part& path : std::exchange(row.paths, {})) add_wall(row.wall, path.wall);
      });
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
  sum_.step = std::max({sum_.step, sum_.runtime / kMostSteps, Nanoseconds(1)});
  std::vector<Row*> by_id(ids_);
  for (Row& row : sum_.rows) by_id[row.id] = &row;
  for (const Span& span : spans_) {
    for (const auto& [id, series] : span.series) add_series(span, series, by_id[id]->over_time);
    constexpr double kAboutAll = 0.8;
    if (!span.clocks || !sum_.clocks || share_of(span.length, sum_.runtime) < kAboutAll) continue;
    sum_.clocks->knows_idle_cpus = true;
    sum_.clocks->idle_cpus = span.clocks->idle_cpus;
    add_series(span, span.clocks->idle_cpus_over_time, sum_.clocks->idle_cpus_over_time);
  }
}

void Merger::add_series(const Span& span, const Series& series, Series& sum) const {
  for (const auto& [step, wait] : series) {
    // An old step is no wider than a new one, so it lies in at most two.
    const Nanoseconds start = span.start + span.step * step;
    const auto first =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(start / sum_.step, kMostSteps));
    const Nanoseconds end = std::min(start + span.step, span.start + span.length);
    const double beyond = share_of(less(end, sum_.step * (first + 1)), less(end, start));
    const Nanoseconds late = std::min(wait, scaled(wait, beyond));
    sum[first] += wait - late;
    if (late > Nanoseconds{}) sum[first + 1] += late;
  }
}

void Merger::settle_shared_rows() {
  // Only the waiting of processes that are not in the sum is still news. It goes by kind, as the
  // two sides may have sorted many objects into rows that do not match.
  std::map<Kind, std::array<Nanoseconds, 3>> by_kind;
  const auto plain_kind = [](const Part& row) {
    return row.kind == Kind::semaphore_lock ? Kind::semaphore : row.kind;
  };
  for (const Part& row : sum_.rows) {
    if (!shared_rows_.contains(row.id)) continue;
    auto& [kept, told, waited] = by_kind[plain_kind(row)];
    kept += total_wait(row.kept_waiting);
    told += row.wait_for_processes();
    waited += row.wait();
  }
  for (Part& row : sum_.rows) {
    const auto shared = shared_rows_.find(row.id);
    if (shared == shared_rows_.end()) continue;
    row.instances =
        std::max<std::uint64_t>(shared->second.ids.size(), shared->second.most_instances);
    if (row.instances < 2) row.members.clear();
    row.addresses.reset();
    const auto [all_kept, told, waited] = by_kind[plain_kind(row)];
    const Nanoseconds kept = total_wait(row.kept_waiting);
    if (all_kept < told + waited / 10 || kept < row.wait_for_processes() + row.wait() / 2)
      row.kept_waiting.clear();
    apportion(row.kept_waiting, &Holder::wait, less(kept, row.wait_for_processes()));
  }
}

/// Each process of a cycle has told of all of it, and a waiter of its holder.
void Merger::drop_second_views() {
  std::set<std::set<std::pair<std::int32_t, std::int32_t>>> cycles;
  std::erase_if(sum_.deadlocks, [&](const Deadlock& deadlock) {
    std::set<std::pair<std::int32_t, std::int32_t>> threads;
    for (const DeadlockStep& step : deadlock) threads.emplace(step.wait.pid, step.wait.tid);
    const bool crosses = !threads.empty() && threads.begin()->first != threads.rbegin()->first;
    return crosses && !cycles.insert(threads).second;
  });
  for (std::vector<Pending>* const list : {&sum_.open_waits, &sum_.open_holds}) {
    std::ranges::stable_sort(*list, std::greater{}, &Pending::is_abandoned);
    std::set<std::tuple<std::int32_t, LockId, std::uint64_t>> seen;
    std::erase_if(*list, [&](const Pending& pending) {
      const Row& row = sum_[pending.lock];
      return !row.shared_id.empty() &&
             !seen.emplace(pending.tid, pending.lock, row.instances > 1 ? pending.address : 0)
                  .second;
    });
  }
}

Parts Merger::finish() && {
  gather();
  lay_out_in_time();
  settle_shared_rows();
  drop_second_views();
  if (sum_.processes == 1)
    for_each_member<Pending>(static_cast<Run&>(sum_), [&](Pending& pending) {
      if (pending.pid == sum_.pid) pending.pid = 0;
    });
  sum_.wall.cap(sum_.runtime);
  for (Row& row : sum_.rows) row.wall.cap(sum_.wall);
  std::ranges::stable_sort(sum_.events, {}, &Event::start);
  return std::move(sum_);
}

}  // namespace mutrace
