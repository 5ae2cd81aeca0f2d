// Trace Event JSON, for Perfetto and speedscope.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/exports/exports.hpp"
#include "report/names/function_names.hpp"
#include "report/rows/timeline.hpp"
#include "report/saved/json.hpp"

namespace mutrace {
namespace {

Json microseconds(Nanoseconds time) {
  return Json::raw(fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000));
}

/// The events of one track must nest, but holds need not. One that would cross another goes on a
/// further lane of its thread. Waits never overlap, and stay on the first.
std::vector<std::uint32_t> lanes_of(const Report& profile) {
  const std::vector<Event>& events = profile.events;
  std::vector<std::vector<std::size_t>> by_track(profile.tracks.size());
  for (std::size_t i = 0; i < events.size(); ++i) by_track[position(events[i].track)].push_back(i);
  std::vector<std::uint32_t> lanes(events.size());
  for (std::vector<std::size_t>& track : by_track) {
    std::ranges::stable_sort(track, {}, [&](std::size_t i) {
      return std::pair(events[i].start, ~events[i].length.count());
    });
    std::map<Nanoseconds, Nanoseconds> waits;
    for (const std::size_t i : track) {
      if (events[i].kind == Event::Kind::wait) waits.emplace(events[i].end(), events[i].start);
    }
    // For each lane, the ends of the events that are open, innermost last.
    std::vector<std::vector<Nanoseconds>> open(1);
    for (const std::size_t i : track) {
      const Nanoseconds end = events[i].end();
      const auto next_wait = waits.upper_bound(end);
      std::uint32_t& lane = lanes[i];
      lane =
          next_wait != waits.end() && next_wait->second < end && events[i].kind == Event::Kind::hold
              ? 1
              : 0;
      constexpr std::uint32_t kMostLanes = 200;
      for (;; ++lane) {
        if (lane >= open.size()) open.resize(lane + 1);
        while (!open[lane].empty() && open[lane].back() <= events[i].start) open[lane].pop_back();
        if (open[lane].empty() || end <= open[lane].back() || lane == kMostLanes) break;
      }
      open[lane].push_back(end);
    }
  }
  return lanes;
}

class TraceWriter {
 public:
  explicit TraceWriter(const Report& profile) : profile_(profile), lanes_(lanes_of(profile)) {}

  std::string write() && {
    const Timeline timeline = profile_.timeline.value_or(Timeline{});
    trace_.add({{"otherData", JsonObject{{"pid", profile_.pid},
                                         {"run", printable(Wording(profile_).headline())},
                                         {"clock", "CLOCK_MONOTONIC"},
                                         {"shortest_wait_ns", timeline.shortest},
                                         {"overwritten", timeline.overwritten},
                                         {"lost", timeline.lost},
                                         {"note", timeline_note(timeline)}}},
                {"displayTimeUnit", "ns"}});
    trace_.begin_lines("traceEvents");
    name({profile_.pid, profile_.pid}, "process_name", profile_.program);
    if (timeline.overwritten > 0) {
      add("i", counted(timeline.overwritten, "event") + " overwritten before this",
          {profile_.pid, profile_.pid}, {{"s", "g"}, {"ts", microseconds(timeline.complete_from)}});
    }
    const auto causes = causes_of_waits(profile_);
    const auto releases = releases_of_waits(profile_);
    for (std::size_t i = 0; i < profile_.events.size(); ++i) {
      add_event(i, causes[i]);
      if (const auto release = releases[i]) add_arrow(*release, i);
      if (const auto cause = causes[i];
          cause && profile_.events[i].open && profile_.events[*cause].open)
        add_arrow(*cause, i);
    }
    return std::move(trace_).file();
  }

 private:
  /// A process and a thread.
  using Ids = std::pair<std::int32_t, std::int64_t>;

  void add(std::string_view phase, std::string_view name, Ids ids, JsonObject json) {
    trace_.add_line(
        json.add({{"ph", phase}, {"name", name}, {"pid", ids.first}, {"tid", ids.second}}));
  }

  void name(Ids ids, std::string_view what, const std::string& text) {
    if (named_.emplace(ids, what).second)
      add("M", what, ids, {{"args", JsonObject{{"name", printable(text)}}}});
  }

  /// Where an event is drawn. A further lane gets an id that no thread can have.
  Ids track_of(std::size_t index) {
    constexpr std::int64_t kBeyondThreadIds = 10'000'000;
    const Track& track = profile_[profile_.events[index].track];
    const Ids ids{track.pid, track.tid + lanes_[index] * kBeyondThreadIds};
    const std::string own = track.name.empty() ? fmt::format("thread {}", track.tid) : track.name;
    name({track.pid, track.pid}, "process_name", profile_.program);
    name(ids, "thread_name",
         lanes_[index] == 0 ? own : fmt::format("{} (overlapping holds of {})", own, track.tid));
    return ids;
  }

  const Json& stack_of(const Event& event) {
    const auto [known, is_new] = stacks_.try_emplace({event.stack, event.released_at});
    if (is_new) {
      constexpr std::size_t kMostFrames = 6;
      const Stack frames = frames_of(profile_, event);
      std::string text;
      for (std::size_t i = 0; i < std::min(frames.size(), kMostFrames); ++i)
        text += (i > 0 ? " < " : "") + label_of(profile_[frames[i]]);
      known->second = printable(text);
    }
    return known->second;
  }

  void add_event(std::size_t index, std::optional<std::size_t> cause) {
    const Event& event = profile_.events[index];
    JsonObject arguments{{"address", fmt::format("{:#x}", event.address)},
                         {"stack", stack_of(event)}};
    if (cause) arguments.add("holder", profile_[profile_.events[*cause].track].tid);
    for (const auto& [key, is_set] : {std::pair{"shared", event.shared},
                                      {"start_unknown", event.start_unknown},
                                      {"timed_out", event.timed_out},
                                      {"open", event.open}}) {
      if (is_set) arguments.add(key, true);
    }
    add("X",
        fmt::format("{}: {}{}", word_for(event.kind), printable(profile_[event.lock].name),
                    event_remark(event)),
        track_of(index),
        {{"cat", event.kind},
         {"ts", microseconds(event.start)},
         {"dur", microseconds(event.length)},
         {"args", arguments}});
  }

  /// Perfetto ties an arrow's end to the event that began last on its track, and turns the arrow
  /// round if its source began after its target. So each end gets an instant event of its own.
  void add_arrow(std::size_t hold, std::size_t wait) {
    const bool is_open = profile_.events[wait].open;
    const Nanoseconds woken = profile_.events[wait].end() - Nanoseconds(1);
    const Nanoseconds released = std::min(profile_.events[hold].end() - Nanoseconds(1), woken);
    for (const auto& [index, time, mark] :
         {std::tuple{hold, released, is_open ? "still holds " : "releases "},
          {wait, woken, is_open ? "still wants " : "gets "}}) {
      const Ids ids = track_of(index);
      if (marked_.insert(index).second) {
        add("i", mark + printable(profile_[profile_.events[index].lock].name), ids,
            {{"s", "t"}, {"cat", "mark"}, {"ts", microseconds(time)}});
      }
      JsonObject end{{"cat", "blame"}, {"id", wait + 1}, {"ts", microseconds(time)}};
      if (index == wait) end.add("bp", "e");
      add(index == hold ? "s" : "f", "made it wait", ids, end);
    }
  }

  const Report& profile_;
  std::vector<std::uint32_t> lanes_;
  std::set<std::pair<Ids, std::string_view>> named_;
  std::map<std::pair<StackId, StackId>, Json> stacks_;
  std::set<std::size_t> marked_;
  JsonObject trace_;
};

}  // namespace

std::string render_timeline(const Report& profile, const RenderOptions& /*options*/) {
  return TraceWriter(profile).write();
}

}  // namespace mutrace
