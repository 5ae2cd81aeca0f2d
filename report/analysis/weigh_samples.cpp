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

std::uint64_t count_of(const std::vector<Sample>& samples) {
  std::uint64_t count = 0;
  for (const Sample& sample : samples) count += sample.count;
  return count;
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
  std::map<std::tuple<Activity, std::string, bool, bool, std::vector<std::uint32_t>>, std::size_t>
      first;
  std::vector<Entry> merged;
  for (Entry& entry : entries) {
    std::vector<std::uint32_t> keys;
    for (const FrameId frame : entry.frames) keys.push_back(key_of(frame, keys.empty()));
    const auto [known, is_new] =
        first.try_emplace({entry.inside.activity, entry.inside.detail, entry.inside.unplaced,
                           entry.inside.in_or_after, std::move(keys)},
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

std::vector<Sample> samples_of(const Snapshot::Group& group, const Lock& row) {
  Nanoseconds blamed{};
  Nanoseconds behind_holds{};
  for (const auto& [stacks, blame] : group.blame) {
    blamed += blame.total;
    if (stacks.second != StackId::unknown) behind_holds += blame.total;
  }
  for (const auto& [stack, wait] : group.open_blame) blamed += wait;
  std::array<std::vector<Sample>, 3> parts;
  auto& [handovers, early, later] = parts;
  for (const Sample& sample : group.inside) {
    (sample.what.activity == Activity::handover ? handovers
     : (sample.what.call & What::kEarly) != 0   ? early
                                                : later)
        .push_back(sample);
  }
  const Nanoseconds most = scaled(total_wait(group.inside), 1 - share_of(behind_holds, blamed));
  const Nanoseconds excess = less(total_wait(handovers), most);
  constexpr std::uint64_t kFewestEarly = 10;
  if (count_of(early) < kFewestEarly) add(early, std::exchange(later, {}));
  if (is_recorded_sleep(row) || early.empty() || excess == Nanoseconds{}) return group.inside;
  apportion(handovers, &Sample::wait, most);
  apportion(early, &Sample::wait, total_wait(early) + excess);
  std::vector<Sample> samples;
  for (const std::vector<Sample>& part : parts) add(samples, part);
  return samples;
}

void weigh_samples(Profile& profile, Lock& lock, std::vector<Sample> samples,
                   const SampleNames& names, std::size_t most, std::uint64_t fewest) {
  std::erase_if(samples, [&](const Sample& sample) {
    return is_recorded_sleep(lock) && names.lock_of(sample.what.waits_for) == &lock;
  });
  const Nanoseconds explained = explained_by(samples, lock);
  apportion(samples, &Sample::wait, explained);
  std::erase_if(samples,
                [](const Sample& each) { return each.what.activity == Activity::unsampled; });
  lock.inside_samples = count_of(samples);
  if (lock.inside_samples < fewest) return;

  std::vector<Entry> entries;
  for (const Sample& sample : samples) {
    if (sample.wait == Nanoseconds{}) continue;
    const std::uint16_t call = sample.what.call;
    Inside inside{{},          sample.what.activity,          "", (call & What::kUnplaced) != 0,
                  sample.wait, (call & What::kInOrAfter) != 0};
    if (inside.activity == Activity::system_call)
      inside.detail = name_of_call(call & What::kUnknownCall);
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
