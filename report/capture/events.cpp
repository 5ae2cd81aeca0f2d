// The timeline: the threads' rings of events, and what has not reached them yet.

#include <algorithm>
#include <set>

#include "report/capture/translation.hpp"

namespace mutrace {
namespace {

using Logged = layout::Ring::Event;

/// A hold that is open is shown only if a thread waits for it.
std::vector<Logged> all_events(const Translation& to, Nanoseconds shortest) {
  std::vector<Logged> events = to.reading.events;
  std::set<std::uint64_t> awaited;
  const auto add = [&](const Logged& open) {
    if (to.time(open.end - open.start) >= shortest) events.push_back(open);
  };
  std::ranges::for_each(to.reading.unlogged_events, add);
  for (const Reading::Open& wait : to.reading.open_waits) {
    if (wait.role == layout::Wait::Role::nested) continue;
    awaited.insert(wait.event.address);
    add(wait.event);
  }
  for (const Reading::Open& hold : to.reading.open_holds) {
    if (awaited.contains(hold.event.address)) add(hold.event);
  }
  for (const auto* const sampled : {&to.reading.sampled_waits, &to.reading.sampled_holds}) {
    for (const Reading::Open& open : *sampled) {
      if (!open.event.has(Logged::kAbandoned)) add(open.event);
    }
  }
  // A wait that was logged while we read is there twice, and its finished form comes first.
  const auto identity = [](const Logged& event) {
    return std::tuple(event.start, event.serial, event.address, event.group,
                      event.has(Logged::kHold));
  };
  std::ranges::sort(events, {},
                    [&](const Logged& event) { return std::pair(identity(event), event.traits); });
  const auto is_same = [&](const auto& a, const auto& b) { return identity(a) == identity(b); };
  events.erase(std::unique(events.begin(), events.end(), is_same), events.end());
  return events;
}

}  // namespace

void add_timeline(Translation& to, ClockReading now) {
  const layout::Header& header = to.reading.header;
  if (header.timeline.is_kept == 0) return;
  // Counted back from now, since the latest events matter most and the two clocks can drift.
  const auto monotonic = [&](Ticks time) -> std::optional<Nanoseconds> {
    const Ticks real = header.window.real_time_of(time);
    if (!real) return std::nullopt;
    return less(Nanoseconds(now.monotonic_ns), to.time(now.ticks - real));
  };
  Snapshot& run = to.snapshot;
  Timeline& timeline = run.timeline.emplace(
      Timeline{Nanoseconds(header.timeline.shortest_ns), 0, header.timeline.lost.load()});
  for (const auto& [events, until] : to.reading.overwritten) {
    timeline.overwritten += events;
    timeline.complete_from =
        std::max(timeline.complete_from, monotonic(until).value_or(Nanoseconds{}));
  }

  std::map<std::uint32_t, TrackId> tracks;
  for (const Logged& event : all_events(to, timeline.shortest)) {
    // One tick less, so that what ends in a pause ends at its beginning.
    const auto start = monotonic(event.start);
    const auto end = monotonic(event.end - Ticks{1});
    if (!start || !end) {
      ++timeline.overwritten;
      continue;
    }
    const auto [track, is_new] =
        tracks.try_emplace(event.serial, static_cast<TrackId>(run.tracks.size()));
    if (is_new) run.tracks.push_back({run.pid, event.tid, to.reading.name_of(event.serial)});
    run.events.push_back(
        {.kind = event.has(Logged::kHold) ? Event::Kind::hold : Event::Kind::wait,
         .track = track->second,
         .lock = to.locks.at(event.group),
         .address = event.address,
         .start = *start,
         .length = less(*end, *start),
         .stack = to.stack(event.stack),
         .released_at = to.stack(event.released_at),
         .shared = event.has(Logged::kShared),
         .start_unknown = event.has(Logged::kHold) && event.has(Logged::kStartUnknown),
         .timed_out = event.has(Logged::kTimedOut),
         .open = event.has(Logged::kOpen)});
  }
}

}  // namespace mutrace
