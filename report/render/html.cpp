// The data of a profile's page.

#include <fmt/format.h>

#include "html_sources.hpp"
#include "report/analysis/deadlocks.hpp"
#include "report/analysis/timeline.hpp"
#include "report/render/html_page.hpp"
#include "report/render/text_report.hpp"

namespace mutrace {
namespace {

using Json = nlohmann::json;

Json json_of(const Histogram& histogram) {
  Json json = Json::array();
  for (const auto& [number, bin] : histogram.bins())
    json.push_back({bin.count, bin.total.count(), bin.from.count(), bin.to.count()});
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
    std::vector<LockId> waited_for = selection.shown;
    if (profile_.wait() > Nanoseconds{})
      std::erase_if(waited_for, [&](LockId id) { return profile_[id].wait() == Nanoseconds{}; });
    std::vector<std::string> notes = wording_.scope_notes();
    if (const std::size_t hidden = selection.filtered.size() + selection.beyond.size()) {
      notes.push_back(fmt::format("Filters hide {}.", counted(hidden, "row")));
    }
    return {{"headline", printable(wording_.headline())},
            {"started", profile_.started_ms},
            {"warnings", printable_lines(loss_notes(profile_.losses))},
            {"notes", printable_lines(notes)},
            {"summary", printable_lines(wording_.summary())},
            {"trouble", TextReport(profile_, {settings_}).render_trouble()},
            {"queues", TextReport(profile_, {settings_}).render_queues()},
            {"symbols", printable_lines(wording_.symbol_notes(waited_for))},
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
            {"frames", std::move(frames_).take()}};
  }

 private:
  Json frames(const Stack& stack, std::size_t most = SIZE_MAX) {
    return frames_.numbers_of(profile_, stack, most);
  }

  Json stacks(const Lock& lock, View view) {
    Json json = Json::array();
    for (const Place& place : whole_stacks(profile_, wording_.wrappers(), lock, view)) {
      const Inside* const inside = place.inside;
      json.push_back({frames(place.frames), place.wait.count(),
                      inside != nullptr ? printable(activity_text(*inside)) : ""});
    }
    return json;
  }

  Json places(const Lock& lock, const std::vector<Place>& all) {
    Json json = Json::array();
    for (const Place& place : all) {
      std::vector<std::string> notes = wording_.notes_on_callers(place, true);
      if (const std::string hold = wording_.hold_text(lock, place); !hold.empty())
        notes.push_back(hold);
      json.push_back({frames(place.frames), place.wait.count(), "", printable_lines(notes)});
    }
    return json;
  }

  static Json labelled(const std::string& label, Nanoseconds wait) {
    return {Json::array(), wait.count(), printable(label)};
  }

  Json frames_on_any_stack(const Lock& lock) {
    Stack all;
    for_each_member<StackId>(lock, [&](StackId stack) {
      all.insert(all.end(), profile_[stack].begin(), profile_[stack].end());
    });
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return frames(all);
  }

  Json doing(const Lock& lock) {
    constexpr double kLeastShare = 0.01;
    Json json = Json::array();
    for (const InsidePart& part : parts_inside(profile_, wording_.wrappers(), lock)) {
      if (share_of(part.wait, lock.wait()) < kLeastShare) break;
      json.push_back({frames(part.frames), part.wait.count(), printable(activity_text(part))});
    }
    return json;
  }

  Json lock(LockId id, std::size_t row) {
    const Lock& lock = profile_[id];
    const Wrappers& wrappers = wording_.wrappers();
    for (const std::string& sentence : wording_.sentences_on(id, said_))
      findings_.push_back({{"lock", row}, {"text", printable(sentence)}});
    Json paths = Json::array();
    for (const Lock& path : lock.paths)
      paths.push_back({frames(wrappers.best_frames(path.origin)), path.wait().count(), ""});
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
        {"origin", frames(wrappers.best_frames(lock.origin), lock.locked_unknown ? 0 : SIZE_MAX)},
        {"paths", std::move(paths)},
        {"figures", printable_lines(Wording::figures(lock))},
        {"seen", frames_on_any_stack(lock)},
        {"holds", json_of(lock.holds)}};
    if (lock.wait() == Nanoseconds{}) return json;
    Json over_time = Json::array();
    for (const auto& [step, wait] : lock.over_time) over_time.push_back({step, wait.count()});
    Json threads = Json::array();
    for (const auto& [wait, who] : holding_threads_of(lock, profile_.is_attached ? SIZE_MAX : 0))
      threads.push_back(labelled(who, wait));
    Json members = Json::array();
    for (const Lock::Member& member : lock.members)
      members.push_back(labelled(label_of(member), member.wait));
    json["waiting"] = {{"holdingThreads", std::move(threads)},
                       {"members", std::move(members)},
                       {"waits", json_of(lock.waits)},
                       {"overTime", std::move(over_time)},
                       {"heldBy", places(lock, holding_places(profile_, wrappers, lock))},
                       {"waitedIn", places(lock, waiting_places(profile_, wrappers, lock))},
                       {"fullness", wording_.fullness(lock)},
                       {"doing", doing(lock)},
                       {"insideNote", wording_.inside_note(lock)},
                       {"inside", stacks(lock, View::inside)},
                       {"holders", stacks(lock, View::holders)},
                       {"waiters", stacks(lock, View::waiters)}};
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
    std::map<std::size_t, std::size_t> numbers;
    for (std::size_t i = first; i < all.size(); ++i) {
      if (rows.contains(all[i].lock)) numbers.emplace(i, numbers.size());
    }
    Json events = Json::array();
    std::vector<std::string> reasons;
    for (const auto& [i, number] : numbers) {
      const Event& event = all[i];
      const Json place = frames(frames_of(event, wording_.wrappers()), 1);
      const std::optional<std::size_t> cause = causes[i];
      std::ptrdiff_t holder = 0;
      if (cause && numbers.contains(*cause)) {
        holder = static_cast<std::ptrdiff_t>(numbers.at(*cause));
      } else if (event.kind == Event::Kind::wait) {
        const std::string reason =
            cause ? "its hold is not on this page" : wording_.why_no_holder(event);
        if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
        holder = -1 - (std::ranges::find(reasons, reason) - reasons.begin());
      }
      events.push_back({position(event.track), event.kind == Event::Kind::hold,
                        less(event.start, origin).count(), event.length.count(),
                        rows.at(event.lock), place.empty() ? Json(-1) : place[0], holder,
                        event_remark(event)});
    }
    Json tracks = Json::array();
    for (const Track& track : profile_.tracks)
      tracks.push_back(fmt::format("{} {}", printable(track.name), track.tid));
    return {{"note",
             timeline_note(*profile_.timeline) +
                 (first > 0 ? fmt::format(" This page has the latest {}.", exact_count(kMostEvents))
                            : "")},
            {"origin", origin.count()},
            {"reasons", reasons},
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
  std::set<std::string> said_;
  PageFrames frames_;
};

}  // namespace

std::string render_html(const Profile& profile, const RenderOptions& options) {
  return html_page(fmt::format("{} (pid {})", profile.program, profile.pid),
                   render_text(profile, {options.settings}),
                   PageData(profile, options.settings).gather(), html::kReportScript);
}

}  // namespace mutrace
