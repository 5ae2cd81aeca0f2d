// Each lock's figures. A new measure gets one overload of Figures::add().

#include <algorithm>

#include "report/capture/translation.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

namespace measure = layout::measure;
using layout::Wait;

/// One sum, and the lock that it is of.
struct Figures {
  Translation& to;
  Group& lock;
  std::uint64_t count;
  Nanoseconds total;
  Nanoseconds longest;
  Ticks mean;

  /// The lengths in one sum are of one bucket.
  [[nodiscard]] Histogram::Bin bin() const {
    const unsigned bucket = bucket_of(mean);
    return {count, total, to.time(start_of_bucket(bucket)), to.time(start_of_bucket(bucket + 1))};
  }

  [[nodiscard]] Usage& usage(Mode mode) const {
    return mode == Mode::shared && lock.is_lock() ? lock.shared : lock.exclusive;
  }

  /// With no id if it is not listed.
  [[nodiscard]] Thread thread_of(measure::ThreadTag tag) const {
    const auto thread = to.threads.find(static_cast<std::uint32_t>(tag));
    return thread != to.threads.end() ? to.snapshot[thread->second] : Thread{};
  }

  /// Naming moves a lock between groups, and a snapshot may catch only its leaving.
  void add(measure::Births /*unused*/) { lock.instances = std::max<std::int64_t>(count, 0); }
  void add(measure::Deaths /*unused*/) { lock.destroyed += count; }

  void add(measure::Waits waits, bool is_open = false) {
    const std::uint64_t timeouts = waits.outcome == measure::Outcome::gave_up ? count : 0;
    const std::uint64_t contended = is_open ? 0 : count - timeouts;
    Usage& figures = usage(waits.mode);
    figures.contended += contended;
    figures.wait += total;
    figures.wait_max = std::max(figures.wait_max, longest);
    lock.timeouts += timeouts;
    lock.open_waits += is_open ? count : 0;
    if (lock.kind != Kind::call) lock.waits.add(bin());
    const StackId stack = to.stack(waits.stack);
    lock.waiters.push_back({stack, count, total});
    const auto thread = to.threads.find(static_cast<std::uint32_t>(waits.thread));
    if (thread == to.threads.end()) return;
    if (lock.is_lock()) {
      lock.waits_by_thread.push_back({thread->second, stack, waits.mode == Mode::shared, count,
                                      contended, timeouts, total, longest});
    } else if (const Thread& who = to.snapshot[thread->second]; who.tid != 0) {
      lock.sleeps_by_thread.push_back({who.tid, who.name, who.life, stack, count, contended,
                                       timeouts, total, longest,
                                       lock.seen_as == layout::Futex::rwlock_reader});
    }
  }

  void add(measure::FailedTries tries) {
    lock.failed_tries += count;
    if (lock.is_lock()) lock.tries.push_back({to.stack(tries.stack), count});
  }

  void add(measure::Holds holds) {
    Held& held = &usage(holds.mode) == &lock.shared ? lock.shared_hold : lock.exclusive_hold;
    held = {held.total + total, std::max(held.longest, longest)};
    lock.holds.add(bin());
  }

  void add(measure::HoldsFrom holds) {
    mutrace::add(lock.holds_from[to.stack(holds.acquired_at)], {count, total});
  }
  void add(measure::Blame blame) {
    if (lock.has_unseen_holds && !blame.released_at) blame.acquired_at = {};
    mutrace::add(lock.blame[{to.stack(blame.acquired_at), to.stack(blame.released_at)}],
                 {count, total});
  }
  void add(measure::NestedBlame blame) {
    const auto other = to.locks.find(blame.waited_for);
    if (other != to.locks.end() && lock.is_lock())
      lock.holders_waited_for.push_back({other->second, total});
  }

  void add(measure::MemberWaits member) {
    const auto place = to.arena.read(member.place);
    if (!place) return;
    if (!lock.is_lock()) lock.slept_on.push_back(to.frame(*place).address());
    to.snapshot.add_member(lock, to.frame(*place), total, count);
  }

  void add(measure::MemberHolds member) {
    if (const auto place = to.arena.read(member.place)) {
      Nanoseconds& held = lock.member_holds[to.frame(*place).address()];
      held = std::max(held, total);
    }
  }

  void add(measure::Nestings /*the recorder's own*/) {}
  void add(measure::Unlogged /*unused*/) { lock.unlogged += total; }
  void add(measure::Misuses misuses) {
    if (!to.arena.check(misuses.kind <= MisuseKind::owner_died) || !lock.is_lock()) return;
    lock.misuse.push_back({misuses.kind, to.stack(misuses.stack), count});
  }

  void add(measure::Signals signals) {
    lock.signals += count;
    if (signals.heard == measure::Heard::no) lock.unheard += count;
  }
  void add(measure::Broadcasts /*unused*/) { lock.broadcasts += count; }
  void add(measure::CrowdedWaits /*unused*/) { lock.crowded_waits += count; }
  void add(measure::CrowdedTime /*unused*/) {
    lock.crowded += total;
    lock.crowded_max = std::max(lock.crowded_max, longest);
  }
  void add(measure::Woken woken) {
    if (!lock.is_lock())
      lock.woken_by.push_back({to.stack(woken.stack), to.stack(woken.waker_slept_at), count, total,
                               thread_of(woken.thread).tid});
  }
  void add(measure::WokenFrom woken) {
    if (!lock.is_lock() && !lock.process_shared)
      lock.wakers_by_stack.push_back({to.stack(woken.waker), to.stack(woken.stack), count, total});
  }
  void add(measure::LikeTaker sleep) {
    if (lock.is_lock()) return;
    const StackId stack = to.stack(sleep.stack);
    lock.waiters.push_back({.stack = stack, .like_taker = total});
    if (const Thread who = thread_of(sleep.thread); who.tid != 0)
      lock.sleeps_by_thread.push_back({.tid = who.tid,
                                       .name = who.name,
                                       .life = who.life,
                                       .stack = stack,
                                       .like_taker = total});
  }
  /// It takes the sites too: see call_times.cpp.
  void add(measure::CallTime /*unused*/) {}
  void add(measure::PassedOn blame) {
    lock.passed_on[{to.stack(blame.released_at), to.stack(blame.otherwise)}] += total;
  }
  void add(measure::Releases /*unused*/) { lock.releases += count; }
  void add(measure::OddSleeps /*unused*/) { lock.odd_sleeps += count; }
  void add(measure::Inside what) {
    if (to.arena.check(what.activity <= Activity::stopped))
      lock.looks.push_back({to.stack(what.stack), what, count, total});
  }
  void add(measure::HeldBy held) {
    if (const Thread who = thread_of(held.thread); who.tid != 0 && who.tid != INT32_MIN)
      lock.holding_threads.push_back({std::abs(who.tid), who.name, total, who.tid < 0});
  }
  void add(measure::Across across) {
    using Role = measure::Across::Role;
    const StackId stack = to.stack(across.stack);
    const StackId released_at = to.stack(across.released_at);
    if (across.role == Role::kept)
      return lock.kept_waiting.push_back({released_at, stack, count, total});
    if (across.role == Role::woke)
      lock.wakers_by_stack.push_back({released_at, stack, count, total});
    mutrace::add(lock.blame_across[{across.role == Role::held ? stack : StackId{}, released_at}],
                 {count, total});
  }

  template <typename... Measures>
  void add_any(layout::Sum::Key key, const std::variant<Measures...>& /*list*/) {
    ((key.is<Measures>() ? add(key.as<Measures>()) : void()), ...);
  }
};

Figures figures_of(Translation& to, Reading::GroupRef ref, Reading::Sum sum) {
  return {to,
          to.row(ref),
          sum.count,
          to.time(sum.total),
          to.time(sum.longest),
          Ticks::wrap(sum.total.bits() / std::max<std::uint64_t>(sum.count, 1))};
}

/// The part of an open wait or hold that the reading covers.
Figures figures_of(Translation& to, const layout::Ring::Event& open) {
  const Ticks part = elapsed(std::max(open.start, to.reading.since), open.end);
  return figures_of(to, open.group, {1, part, part});
}

Pending pending(Translation& to, const Reading::Open& open) {
  const layout::Ring::Event& event = open.event;
  return {std::max(event.tid, 0),
          to.reading.name_of(event.serial),
          to.locks.at(event.group),
          event.address,
          event.mode() == Mode::shared,
          open.has_deadline,
          to.stack(event.stack),
          to.time(event.end - (open.first_try ? open.first_try : event.start)),
          to.row(event.group).is_sampled() && event.has(layout::Ring::Event::kStartUnknown),
          event.has(layout::Ring::Event::kAbandoned),
          0,
          open.pid,
          event.has(layout::Ring::Event::kInherited),
          static_cast<bool>(open.first_try),
          event.has(layout::Ring::Event::kHold) && event.has(layout::Ring::Event::kLikely)};
}

void add_open_holds_and_waits(Translation& to) {
  Snapshot& run = to.snapshot;
  for (const Reading::Open& hold : to.reading.open_holds) {
    Figures figures = figures_of(to, hold.event);
    figures.add(measure::Holds{hold.event.mode()});
    figures.add(measure::HoldsFrom{hold.event.stack});
    is_estimated(figures.lock.holding) |= hold.event.has(layout::Ring::Event::kStartUnknown);
    ++figures.lock.open_holds;
    run.open_holds.push_back(pending(to, hold));
  }
  // Of several readers, the oldest has kept the waiter out longest.
  std::ranges::stable_sort(run.open_holds, std::greater{}, &Pending::length);
  for (const Reading::Open& hold : to.reading.sampled_holds) {
    if (hold.pid == 0) continue;
    // Its row must not be dropped, even if this process has never used it.
    ++to.row(hold.event.group).open_holds;
    run.open_holds.push_back(pending(to, hold));
  }
  std::unordered_map<std::uint64_t, const Pending*> hold_on;
  for (const Pending& hold : run.open_holds) hold_on.try_emplace(hold.address, &hold);
  std::unordered_map<std::int32_t, const layout::Ring::Event*> wait_of;
  for (const Reading::Open& wait : to.reading.open_waits) {
    if (wait.role == Wait::Role::contention || to.row(wait.event.group).kind >= Kind::futex)
      wait_of.try_emplace(wait.event.tid, &wait.event);
  }

  for (const Reading::Open& wait : to.reading.open_waits) {
    run.open_waits.push_back(pending(to, wait));
    if (wait.role == Wait::Role::nested) continue;
    Figures figures = figures_of(to, wait.event);
    if (wait.first_try && !to.reading.since) {
      figures.longest =
          std::min(run.open_waits.back().length, figures.lock.wait().length() + figures.total);
    }
    figures.add(wait.measure, true);
    const auto hold = hold_on.find(wait.event.address);
    const bool is_held = hold != hold_on.end();
    if (wait.role == Wait::Role::sleep && !is_held) continue;
    figures.lock.open_blame[is_held                         ? hold->second->stack
                            : figures.lock.has_unseen_holds ? StackId::unknown
                                                            : to.stack(wait.holder)] +=
        figures.total;
    const auto next = is_held ? wait_of.find(hold->second->tid) : wait_of.end();
    if (next == wait_of.end() || next->second->address == wait.event.address) continue;
    figures.total = std::min(figures.total, figures_of(to, *next->second).total);
    figures.add(measure::NestedBlame{next->second->group});
  }
  for (const Reading::Open& wait : to.reading.sampled_waits)
    run.open_waits.push_back(pending(to, wait));
  for (const Reading::Open& hold : to.reading.sampled_holds) {
    if (hold.pid == 0) run.open_holds.push_back(pending(to, hold));
  }
  std::ranges::stable_sort(run.open_waits, std::greater{}, &Pending::length);
  for (const Reading::Join& join : to.reading.joins) {
    run.joins.push_back({join.tid, to.reading.name_of(join.serial),
                         static_cast<std::int32_t>(join.address), to.stack(join.stack),
                         to.time(join.end - join.start)});
  }
}

void add_sites(Translation& to) {
  std::map<std::pair<const Lock*, layout::Frame>, std::uint64_t> by_call;
  for (const auto& [key, site] : to.reading.sites) {
    const auto [group, mode, stack] = key;
    const Figures figures = figures_of(to, group, {});
    figures.usage(mode).acquired += site.acquisitions;
    figures.lock.owner_changes += site.owner_changes;
    is_estimated(figures.lock.holding) |= site.skips_holds;
    if (const auto& call = to.snapshot.at(to.stack(stack));
        !call.empty() && !figures.lock.tries.empty()) {
      by_call[{&figures.lock, call[0]}] += site.acquisitions;
    }
  }
  for (Lock& lock : to.snapshot.rows) {
    for (Tries& tries : lock.tries) {
      const auto& calls = to.snapshot.at(tries.stack);
      if (!calls.empty()) tries.succeeded = by_call[{&lock, calls[0]}];
    }
  }
}

/// A thread that loses its CPU between reading the clock and taking its blame gives time back, and
/// the next is charged that much too much. So a sum can be negative. It is set off against the
/// largest of the same holder, and then against the lock's largest.
std::map<layout::Sum::Key, Ticks> blame_without_debts(const Reading::Sums& sums) {
  using Account = std::pair<Reading::GroupRef, std::optional<layout::Ref<layout::Stack>>>;
  const auto accounts_of = [](layout::Sum::Key key) {
    return std::array{Account{key.group, key.as<measure::Blame>().acquired_at},
                      Account{key.group, std::nullopt}};
  };
  std::map<layout::Sum::Key, Ticks> blame;
  std::map<Account, Ticks*> largest;
  for (const auto& [key, sum] : sums) {
    if (!key.is<measure::Blame>()) continue;
    Ticks& total = blame[key] = sum.total;
    for (const Account& account : accounts_of(key)) {
      if (Ticks*& payer = largest[account]; payer == nullptr || *payer < total) payer = &total;
    }
  }
  for (auto& [key, debt] : blame) {
    for (const Account& account : accounts_of(key)) {
      Ticks& payer = *largest[account];
      if (debt >= Ticks{} || payer <= Ticks{}) continue;
      const Ticks paid = std::min(payer, Ticks{} - debt);
      payer = payer - paid;
      debt = debt + paid;
    }
  }
  return blame;
}

}  // namespace

void add_figures(Translation& to) {
  const auto blame = blame_without_debts(to.reading.sums);
  for (auto [key, sum] : to.reading.sums) {
    if (key.is<measure::Blame>()) sum.total = blame.at(key);
    figures_of(to, key.group, sum).add_any(key, measure::Any{});
    if (key.is<measure::Births>() && sum.count != 0)
      to.row(key.group).addresses = {sum.total.bits(), sum.longest.bits()};
  }
  add_open_holds_and_waits(to);
  add_sites(to);
  for (Group& lock : to.snapshot.rows) {
    combine_lists(lock);
    // The recorder can only have blamed this process's own holds.
    if (auto across = std::exchange(lock.blame_across, {});
        !across.empty() && lock.wait_for_processes() > Nanoseconds{}) {
      lock.blame = std::move(across);
      lock.passed_on.clear();
    }
    // In an interval, the sleep itself may have been earlier.
    std::erase_if(lock.waiters, [](const Waiter& waiter) { return waiter.count == 0; });
    std::erase_if(lock.sleeps_by_thread, [](const ThreadSleeps& part) { return part.count == 0; });
    for (Lock::Member& member : lock.members) {
      member.wait = std::min(member.wait, lock.wait().length());
      member.held = std::min(lock.member_holds[member.address], lock.exclusive_hold.total);
    }
    lock.member_holds = {};
    // A running thread is read at several instants, and recording can begin during a sleep.
    for (Usage* const usage : {&lock.exclusive, &lock.shared}) {
      usage->acquired = std::max(usage->acquired, usage->contended);
    }
  }
}

}  // namespace mutrace
