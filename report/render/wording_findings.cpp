#include <fmt/format.h>

#include <algorithm>

#include "report/analysis/function_names.hpp"
#include "report/render/wording.hpp"
#include "report/render/words.hpp"

namespace mutrace {

std::string Wording::describe(const Lock& lock, const LongHolds& finding) const {
  return fmt::format(
      "Long holds: {} keeps the lock for {} on average, and causes {} of the waiting. Move slow "
      "work (I/O, allocation, computation) out of the critical section, or prepare a copy and swap "
      "it in.",
      label_of(profile_[finding.place.frames[0]]),
      duration_text(finding.place.mean_hold, lock.hold_estimated),
      percent(share_of(finding.place.wait, lock.wait())));
}

std::string Wording::describe(const Lock& lock, const ManyShortHolds& finding) {
  return fmt::format(
      "Many short holds: {} acquisitions a second, with a median hold of {}. The cost is in "
      "passing the lock around, so take it less often: batch the work, keep it per thread, shard "
      "the data, or use an atomic.",
      short_count(static_cast<std::uint64_t>(finding.per_second)),
      duration_text(finding.median, lock.hold_estimated));
}

std::string Wording::describe(const Lock& /*lock*/, const Descheduled& finding) const {
  return fmt::format(
      "Waits far outlast the usual hold: {} of the waiting is in waits of 1 ms or more. With {} on "
      "{}, holders and woken waiters have to queue for a CPU. Try fewer threads.",
      percent(finding.share), counted(profile_.thread_count, "thread"),
      counted(profile_.cpus, "CPU"));
}

std::string Wording::describe(const Lock& /*lock*/, const HotShard& finding) {
  return fmt::format(
      "One hot shard: of {} such locks, {} takes {} of the waiting. More shards will not help: "
      "spread the keys better, or give the hot key its own treatment.",
      exact_count(finding.shards), member_text(finding.shard),
      percent(share_of(finding.shard.wait, finding.wait_of_all)));
}

std::string Wording::describe(const Lock& lock, const StarvedWriters& finding) {
  return fmt::format(
      "Writers starved by readers: a writer waits {} on average, though a reader holds for only "
      "{}, because new readers keep getting in. Make the lock "
      "PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP, or let readers work on a snapshot.",
      duration_text(finding.mean_wait), duration_text(finding.mean_read_hold, lock.hold_estimated));
}

std::string Wording::describe(const Lock& /*lock*/, const SpinningTries& finding) const {
  return fmt::format(
      "A try loop spins: {} failed {} times and succeeded {}. That time is in no figure here. "
      "Block on the lock instead, or back off between tries.",
      line_of(finding.trier.stack), exact_count(finding.trier.failed),
      exact_count(finding.trier.succeeded));
}

std::string Wording::describe(const Lock& lock, const Chain& finding) const {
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

std::string Wording::sentence(const Lock& lock, const Finding& finding) const {
  return std::visit([&](const auto& each) { return describe(lock, each); }, finding);
}

}  // namespace mutrace
