
#include <sys/syscall.h>

#include <algorithm>
#include <map>

#include "report/model/adding.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

/// The looks' own estimate of the waiting is a little off. Where it is far too low, they missed it.
Nanoseconds explained_by(const std::vector<Sample>& looks, const Part& lock) {
  constexpr double kMostError = 1.3;
  // Where each waiter sleeps at an address of its own, a waker accounts for only one of them.
  const double unseen =
      lock.is_recorded_sleep() ? std::max(1.0, share_of(lock.wait(), lock.wall)) : 1;
  return std::min(lock.wait().length(), scaled(total_wait(looks), kMostError * unseen));
}

/// Entries that agree in `key_of` each frame become the heaviest of them. The first `spared` only
/// take in others.
void merge_alike(std::vector<Sample>& entries, std::size_t spared, auto key_of) {
  std::map<std::tuple<Activity, std::string, bool, bool, std::vector<std::uint32_t>>, std::size_t>
      first;
  std::vector<Sample> merged;
  for (Sample& entry : entries) {
    std::vector<std::uint32_t> keys;
    for (const FrameId frame : entry.frames) keys.push_back(key_of(frame, keys.empty()));
    const auto [known, is_new] = first.try_emplace(
        {entry.activity, entry.detail, entry.unplaced, entry.in_or_after, std::move(keys)},
        merged.size());
    if (is_new || merged.size() < spared) {
      merged.push_back(std::move(entry));
    } else {
      merged[known->second].wait += entry.wait;
    }
  }
  entries = std::move(merged);
  std::ranges::stable_sort(entries, std::greater{}, &Sample::wait);
}

/// Samples fall on thousands of instructions. They are gathered by line; then the light ones by
/// function, and then under their callers.
void condense(const Code& code, std::vector<Sample>& entries, std::size_t most) {
  std::map<std::tuple<std::string, std::string, std::uint64_t>, std::uint32_t> numbers;
  std::map<std::pair<FrameId, bool>, std::uint32_t> known;
  const auto key = [&](FrameId id, bool is_exact) {
    const auto [found, is_new] = known.try_emplace({id, is_exact});
    const Frame& frame = code[id];
    if (is_new) {
      const std::uint64_t place = !is_exact && !frame.function.empty() ? 0
                                  : frame.line != 0                    ? frame.line
                                                                       : frame.offset;
      found->second =
          numbers.try_emplace({frame.function, frame.module + frame.file, place}, numbers.size())
              .first->second;
    }
    return found->second;
  };
  std::ranges::stable_sort(entries, std::greater{}, &Sample::wait);
  merge_alike(entries, 0,
              [&](FrameId id, bool is_leaf) { return key(id, !is_leaf || code[id].line != 0); });
  for (bool has_cut = true; has_cut && entries.size() > most;) {
    merge_alike(entries, most / 2, [&](FrameId id, bool) { return key(id, false); });
    has_cut = false;
    for (std::size_t i = most; i < entries.size(); ++i) {
      Stack& frames = entries[i].frames;
      if (frames.size() < 2) continue;
      frames.erase(frames.begin());
      has_cut = true;
    }
  }
}

/// With at most about `most` entries, unless the samples are fewer than `fewest`.
void weigh(Code& code, Part& lock, const std::map<GroupId, const Part*>& rows, std::size_t most,
           std::uint64_t fewest) {
  const auto row_of = [&](GroupId id) { return rows.contains(id) ? rows.at(id) : nullptr; };
  std::vector<Sample> samples = std::move(lock.samples);
  std::erase_if(samples, [&](const Sample& sample) {
    return lock.is_recorded_sleep() && row_of(sample.waits_for) == &lock;
  });
  apportion(samples, &Sample::wait, explained_by(samples, lock));
  std::erase_if(samples, [](const Sample& each) { return each.activity == Activity::unsampled; });
  for (const Sample& sample : samples) lock.inside_samples += sample.count;
  if (lock.inside_samples < fewest) return;
  std::erase_if(samples, [](const Sample& each) { return each.wait == Nanoseconds{}; });
  for (Sample& sample : samples) {
    if (sample.activity != Activity::lock) continue;
    const Part* const other = row_of(sample.waits_for);
    const bool is_lock = other != nullptr && other->is_lock();
    sample.activity = is_lock ? Activity::lock : Activity::system_call;
    sample.detail = is_lock ? other->name : "futex";
  }
  condense(code, samples, most);
  for (Sample& sample : samples) {
    sample.stack = code.add(std::move(sample.frames));
    lock.inside.push_back(sample);
  }
}

}  // namespace

void weigh_samples(Parts& parts) {
  const auto has_holders = [](const Part& row) {
    return (row.is_lock() || row.is_unclear) && row.wait() > Nanoseconds{};
  };
  // A lock that is made of sleep has the groups of its sleeper.
  std::map<GroupId, const Part*> rows;
  for (const Part& row : parts.rows) {
    for (const GroupId group : row.groups) {
      if (has_holders(row) && (row.is_lock() || !rows.contains(group))) rows[group] = &row;
    }
  }
  const Nanoseconds total = waiting_in(parts.rows);
  for (Part& row : parts.rows) {
    if (!has_holders(row) || row.samples.empty()) continue;
    const auto most_for = [&](const Part& part) {
      return static_cast<std::size_t>(20 + 300 * share_of(part.wait(), total));
    };
    weigh(parts, row, rows, most_for(row), kFewestSamples);
    // However few a path has, those of several may be enough.
    for (Part& path : row.paths) weigh(parts, path, rows, most_for(path), 1);
  }
}

void condense_inside(const Code& code, Lock& lock) {
  std::vector<Sample> entries;
  for (const Inside& inside : lock.inside) entries.push_back({inside, code[inside.stack]});
  condense(code, entries, SIZE_MAX);
  lock.inside.assign(entries.begin(), entries.end());
}

}  // namespace mutrace
