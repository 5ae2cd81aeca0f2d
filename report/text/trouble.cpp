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

void TextReport::add_pending(std::string_view verb, const Pending& pending, std::size_t frames) {
  const Lock& lock = profile_[pending.lock];
  page_.paragraph(
      fmt::format("{} {} {}{}{} for {}", thread_text(pending), verb, wording_.title_of(lock),
                  lock.instances > 1 ? fmt::format(" at {:#x}", pending.address) : "",
                  pending.shared ? " as a reader" : "", duration_text(pending.so_far())),
      3, 2);
  add_frames("          ", profile_.best_frames(pending.stack), frames);
}

void TextReport::add_deadlocks() {
  // A sampled hold has no stack of its own, so the wait's must lead back to where it began.
  const std::size_t frames = profile_.knows_lock_calls() ? 4 : kWholeStack;
  for (const Deadlock& deadlock : profile_.deadlocks) {
    const std::size_t threads = deadlock.size();
    page_.line(threads == 1 ? "A thread is in a deadlock with itself:"
                            : fmt::format("{} threads are in a deadlock:", threads),
               Style::alert);
    for (std::size_t i = 0; i < threads; ++i) {
      const DeadlockStep& before = deadlock[(i + threads - 1) % threads];
      if (!before.obstacle_is_wait)
        add_pending("has held", before.obstacle, before.obstacle.is_sampled ? 0 : frames);
      add_pending("has waited for", deadlock[i].wait, frames);
    }
    page_.gap();
  }
  add_abandoned();
}

void TextReport::add_abandoned() {
  constexpr std::size_t kMostWaits = 3;
  for (const Pending& hold : profile_.open_holds) {
    if (!is_abandoned_for_good(hold)) continue;
    page_.line("A lock's owner has ended:", Style::alert);
    add_pending("has held", hold, hold.pid != 0 ? 4 : 0);
    const std::vector<Pending> waits = waits_behind(profile_, hold);
    for (std::size_t i = 0; i < std::min(waits.size(), kMostWaits); ++i)
      add_pending("has waited for", waits[i], kWholeStack);
    if (waits.size() > kMostWaits)
      page_.line("   and " + counted(waits.size() - kMostWaits, "more thread"), Style::faint);
    page_.gap();
  }
}

void TextReport::add_unfinished() {
  constexpr std::size_t kMostShown = 5;
  if (profile_.open_waits.empty() && profile_.open_holds.empty()) return;
  page_.line(fmt::format("Still open, and counted up to the end: {}, {}",
                         counted(profile_.open_waits.size(), "wait"),
                         counted(profile_.open_holds.size(), "hold")),
             Style::heading);
  if (profile_.deadlocks.empty()) {
    for (const auto& [verb, list] :
         {std::pair{"has waited for", &profile_.open_waits}, {"has held", &profile_.open_holds}}) {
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
    if (finding.kind == "priority_inversion")
      page_.paragraph(wording_.sentence(finding), 0, 3, Style::alert);
  }
  page_.gap();
}

}  // namespace mutrace
