#include "report/profile/snapshot.hpp"

#include <algorithm>
#include <cstring>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

using layout::Measure;
using layout::Primitive;

static_assert(static_cast<int>(Lock::Kind::barrier) == static_cast<int>(Primitive::barrier));
static_assert(static_cast<int>(Misuse::Kind::destroy_of_held) ==
              static_cast<int>(layout::Misuse::destroy_of_held));

Lock lock_of(const layout::Group& group) {
  using Type = layout::LockType;
  const Type type = group.type;
  Lock lock;
  lock.kind = static_cast<Lock::Kind>(type.primitive);
  if (type.primitive == Primitive::mutex)
    lock.variety = static_cast<Lock::Variety>(type.variety % 4);
  if (type.primitive == Primitive::rwlock) {
    lock.variety = static_cast<Lock::Variety>(static_cast<int>(Lock::Variety::prefers_readers) +
                                              type.variety % 3);
  }
  if ((type.traits & Type::kInherits) != 0) lock.protocol = Lock::Protocol::inherit;
  if ((type.traits & Type::kProtects) != 0) lock.protocol = Lock::Protocol::protect;
  lock.robust = (type.traits & Type::kRobust) != 0;
  lock.process_shared = (type.traits & Type::kProcessShared) != 0;
  lock.real_time_use = group.used_in_real_time.load() != 0;
  lock.normal_use = group.used_normally.load() != 0;
  lock.address = group.first_member.address();
  lock.origin_is_init = group.initialized != 0;
  return lock;
}

std::map<std::uint32_t, LoadedModule> read_modules(ArenaView& arena) {
  std::map<std::uint32_t, LoadedModule> modules;
  arena.for_each(arena.header().modules.load(), [&](auto, const layout::Module& module) {
    if (!arena.check(module.build_id_length <= module.build_id.size())) return;
    modules[module.number] = {
        arena.read_text(module.path),
        module.bias,
        {module.build_id.begin(), module.build_id.begin() + module.build_id_length},
        module.file,
        module.is_program != 0};
  });
  return modules;
}

}  // namespace

SnapshotReader::SnapshotReader(std::span<const std::byte> arena, Moment moment, Counters* window)
    : bytes_(arena),
      arena_(arena),
      header_(arena_.header()),
      moment_{header_.window.time_at(moment.end), moment.clock},
      real_end_(moment.end),
      window_(window) {
  if (window != nullptr) earlier_ = std::move(*window);
  counters_.at = moment_.end;
  const double rate = moment.clock.tick_ns_since(header_.process.started);
  constexpr double kUsualRate = 4;
  const bool plausible = arena_.check(rate > 0.1 && rate < 100);
  tick_ns_ = plausible && header_.process.clock == ClockSource::cpu_counter ? rate : kUsualRate;
}

Nanoseconds SnapshotReader::nanoseconds(Ticks length) const {
  return length > Ticks{} ? scaled(Nanoseconds(length.bits()), tick_ns_) : Nanoseconds{};
}

StackId SnapshotReader::stack(Ref<layout::Stack> ref) {
  const auto [known, is_new] = stack_ids_.try_emplace(ref.granules, StackId::unknown);
  if (!is_new) return known->second;
  const auto record = arena_.read(ref);
  if (record && record->depth > 0 && arena_.check(record->depth <= layout::kMostFrames)) {
    auto frames = arena_.read_array<layout::Frame>(ref.offset() + sizeof *record, record->depth);
    if (frames.empty()) return StackId::unknown;
    known->second = static_cast<StackId>(snapshot_.stacks.size());
    snapshot_.stacks.push_back(std::move(frames));
  }
  return known->second;
}

SnapshotReader::Tally* SnapshotReader::tally(Ref<layout::Group> ref) {
  if (const auto known = tallies_.find(ref); known != tallies_.end()) return &known->second;
  const auto record = arena_.read(ref);
  if (!arena_.check(record && record->self == ref &&
                    record->type.primitive <= Primitive::barrier)) {
    return nullptr;
  }
  Tally& added = tallies_[ref];
  added.record = *record;
  added.id = static_cast<LockId>(snapshot_.profile.locks.size());
  Lock& entry = snapshot_.profile.locks.emplace_back(lock_of(*record));
  entry.origin = stack(record->origin);
  entry.name = arena_.read_text(record->name);
  if (!entry.name.empty()) entry.naming = Lock::Naming::given;
  snapshot_.groups.push_back(
      {.place = record->place,
       .first_member = record->first_member,
       .overflowed = record->static_members.load() >= layout::kMostStaticMembers});

  const auto parent = arena_.read(record->parent);
  if (parent && arena_.check(!parent->parent)) {
    if (const Tally* const of_origin = tally(record->parent)) group(added).parent = of_origin->id;
  }
  return &added;
}

void SnapshotReader::read_process() {
  Profile& profile = snapshot_.profile;
  const layout::Process& process = header_.process;
  arena_.check(header_.tag == layout::kTag);
  arena_.check(header_.used.load() >= sizeof header_ && header_.used.load() <= bytes_.size());
  profile.program = arena_.read_text(process.name);
  profile.pid = process.pid;
  profile.cpus = process.cpus;
  profile.runtime = nanoseconds(moment_.end - std::max(process.started.ticks, earlier_.at));
  profile.left_out = less(nanoseconds(real_end_ - process.started.ticks), profile.runtime);
  profile.is_paused = header_.window.is_paused();
  if (header_.timeline.is_kept != 0)
    profile.timeline = {Nanoseconds(header_.timeline.shortest_ns), 0, header_.timeline.lost.load()};
  const std::uint64_t age_ns = static_cast<std::uint64_t>(read_nanoseconds(CLOCK_MONOTONIC)) -
                               static_cast<std::uint64_t>(process.started.monotonic_ns);
  profile.started_ms =
      less(static_cast<std::uint64_t>(read_nanoseconds(CLOCK_REALTIME)), age_ns) / 1'000'000;
  profile.thread_count = header_.threads_started.load();
  snapshot_.directory = arena_.read_text(process.directory);
  snapshot_.modules = read_modules(arena_);

  Losses& losses = profile.losses;
  losses.calls = header_.losses.calls.load();
  losses.figures = header_.losses.figures.load();
  losses.stacks = header_.losses.stacks.load();
  losses.memory_used = header_.used.load();
  losses.memory_cap = header_.capacity;
  losses.reporter_restarted = header_.handshake.restarted != 0;
  if (const auto error = static_cast<int>(header_.losses.system_error.load())) {
    losses.system_error = std::strerror(error);
  }
}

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
      entry.hottest = {"", place->address(), hottest->second};
    }
  }
}

Snapshot SnapshotReader::read() && {
  read_process();
  arena_.for_each(header_.threads.load(), [&](auto, const layout::Thread& thread) {
    arena_.for_each(thread.sites.load(), [&](auto ref, const auto& site) { read_site(ref, site); });
    arena_.for_each(thread.sums.load(), [&](auto ref, const auto& sum) { read_sum(ref, sum); });
    read_thread(thread);
  });
  for (const auto& [key, sum] : sums_between(earlier_, counters_)) add_sum(key, sum);
  finish_threads();
  merge_wall_times();
  finish_timeline();
  std::uint64_t id = 0;
  for (auto& [ref, each] : tallies_) {
    lock(each).id = id++;
    finish(each);
  }
  snapshot_.profile.stacks.resize(snapshot_.stacks.size());
  snapshot_.profile.losses.damaged_records = arena_.damage();
  if (window_ != nullptr) *window_ = std::move(counters_);
  return std::move(snapshot_);
}

Snapshot take_snapshot(std::span<const std::byte> arena, Moment moment, Counters* window) {
  if (arena.size() >= sizeof(layout::Header)) return SnapshotReader(arena, moment, window).read();
  Snapshot empty;
  empty.profile.losses.damaged_records = 1;
  return empty;
}

std::map<std::uint32_t, LoadedModule> read_modules(std::span<const std::byte> arena) {
  ArenaView view(arena);
  return read_modules(view);
}

}  // namespace mutrace
