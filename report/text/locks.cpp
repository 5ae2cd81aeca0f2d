#include <algorithm>
#include <utility>

#include "report/judge/inside.hpp"
#include "report/names/function_names.hpp"
#include "report/rows/lock_names.hpp"
#include "report/text/text_report.hpp"
#include "report/wording/cutting.hpp"

namespace mutrace {

namespace {

constexpr std::size_t kPlaceColumn = 52;
constexpr std::size_t kInsidePlaceColumn = 70;

}  // namespace

void TextReport::add_frame(const std::string& lead, FrameId id, std::size_t place_column,
                           std::string_view remark) {
  const Frame& frame = profile_[id];
  const std::string function = !frame.function.empty() ? short_name(frame.function)
                               : frame.module.empty() || frame.is_generated() ? "(generated code)"
                                                                              : "?";
  page_.line(
      fmt::format("{:<{}}  {}{}", lead + function, place_column - 2, place_of(frame), remark));
}

void TextReport::add_frames(std::string_view lead, const Stack& frames, std::size_t most,
                            const std::map<std::size_t, double>& shares) {
  const std::size_t shown = std::min(frames.size(), most);
  const auto remark_on = [&](auto share) {
    return share != shares.end() ? fmt::format("  ({} of this)", percent(share->second)) : "";
  };
  for (std::size_t i = 0; i < shown; ++i)
    add_frame(i == 0 ? std::string(lead) : std::string(lead.size() + 2, ' '), frames[i],
              kPlaceColumn, remark_on(shares.find(i)));
  // Below a library, the line that the user can change may be far down.
  const auto program = std::ranges::find_if(profile_.modules, &Module::is_program);
  if (most < 2 || program == profile_.modules.end()) return;
  const auto own = std::ranges::find_if(frames, [&](FrameId id) {
    return profile_[id].module == program->path && profile_[id].line != 0;
  });
  const std::size_t depth = own - frames.begin();
  if (own == frames.end() || depth < shown) return;
  const auto beyond = shares.upper_bound(depth);
  add_frame(std::string(lead.size() + 2, ' ') + "... ", *own, kPlaceColumn,
            remark_on(beyond != shares.begin() ? std::prev(beyond) : shares.end()));
}

/// Without a `lock`, they are of sleep.
void TextReport::add_places(std::string_view title, const Lock* lock,
                            const std::vector<Place>& places, Detail detail) {
  const bool briefly = detail == Detail::top_line;
  if (places.empty()) return;
  page_.line(fmt::format("   {}", title));
  for (std::size_t i = 0; i < std::min(places.size(), briefly ? 1 : extent_.places); ++i) {
    const Place& place = places[i];
    const double share = share_of(place.wait, lock != nullptr ? lock->wait() : total_wait(places));
    if (i > 0 && share < extent_.least_share) break;
    const std::string lead = fmt::format("   {:>5}  ", percent(Share{share, profile_.certainty()}));
    if (place.frames.empty()) {
      page_.line(lead + (lock != nullptr && lock->process_shared
                             ? "(not placed: another process, or no stack)"
                         : detail == Detail::with_source && lock->is_sampled()
                             ? lock->holding_threads.empty()
                                   ? "(not placed: nothing tells who holds this lock)"
                                   : "(not placed: between two holders, or running without a stack)"
                             : "(not placed: no stack is known)"));
      continue;
    }
    const Frame& frame = profile_[place.frames[0]];
    const bool is_repeat = is_short_ && !told_stacks_.insert(place.frames).second;
    const auto named = std::ranges::find_if(
        place.frames, [&](FrameId id) { return !profile_[id].function.empty(); });
    const bool goes_deep =
        i == 0 &&
        (!is_short_ || (named != place.frames.end() &&
                        std::cmp_less(named - place.frames.begin(), extent_.first_frames)));
    add_frames(lead, place.frames,
               briefly || is_repeat ? 1
               : goes_deep          ? extent_.first_frames
                                    : extent_.other_frames,
               shares_of_callers(place));
    const std::string indent(lead.size(), ' ');
    if (detail == Detail::with_source && !frame.source.empty())
      page_.line(cut_end(fmt::format("{}{} | {}", indent, frame.line, frame.source), Page::kWidth));
    for (const std::string& note :
         wording_.notes_on(detail == Detail::with_source ? lock : nullptr, place))
      page_.line(indent + note, Style::faint);
  }
}

void TextReport::add_inside(const Lock& lock) {
  constexpr std::size_t kActivityWidth = 24;
  const std::vector<InsidePart> parts = parts_inside(profile_, lock);
  if (!parts.empty())
    page_.line(fmt::format("   While others waited, the holder was ({})",
                           counted(lock.inside_samples, "sample")));
  double rest = 0;
  std::vector<InsidePart> shown;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const InsidePart& part = parts[i];
    const double share = share_of(part.wait, lock.wait());
    if (i >= extent_.parts_inside || share < extent_.least_share) {
      rest += share;
      continue;
    }
    shown.push_back(part);
    const std::string activity = activity_text(part);
    std::string lead =
        fmt::format("   {:>5}  {:<{}} ", percent(estimated(share)), activity, kActivityWidth);
    const std::string indent(10 + kActivityWidth + 1, ' ');
    if (part.frames.empty() || lead.size() > indent.size()) {
      page_.line(fmt::format("   {:>5}  {}", percent(estimated(share)), activity));
      lead = indent;
    }
    // The ends matter most: the work, and the call to move.
    const std::size_t each_end = i == 0 ? extent_.first_frames : extent_.other_frames;
    const std::size_t skipped =
        part.frames.size() > 2 * each_end + 1 ? part.frames.size() - 2 * each_end : 0;
    for (std::size_t depth = 0; depth < part.frames.size(); ++depth) {
      if (skipped > 0 && depth == each_end) {
        page_.line(fmt::format("{}  ({} more calls)", indent, skipped), Style::faint);
        depth += skipped;
      }
      add_frame(depth == 0 ? lead : indent + "  ", part.frames[depth], kInsidePlaceColumn,
                depth == 0 && part.is_spread ? " and other lines" : "");
    }
  }
  if (rest >= extent_.least_share)
    page_.line(fmt::format("   {:>5}  in smaller parts", percent(estimated(rest))));
  if (const std::string note = wording_.inside_note(lock, is_short_ ? &shown : nullptr);
      !note.empty())
    page_.paragraph(note, parts.empty() ? 3 : 10, 0, Style::faint);
}

/// Unless a function that waits for the lock is on its holders' stacks, those end in the work.
bool TextReport::repeats_inside(const Lock& lock, const std::vector<Place>& holders) const {
  const auto top =
      std::ranges::find_if(holders, [](const Place& place) { return !place.frames.empty(); });
  return top == holders.end() ||
         std::ranges::any_of(parts_inside(profile_, lock), [&](const InsidePart& part) {
           return !part.frames.empty() &&
                  profile_[part.frames[0]].function == profile_[top->frames[0]].function;
         });
}

void TextReport::add_holding_threads(std::string_view title, const Row& lock, std::size_t most) {
  if (lock.holding_threads.empty()) return;
  page_.line(fmt::format("   {}", title));
  for (const auto& [wait, who] : holding_threads_of(lock, most))
    page_.line(fmt::format("   {:>5}  {}", percent(estimated(share_of(wait, lock.wait()))), who));
}

void TextReport::add_lock_figures(const Lock& lock) {
  if (const std::string fullness = wording_.fullness(lock); !fullness.empty())
    page_.paragraph(fullness, 3, 3);
  for (const std::string& line : Wording::figures(lock)) page_.line("   " + line);
}

void TextReport::add_members(const Lock& lock) {
  constexpr std::size_t kMostMembers = 3;
  constexpr double kStandsOut = 0.25;
  if (lock.members.empty() ||
      (is_short_ &&
       (extent_.places == 1 || share_of(lock.members[0].wait, lock.wait()) < kStandsOut)))
    return;
  page_.line(fmt::format("   The hottest of the {}", exact_count(lock.instances)));
  for (std::size_t i = 0; i < std::min(lock.members.size(), kMostMembers); ++i) {
    const double share = std::min(1.0, share_of(lock.members[i].wait, lock.wait()));
    if (is_short_ && share < kStandsOut) break;
    page_.line(fmt::format("   {:>5}  {}", percent(share), label_of(lock.members[i])));
  }
}

void TextReport::add_origin(const LockRow& lock) {
  constexpr std::size_t kMostPaths = 4;
  const Stack origin = profile_.best_frames(lock.origin);
  // A variable's name tells which lock it is, and another's has the first of these lines.
  const bool adds_little = lock.naming != Lock::Naming::origin || extent_.places == 1;
  if (origin.empty() || !lock.acquired().is_known() || (is_short_ && adds_little)) return;
  const std::string_view title = lock.origin_is_init ? "Initialized" : "First used";
  if (lock.paths.empty()) {
    page_.line(fmt::format("   {} in", title));
    add_frames("          ", origin, lock.naming == Lock::Naming::origin ? 3 : 1);
    return;
  }
  page_.line(fmt::format("   {} on {} paths", title, exact_count(lock.paths.size())));
  // What a path's name adds to the row's is its callers.
  const std::string common = lock.name + " <";
  std::size_t shown = 0;
  for (; shown < std::min(lock.paths.size(), kMostPaths); ++shown) {
    const Lock& path = lock.paths[shown];
    if (lock.wait() > Nanoseconds{} &&
        (path.wait() == Nanoseconds{} ||
         (is_short_ && share_of(path.wait(), lock.wait()) < extent_.least_share)))
      break;
    const std::string name = wording_.title_of(path);
    page_.line(fmt::format("   {:>5}  {}", percent(share_of(path.wait(), lock.wait())),
                           name.substr(name.starts_with(common) ? common.size() - 1 : 0)));
  }
  if (shown < lock.paths.size() && !is_short_)
    page_.line(fmt::format("          and {} more", exact_count(lock.paths.size() - shown)),
               Style::faint);
}

/// `rank` is 0 for a lock that is not in the table.
void TextReport::add_lock(const LockRow& lock, std::size_t rank, bool in_full) {
  const LockId id = profile_.id_of(lock);
  const std::vector<Place> holders = holding_places(profile_, lock);
  const std::vector<Finding> findings = wording_.findings_on(id);
  const bool shows_calls = profile_.call_cpu && lock.call_cpu() > std::max(lock.wait().length(),
                                                                           *profile_.call_cpu / 10);
  if (!in_full && findings.empty() && ((lock.wait() == Nanoseconds{} && !shows_calls) || rank == 0))
    return;
  constexpr double kMinor = 0.02;
  const bool briefly = !in_full && findings.empty() && !shows_calls &&
                       share_of(lock.wait(), profile_.wait()) < kMinor;

  const bool shows_address = lock.address != 0 && !(is_short_ && lock.instances > 1) &&
                             (lock.acquired().is_known() || lock.naming != Lock::Naming::given);
  const std::string address =
      fmt::format("{} at {:#x}", lock.instances > 1 ? ", the first" : "", lock.address);
  page_.paragraph(
      fmt::format("{}{}: {}{}", rank > 0 ? fmt::format("#{} ", rank) : "", wording_.title_of(lock),
                  kind_text(lock), shows_address ? address : ""),
      0, 3, Style::heading);
  if (!briefly) add_lock_figures(lock);
  for (const std::string& sentence : wording_.sentences_on(id, said_))
    page_.paragraph("=> " + sentence, 3, 3, Style::alert);
  if (!briefly && lock.wait() > Nanoseconds{}) add_inside(lock);
  const Detail detail = briefly ? Detail::top_line : Detail::with_source;
  if (!shows_holding_threads(profile_, lock)) {
    if (!profile_.hang || std::ranges::count(profile_.hang->abandoned, id, &Pending::lock) == 0)
      add_places(holders_title(profile_, lock), &lock, holders, detail);
    if (!briefly && lock.wait_for_processes() > Nanoseconds{})
      add_holding_threads("Held in", lock, 4);
  } else {
    add_holding_threads("Held by", lock, briefly ? 1 : 4);
    if (!lock.is_the_kernels() && (briefly || !repeats_inside(lock, holders)))
      add_places(holders_title(profile_, lock), &lock, holders, detail);
  }
  add_places("Waited in", &lock, waiting_places(profile_, lock),
             briefly ? Detail::top_line : Detail::callers);
  if (!briefly)
    add_places("Kept other processes waiting in", nullptr,
               holding_places(profile_, lock.kept_waiting), Detail::callers);
  if (shows_calls)
    add_places("Called in, by CPU time", nullptr, calling_places(profile_, lock), Detail::callers);
  if (!briefly) {
    if (!is_short_ || std::ranges::count(findings, "hot_shard", &Finding::kind) == 0)
      add_members(lock);
    add_origin(lock);
  }
  page_.gap();
}

}  // namespace mutrace
