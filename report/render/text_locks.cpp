#include <algorithm>

#include "report/analysis/function_names.hpp"
#include "report/render/text_report.hpp"
#include "report/render/words.hpp"

namespace mutrace {
namespace {

using Style = Page::Style;

std::string member_text(const Lock::Member& member) {
  return member.name.empty() ? fmt::format("the one at {:#x}", member.address) : member.name;
}

}  // namespace

std::string TextReport::describe(const Lock& lock, const LongHolds& finding) const {
  return fmt::format(
      "Long holds: {} keeps the lock for {} on average, and causes {} of the waiting. Move slow "
      "work "
      "(I/O, allocation, computation) out of the critical section, or prepare a copy and swap it "
      "in.",
      label_of(profile_[finding.place.frames[0]]),
      duration_text(finding.place.mean_hold, lock.hold_estimated),
      percent(share_of(finding.place.wait, lock.wait())));
}

std::string TextReport::describe(const Lock& lock, const ManyShortHolds& finding) {
  return fmt::format(
      "Many short holds: {} acquisitions a second, with a median hold of {}. The cost is in "
      "passing "
      "the lock around, so take it less often: batch the work, keep it per thread, shard the data, "
      "or "
      "use an atomic.",
      short_count(static_cast<std::uint64_t>(finding.per_second)),
      duration_text(finding.median, lock.hold_estimated));
}

std::string TextReport::describe(const Lock& /*lock*/, const Descheduled& finding) const {
  return fmt::format(
      "Waits far outlast the usual hold: {} of the waiting is in waits of 1 ms or more. With {} on "
      "{}, "
      "holders and woken waiters have to queue for a CPU. Try fewer threads.",
      percent(finding.share), counted(profile_.thread_count, "thread"),
      counted(profile_.cpus, "CPU"));
}

std::string TextReport::describe(const Lock& /*lock*/, const HotShard& finding) {
  return fmt::format(
      "One hot shard: of {} such locks, {} takes {} of the waiting. More shards will not help: "
      "spread "
      "the keys better, or give the hot key its own treatment.",
      exact_count(finding.shards), member_text(finding.shard),
      percent(share_of(finding.shard.wait, finding.wait_of_all)));
}

std::string TextReport::describe(const Lock& lock, const StarvedWriters& finding) {
  return fmt::format(
      "Writers starved by readers: a writer waits {} on average, though a reader holds for only "
      "{}, "
      "because new readers keep getting in. Make the lock "
      "PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP, or let readers work on a snapshot.",
      duration_text(finding.mean_wait), duration_text(finding.mean_read_hold, lock.hold_estimated));
}

std::string TextReport::describe(const Lock& /*lock*/, const SpinningTries& finding) const {
  return fmt::format(
      "A try loop spins: {} failed {} times and succeeded {}. That time is in no figure here. "
      "Block "
      "on the lock instead, or back off between tries.",
      line_of(finding.trier.stack), exact_count(finding.trier.failed),
      exact_count(finding.trier.succeeded));
}

std::string TextReport::describe(const Lock& lock, const Chain& finding) const {
  std::string text =
      fmt::format("Its holder was itself waiting: for {} of the time waited, it was blocked on {}",
                  percent(std::min(1.0, share_of(finding.links[0].wait, lock.wait()))),
                  title_of(profile_[finding.links[0].lock]));
  for (std::size_t i = 1; i < finding.links.size(); ++i) {
    text += ", whose holder was blocked on " + title_of(profile_[finding.links[i].lock]);
  }
  const Lock& root = profile_[finding.links.back().lock];
  const std::vector<Place> holders = holding_places(profile_, wrappers_, root);
  text += ". The root of the chain is " + title_of(root);
  if (!holders.empty() && !holders[0].frames.empty()) {
    text += ", held by " + label_of(profile_[holders[0].frames[0]]);
  }
  return text + ". Fix that first, or do not hold one lock while taking the other.";
}

void TextReport::add_frames(std::string_view lead, const Stack& frames, std::size_t most) {
  constexpr std::size_t kPlaceColumn = 52;
  for (std::size_t i = 0; i < std::min(frames.size(), most); ++i) {
    const Frame& frame = profile_[frames[i]];
    if (i == 0 && frame.line == 0) modules_without_lines_.insert(frame.module);
    const std::string start = i == 0 ? std::string(lead) : std::string(lead.size() + 2, ' ');
    const std::string function = !frame.function.empty() ? short_name(frame.function)
                                 : frame.module.empty()  ? "(generated code)"
                                                         : "?";
    page_.line(fmt::format("{:<{}}  {}", start + function, kPlaceColumn - 2, place_of(frame)));
  }
}

void TextReport::add_places(std::string_view title, const Lock& lock,
                            const std::vector<Place>& places, bool briefly) {
  constexpr std::size_t kMostPlaces = 4;
  constexpr double kLeastShare = 0.03;
  if (places.empty()) return;
  page_.line(fmt::format("   {}", title));
  for (std::size_t i = 0; i < std::min(places.size(), briefly ? 1 : kMostPlaces); ++i) {
    const Place& place = places[i];
    const double share = share_of(place.wait, lock.wait());
    if (i > 0 && share < kLeastShare) break;
    const std::string lead = fmt::format("   {:>5}  ", percent(share));
    if (place.frames.empty()) {
      page_.line(lead + (lock.process_shared ? "(not placed: another process, or no stack)"
                                             : "(not placed: no stack is known)"));
      continue;
    }
    add_frames(lead, place.frames, briefly ? 1 : i == 0 ? 4 : 2);
    const std::string indent(lead.size(), ' ');
    if (place.through)
      page_.line(indent + "by way of " + label_of(profile_[*place.through]), Style::faint);
    if (briefly || place.mean_hold == Nanoseconds{}) continue;

    const Frame& frame = profile_[place.frames[0]];
    if (!frame.source.empty()) {
      page_.line(
          fmt::format("{}{} | {}", indent, frame.line, frame.source).substr(0, Page::kWidth));
    }
    std::string hold = "mean hold " + duration_text(place.mean_hold, lock.hold_estimated);
    if (place.released && profile_[*place.released].function == frame.function &&
        profile_[*place.released].line > frame.line) {
      hold += ", released at " + place_of(profile_[*place.released]);
    }
    page_.line(indent + hold, Style::faint);
  }
}

void TextReport::add_lock_figures(const Lock& lock) {
  if (lock.wait() > Nanoseconds{}) {
    page_.line(fmt::format("   wait  median {}, p99 {}, max {}     hold  median {}, p99 {}, max {}",
                           duration_text(lock.waits.quantile(0.5)),
                           duration_text(lock.waits.quantile(0.99)), duration_text(lock.wait_max()),
                           duration_text(lock.holds.quantile(0.5), lock.hold_estimated),
                           duration_text(lock.holds.quantile(0.99), lock.hold_estimated),
                           duration_text(lock.hold_max(), lock.hold_estimated)));
  }
  if (lock.shared.acquired > 0 || lock.shared.wait > Nanoseconds{}) {
    for (const auto& [who, usage] :
         {std::pair{"writers", lock.exclusive}, {"readers", lock.shared}}) {
      page_.line(fmt::format("   {}  {} locked, {} contended, waited {}, held {}", who,
                             short_count(usage.acquired), short_count(usage.contended),
                             duration_text(usage.wait),
                             duration_text(usage.hold, lock.hold_estimated)));
    }
  }
  if (lock.failed_tries + lock.timeouts > 0) {
    page_.line(fmt::format("   {} failed tries, {}", exact_count(lock.failed_tries),
                           counted(lock.timeouts, "timeout")));
  }
}

/// `rank` is 0 for a lock that is not in the table.
void TextReport::add_lock(LockId id, std::size_t rank) {
  const Lock& lock = profile_[id];
  const std::vector<Place> holders = holding_places(profile_, wrappers_, lock);
  const std::vector<Finding> findings = findings_for(profile_, id, holders);
  if (findings.empty() && (lock.wait() == Nanoseconds{} || rank == 0)) return;
  constexpr double kMinor = 0.02;
  const bool briefly = findings.empty() && share_of(lock.wait(), profile_.wait()) < kMinor;

  page_.paragraph(
      fmt::format("{}{}: {}{} at {:#x}", rank > 0 ? fmt::format("#{} ", rank) : "", title_of(lock),
                  kind_text(lock), lock.instances > 1 ? ", the first" : "", lock.address),
      0, 3, Style::heading);
  if (!briefly) add_lock_figures(lock);
  const auto is_hot_shard = [](const Finding& finding) {
    return std::holds_alternative<HotShard>(finding);
  };
  if (lock.hottest && share_of(lock.hottest->wait, lock.wait()) > 0.5 &&
      std::ranges::none_of(findings, is_hot_shard)) {
    page_.line(fmt::format("   of these, {} takes {} of the waiting", member_text(*lock.hottest),
                           percent(std::min(1.0, share_of(lock.hottest->wait, lock.wait())))));
  }
  for (const Finding& finding : findings) {
    page_.paragraph(
        std::visit([&](const auto& each) { return "=> " + describe(lock, each); }, finding), 3, 3,
        Style::alert);
  }
  add_places("Held by", lock, holders, briefly);
  add_places("Waited in", lock, waiting_places(profile_, wrappers_, lock), briefly);
  if (const Stack origin = wrappers_.best_frames(lock.origin); !briefly && !origin.empty()) {
    page_.line(lock.origin_is_init ? "   Initialized in" : "   First used in");
    add_frames("          ", origin, lock.naming == Lock::Naming::origin ? 3 : 1);
  }
  page_.gap();
}

}  // namespace mutrace
