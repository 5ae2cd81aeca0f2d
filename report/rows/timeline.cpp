#include "report/rows/timeline.hpp"

#include <algorithm>
#include <map>

namespace mutrace {
namespace {

/// Positions in the profile's events, for one lock of one process.
struct History {
  /// By start.
  std::vector<std::size_t> waits;
  /// By end.
  std::vector<std::size_t> holds;
};

auto histories_in(const Run& run) {
  const std::vector<Event>& events = run.events;
  std::map<std::pair<std::int32_t, std::uint64_t>, History> histories;
  for (std::size_t i = 0; i < events.size(); ++i) {
    History& history = histories[{run[events[i].track].pid, events[i].address}];
    (events[i].kind == Event::Kind::wait ? history.waits : history.holds).push_back(i);
  }
  for (auto& [lock, history] : histories) {
    std::ranges::stable_sort(history.waits, {}, [&](std::size_t i) { return events[i].start; });
    std::ranges::stable_sort(history.holds, {}, [&](std::size_t i) { return events[i].end(); });
  }
  return histories;
}

}  // namespace

void settle_hold_starts(Run& run) {
  std::vector<Event>& events = run.events;
  for (const auto& [lock, history] : histories_in(run)) {
    auto first = history.waits.begin();
    Nanoseconds any_ended{};
    Nanoseconds exclusive_ended{};
    for (const std::size_t index : history.holds) {
      Event& hold = events[index];
      const Nanoseconds end = hold.end();
      // A wait that ended before this hold did is no waiter of any later hold either.
      while (first != history.waits.end() && events[*first].end() < end &&
             !(events[*first].timed_out && events[*first].end() > any_ended))
        ++first;
      if (hold.start_unknown) {
        const bool has_waiter = first != history.waits.end() && events[*first].start < end;
        hold.start = std::clamp(has_waiter ? events[*first].start : hold.start,
                                hold.shared ? exclusive_ended : any_ended, end);
        hold.length = end - hold.start;
      }
      any_ended = end;
      if (!hold.shared) exclusive_ended = end;
    }
  }
  std::ranges::stable_sort(events, {}, &Event::start);
}

std::vector<std::optional<std::size_t>> causes_of_waits(const Run& run) {
  const std::vector<Event>& events = run.events;
  std::vector<std::optional<std::size_t>> causes(events.size());
  for (const auto& [lock, history] : histories_in(run)) {
    for (const std::size_t index : history.waits) {
      const Event& wait = events[index];
      // With a thousand waiters each wait sees a thousand holds, and its first few have to do.
      constexpr std::ptrdiff_t kMostCandidates = 256;
      auto hold = std::ranges::upper_bound(history.holds, wait.start, {},
                                           [&](std::size_t i) { return events[i].end(); });
      Nanoseconds longest{};
      for (const auto last = hold + std::min(kMostCandidates, history.holds.end() - hold);
           hold != last; ++hold) {
        const Event& candidate = events[*hold];
        const Nanoseconds overlap =
            less(std::min(candidate.end(), wait.end()), std::max(candidate.start, wait.start));
        if (overlap <= longest || candidate.track == wait.track) continue;
        longest = overlap;
        causes[index] = *hold;
      }
    }
  }
  return causes;
}

std::vector<std::optional<std::size_t>> releases_of_waits(const Run& run) {
  const std::vector<Event>& events = run.events;
  std::vector<std::optional<std::size_t>> releases(events.size());
  for (const auto& [lock, history] : histories_in(run)) {
    for (const std::size_t index : history.waits) {
      const Event& wait = events[index];
      if (wait.open || wait.timed_out) continue;
      auto hold = std::ranges::upper_bound(history.holds, wait.end(), {},
                                           [&](std::size_t i) { return events[i].end(); });
      while (hold != history.holds.begin() && events[*--hold].end() > wait.start) {
        const Event& last = events[*hold];
        if (last.open || last.track == wait.track || (last.shared && wait.shared)) continue;
        releases[index] = *hold;
        break;
      }
    }
  }
  return releases;
}

Stack frames_of(const Code& code, const Event& event) {
  Stack frames = code.telling_frames(event.stack);
  if (frames.empty()) frames = code.telling_frames(event.released_at);
  return frames.empty() ? code.best_frames(event.stack) : frames;
}

void keep_latest_events(Run& run, std::size_t most) {
  std::vector<Event>& events = run.events;
  if (!run.timeline || events.size() <= most) return;
  std::ranges::stable_sort(events, {}, &Event::end);
  const auto first_kept = events.end() - static_cast<std::ptrdiff_t>(most);
  run.timeline->overwritten += events.size() - most;
  run.timeline->complete_from = std::max(run.timeline->complete_from, first_kept[-1].end());
  events.erase(events.begin(), first_kept);
  std::ranges::stable_sort(events, {}, &Event::start);
}

}  // namespace mutrace
