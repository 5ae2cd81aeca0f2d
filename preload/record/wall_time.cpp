#include "preload/record/wall_time.hpp"

#include <algorithm>
#include <utility>

namespace mutrace {

using layout::WaitLog;

/// One thread's waits in order: its log, and then the one that it has not logged yet.
struct LogCursor {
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

namespace {

constexpr auto& merger = recording.merger;

/// A thread's open contention, taken to last until `horizon`. There is at most one such wait.
WaitLog::Entry open_contention(const Ledger& ledger, Ticks horizon) {
  for (const Wait& wait : ledger.waits) {
    const auto is_open = [&] {
      return wait.phase.acquire() == Wait::Phase::waiting &&
             wait.role.acquire() == Wait::Role::contention;
    };
    if (!is_open()) continue;
    const WaitLog::Entry entry{wait.start.acquire(), horizon, wait.group.acquire()};
    if (is_open() && wait.start.load() == entry.start) return entry;
  }
  return {};
}

LogCursor open_cursor(Ledger& ledger, Ticks horizon) {
  // In this order, a wait that moves into the log meanwhile is seen twice rather than never.
  LogCursor cursor{};
  cursor.unlogged = open_contention(ledger, horizon);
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

bool add_cursor(const LogCursor& cursor, std::size_t& count, Slab& slab) {
  if (count == merger.capacity) {
    const std::size_t size = std::max<std::size_t>(8, count * 2);
    LogCursor* const larger = slab.make<LogCursor>(size * sizeof(LogCursor)).pointer;
    if (larger == nullptr) return false;
    std::copy_n(merger.cursors, count, larger);
    merger.cursors = larger;
    merger.capacity = size;
  }
  merger.cursors[count++] = cursor;
  return true;
}

void cover(const WaitLog::Entry& wait) {
  Group& group = arena[wait.group];
  arena.header().cover(wait, group, group.parent ? arena[group.parent] : group);
}

/// `may_make` is asked if the group has none yet.
void add_to_series(const WaitLog::Entry& wait, Slab& slab, auto may_make) {
  Shared<Ref<layout::Series>>& series = arena[wait.group].series;
  if (!series.load() && may_make()) series.release(slab.make<layout::Series>().ref);
  const Ticks origin = arena.header().process.started.ticks;
  if (const auto ref = series.load()) {
    arena[ref].add(elapsed(origin, wait.start), elapsed(origin, wait.end));
  }
}

bool may_make_series() {
  return merger.series_count < layout::Series::kMost && ++merger.series_count != 0;
}

[[gnu::noinline]] void merge_wait_logs(Slab& slab) {
  if (merger.busy.load() != 0 || !merger.busy.replace_if(0, 1)) return;
  const Ticks horizon = now();
  std::size_t count = 0;
  bool complete = true;
  for_each_ledger([&](Ledger& ledger) {
    LogCursor cursor = open_cursor(ledger, horizon);
    if (cursor.advance()) complete = complete && add_cursor(cursor, count, slab);
  });

  const auto later = [](const LogCursor& a, const LogCursor& b) {
    return a.head.start > b.head.start;
  };
  LogCursor* const heap = merger.cursors;
  std::make_heap(heap, heap + count, later);
  while (complete && count > 0 && heap->head.start <= horizon) {
    std::pop_heap(heap, heap + count, later);
    LogCursor& cursor = heap[count - 1];
    cover(cursor.head);
    if (cursor.is_logged) add_to_series(cursor.head, slab, may_make_series);
    if (cursor.log != nullptr) cursor.log->merged.release(cursor.position);
    if (cursor.advance()) {
      std::push_heap(heap, heap + count, later);
    } else {
      --count;
    }
  }
  merger.busy.release(0);
}

}  // namespace

void merge_wait_logs_if_due(Ledger& ledger) {
  const Ref<WaitLog> log = ledger.log.load();
  if (log && arena[log].written.load() - arena[log].merged.load() >= WaitLog::kCapacity / 2)
    merge_wait_logs(ledger.slab);
}

void add_sleep_to_series(const WaitLog::Entry& sleep, Slab& slab) {
  constexpr std::uint32_t kMost = layout::Series::kMost / 4;
  // The writer may be the code that this thread's signal handler has interrupted.
  constexpr int kMostTries = 1000;
  Shared<std::uint32_t>& is_busy = arena[sleep.group].series_is_busy;
  for (int i = 0; is_busy.load() != 0 || !is_busy.replace_if(0, 1); ++i) {
    if (i == kMostTries) return;
  }
  add_to_series(sleep, slab, [] {
    return recording.sleep_series.load() < kMost && recording.sleep_series.fetch_add(1) < kMost;
  });
  is_busy.release(0);
}

void log_wait(Ledger& ledger, WaitLog::Entry wait, bool is_late) {
  if (const Ticks passed =
          is_late ? elapsed(wait.start, std::min(wait.end, arena.header().wall.until.load()))
                  : Ticks{}) {
    ledger.tally(wait.group, measure::Unlogged{}, 1, passed, passed);
    wait.start = wait.start + passed;
  }
  if (!ledger.log.load()) ledger.log.release(ledger.slab.make<WaitLog>().ref);
  if (const Ref<WaitLog> ref = ledger.log.load()) {
    WaitLog& log = arena[ref];
    const std::uint32_t written = log.written.load();
    if (written - log.merged.acquire() < WaitLog::kCapacity) {
      log.entries[written % WaitLog::kCapacity] = wait;
      return log.written.release(written + 1);
    }
  }
  const Ticks length = elapsed(wait.start, wait.end);
  ledger.tally(wait.group, measure::Unlogged{}, 1, length, length);
}

}  // namespace mutrace
