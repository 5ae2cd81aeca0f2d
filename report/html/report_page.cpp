// The data of a profile's page.

#include <fmt/format.h>

#include "html_sources.hpp"

#include "report/html/html_page.hpp"
#include "report/rows/timeline.hpp"
#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

Json json_of(const Histogram& histogram) {
  return list_of(histogram.bins(), [](const auto& each) {
    return JsonList{each.second.count, each.second.total, each.second.from, each.second.to};
  });
}

Json labelled(const std::string& label, Nanoseconds wait) {
  return JsonList{JsonList(), wait, printable(label)};
}

bool is_estimate(Time time) { return time.certainty == Certainty::estimated; }

class PageData {
 public:
  PageData(const Report& profile, const settings::Values& settings)
      : profile_(profile), table_{settings, Defaults::unlimited}, wording_(profile) {}

  Json gather() && {
    const TableRows selection = table_.locks(profile_.locks);
    const Json locks = list_of(selection.shown, [&](const LockRow* row) { return lock(*row); });
    std::vector waited_for = selection.shown;
    if (profile_.wait() > Nanoseconds{})
      std::erase_if(waited_for, [](const Lock* row) { return row->wait() == Nanoseconds{}; });
    std::vector<std::string> notes = wording_.scope_notes();
    if (const std::size_t hidden = selection.filtered.size() + selection.beyond.size())
      notes.push_back(fmt::format("Filters hide {}.", counted(hidden, "row")));
    std::set<std::string> starts;
    add_starts(profile_, starts);
    return JsonObject{
        {"headline", printable(wording_.headline())},
        {"started", profile_.started_ms},
        {"warnings", printable_lines(loss_notes(profile_.losses))},
        {"notes", printable_lines(notes)},
        {"summary", printable_lines(wording_.summary())},
        {"trouble", TextReport(profile_, {table_.settings}).render_trouble()},
        {"sleepParts",
         list_of(wording_.sleep_parts(), [&](auto& part) { return sleep_part(part); })},
        {"symbols", printable_lines(wording_.symbol_notes(waited_for, profile_.queues, false))},
        {"alarm", !profile_.deadlocks.empty()        ? "Deadlock"
                  : profile_.hang                    ? "Hung"
                  : profile_.could_have_deadlocked() ? "Lock order"
                                                     : ""},
        {"runtime", profile_.runtime},
        {"step", profile_.step},
        {"wait", profile_.wait()},
        {"locks", locks},
        {"findings", findings_},
        {"threads", list_of(profile_.threads, thread)},
        {"sleepers", list_of(table_.sleep(profile_.sleeps), [&](auto row) { return sleep(*row); })},
        {"timeline", profile_.timeline ? timeline(*profile_.timeline) : Json()},
        {"frames", frames_.all()},
        {"starts", list_of(starts)}};
  }

 private:
  Json frames(const Stack& stack) { return frames_.numbers_of(profile_, stack); }

  Json stacks(const Lock& lock, View view) {
    return list_of(whole_stacks(profile_, lock, view), [&](const Place& place) {
      return JsonList{frames(place.frames), place.wait,
                      place.inside != nullptr ? printable(activity_text(*place.inside)) : ""};
    });
  }

  Json places(const Lock& lock, const std::vector<Place>& all) {
    return list_of(all, [&](const Place& place) { return place_in(&lock, place); });
  }

  Json place_in(const Lock* lock, const Place& place) {
    std::vector<std::string> notes;
    for (const auto& [depth, share] : shares_of_callers(place)) {
      notes.push_back(fmt::format("{} has {} of this", function_text(profile_[place.frames[depth]]),
                                  percent(share)));
    }
    for (const std::string& note : wording_.notes_on(lock, place)) notes.push_back(note);
    return JsonList{frames(place.frames), place.wait, "", printable_lines(notes)};
  }

  Json sleep_part(const SleepPart& part) {
    JsonList lists;
    for (const auto& [title, all] : part.lists) {
      lists.add(JsonObject{
          {"title", title},
          {"total", total_wait(all)},
          {"places", list_of(all, [&](const Place& place) { return place_in(nullptr, place); })}});
    }
    if (const auto threads = holding_threads_of(*part.row, SIZE_MAX); !threads.empty()) {
      lists.add(JsonObject{{"title", "Woken by"},
                           {"total", part.row->wait()},
                           {"places", list_of(threads, [](auto& each) {
                              return labelled(each.second, each.first);
                            })}});
    }
    return JsonObject{
        {"title", printable(part.title)},
        {"advice", part.queue != nullptr ? printable(wording_.advice_on(*part.queue, said_)) : ""},
        {"lists", lists}};
  }

  Json frames_on_any_stack(const LockRow& lock) {
    std::set<FrameId> all;
    for_each_member<StackId>(
        lock, [&](StackId id) { all.insert(profile_[id].begin(), profile_[id].end()); });
    return frames({all.begin(), all.end()});
  }

  Json doing(const Lock& lock) {
    constexpr double kLeastShare = 0.01;
    JsonList json;
    for (const InsidePart& part : parts_inside(profile_, lock)) {
      if (share_of(part.wait, lock.wait()) >= kLeastShare)
        json.add(JsonList{frames(part.frames), part.wait, printable(activity_text(part))});
    }
    return json;
  }

  Json lock(const LockRow& lock) {
    const std::size_t row = rows_.emplace(profile_.id_of(lock), rows_.size()).first->second;
    for (const std::string& sentence : wording_.sentences_on(profile_.id_of(lock), said_))
      findings_.add(JsonObject{{"lock", row}, {"text", printable(sentence)}});
    const auto path = [&](const Lock& each) {
      return JsonList{frames(profile_.best_frames(each.origin)), each.wait(), ""};
    };
    JsonObject json{{"name", printable(wording_.title_of(lock))},
                    {"kind", printable(kind_text(lock))},
                    {"holdersTitle", holders_title(profile_, lock)},
                    {"wait", lock.wait()},
                    {"waitEstimated", is_estimate(lock.wait())},
                    {"wall", lock.wall},
                    {"wallEstimated", is_estimate(lock.wall)},
                    {"locked", lock.acquired()},
                    {"changed", lock.changes()},
                    {"contended", lock.contended()},
                    {"longest", lock.wait_max()},
                    {"held", lock.hold()},
                    {"heldEstimated", is_estimate(lock.hold())},
                    {"initialized", lock.origin_is_init},
                    {"origin", frames(lock.acquired().is_known() ? profile_.best_frames(lock.origin)
                                                                 : Stack())},
                    {"paths", list_of(lock.paths, path)},
                    {"figures", printable_lines(Wording::figures(lock))},
                    {"seen", frames_on_any_stack(lock)},
                    {"holds", json_of(lock.holds)}};
    JsonList costs;
    const auto add_cost = [&](const char* title, Nanoseconds total, const std::vector<Place>& all) {
      if (!all.empty())
        costs.add(JsonObject{{"title", title}, {"total", total}, {"places", places(lock, all)}});
    };
    if (profile_.call_cpu)
      add_cost("Called in, by CPU time", lock.call_cpu().length(), calling_places(profile_, lock));
    add_cost("Kept other processes waiting in", total_wait(lock.kept_waiting),
             holding_places(profile_, lock.kept_waiting));
    json.add("otherCosts", costs);
    if (profile_.call_cpu && !lock.callers.empty()) json.add("callCpu", lock.call_cpu());
    if (lock.wait() > Nanoseconds{}) json.add("waiting", waiting(lock));
    return json;
  }

  Json waiting(const Lock& lock) {
    const auto threads = holding_threads_of(
        lock, shows_holding_threads(profile_, lock) || lock.wait_for_processes() > Nanoseconds{}
                  ? SIZE_MAX
                  : 0);
    return JsonObject{
        {"holdingThreads",
         list_of(threads, [](auto& each) { return labelled(each.second, each.first); })},
        {"members",
         list_of(lock.members, [](auto& each) { return labelled(label_of(each), each.wait); })},
        {"waits", json_of(lock.waits)},
        {"overTime", list_of(lock.over_time,
                             [](auto& step) {
                               return JsonList{step.first, step.second};
                             })},
        {"heldBy", places(lock, holding_places(profile_, lock))},
        {"waitedIn", places(lock, waiting_places(profile_, lock))},
        {"fullness", wording_.fullness(lock)},
        {"doing", doing(lock)},
        {"insideNote", wording_.inside_note(lock)},
        {"inside", stacks(lock, View::inside)},
        {"holders", stacks(lock, View::holders)},
        {"waiters", stacks(lock, View::waiters)}};
  }

  Json timeline(const Timeline& timeline) {
    constexpr std::size_t kMostEvents = 200'000;
    const std::vector<Event>& all = profile_.events;
    const std::size_t first = less(all.size(), kMostEvents);
    const Nanoseconds origin = all.empty() ? Nanoseconds{} : all[first].start;
    const auto causes = causes_of_waits(profile_);
    std::map<std::size_t, std::size_t> numbers;
    for (std::size_t i = first; i < all.size(); ++i) {
      if (rows_.contains(all[i].lock)) numbers.emplace(i, numbers.size());
    }
    JsonList events;
    std::vector<std::string> reasons;
    for (const auto& [i, number] : numbers) {
      const Event& event = all[i];
      const Stack place = frames_of(profile_, event);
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
      events.add(JsonList{event.track, event.kind == Event::Kind::hold, less(event.start, origin),
                          event.length, rows_.at(event.lock),
                          place.empty() ? Json(-1) : frames_.number_of(profile_[place[0]]), holder,
                          event_remark(event)});
    }
    const auto track = [](const Track& each) {
      return fmt::format("{} {}", printable(each.name), each.tid);
    };
    return JsonObject{
        {"note", timeline_note(timeline) + (first > 0 ? fmt::format(" This page has the latest {}.",
                                                                    exact_count(kMostEvents))
                                                      : "")},
        {"origin", origin},
        {"reasons", list_of(reasons)},
        {"tracks", list_of(profile_.tracks, track)},
        {"events", events}};
  }

  static Json thread(const Thread& thread) {
    return JsonObject{{"tid", thread.tid},
                      {"name", thread.tid != 0 ? printable(thread.name)
                                               : counted(thread.instances, "other ended thread")},
                      {"wait", thread.wait},
                      {"life", thread.life},
                      {"waits", thread.wait_count()}};
  }

  [[nodiscard]] Json sleep(const Sleep& sleep) const {
    return JsonObject{{"name", printable(wording_.title_of(sleep))},
                      {"kind", printable(kind_text(sleep))},
                      {"slept", sleep.wait()},
                      {"longest", sleep.wait_max()},
                      {"estimated", is_estimate(sleep.wait())},
                      {"waits", sleep.acquired()},
                      {"timeouts", sleep.count_of(sleep.timeouts)},
                      {"signals", sleep.count_of(sleep.signals + sleep.broadcasts)}};
  }

  const Report& profile_;
  Table table_;
  Wording wording_;
  JsonList findings_;
  /// The page's number for each lock.
  std::map<LockId, std::size_t> rows_;
  std::set<std::string> said_;
  PageFrames frames_;
};

}  // namespace

std::string render_html(const Report& profile, const RenderOptions& options) {
  return html_page(fmt::format("{} (pid {})", profile.program, profile.pid),
                   render_text(profile, {options.settings}),
                   PageData(profile, options.settings).gather(), html::kReportScript);
}

}  // namespace mutrace
