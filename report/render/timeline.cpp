// Trace Event JSON, for Perfetto and speedscope.

#include "report/analysis/timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "report/analysis/function_names.hpp"
#include "report/render/formats.hpp"
#include "report/render/wording.hpp"

namespace mutrace {
namespace {

std::string quoted_text(std::string_view text) {
  return nlohmann::json(printable(text)).dump(-1, ' ', true);
}

std::string microseconds(Nanoseconds time) {
  return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

/// The events of one track must nest, but holds need not. One that would cross another goes on a
/// further lane of its thread. Waits never overlap, and stay on the first.
std::vector<std::uint32_t> lanes_of(const Profile& profile) {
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
  explicit TraceWriter(const Profile& profile)
      : profile_(profile), wording_(profile), lanes_(lanes_of(profile)) {}

  std::string write() && {
    const Timeline timeline = profile_.timeline.value_or(Timeline{});
    text_ = fmt::format(
        R"({{"otherData":{{"pid":{},"run":{},"clock":"CLOCK_MONOTONIC","shortest_wait_ns":{},"overwritten":{},"lost":{},"note":{}}},"displayTimeUnit":"ns","traceEvents":[)",
        profile_.pid, quoted_text(wording_.headline()), timeline.shortest.count(),
        timeline.overwritten, timeline.lost, quoted_text(timeline_note(timeline)));
    name_process(profile_.pid);
    if (timeline.overwritten > 0) {
      add(fmt::format(
          R"("ph":"i","s":"g","name":"{} overwritten before this","pid":{},"tid":{},"ts":{})",
          counted(timeline.overwritten, "event"), profile_.pid, profile_.pid,
          microseconds(timeline.complete_from)));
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
    return std::move(text_ += "\n]}\n");
  }

 private:
  void add(std::string_view fields) {
    text_.append(std::exchange(separator_, ",\n{")).append(fields).push_back('}');
  }

  void name_process(std::int32_t pid) {
    if (!named_.emplace(pid, -1).second) return;
    add(fmt::format(R"("ph":"M","name":"process_name","pid":{},"tid":{},"args":{{"name":{}}})", pid,
                    pid, quoted_text(profile_.program)));
  }

  /// Where an event is drawn. A further lane gets an id that no thread can have.
  std::string track_of(std::size_t index) {
    constexpr std::int64_t kBeyondThreadIds = 10'000'000;
    const Track& track = profile_[profile_.events[index].track];
    const std::int64_t tid = track.tid + lanes_[index] * kBeyondThreadIds;
    std::string ids = fmt::format(R"("pid":{},"tid":{})", track.pid, tid);
    name_process(track.pid);
    if (named_.emplace(track.pid, tid).second) {
      const std::string name =
          track.name.empty() ? fmt::format("thread {}", track.tid) : track.name;
      add(fmt::format(R"("ph":"M","name":"thread_name",{},"args":{{"name":{}}})", ids,
                      quoted_text(lanes_[index] == 0 ? name
                                                     : fmt::format("{} (overlapping holds of {})",
                                                                   name, track.tid))));
    }
    return ids;
  }

  /// Without its quotes.
  std::string_view name_of(LockId lock) {
    const auto [known, is_new] = names_.try_emplace(lock);
    if (is_new) known->second = quoted_text(profile_[lock].name);
    return std::string_view(known->second).substr(1, known->second.size() - 2);
  }

  const std::string& stack_of(const Event& event) {
    const auto [known, is_new] = stacks_.try_emplace({event.stack, event.released_at});
    if (is_new) {
      constexpr std::size_t kMostFrames = 6;
      const Stack frames = frames_of(event, wording_.wrappers());
      std::string text;
      for (std::size_t i = 0; i < std::min(frames.size(), kMostFrames); ++i)
        text += (i > 0 ? " < " : "") + label_of(profile_[frames[i]]);
      known->second = quoted_text(text);
    }
    return known->second;
  }

  void add_event(std::size_t index, std::optional<std::size_t> cause) {
    const Event& event = profile_.events[index];
    const char* const kind = event.kind == Event::Kind::wait ? "wait" : "hold";
    std::string arguments =
        fmt::format(R"("address":"{:#x}","stack":{})", event.address, stack_of(event));
    if (cause)
      arguments += fmt::format(R"(,"holder":{})", profile_[profile_.events[*cause].track].tid);
    for (const auto& [key, is_set] : {std::pair{"shared", event.shared},
                                      {"start_unknown", event.start_unknown},
                                      {"timed_out", event.timed_out},
                                      {"open", event.open}}) {
      if (is_set) arguments += fmt::format(R"(,"{}":true)", key);
    }
    const std::string track = track_of(index);
    add(fmt::format(R"("ph":"X","cat":"{}","name":"{}: {}{}",{},"ts":{},"dur":{},"args":{{{}}})",
                    kind, kind, name_of(event.lock), event_remark(event), track,
                    microseconds(event.start), microseconds(event.length), arguments));
  }

  /// Perfetto ties an arrow's end to the event that began last on its track, and turns the arrow
  /// round if its source began after its target. So each end gets an instant event of its own.
  void add_arrow(std::size_t hold, std::size_t wait) {
    const bool is_open = profile_.events[wait].open;
    const Nanoseconds woken = profile_.events[wait].end() - Nanoseconds(1);
    const Nanoseconds released = std::min(profile_.events[hold].end() - Nanoseconds(1), woken);
    for (const auto& [phase, index, time, mark] :
         {std::tuple{R"("s")", hold, released, is_open ? "still holds" : "releases"},
          {R"("f","bp":"e")", wait, woken, is_open ? "still wants" : "gets"}}) {
      const std::string place = fmt::format(R"({},"ts":{})", track_of(index), microseconds(time));
      if (marked_.insert(index).second) {
        add(fmt::format(R"("ph":"i","s":"t","cat":"mark","name":"{} {}",{})", mark,
                        name_of(profile_.events[index].lock), place));
      }
      add(fmt::format(R"("ph":{},"cat":"blame","name":"made it wait","id":{},{})", phase, wait + 1,
                      place));
    }
  }

  const Profile& profile_;
  Wording wording_;
  std::vector<std::uint32_t> lanes_;
  std::set<std::pair<std::int32_t, std::int64_t>> named_;
  std::map<std::pair<StackId, StackId>, std::string> stacks_;
  std::map<LockId, std::string> names_;
  std::set<std::size_t> marked_;
  std::string text_;
  std::string_view separator_ = "\n{";
};

}  // namespace

std::string render_timeline(const Profile& profile, const RenderOptions& /*options*/) {
  return TraceWriter(profile).write();
}

}  // namespace mutrace
