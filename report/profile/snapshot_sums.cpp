// The threads' counters, added up for each group.

#include <algorithm>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {

using layout::Measure;

void SnapshotReader::read_site(Ref<layout::Site> ref, const layout::Site& site) {
  Tally* const target = arena_.check(site.self == ref) ? tally(site.key.group()) : nullptr;
  if (target == nullptr) return;
  Counters::Site counts{site.acquisitions.load(), site.owner_changes.load()};
  if (window_ != nullptr) {
    counters_.sites[ref.granules] = counts;
    const Counters::Site before = earlier_.sites[ref.granules];
    counts = {less(counts.acquisitions, before.acquisitions),
              less(counts.owner_changes, before.owner_changes)};
  }
  usage(*target, site.key.mode()).acquired += counts.acquisitions;
  lock(*target).owner_changes += counts.owner_changes;
  if (site.skips_holds.load() != 0) lock(*target).hold_estimated = true;
  if (const auto& call = snapshot_.addresses(stack(site.call)); !call.empty()) {
    target->acquisitions_by_call[call.front()] += counts.acquisitions;
  }
}

ThreadWaits& SnapshotReader::add_waits(Tally& tally, layout::Sum::Key key, Counters::Sum sum) {
  const StackId from = stack({key.subject});
  const Nanoseconds total = nanoseconds(sum.total);
  const Nanoseconds longest = nanoseconds(sum.longest);
  Usage& figures = usage(tally, key.mode);
  figures.wait += total;
  figures.wait_max = std::max(figures.wait_max, longest);
  lock(tally).waits.add(sum.count, total);
  Waiter& waiter = tally.waiters[from];
  waiter = {from, waiter.count + sum.count, waiter.wait + total};

  ThreadWaits& own = tally.waits_by_thread[{key.detail, from, key.mode}];
  own.stack = from;
  own.shared = key.mode == layout::Mode::shared;
  own.count += sum.count;
  own.wait += total;
  own.wait_max = std::max(own.wait_max, longest);
  return own;
}

void SnapshotReader::add_holds(const Tally& tally, layout::Mode mode, std::uint64_t count,
                               Nanoseconds total, Nanoseconds longest) {
  Usage& figures = usage(tally, mode);
  figures.hold += total;
  figures.hold_max = std::max(figures.hold_max, longest);
  lock(tally).holds.add(count, total);
}

void SnapshotReader::read_sum(Ref<layout::Sum> ref, const layout::Sum& sum) {
  // No one thing outlasts the run. The slack is for threads that were still going at its end.
  const Nanoseconds life = snapshot_.profile.runtime + snapshot_.profile.left_out;
  const bool sound = sum.self == ref && sum.key.measure <= layout::kLastMeasure &&
                     nanoseconds(sum.longest.load()) <= life * 2 + std::chrono::minutes(2);
  if (arena_.check(sound)) count(sum.key, {sum.count.load(), sum.total.load(), sum.longest.load()});
}

void SnapshotReader::count(layout::Sum::Key key, Counters::Sum sum) {
  if (window_ != nullptr) {
    counters_.sums[key].add(sum);
  } else {
    add_sum(key, sum);
  }
}

void SnapshotReader::add_sum(layout::Sum::Key key, Counters::Sum sum) {
  Tally* const target = tally(key.group);
  if (target == nullptr) return;
  const std::uint64_t count = sum.count;
  const Nanoseconds total = nanoseconds(sum.total);
  const Nanoseconds longest = nanoseconds(sum.longest);
  const auto subject = [&] { return stack({key.subject}); };
  Wakes& wakes = lock(*target).wakes;

  switch (key.measure) {
    case Measure::births:
      lock(*target).instances += count;
      break;
    case Measure::deaths:
      lock(*target).destroyed += count;
      break;
    case Measure::waits:
      usage(*target, key.mode).contended += count;
      add_waits(*target, key, sum).contended += count;
      break;
    case Measure::timeouts:
      lock(*target).timeouts += count;
      add_waits(*target, key, sum).timeouts += count;
      break;
    case Measure::failed_tries:
      lock(*target).failed_tries += count;
      target->failed_tries[subject()] += count;
      break;
    case Measure::holds:
      add_holds(*target, key.mode, count, total, longest);
      break;
    case Measure::holds_from: {
      Histogram::Bin& holds = group(*target).holds_from[subject()];
      holds = {holds.count + count, holds.total + total};
      break;
    }
    case Measure::blame: {
      auto& [holds, amount] = target->blame[{subject(), stack({key.detail})}];
      holds += count;
      amount = amount + sum.total;
      break;
    }
    case Measure::member_waits:
      target->member_waits[{key.subject, key.bucket}] += total;
      break;
    case Measure::nested_blame:
      if (const Tally* const other = tally({key.subject})) target->nested_blame[other->id] += total;
      break;
    case Measure::unlogged:
      target->unlogged += total;
      break;
    case Measure::misuse:
      if (arena_.check(key.bucket <= static_cast<int>(Misuse::Kind::destroy_of_held))) {
        target->misuse[{static_cast<Misuse::Kind>(key.bucket), subject()}] += count;
      }
      break;
    case Measure::signals:
      wakes.signals += count;
      if (key.bucket != 0) wakes.unheard += count;
      break;
    case Measure::broadcasts:
      wakes.broadcasts += count;
      break;
    case Measure::crowded_waits:
      wakes.crowded_waits += count;
      break;
    case Measure::crowded_time:
      wakes.crowded += total;
      wakes.crowded_max = std::max(wakes.crowded_max, longest);
      break;
  }
}

void SnapshotReader::finish(Tally& tally) {
  Lock& entry = lock(tally);
  // Naming moves a lock between groups, and a snapshot may catch only its leaving.
  if (static_cast<std::int64_t>(entry.instances) < 0) entry.instances = 0;
  for (const auto& [from, waiter] : tally.waiters) entry.waiters.push_back(waiter);
  // A running thread is read at several instants, and a window can open in the middle of a sleep.
  for (Usage* const usage : {&entry.exclusive, &entry.shared}) {
    usage->acquired = std::max(usage->acquired, usage->contended);
  }
  for (auto [key, waits] : tally.waits_by_thread) {
    const auto thread = thread_ids_.find(std::get<0>(key));
    if (thread == thread_ids_.end() || !entry.is_lock()) continue;
    waits.thread = thread->second;
    entry.waits_by_thread.push_back(waits);
  }
  if (entry.is_lock() && !earlier_.at) read_series(tally);
  for (const auto& [from, count] : tally.failed_tries) {
    const auto& calls = snapshot_.addresses(from);
    entry.triers.push_back({from, count, calls.empty() ? 0 : tally.acquisitions_by_call[calls[0]]});
  }
  for (const auto& [other, wait] : tally.nested_blame)
    entry.holders_waited_for.push_back({other, wait});
  for (const auto& [what, count] : tally.misuse)
    entry.misuse.push_back({what.first, what.second, count});
  for (const auto& [stacks, blame] : tally.blame) {
    group(tally).blame[stacks] = {blame.first, nanoseconds(blame.second)};
  }

  const auto hottest = std::ranges::max_element(tally.member_waits, {},
                                                [](const auto& member) { return member.second; });
  if (hottest != tally.member_waits.end()) {
    if (const auto place = arena_.read(Ref<layout::Frame>{hottest->first.first})) {
      group(tally).hottest_member = *place;
      entry.hottest = {"", place->address(), std::min(hottest->second, entry.wait())};
    }
  }
}

}  // namespace mutrace
