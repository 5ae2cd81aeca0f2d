#include "report/capture/reading.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "report/model/units.hpp"

namespace mutrace {
namespace {

using layout::Ref;
using layout::Ring;
using layout::Wait;
using Key = layout::Sum::Key;

class Reader {
 public:
  Reader(ArenaView& arena, Ticks end, const std::shared_ptr<const Thinning>& thinning)
      : arena_(arena), thinning_(*thinning), reading_{arena.header()} {
    reading_.at = reading_.header.window.time_at(end);
    reading_.thinning = thinning;
    if (layout::Header& header = reading_.header;
        header.window.is_dozing() && !header.handshake.ended)
      header.sampling.covered.add(header.beat.silence(reading_.at));
    // The slack is for threads that were still going at the end.
    longest_possible_ = elapsed(started(), end) * 2 + Ticks::about_microseconds(120'000'000);
  }

  Reading read() && {
    const layout::Header& header = reading_.header;
    arena_.for_each(header.threads.load(),
                    [&](auto ref, const auto& thread) { read_thread(ref, thread); });
    arena_.for_each(header.ended_threads.load(), [&](auto, const auto& life) { add_life(life); });
    reading_.lives = Ticks::wrap(header.times.ended_lives.load());
    for (const auto& [serial, length] : living_) reading_.lives = reading_.lives + length;
    read_samples();
    add_claimed_holds();
    add_open_retakes();
    add_left_holds();
    for (auto& [handle, join] : joins_) {
      if (const auto joined = ids_.find(handle); joined != ids_.end()) {
        join.address = joined->second;
        reading_.joins.push_back(join);
      }
    }
    merge_wall_times();
    return std::move(reading_);
  }

 private:
  [[nodiscard]] Ticks started() const { return reading_.header.process.started.ticks; }

  /// Null if it is damaged.
  Reading::Group* group(Ref<layout::Group> ref) {
    if (const auto known = reading_.groups.find(ref); known != reading_.groups.end())
      return &known->second;
    auto record = arena_.read(ref);
    if (!arena_.check(record && record->self == ref && position(record->type.kind) < kKinds.size()))
      return nullptr;
    if (const auto rest = thinning_.rests.find(ref); rest != thinning_.rests.end()) {
      Reading::Group& row = reading_.groups[ref] = {{.self = ref, .type = {record->type.kind}}};
      row.record.wall.total.store(rest->second.wall);
      row.folded = rest->second.groups;
      return &row;
    }
    record->parent =
        thinning_.row_of(record->parent) == record->parent ? record->parent : Ref<layout::Group>{};
    const auto parent = arena_.read(record->parent);
    if (!parent || !arena_.check(!parent->parent) || group(record->parent) == nullptr)
      record->parent = {};
    record->wall.total.add(Ticks::wrap(record->slept_wall.load()) +
                           record->sleepers.spell(reading_.at));
    Reading::Group& added = reading_.groups[ref] = {*record};
    // Before any wait log, so that no wait is found in both.
    if (const auto series = arena_.read(record->series.load())) added.series.push_back(*series);
    return &added;
  }

  /// Moves `ref` to its row. False if that is damaged.
  bool find_row(Ref<layout::Group>& ref) { return group(ref = thinning_.row_of(ref)) != nullptr; }

  /// What a thread has finished and what it is in the middle of, with nothing in both.
  struct ThreadCopy {
    layout::Thread thread;
    std::vector<layout::Hold> more_holds;
    std::deque<std::pair<Ref<layout::Sum>, layout::Journal::Entry>> sums;
    std::optional<layout::WaitLog> log;
    /// The entries that were in its journal before and after the sums were read.
    std::vector<layout::Journal::Entry> journal;
  };

  /// The slots whose contents began before the instant of the reading, as far as they can change.
  [[nodiscard]] std::vector<std::array<std::uint64_t, 3>> in_progress(
      const ThreadCopy& copy) const {
    std::vector<std::array<std::uint64_t, 3>> items;
    for (const Wait& wait : copy.thread.waits) {
      if (wait.phase.load() != Wait::Phase::none && wait.start.load() < reading_.at)
        items.push_back({wait.address, wait.start.load().bits(), position(wait.phase.load())});
    }
    for (const auto& holds :
         {std::span<const layout::Hold>(copy.thread.holds), {copy.more_holds}}) {
      for (const layout::Hold& hold : holds) {
        if (hold.address.load() != 0 && start_of(hold) < reading_.at)
          items.push_back({hold.address.load(), hold.first_beat()});
      }
    }
    return items;
  }

  void read_more_holds(ThreadCopy& copy) {
    const auto [table, shift] = copy.thread.overflow();
    if (!table || !arena_.check(shift < 32)) return;
    arena_.give_back(copy.more_holds);
    copy.more_holds = arena_.read_array<layout::Hold>(table.offset(), 1ULL << shift);
  }

  /// Those are whole, and have not been added up in between.
  std::vector<layout::Journal::Entry> entries_in_both(const layout::Journal& earlier,
                                                      const layout::Journal& later) {
    const std::size_t length = std::min(earlier.length.load(), later.length.load());
    if (!arena_.check(length <= later.entries.size())) return {};
    const auto* const first = later.entries.begin();
    const auto is_same = [](const auto& a, const auto& b) {
      return std::memcmp(&a, &b, sizeof a) == 0;
    };
    return {first, std::mismatch(first, first + length, earlier.entries.begin(), is_same).first};
  }

  /// A wait or hold leaves its slot before it enters the sums. So the slots are read last, and
  /// nothing is counted twice; and if one has changed meanwhile, all is read again, so that nothing
  /// is missed.
  ThreadCopy copy_thread(Ref<layout::Thread> ref, const layout::Thread& first_look) {
    constexpr int kMostAttempts = 8;
    ThreadCopy copy{first_look};
    read_more_holds(copy);
    Ref<layout::Sum> listed{};
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const auto before = in_progress(copy);
      const layout::Journal earlier = copy.thread.journal;
      for (auto& [place, sum] : copy.sums) {
        if (const auto now = arena_.read(place)) sum = entry_of(*now);
      }
      arena_.for_each(
          copy.thread.sums.load(),
          [&](auto place, const layout::Sum& sum) {
            if (arena_.check(sum.self == place) &&
                group(thinning_.row_of(sum.key.group)) != nullptr)
              copy.sums.emplace_back(place, entry_of(sum));
          },
          listed);
      listed = copy.thread.sums.load();
      copy.log = arena_.read(copy.thread.log.load());
      copy.thread = arena_.read(ref).value_or(first_look);
      read_more_holds(copy);
      const bool is_settling = std::ranges::any_of(copy.thread.waits, [&](const Wait& wait) {
        return wait.phase.load() == Wait::Phase::settling && wait.start.load() < reading_.at;
      });
      copy.journal = entries_in_both(earlier, copy.thread.journal);
      if (!is_settling && in_progress(copy) == before &&
          copy.journal.size() == earlier.length.load())
        break;
    }
    return copy;
  }

  void read_thread(Ref<layout::Thread> place, const layout::Thread& first_look) {
    const ThreadCopy copy = copy_thread(place, first_look);
    const layout::Thread& thread = copy.thread;
    arena_.for_each(thread.sites.load(), [&](auto ref, const layout::Site& site) {
      if (arena_.check(site.self == ref)) add_site(site);
    });
    for (const auto& [ref, sum] : copy.sums) add_sum(sum);
    for (const layout::Journal::Entry& entry : copy.journal) add_sum(entry);
    if (thread.life.serial != 0) {
      add_life(thread.life);
      Ticks& length = living_[thread.life.serial];
      length = std::max(length, elapsed(thread.life.started, reading_.at));
    }
    reading_.slept_inside_waits = reading_.slept_inside_waits + thread.slept_inside_waits.load();
    Reading::Life& unlisted = reading_.threads[0];
    unlisted.instances += thread.predecessors.serial;
    unlisted.length = unlisted.length + thread.predecessors.ended;
    unlisted.waited = unlisted.waited + thread.predecessors.waited;
    unlisted.waits += thread.predecessors.waits;

    const std::size_t first_wait = reading_.open_waits.size();
    for (const Wait& wait : thread.waits) add_wait(thread, wait);
    add_retries(thread, std::span(reading_.open_waits).subspan(first_wait));
    if (thread.handle != 0) ids_[thread.handle] = thread.life.tid;
    if (const layout::Join& join = thread.join; join.joined.load() != 0) {
      joins_.emplace(join.joined.load(),
                     by(thread, {.start = join.start, .end = reading_.at, .stack = join.stack}));
    }
    if (copy.log) add_wait_log(*copy.log);
    read_ring(thread.ring.load());
    for (const layout::Hold& hold : thread.holds) add_hold(thread, hold);
    for (const layout::Hold& hold : copy.more_holds) add_hold(thread, hold);
    for (const layout::Hold& claim : thread.claims) {
      if (claim.address.load() == 0) continue;
      claims_.emplace(claim.address.load(),
                      by(thread, {.start = std::min(start_of(claim), reading_.at),
                                  .end = reading_.at,
                                  .address = claim.address.load(),
                                  .stack = claim.acquired_at,
                                  .traits = static_cast<std::uint8_t>(
                                      Ring::Event::kHold | Ring::Event::kOpen |
                                      (claim.start ? 0 : Ring::Event::kStartUnknown))}));
    }
  }

  void add_retries(const layout::Thread& thread, std::span<Reading::Open> its_waits) {
    const layout::Retrying& tries = thread.retrying;
    if (tries.timeouts == 0 || tries.wait.start < started()) return;
    if (!tries.wait.end) {
      for (Reading::Open& wait : its_waits) {
        if (wait.event.address == tries.wait.address && wait.event.stack == tries.wait.stack)
          wait.first_try = tries.wait.start;
      }
      return;
    }
    // It is between two of them, unless it has just given up after all those.
    constexpr std::uint64_t kMany = 16;
    Ring::Event wait = by(thread, tries.wait);
    if (tries.timeouts >= kMany && reading_.header.handshake.ending != layout::Ending::exited &&
        reading_.at - std::exchange(wait.end, reading_.at) < layout::Retrying::kLongestGap &&
        find_row(wait.group))
      reading_.sampled_waits.push_back(
          {.event = wait, .has_deadline = true, .first_try = wait.start});
  }

  /// Only one that a thread waits for, and for as long as that does.
  void add_left_holds() {
    const auto left = arena_.read(reading_.header.left_holds.load());
    for (Ring::Event hold : left ? std::span(left->events) : std::span<const Ring::Event>()) {
      if (hold.address == 0 || !find_row(hold.group)) continue;
      const auto is_exclusive = [&](const Reading::Open& other) {
        return other.event.address == hold.address &&
               !(other.event.has(Ring::Event::kShared) && hold.has(Ring::Event::kShared));
      };
      Ticks awaited = hold.end = reading_.at;
      for (const Reading::Open& wait : reading_.open_waits) {
        if (is_exclusive(wait) && wait.event.group == hold.group &&
            (!wait.has_deadline || wait.first_try))
          awaited = std::min(awaited, wait.first_try ? wait.first_try : wait.event.start);
      }
      constexpr Ticks kSettled = Ticks::about_microseconds(100'000);
      if (hold.end - awaited > kSettled && std::ranges::none_of(reading_.open_holds, is_exclusive))
        reading_.sampled_holds.push_back({hold});
    }
  }

  void read_samples() {
    const layout::Sampling& sampling = reading_.header.sampling;
    arena_.for_each(sampling.sums.load(), [&](auto ref, const auto& sum) {
      if (arena_.check(sum.self == ref)) add_sum(entry_of(sum));
    });
    arena_.for_each(sampling.lives.load(), [&](auto, const auto& life) { add_life(life); });
    read_ring(sampling.ring.load());
    std::map<std::uint64_t, Reading::Open> oldest_holds;
    arena_.for_each(sampling.waits.load(), [&](auto, layout::SampledWait open) {
      if (open.joined != 0 && open.tid.load() != 0) {
        open.wait.address = open.joined;
        open.wait.end = reading_.at;
        return reading_.joins.push_back(open.wait);
      }
      const bool has_hold = open.hold.tid != 0 && open.hold.group == open.wait.group;
      if (open.tid.load() == 0 || open.tid.load() != open.wait.tid || !find_row(open.wait.group))
        return;
      if (open.is_recorded == 0) {
        reading_.sampled_waits.push_back(
            {.event = open.wait,
             .has_deadline = open.has_deadline != 0,
             .pid = open.waiting_process,
             .first_try = open.wait.has(Ring::Event::kRetried) ? open.wait.start : Ticks{}});
      } else if (std::ranges::none_of(reading_.open_waits, [&](const Reading::Open& own) {
                   return own.event.tid == open.wait.tid && own.event.address == open.wait.address;
                 })) {
        return;
      }
      if (!has_hold) return;
      // Each waiter has known the hold since its own arrival.
      open.hold.group = open.wait.group;
      const Reading::Open hold{.event = open.hold, .pid = open.holding_process};
      Reading::Open& known = oldest_holds.try_emplace(open.hold.address, hold).first->second;
      if (std::pair(open.hold.end, known.event.start) > std::pair(known.event.end, open.hold.start))
        known = hold;
    });
    for (const auto& [address, hold] : oldest_holds) reading_.sampled_holds.push_back(hold);
  }

  /// A claim is a hold if a thread waits for it. Of several, nobody can say which is in the way.
  void add_claimed_holds() {
    for (const Reading::Open& wait : reading_.open_waits) {
      const Kind kind = group(wait.event.group)->record.type.kind;
      if ((kind != Kind::once && kind != Kind::held_semaphore) ||
          claims_.count(wait.event.address) != 1)
        continue;
      Ring::Event hold = claims_.extract(wait.event.address).mapped();
      hold.group = wait.event.group;
      reading_.open_holds.push_back({hold});
    }
  }

  /// A sleeper that was woken, and whose mutex another thread has held for a while, waits for that.
  void add_open_retakes() {
    constexpr Ticks kSurelyAwake = Ticks::about_microseconds(1000);
    std::map<std::uint64_t, Ring::Event> holds;
    for (const Reading::Open& hold : reading_.open_holds) holds[hold.event.address] = hold.event;
    for (const auto& [ref, sleeps] : sleeps_by_condition_) {
      const layout::Wakeups wakeups = arena_.read(ref).value_or(layout::Wakeups{});
      const auto hold = holds.find(wakeups.mutex.load());
      if (hold == holds.end()) continue;
      std::uint32_t woken = wakeups.count.load().woken;
      for (const auto& [slept_from, number] : sleeps) {
        Reading::Open retake = reading_.open_waits[number];
        Ring::Event& event = retake.event;
        event.start = std::max({wakeups.since.load(), hold->second.start, slept_from});
        if (woken == 0 || event.end - event.start < kSurelyAwake || event.tid == hold->second.tid)
          continue;
        --woken;
        reading_.open_waits[number].event.end = event.start;
        event.address = hold->first;
        event.group = hold->second.group;
        retake.role = Wait::Role::contention;
        retake.has_deadline = false;
        reading_.open_waits.push_back(retake);
        add_contention(event);
      }
    }
  }

  void add_site(const layout::Site& site) {
    Ref<layout::Group> row = site.key.group();
    if (!find_row(row)) return;
    const auto call = thinning_.rests.contains(row) ? Ref<layout::Stack>{} : site.call;
    Reading::Site& sum = reading_.sites[{row, site.key.mode(), call}];
    sum = {sum.acquisitions + site.acquisitions.load(),
           sum.owner_changes + site.owner_changes.load(),
           sum.skips_holds || site.skips_holds.load() != 0,
           sum.users + (site.skips_holds.load() != 0 ? 1 : 0)};
  }

  void add_sum(const layout::Journal::Entry& sum) {
    const Key key = thinning_.key_for(sum.key);
    const bool is_sound = (sum.longest <= longest_possible_ || key.is<layout::measure::Births>()) &&
                          key.number < std::variant_size_v<layout::measure::Any>;
    if (!arena_.check(is_sound) || group(key.group) == nullptr) return;
    if (key.is<layout::measure::NestedBlame>())
      group(key.as<layout::measure::NestedBlame>().waited_for);
    reading_.sums[key].add({sum.count, sum.total, sum.longest});
  }

  static layout::Journal::Entry entry_of(const layout::Sum& sum) {
    return {sum.key, sum.count.load(), sum.total.load(), sum.longest.load()};
  }

  /// One thread can have several records: for signal handlers, and for late TLS destructors.
  void add_life(const layout::ThreadLife& life) {
    Reading::Life& thread = reading_.threads[life.serial];
    thread.tid = life.tid;
    if (thread.name.empty())
      thread.name.assign(life.name.data(), strnlen(life.name.data(), life.name.size()));
    thread.length = std::max(thread.length, (life.ended ? life.ended : reading_.at) - life.started);
    thread.waited = thread.waited + life.waited;
    thread.waits += life.waits;
  }

  static Ring::Event by(const layout::Thread& thread, Ring::Event event) {
    event.serial = static_cast<std::uint32_t>(thread.life.serial);
    event.tid = thread.life.tid;
    return event;
  }

  static bool is_in_wait_for_lock(const layout::Thread& thread) {
    return std::ranges::any_of(thread.waits, &Wait::is_open_contention);
  }

  void add_wait(const layout::Thread& thread, const Wait& wait) {
    const Wait::Phase phase = wait.phase.load();
    if (phase == Wait::Phase::none || phase == Wait::Phase::settling) return;
    Ring::Event event = by(thread, Ring::Event::of(wait, wait.end_or(reading_.at)));
    if (!arena_.check(phase < Wait::Phase::settling && event.start >= started()) ||
        !find_row(event.group))
      return;
    const Ticks length = elapsed(event.start, event.end);
    const layout::measure::Waits measure = thread.measure_of(wait, event.end);
    if (phase == Wait::Phase::waiting) {
      if (wait.role.load() == Wait::Role::sleep && is_in_wait_for_lock(thread))
        reading_.slept_inside_waits = reading_.slept_inside_waits + length;
      if (wait.wakeups)
        sleeps_by_condition_[wait.wakeups].emplace(event.start, reading_.open_waits.size());
      reading_.open_waits.push_back(
          {event, measure, wait.holder, wait.role.load(), wait.has_deadline != 0});
    } else {
      reading_.sums[Key::of(event.group, measure)].add({1, length, length});
    }
    Reading::Group& target = *group(event.group);
    if (wait.role.load() == Wait::Role::sleep)
      target.unmerged.push_back({event.start, event.end, event.group});
    if (wait.role.load() == Wait::Role::contention) add_contention(event);
    if (phase == Wait::Phase::waiting || wait.role.load() == Wait::Role::nested) return;
    if (is_on_timeline(target.record)) reading_.unlogged_events.push_back(event);
    if (wait.role.load() == Wait::Role::contention)
      reading_.sums[Key::of(event.group, layout::measure::Blame{wait.holder})].add({1, wait.blame});
  }

  /// A wait that has ended is in its thread's log.
  void add_contention(const Ring::Event& wait) {
    if (wait.has(Ring::Event::kOpen)) unmerged_.push_back({wait.start, wait.end, wait.group});
    Reading::Life& waiter = reading_.threads[wait.serial];
    waiter.waited = waiter.waited + elapsed(wait.start, wait.end);
    ++waiter.waits;
  }

  /// A hold that was not timed began within a period of its beat, unless that is of another clock.
  [[nodiscard]] Ticks start_of(const layout::Hold& hold) const {
    const Ticks beat = Ticks::wrap(hold.first_beat());
    return std::max(hold.start ? hold.start : beat >= started() ? beat : reading_.at, started());
  }

  void add_hold(const layout::Thread& thread, const layout::Hold& hold) {
    const auto site = hold.is_open() ? arena_.read(hold.site) : std::nullopt;
    if (!site) return;
    Ring::Event event = by(thread, Ring::Event::of(hold, site->key, start_of(hold), reading_.at));
    if (!find_row(event.group)) return;
    event.traits |= Ring::Event::kOpen;
    reading_.open_holds.push_back({event});
  }

  void add_wait_log(const layout::WaitLog& log) {
    const std::uint32_t backlog = log.written.load() - log.merged.load();
    if (!arena_.check(backlog <= layout::WaitLog::kCapacity)) return;
    for (std::uint32_t i = 0; i < backlog; ++i) {
      unmerged_.push_back(log.entries[(log.merged.load() + i) % layout::WaitLog::kCapacity]);
    }
  }

  void read_ring(Ref<Ring> ref) {
    const auto ring = arena_.read(ref);
    if (!ring || !arena_.check(ring->slots > 1)) return;
    const std::uint64_t end = ring->written.load();
    const auto slots =
        arena_.read_array<Ring::Event>(ref.offset() + sizeof *ring, std::min(ring->slots, end));
    // The thread may have gone on while we copied.
    const std::uint64_t first =
        std::min(end, less(arena_.read(ref).value_or(*ring).written.load(), ring->slots - 1));
    if (slots.empty() || !arena_.check(end - first <= slots.size())) return;
    for (std::uint64_t i = first; i < end; ++i) {
      if (Ring::Event event = slots[i % ring->slots]; find_row(event.group))
        reading_.events.push_back(event);
    }
    if (first > 0)
      reading_.overwritten.push_back(
          {first, first < end ? slots[first % ring->slots].end : reading_.at});
  }

  void merge_wall_times() {
    std::ranges::sort(unmerged_, {}, &layout::WaitLog::Entry::start);
    for (const layout::WaitLog::Entry& wait : unmerged_) {
      Reading::Group* const target = group(thinning_.row_of(wait.group));
      if (target == nullptr) continue;
      target->unmerged.push_back(wait);
      layout::Group& own = target->record;
      reading_.header.cover(wait, own, own.parent ? group(own.parent)->record : own);
    }
  }

  ArenaView& arena_;
  const Thinning& thinning_;
  Reading reading_;
  Ticks longest_possible_;
  std::vector<layout::WaitLog::Entry> unmerged_;
  /// By serial.
  std::map<std::uint64_t, Ticks> living_;
  /// By pthread_t.
  std::map<std::uint64_t, std::int32_t> ids_;
  std::multimap<std::uint64_t, Reading::Join> joins_;
  /// By address.
  std::multimap<std::uint64_t, Ring::Event> claims_;
  /// Positions among the open waits, the oldest first.
  std::map<Ref<layout::Wakeups>, std::multimap<Ticks, std::size_t>> sleeps_by_condition_;
};

}  // namespace

Reading read_arena(ArenaView& arena, Ticks end, const std::shared_ptr<const Thinning>& thinning) {
  return Reader(arena, end, thinning).read();
}

}  // namespace mutrace
