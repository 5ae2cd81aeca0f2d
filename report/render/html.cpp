// One page that needs nothing else. Its script, in html/, draws it from the data written here, and
// html/data.d.ts describes that data.

#include <fmt/format.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <nlohmann/json.hpp>

#include "html_sources.hpp"
#include "report/analysis/deadlocks.hpp"
#include "report/analysis/function_names.hpp"
#include "report/analysis/timeline.hpp"
#include "report/base/gzip.hpp"
#include "report/render/text_report.hpp"

namespace mutrace {
namespace {

using Json = nlohmann::json;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text)
    result += c == '<' || c == '>' || c == '&' ? fmt::format("&#{:d};", c) : std::string(1, c);
  return result;
}

/// A browser's atob() needs no padding.
std::string base64(const std::string& bytes) {
  using namespace boost::archive::iterators;
  using Digits = base64_from_binary<transform_width<std::string::const_iterator, 6, 8>>;
  return {Digits(bytes.begin()), Digits(bytes.end())};
}

Json lines_of(const std::vector<std::string>& lines) {
  Json json = Json::array();
  for (const std::string& line : lines) json.push_back(printable(line));
  return json;
}

Json json_of(const Histogram& histogram) {
  Json json = Json::array();
  for (const auto& [number, bin] : histogram.bins()) json.push_back({bin.count, bin.total.count()});
  return json;
}

Json unless(bool is_unknown, std::uint64_t figure) { return is_unknown ? Json() : Json(figure); }

class PageData {
 public:
  PageData(const Profile& profile, const settings::Values& settings)
      : profile_(profile), settings_(settings), wording_(profile) {}

  Json gather() && {
    Json locks = Json::array();
    const TableRows selection = select_locks(profile_, settings_, Defaults::unlimited);
    for (const LockId id : selection.shown) locks.push_back(lock(id, locks.size()));
    std::vector<std::string> notes = wording_.scope_notes();
    if (const std::size_t hidden = selection.filtered.size() + selection.beyond.size()) {
      notes.push_back(fmt::format("Filters hide {}.", counted(hidden, "row")));
    }
    return {{"headline", printable(wording_.headline())},
            {"started", profile_.started_ms},
            {"warnings", lines_of(loss_notes(profile_.losses))},
            {"notes", lines_of(notes)},
            {"summary", lines_of(wording_.summary())},
            {"trouble", TextReport(profile_, {settings_}).render_trouble()},
            {"queues", TextReport(profile_, {settings_}).render_queues()},
            {"hasDeadlock", !profile_.deadlocks.empty() ||
                                std::ranges::any_of(profile_.open_holds, is_abandoned_for_good)},
            {"runtime", profile_.runtime.count()},
            {"step", profile_.step.count()},
            {"wait", profile_.wait().count()},
            {"locks", std::move(locks)},
            {"findings", std::move(findings_)},
            {"threads", threads()},
            {"sleepers", sleepers()},
            {"timeline", timeline(selection)},
            {"frames", std::move(frames_)}};
  }

 private:
  Json frames(const Stack& stack, std::size_t most = SIZE_MAX) {
    Json json = Json::array();
    for (std::size_t i = 0; i < std::min(stack.size(), most); ++i) {
      const auto [known, is_new] = frame_numbers_.try_emplace(stack[i], frames_.size());
      const Frame& frame = profile_[stack[i]];
      if (is_new)
        frames_.push_back(Json::array({printable(function_text(frame)), printable(place_of(frame)),
                                       printable(frame.source)}));
      json.push_back(known->second);
    }
    return json;
  }

  Json places(const std::vector<Place>& all, std::size_t most = SIZE_MAX,
              std::size_t depth = SIZE_MAX) {
    Json json = Json::array();
    for (std::size_t i = 0; i < std::min(all.size(), most); ++i) {
      json.push_back({frames(all[i].frames, depth), all[i].wait.count(), all[i].mean_hold.count()});
      if (const Inside* const inside = all[i].inside)
        json.back().push_back(printable(activity_text(inside->activity, inside->detail)));
    }
    return json;
  }

  Json doing(const Lock& lock) {
    constexpr double kLeastShare = 0.01;
    Json json = Json::array();
    for (const InsidePart& part : parts_inside(profile_, wording_.wrappers(), lock)) {
      if (share_of(part.wait, lock.wait()) < kLeastShare) break;
      json.push_back({frames(part.frames), part.wait.count(), 0,
                      printable(activity_text(part.activity, part.detail, part.callee))});
    }
    return json;
  }

  Json lock(LockId id, std::size_t row) {
    constexpr std::size_t kMostPlaces = 6;
    constexpr std::size_t kCallers = 4;
    const Lock& lock = profile_[id];
    const Wrappers& wrappers = wording_.wrappers();
    const std::vector<Place> holders = holding_places(profile_, wrappers, lock);
    for (const Finding& finding : wording_.findings_on(id)) {
      findings_.push_back({{"lock", row}, {"text", printable(wording_.sentence(finding))}});
    }
    Json json{
        {"name", printable(wording_.title_of(lock))},
        {"kind", printable(kind_text(lock))},
        {"holdersTitle", holders_title(profile_, lock)},
        {"wait", lock.wait().count()},
        {"waitEstimated", lock.wait_estimated},
        {"wall", lock.wall.count()},
        {"wallEstimated", lock.wall_estimated},
        {"locked", unless(lock.locked_unknown, lock.acquired())},
        {"changed", unless(lock.owner_changes_unknown(), lock.owner_changes)},
        {"contended", unless(lock.wait_estimated, lock.contended())},
        {"longest", unless(lock.wait_estimated, lock.wait_max().count())},
        {"held", unless(lock.hold_unknown, lock.hold().count())},
        {"heldEstimated", lock.hold_estimated},
        {"initialized", lock.origin_is_init},
        {"origin", frames(wrappers.best_frames(lock.origin), lock.locked_unknown ? 0 : kCallers)},
        {"holds", json_of(lock.holds)}};
    if (lock.wait() == Nanoseconds{}) return json;
    Json over_time = Json::array();
    for (const auto& [step, wait] : lock.over_time) over_time.push_back({step, wait.count()});
    Json threads = Json::array();
    for (const auto& [wait, who] : holding_threads_of(lock, profile_.is_attached ? kMostPlaces : 0))
      threads.push_back({Json::array(), wait.count(), 0, printable(who)});
    json["waiting"] = {
        {"holdingThreads", std::move(threads)},
        {"waits", json_of(lock.waits)},
        {"overTime", std::move(over_time)},
        {"heldBy", places(holders, kMostPlaces, kCallers)},
        {"waitedIn", places(waiting_places(profile_, wrappers, lock), kMostPlaces, kCallers)},
        {"fullness", wording_.fullness(lock)},
        {"doing", doing(lock)},
        {"insideNote", wording_.inside_note(lock)},
        {"inside", places(whole_stacks(profile_, wrappers, lock, View::inside))},
        {"holders", places(whole_stacks(profile_, wrappers, lock, View::holders))},
        {"waiters", places(whole_stacks(profile_, wrappers, lock, View::waiters))}};
    return json;
  }

  Json timeline(const TableRows& selection) {
    if (!profile_.timeline) return nullptr;
    constexpr std::size_t kMostEvents = 200'000;
    const std::vector<Event>& all = profile_.events;
    const std::size_t first = less(all.size(), kMostEvents);
    const Nanoseconds origin = all.empty() ? Nanoseconds{} : all[first].start;
    std::map<LockId, std::size_t> rows;
    for (const LockId id : selection.shown) rows.emplace(id, rows.size());
    const auto causes = causes_of_waits(profile_);
    Json events = Json::array();
    for (std::size_t i = first; i < all.size(); ++i) {
      const Event& event = all[i];
      if (!rows.contains(event.lock)) continue;
      const Json place = frames(frames_of(event, wording_.wrappers()), 1);
      const std::optional<std::size_t> cause = causes[i];
      events.push_back({position(event.track), event.kind == Event::Kind::hold,
                        less(event.start, origin).count(), event.length.count(),
                        rows.at(event.lock), place.empty() ? Json(-1) : place[0],
                        cause ? Json(position(all[*cause].track)) : Json(-1), event_remark(event)});
    }
    Json tracks = Json::array();
    for (const Track& track : profile_.tracks)
      tracks.push_back(fmt::format("{} {}", printable(track.name), track.tid));
    return {{"note",
             timeline_note(*profile_.timeline) +
                 (first > 0 ? fmt::format(" This page has the latest {}.", exact_count(kMostEvents))
                            : "")},
            {"origin", origin.count()},
            {"tracks", std::move(tracks)},
            {"events", std::move(events)}};
  }

  [[nodiscard]] Json threads() const {
    Json json = Json::array();
    for (const Thread& thread : profile_.threads) {
      json.push_back({{"tid", thread.tid},
                      {"name", thread.tid != 0 ? printable(thread.name)
                                               : counted(thread.instances, "other ended thread")},
                      {"wait", thread.wait.count()},
                      {"life", thread.life.count()},
                      {"waits", unless(thread.waits == 0, thread.waits)}});
    }
    return json;
  }

  [[nodiscard]] Json sleepers() const {
    Json json = Json::array();
    for (const TableRows& selection :
         {select_conditions(profile_, settings_, Defaults::unlimited),
          select_other_sleep(profile_, settings_, Defaults::unlimited)}) {
      for (const LockId id : selection.shown) {
        const Lock& sleeper = profile_[id];
        json.push_back({{"name", printable(wording_.title_of(sleeper))},
                        {"kind", printable(kind_text(sleeper))},
                        {"slept", sleeper.wait().count()},
                        {"longest", unless(sleeper.wait_estimated, sleeper.wait_max().count())},
                        {"estimated", sleeper.wait_estimated},
                        {"waits", unless(sleeper.wait_estimated, sleeper.acquired())},
                        {"timeouts", unless(sleeper.wait_estimated, sleeper.timeouts)},
                        {"signals", unless(sleeper.wait_estimated,
                                           sleeper.wakes.signals + sleeper.wakes.broadcasts)}});
      }
    }
    return json;
  }

  const Profile& profile_;
  const settings::Values& settings_;
  Wording wording_;
  Json findings_ = Json::array();
  Json frames_ = Json::array();
  std::map<FrameId, std::size_t> frame_numbers_;
};

}  // namespace

std::string render_html(const Profile& profile, const RenderOptions& options) {
  const std::string data = PageData(profile, options.settings)
                               .gather()
                               .dump(-1, ' ', true, Json::error_handler_t::replace);
  const std::map<std::string_view, std::string> parts{
      {"title", escaped(printable(fmt::format("{} (pid {})", profile.program, profile.pid)))},
      {"style", fmt::format("<style>\n{}</style>", html::kStyle)},
      {"text", escaped(render_text(profile, {options.settings}))},
      {"script", fmt::format("<script type=\"application/gzip\" id=\"data\">{}</script>\n<script "
                             "type=\"module\">\n{}</script>",
                             base64(gzipped(data)), html::kScript)}};
  // The page has `@name@` for each part. What is put in is never searched again.
  std::string page;
  for (std::string_view rest = html::kPage; !rest.empty();) {
    page += take_until(rest, '@');
    if (!rest.empty()) page += parts.at(take_until(rest, '@'));
  }
  return page;
}

}  // namespace mutrace
