// Wall time, the time with at least one waiter, is the union of all waits. A count of waiters would
// be one cache line for every waiter in the process to fight over. Instead each thread logs its own
// waits, and whoever finds its log filling up merges all logs in order of time.

#include "preload/record/waits.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "preload/record/groups.hpp"
#include "preload/trace/timeline.hpp"

namespace mutrace {
namespace {

using layout::Wait;
using layout::WaitLog;

/// One thread's waits in order: its log, and then the one that it has not logged yet.
struct Cursor {
  WaitLog::Entry head;
  WaitLog* log;
  std::uint32_t position;
  std::uint32_t end;
  WaitLog::Entry unlogged;
  /// Whether `head` is from the log, and so will not be seen again.
  bool is_logged;

  bool advance() {
    is_logged = position != end;
    if (is_logged) {
      head = log->entries[position++ % WaitLog::kCapacity];
      return true;
    }
    head = std::exchange(unlogged, {});
    return static_cast<bool>(head.group);
  }
};

/// The right to merge, and the room that the merging thread works in.
struct alignas(layout::kCacheLine) Merger {
  Shared<std::uint32_t> busy;
  std::span<Cursor> cursors;
  std::uint32_t series_count;
};
constinit Merger merger{};

bool is_lock(const Group& group) { return group.type.primitive < layout::Primitive::condition; }

/// A thread's latest wait, taken to last until `horizon` if it is still open.
WaitLog::Entry latest_wait(const Wait& wait, Ticks horizon) {
  const Wait::Phase phase = wait.phase.acquire();
  if (phase == Wait::Phase::none) return {};
  const Ticks start = wait.start.acquire();
  const Ref<Group> group = wait.group.acquire();
  const Ticks end = phase == Wait::Phase::waiting ? horizon : wait.end.acquire();
  const bool unchanged = wait.phase.acquire() == phase && wait.start.load() == start;
  return unchanged && is_lock(arena[group]) ? WaitLog::Entry{start, end, group} : WaitLog::Entry{};
}

Cursor open_cursor(Ledger& ledger, Ticks horizon) {
  // In this order, a wait that moves into the log meanwhile is seen twice rather than never.
  Cursor cursor{};
  cursor.unlogged = latest_wait(ledger.wait, horizon);
  if (const Ref<WaitLog> log = ledger.log.acquire()) {
    cursor.log = &arena[log];
    cursor.position = cursor.log->merged.load();
    cursor.end = cursor.log->written.acquire();
  }
  if (cursor.position != cursor.end &&
      cursor.unlogged.start <= cursor.log->entries[(cursor.end - 1) % WaitLog::kCapacity].start) {
    cursor.unlogged = {};
  }
  return cursor;
}

bool add_cursor(const Cursor& cursor, std::size_t& count, Slab& slab) {
  if (count == merger.cursors.size()) {
    const std::size_t size = std::max<std::size_t>(8, count * 2);
    Cursor* const larger = slab.make<Cursor>(size * sizeof(Cursor)).pointer;
    if (larger == nullptr) return false;
    std::ranges::copy(merger.cursors, larger);
    merger.cursors = {larger, size};
  }
  merger.cursors[count++] = cursor;
  return true;
}

void cover(const WaitLog::Entry& wait) {
  Group& group = arena[wait.group];
  group.wall.cover(wait.start, wait.end);
  (group.parent ? arena[group.parent] : group).family_wall.cover(wait.start, wait.end);
  arena.header().wall.cover(wait.start, wait.end);
}

void add_to_series(const WaitLog::Entry& wait, Slab& slab) {
  Shared<Ref<layout::Series>>& series = arena[wait.group].series;
  if (!series.load() && merger.series_count < layout::Series::kMost) {
    ++merger.series_count;
    series.release(slab.make<layout::Series>().ref);
  }
  const Ticks origin = arena.header().process.started.ticks;
  if (const auto ref = series.load()) {
    arena[ref].add(elapsed(origin, wait.start), elapsed(origin, wait.end));
  }
}

void merge_logs(Slab& slab) {
  if (merger.busy.load() != 0 || !merger.busy.replace_if(0, 1)) return;
  const Ticks horizon = now();
  std::size_t count = 0;
  bool complete = true;
  for_each_ledger([&](Ledger& ledger) {
    Cursor cursor = open_cursor(ledger, horizon);
    if (cursor.advance()) complete = complete && add_cursor(cursor, count, slab);
  });

  const auto later = [](const Cursor& a, const Cursor& b) { return a.head.start > b.head.start; };
  Cursor* const heap = merger.cursors.data();
  std::make_heap(heap, heap + count, later);
  while (complete && count > 0 && heap->head.start <= horizon) {
    std::pop_heap(heap, heap + count, later);
    Cursor& cursor = heap[count - 1];
    cover(cursor.head);
    if (cursor.is_logged) add_to_series(cursor.head, slab);
    if (cursor.log != nullptr) cursor.log->merged.release(cursor.position);
    if (cursor.advance()) {
      std::push_heap(heap, heap + count, later);
    } else {
      --count;
    }
  }
  merger.busy.release(0);
}

/// Returns how many waits the log holds.
std::uint32_t log_wait(Ledger& ledger, const WaitLog::Entry& wait) {
  if (!ledger.log.load()) ledger.log.release(ledger.slab.make<WaitLog>().ref);
  if (const Ref<WaitLog> ref = ledger.log.load()) {
    WaitLog& log = arena[ref];
    const std::uint32_t written = log.written.load();
    const std::uint32_t backlog = written - log.merged.acquire();
    if (backlog < WaitLog::kCapacity) {
      log.entries[written % WaitLog::kCapacity] = wait;
      log.written.release(written + 1);
      return backlog + 1;
    }
  }
  const Ticks length = elapsed(wait.start, wait.end);
  ledger.tally({.group = wait.group, .measure = Measure::unlogged}, 1, length, length);
  return WaitLog::kCapacity;
}

/// Lets the report say when one lock of many takes most of their waiting.
void record_member_wait(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Ticks length) {
  // Past this many, only a long wait earns a lock an entry.
  constexpr std::uint32_t kMostMemberSums = 4096;
  constexpr Ticks kLong = Ticks::about_microseconds(2000);
  const bool may_add = ledger.member_sums < kMostMemberSums || length > kLong;
  const Tenant tenant = tenant_at(ledger, address, may_add);
  if (!tenant.place) return;
  const Sum::Key key{group, Measure::member_waits, {}, tenant.number, tenant.place.granules, 0};
  if (ledger.sum_table.find(key) == nullptr) {
    if (!may_add) return;
    ++ledger.member_sums;
  }
  ledger.tally(key, 1, length);
}

}  // namespace

void start_waits() { merger = {}; }

void open_wait(Ledger& ledger, Ref<Group> group, std::uintptr_t address, Mode mode, StackRef stack,
               Ticks start, bool has_deadline) {
  settle_wait(ledger);
  ledger.refresh_name(start);
  Wait& wait = ledger.wait;
  wait.start.release(start);
  wait.group.release(group);
  wait.address = address;
  wait.stack = stack;
  wait.holder = {};
  wait.blame = {};
  wait.mode = mode;
  wait.has_deadline = has_deadline ? 1 : 0;
  wait.phase.release(Wait::Phase::waiting);
}

int settle_own_wait() {
  if (const Visit visit; visit) settle_wait(*visit);
  return 0;
}

void settle_finished_wait(Ledger& ledger) {
  Wait& wait = ledger.wait;
  const Ref<Group> group = wait.group.load();
  const Ticks length = elapsed(wait.start.load(), wait.end.load());
  const Measure measure =
      wait.phase.load() == Wait::Phase::acquired ? Measure::waits : Measure::timeouts;
  const bool for_lock = is_lock(arena[group]);
  const std::uint32_t backlog =
      for_lock ? log_wait(ledger, {wait.start.load(), wait.end.load(), group}) : 0;
  if (image.keeps_timeline && for_lock) trace::log_wait(ledger);
  wait.phase.release(Wait::Phase::none);
  ledger.tally({group, measure, wait.mode, bucket_of(length), wait.stack.granules, ledger.tag()}, 1,
               length, length);
  if (!for_lock) return;

  if (wait.blame) record_blame(ledger, group, wait.holder, {}, wait.blame);
  if (arena[group].place.bits == 0) record_member_wait(ledger, group, wait.address, length);
  ledger.life.waited = ledger.life.waited + length;
  ++ledger.life.waits;

  if (backlog >= WaitLog::kCapacity / 2) merge_logs(ledger.slab);
}

}  // namespace mutrace
