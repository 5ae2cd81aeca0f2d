#include <algorithm>
#include <array>

#include "report/judge/report.hpp"
#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

constexpr std::size_t kWholeStack = 16;

std::string thread_text(const Pending& pending) {
  if (pending.is_abandoned && pending.tid == 0) return "A thread that has ended";
  const std::string who = pending.pid == 0 ? fmt::format("Thread {}", pending.tid)
                          : pending.pid == pending.tid
                              ? fmt::format("Process {}", pending.pid)
                              : fmt::format("Process {}'s thread {}", pending.pid, pending.tid);
  return pending.is_abandoned          ? who + ", which has ended,"
         : pending.thread_name.empty() ? who
                                       : fmt::format("{} ({})", who, pending.thread_name);
}

}  // namespace

std::string TextReport::lock_text(const Pending& pending) const {
  const Lock& lock = profile_[pending.lock];
  return fmt::format("{}{}{}", wording_.title_of(lock),
                     lock.instances > 1 ? fmt::format(" at {:#x}", pending.address) : "",
                     pending.shared ? " as a reader" : "");
}

void TextReport::add_pending(std::string_view verb, const Pending& pending, std::size_t frames) {
  page_.paragraph(fmt::format("{} {} {} for {}{}", thread_text(pending),
                              pending.is_likely ? "has most likely held" : verb, lock_text(pending),
                              duration_text(pending.so_far()),
                              pending.is_retried ? ", trying again after each timeout" : ""),
                  3, 2);
  add_frames("          ", profile_.best_frames(pending.stack), frames);
}

void TextReport::add_join(const Join& join) {
  page_.paragraph(
      fmt::format("{} has waited in a join for the end of thread {} for {}",
                  thread_text({join.tid, join.thread_name}), join.joined,
                  duration_text(Time(
                      join.length, profile_.is_attached ? Certainty::at_least : Certainty::exact))),
      3, 2);
  add_frames("          ", profile_.best_frames(join.stack), 4);
}

void TextReport::add_deadlock(const Deadlock& deadlock) {
  std::size_t threads = 0;
  for (const DeadlockStep& step : deadlock) threads += 1 + step.joins.size();
  page_.line(threads == 1 ? "A thread is in a deadlock with itself:"
                          : fmt::format("{} threads are in a deadlock:", threads),
             Style::alert);
  for (std::size_t i = 0; i < deadlock.size(); ++i) {
    const DeadlockStep& before = deadlock[(i + deadlock.size() - 1) % deadlock.size()];
    const bool is_sampled = before.obstacle.is_sampled;
    if (!before.obstacle_is_wait) add_pending("has held", before.obstacle, is_sampled ? 0 : 4);
    for (const Join& join : before.joins) add_join(join);
    // A sampled hold has no stack of its own, so the wait's must lead back to where it began.
    add_pending("has waited for", deadlock[i].wait, is_sampled ? kWholeStack : 4);
  }
  page_.gap();
}

void TextReport::add_abandoned(const Pending& hold) {
  constexpr std::size_t kMostWaits = 3;
  page_.line(hold.is_inherited ? "A lock was held at the fork:" : "A lock's owner has ended:",
             Style::alert);
  if (hold.is_inherited) {
    page_.paragraph(fmt::format("{} of the parent held {}",
                                hold.tid != 0 ? fmt::format("Thread {}", hold.tid) : "A thread",
                                lock_text(hold)),
                    3, 2);
    add_frames("          ", profile_.best_frames(hold.stack), 4);
  } else {
    add_pending("has held", hold, 4);
  }
  const std::vector<Pending> waits = waits_behind(profile_, hold);
  for (std::size_t i = 0; i < std::min(waits.size(), kMostWaits); ++i)
    add_pending("has waited for", waits[i], hold.stack != StackId::unknown ? 4 : kWholeStack);
  if (waits.size() > kMostWaits)
    page_.line("   and " + counted(waits.size() - kMostWaits, "more thread"), Style::faint);
  const std::string kind = hold.is_inherited ? "held_at_fork" : "owner_ended";
  const auto finding = std::ranges::find(profile_.findings, kind, &Finding::kind);
  if (finding != profile_.findings.end() && said_.insert(kind).second)
    page_.paragraph("=> " + wording_.sentence(*finding), 3, 3, Style::alert);
  page_.gap();
}

void TextReport::add_hang() {
  if (!profile_.hang) return;
  const Hang& hang = *profile_.hang;
  for (const Deadlock& deadlock : profile_.deadlocks) add_deadlock(deadlock);
  for (const Pending& hold : hang.abandoned) add_abandoned(hold);
  const std::size_t others = hang.other_waits.size() + hang.other_joins.size();
  if (others == 0) return;
  page_.paragraph(hang.is_standstill
                      ? "Every thread waits with no time limit, so none is left to wake another:"
                      : "Stuck behind that:",
                  0, 0, Style::alert);
  const std::size_t most = hang.is_standstill ? 8 : 3;
  const std::size_t waits = std::min(hang.other_waits.size(), most);
  const std::size_t joins = std::min(hang.other_joins.size(), most - waits);
  for (const Pending& wait : std::span(hang.other_waits).first(waits))
    add_pending("has waited for", wait, hang.is_standstill ? 8 : 2);
  for (const Join& join : std::span(hang.other_joins).first(joins)) add_join(join);
  if (others > waits + joins)
    page_.line("   and " + counted(others - waits - joins, "more thread"), Style::faint);
  page_.gap();
}

void TextReport::add_unfinished() {
  constexpr std::size_t kMostShown = 5;
  if (profile_.open_waits.empty() && profile_.open_holds.empty()) return;
  page_.line(fmt::format("Still open, and counted up to the end: {}, {}",
                         counted(profile_.open_waits.size(), "wait"),
                         counted(profile_.open_holds.size(), "hold")),
             Style::heading);
  if (!profile_.hang || profile_.hang->is_standstill) {
    for (const auto& [verb, list] :
         {std::pair{"has waited for", &profile_.open_waits}, {"has held", &profile_.open_holds}}) {
      if (profile_.hang && list == &profile_.open_waits) continue;
      for (std::size_t i = 0; i < std::min(list->size(), kMostShown); ++i)
        add_pending(verb, (*list)[i], 2);
    }
  }
  page_.gap();
}

void TextReport::add_misuse_and_risks() {
  constexpr std::array kWhat{
      "unlocked while it was free", "unlocked by a thread that did not hold it",
      "destroyed while it was held", "taken over from an owner that had died"};
  constexpr std::size_t kMostShown = 20;
  std::size_t count = 0;
  for (const Lock& lock : profile_.locks) {
    for (const Misuse& misuse : lock.misuse) {
      if (++count > kMostShown) continue;
      page_.paragraph(
          fmt::format("{}: {} was {}, {}",
                      misuse.kind == MisuseKind::owner_died ? "Dead owner" : "Misuse",
                      wording_.title_of(lock), kWhat.at(static_cast<std::size_t>(misuse.kind)),
                      counted(misuse.count, "time")),
          0, 3, Style::alert);
      add_frames("          ", profile_.without_libraries(misuse.stack), 5);
    }
  }
  if (count > kMostShown) {
    page_.line(
        fmt::format("and {}; the saved profile has all", counted(count - kMostShown, "more case")));
  }
  page_.gap();
  for (const Finding& finding : profile_.findings) {
    if (finding.kind == "priority_inversion" && finding.evidence.empty())
      page_.paragraph(wording_.sentence(finding), 0, 3, Style::alert);
  }
  page_.gap();
}

}  // namespace mutrace
