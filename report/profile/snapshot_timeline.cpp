// The threads' rings of events, and what has not reached them yet.

#include <algorithm>
#include <set>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

using layout::Ring;

bool has(const Ring::Event& event, Ring::Event::Trait trait) { return (event.traits & trait) != 0; }

}  // namespace

void SnapshotReader::read_ring(Ref<Ring> ref) {
  const auto ring = arena_.read(ref);
  std::optional<Timeline>& timeline = snapshot_.profile.timeline;
  if (!ring || !arena_.check(ring->slots > 1) || !timeline) return;
  const std::uint64_t end = ring->written.load();
  const auto slots =
      arena_.read_array<Ring::Event>(ref.offset() + sizeof *ring, std::min(ring->slots, end));
  // The thread may have gone on while we copied.
  const std::uint64_t first =
      std::min(end, less(arena_.read(ref).value_or(*ring).written.load(), ring->slots - 1));
  if (slots.empty() || !arena_.check(end - first <= slots.size())) return;
  for (std::uint64_t i = first; i < end; ++i) events_.push_back(slots[i % ring->slots]);
  if (first == 0) return;
  const Ticks oldest = first < end ? slots[first % ring->slots].end : moment_.end;
  if (oldest <= earlier_.at) return;
  timeline->overwritten += first;
  timeline->complete_from =
      std::max(timeline->complete_from, monotonic_time_of(oldest).value_or(Nanoseconds{}));
}

void SnapshotReader::note_unfinished_event(const layout::Thread& thread, Ring::Event event,
                                           layout::Mode mode) {
  const std::optional<Timeline>& timeline = snapshot_.profile.timeline;
  if (!timeline || nanoseconds(event.end - event.start) < timeline->shortest) return;
  if (mode == layout::Mode::shared) event.traits |= Ring::Event::kShared;
  event.serial = static_cast<std::uint32_t>(thread.life.serial);
  event.tid = thread.life.tid;
  events_.push_back(event);
}

/// Counted back from now, since the latest events matter most and the two clocks can drift.
std::optional<Nanoseconds> SnapshotReader::monotonic_time_of(Ticks time) const {
  const Ticks real = header_.window.real_time_of(time);
  if (!real) return std::nullopt;
  return less(Nanoseconds(moment_.clock.monotonic_ns), nanoseconds(moment_.clock.ticks - real));
}

void SnapshotReader::finish_timeline() {
  Profile& profile = snapshot_.profile;
  if (!profile.timeline) return;
  std::set<std::uint64_t> awaited;
  for (const Pending& wait : profile.open_waits) awaited.insert(wait.address);
  // A wait that was logged while we read is there twice, and its finished form comes first.
  const auto identity = [](const Ring::Event& event) {
    return std::tuple(event.start, event.serial, event.address, has(event, Ring::Event::kHold));
  };
  std::ranges::sort(events_, {}, [&](const Ring::Event& event) {
    return std::pair(identity(event), event.traits);
  });
  const auto is_same = [&](const auto& a, const auto& b) { return identity(a) == identity(b); };
  events_.erase(std::unique(events_.begin(), events_.end(), is_same), events_.end());

  std::map<std::uint32_t, TrackId> tracks;
  for (const Ring::Event& event : events_) {
    const bool is_hold = has(event, Ring::Event::kHold);
    if (event.end <= earlier_.at ||
        (is_hold && has(event, Ring::Event::kOpen) && !awaited.contains(event.address)))
      continue;
    const Tally* const target = tally(event.group);
    // One tick less, so that what ends in a pause ends at its beginning.
    const auto start = monotonic_time_of(event.start);
    const auto end = monotonic_time_of(event.end - Ticks{1});
    if (!start || !end) ++profile.timeline->overwritten;
    if (target == nullptr || !start || !end) continue;
    const auto [track, is_new] =
        tracks.try_emplace(event.serial, static_cast<TrackId>(profile.tracks.size()));
    if (is_new) profile.tracks.push_back({profile.pid, event.tid, threads_[event.serial].name});
    profile.events.push_back({.kind = is_hold ? Event::Kind::hold : Event::Kind::wait,
                              .track = track->second,
                              .lock = target->id,
                              .address = event.address,
                              .start = *start,
                              .length = less(*end, *start),
                              .stack = stack(event.stack),
                              .released_at = stack(event.released_at),
                              .shared = has(event, Ring::Event::kShared),
                              .start_unknown = has(event, Ring::Event::kStartUnknown),
                              .timed_out = has(event, Ring::Event::kTimedOut),
                              .open = has(event, Ring::Event::kOpen)});
  }
}

}  // namespace mutrace
