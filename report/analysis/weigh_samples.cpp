#include "report/analysis/weigh_samples.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <set>

#include "report/model/adding.hpp"

namespace mutrace {
namespace {

using Sample = Snapshot::Sample;
using What = layout::measure::Inside;

bool is_unplaced(const Sample& sample) { return (sample.what.call & What::kUnplaced) != 0; }
bool is_running(const Sample& sample) { return sample.what.activity == Activity::running; }

std::uint64_t count_of(const std::vector<Sample>& samples) {
  std::uint64_t count = 0;
  for (const Sample& sample : samples) count += sample.count;
  return count;
}

std::vector<Sample> take_if(std::vector<Sample>& samples, auto test) {
  std::vector<Sample> taken;
  std::ranges::copy_if(samples, std::back_inserter(taken), test);
  std::erase_if(samples, test);
  return taken;
}

std::string name_of_call(std::uint16_t number) {
  static constexpr struct {
    long number;
    const char* name;
  } kCalls[]{
  // NOLINT(modernize-avoid-c-arrays)
#include "system_calls.inc"
  };
  for (const auto& call : kCalls) {
    if (call.number == number) return call.name;
  }
  return number == What::kUnknownCall ? "" : fmt::format("system call {}", number);
}

/// The looks say how much of the waiting was behind a running holder, and `places` where it ran.
void place_running(std::vector<Sample>& looks, std::vector<Sample> places) {
  const Nanoseconds whole = total_wait(looks);
  std::vector<Sample> running = take_if(looks, is_running);
  const Nanoseconds total = total_wait(running);
  const Nanoseconds all_places = total_wait(places);
  std::erase_if(places, [](const Sample& place) { return place.stack == StackId::unknown; });
  const Nanoseconds placed =
      std::min(total, scaled(total, share_of(total_wait(places), all_places)));
  // A small share can do with fewer, since its parts cannot be off by many points.
  const double share = share_of(placed, whole);
  if (static_cast<double>(count_of(places)) >= std::max(3.0, kFewestSamples * share * share)) {
    apportion(places, &Sample::wait, placed);
    apportion(running, &Sample::wait, total - placed);
    add(looks, places);
  }
  add(looks, running);
}

bool is_recorded_sleep(const Lock& row) {
  return (row.is_made_of_sleep() || !row.is_lock()) && !row.wait_estimated;
}

/// The looks' own estimate of the waiting is a little off. Where it is far too low, they missed it.
Nanoseconds explained_by(const std::vector<Sample>& looks, const Lock& lock) {
  constexpr double kMostError = 1.3;
  // Where each waiter sleeps at an address of its own, a waker accounts for only one of them.
  const double unseen =
      is_recorded_sleep(lock) ? std::max(1.0, share_of(lock.wait(), lock.wall)) : 1;
  return std::min(lock.wait(), scaled(total_wait(looks), kMostError * unseen));
}

struct Entry {
  Inside inside;
  Stack frames;
};

/// Entries that agree in `key_of` each frame become the heaviest of them. The first `spared` only
/// take in others.
void merge_alike(std::vector<Entry>& entries, std::size_t spared, auto key_of) {
  std::map<std::tuple<Activity, std::string, bool, std::vector<std::uint32_t>>, std::size_t> first;
  std::vector<Entry> merged;
  for (Entry& entry : entries) {
    std::vector<std::uint32_t> keys;
    for (const FrameId frame : entry.frames) keys.push_back(key_of(frame, keys.empty()));
    const auto [known, is_new] = first.try_emplace(
        {entry.inside.activity, entry.inside.detail, entry.inside.unplaced, std::move(keys)},
        merged.size());
    if (is_new || merged.size() < spared) {
      merged.push_back(std::move(entry));
    } else {
      merged[known->second].inside.wait += entry.inside.wait;
    }
  }
  entries = std::move(merged);
  std::ranges::stable_sort(entries, std::greater{}, [](auto& entry) { return entry.inside.wait; });
}

/// Samples fall on thousands of instructions. They are gathered by line; then the light ones by
/// function, and then under their callers.
void condense(const Profile& profile, std::vector<Entry>& entries, std::size_t most) {
  std::map<std::tuple<std::string, std::string, std::uint64_t>, std::uint32_t> numbers;
  std::map<std::pair<FrameId, bool>, std::uint32_t> known;
  const auto key = [&](FrameId id, bool is_exact) {
    const auto [found, is_new] = known.try_emplace({id, is_exact});
    const Frame& frame = profile[id];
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
  std::ranges::stable_sort(entries, std::greater{}, [](auto& entry) { return entry.inside.wait; });
  merge_alike(entries, 0,
              [&](FrameId id, bool is_leaf) { return key(id, !is_leaf || profile[id].line != 0); });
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

}  // namespace

void weigh_samples(Profile& profile, Lock& lock, std::vector<Sample> samples,
                   const SampleNames& names, std::size_t most, std::uint64_t fewest) {
  std::erase_if(samples, [&](const Sample& sample) {
    return is_recorded_sleep(lock) && names.lock_of(sample.what.waits_for) == &lock;
  });
  std::vector<Sample> places = take_if(
      samples, [](const Sample& sample) { return is_running(sample) && !is_unplaced(sample); });
  const Nanoseconds explained = explained_by(samples, lock);
  apportion(samples, &Sample::wait, explained);
  std::erase_if(samples,
                [](const Sample& each) { return each.what.activity == Activity::unsampled; });
  lock.inside_samples = count_of(samples);
  if (lock.inside_samples < fewest) return;
  place_running(samples, std::move(places));

  std::vector<Entry> entries;
  for (const Sample& sample : samples) {
    if (sample.wait == Nanoseconds{}) continue;
    Inside inside{{}, sample.what.activity, "", is_unplaced(sample), sample.wait};
    if (inside.activity == Activity::system_call)
      inside.detail = name_of_call(sample.what.call & ~What::kUnplaced);
    if (inside.activity == Activity::lock) {
      const Lock* const other = names.lock_of(sample.what.waits_for);
      const bool is_lock = other != nullptr && other->is_lock();
      inside.activity = is_lock ? Activity::lock : Activity::system_call;
      inside.detail = is_lock ? other->name : "futex";
    }
    entries.push_back({inside, names.frames_of(sample.stack)});
  }
  condense(profile, entries, most);
  for (auto& [inside, frames] : entries) {
    if (!frames.empty()) {
      inside.stack = static_cast<StackId>(profile.stacks.size());
      profile.stacks.push_back(std::move(frames));
    }
    lock.inside.push_back(std::move(inside));
  }
}

void condense_inside(Profile& profile, Lock& lock) {
  std::vector<Entry> entries;
  for (const Inside& inside : std::exchange(lock.inside, {}))
    entries.push_back({inside, profile[inside.stack]});
  condense(profile, entries, SIZE_MAX);
  for (const Entry& entry : entries) lock.inside.push_back(entry.inside);
}

}  // namespace mutrace
