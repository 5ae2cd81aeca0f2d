#include "report/capture/snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "report/capture/translation.hpp"

namespace mutrace {
namespace {

void add_process(Translation& to, const Moment& moment) {
  Snapshot& run = to.snapshot;
  const layout::Header& header = to.reading.header;
  const layout::Process& process = header.process;
  run.program = to.arena.read_text(process.name);
  run.pid = process.pid;
  run.cpus = process.cpus;
  run.runnable_threads = header.crowding.runnable.load();
  run.usable_millicpus = header.crowding.millicpus.load();
  run.runtime = to.time(to.reading.at - std::max(process.started.ticks, to.reading.since));
  run.is_attached = process.is_attached != 0;
  // An attached process's window is shut only while the sampler prepares.
  const Ticks end = run.is_attached ? to.reading.at : moment.end;
  run.left_out = less(to.time(end - process.started.ticks), run.runtime);
  run.is_paused = header.window.is_paused();
  const std::uint64_t age_ns = static_cast<std::uint64_t>(moment.seen.clock.monotonic_ns) -
                               static_cast<std::uint64_t>(process.started.monotonic_ns);
  run.started_ms = less(static_cast<std::uint64_t>(moment.seen.realtime_ns), age_ns) / 1'000'000;
  run.thread_count = header.threads_started.load();
  to.snapshot.directory = to.arena.read_text(process.directory);

  const auto error = static_cast<int>(header.losses.system_error.load());
  run.losses = {.calls = header.losses.calls.load(),
                .figures = header.losses.figures.load(),
                .stacks = header.losses.stacks.load(),
                .memory_used = header.used.load(),
                .memory_cap = header.capacity,
                .system_error = error != 0 ? std::strerror(error) : "",
                .reporter_restarted = header.handshake.restarted != 0,
                .unwatched = to.time(header.beat.missed.load()),
                .shortened_stacks = to.reading.thinning->shortened_stacks()};
}

/// The recorder and the sampler number the modules apart, and a library that is loaded again gets a
/// new number. The first stands for all. Copies of a build at two places are two libraries.
void add_modules(Translation& to) {
  std::vector<const LoadedModules::value_type*> firsts;
  for (const auto& module : to.snapshot.loaded = read_modules(to.arena)) {
    const LoadedModule& own = module.second;
    const auto same = std::ranges::find_if(firsts, [&](const auto* first) {
      const LoadedModule& other = first->second;
      const bool is_same_build = !own.build_id.empty() && other.build_id == own.build_id;
      return (other.file == own.file || is_same_build) &&
             (other.path == own.path ||
              (other.bias == own.bias && first->first < layout::Sampling::kFirstModule &&
               module.first >= layout::Sampling::kFirstModule));
    });
    if (same == firsts.end()) {
      firsts.push_back(&module);
    } else {
      to.same_modules[module.first] = {(*same)->first, (*same)->second.bias - own.bias};
    }
  }
}

void add_sampling(Translation& to) {
  const layout::Sampling& from = to.reading.header.sampling;
  Sampling& sampling = to.snapshot.sampling;
  // A lone thread waits for none of glibc's locks.
  if (!from.wanted_since || !to.arena.check(from.state.load() <= layout::Sampling::State::refused))
    return;
  const auto since = [&](const Shared<Ticks>& time) {
    return time.load() ? to.time(to.reading.at - time.load()) : Nanoseconds{};
  };
  sampling = {
      static_cast<Sampling::State>(from.state.load()),
      from.error.load() != 0 ? std::strerror(from.error.load()) : "",
      to.time(to.reading.at - std::max(from.wanted_since, to.reading.since) - from.covered.load()),
      to.time(from.slowest_sweep.load()),
      std::min(from.timer_refusal.load(), TimerRefusal::refused),
      to.time(from.stopped.load()),
      since(from.calm_since),
      since(from.halted_since)};
}

void add_threads(Translation& to) {
  std::vector<Thread>& threads = to.snapshot.threads;
  for (const auto& [key, life] : to.reading.threads) {
    to.threads[key] = static_cast<ThreadId>(threads.size());
    threads.push_back({life.tid, life.name, life.instances, to.time(life.length),
                       to.time(life.waited), life.waits});
  }
}

Group row_for(const layout::Group& group) {
  using Type = layout::LockType;
  const Type type = group.type;
  Group lock;
  lock.kind = type.kind;
  const Kind kind = type.kind == Kind::sampled_futex ? kind_of(type.seen_as) : type.kind;
  if (kind == Kind::mutex) lock.variety = static_cast<Lock::Variety>(type.variety % 4);
  if (kind == Kind::rwlock) {
    lock.variety =
        static_cast<Lock::Variety>(position(Lock::Variety::prefers_readers) + type.variety % 3);
  }
  if ((type.traits & Type::kInherits) != 0) lock.protocol = Lock::Protocol::inherit;
  if ((type.traits & Type::kProtects) != 0) lock.protocol = Lock::Protocol::protect;
  lock.robust = (type.traits & Type::kRobust) != 0;
  lock.process_shared = (type.traits & Type::kProcessShared) != 0;
  lock.real_time_use = group.used_in_real_time.load() != 0;
  lock.normal_use = group.used_normally.load() != 0;
  lock.address = group.first_member.address();
  lock.origin_is_init = group.initialized != 0;
  if (type.kind == Kind::sampled_futex || (type.traits & Type::kSampled) != 0)
    lock.waiting = lock.wall.certainty = Certainty::estimated;
  lock.overflowed = group.static_members.load() >= layout::kMostStaticMembers;
  lock.seen_as = type.seen_as;
  if (type.kind == Kind::call) lock.blocked = static_cast<layout::Blocked>(type.variety);
  lock.has_unseen_holds = group.has_unseen_holds.load() != 0;
  return lock;
}

void add_locks(Translation& to) {
  std::vector<layout::SharedMemory> mappings;
  to.arena.for_each(to.reading.header.shared_memory.load(),
                    [&](auto, const layout::SharedMemory& memory) { mappings.push_back(memory); });
  to.snapshot.rows.reserve(to.reading.groups.size());
  for (const auto& [ref, group] : to.reading.groups)
    to.locks.emplace(ref, static_cast<LockId>(to.locks.size()));
  for (const auto& [ref, group] : to.reading.groups) {
    const layout::Group& record = group.record;
    Group& lock = to.snapshot.rows.emplace_back(row_for(record));
    lock.id = position(to.locks.at(ref));
    lock.origin = to.stack(record.origin);
    lock.name = to.arena.read_text(record.name);
    if (lock.process_shared) lock.shared_id = shared_id_of(lock.address, mappings);
    // The sampler has the set's id above the semaphore's number.
    if (lock.blocked == layout::Blocked::sysv_semaphore &&
        (to.reading.header.sampling.posted_by_takers.load() &
         layout::bit_of_semaphore(lock.address >> 16, lock.address & 0xffff)) != 0)
      lock.blocked = layout::Blocked::sysv_lock;
    if (group.folded != 0) {
      lock.name = fmt::format("(the rest, of kind {})", kKinds[position(lock.kind)].in_profiles);
      lock.wall.doubt();
      to.snapshot.losses.folded_rows += group.folded;
    }
    if (!lock.name.empty()) lock.naming = Lock::Naming::given;
    lock.wall.length() = to.time(record.wall.total.load());
    lock.place = to.frame(record.place);
    lock.first_member = to.frame(record.first_member);
    lock.slept_on = {lock.first_member.address()};
    if (record.parent) lock.parent = position(to.locks.at(record.parent));
    lock.family_wall = to.time(record.family_wall.total.load());
    lock.groups = {static_cast<GroupId>(ref.granules)};
  }
}

/// Waits that found the log full are taken to overlap as much as the others did.
void allow_for_unlogged(Time& wall, Nanoseconds wait, Nanoseconds unlogged) {
  if (unlogged == Nanoseconds{} || unlogged > wait) return;
  constexpr double kNegligible = 0.005;
  wall.length() += unlogged == wait
                       ? unlogged
                       : scaled(unlogged, std::min(1.0, share_of(wall, wait - unlogged)));
  wall.doubt(share_of(unlogged, wall) > kNegligible);
}

void add_series(Translation& to, const Reading::Group& group, Series& over_time) {
  const Ticks origin = to.reading.header.process.started.ticks;
  const Ticks run = elapsed(origin, to.reading.at);
  const std::uint64_t shift = std::bit_width(run.bits() / layout::Series::kBins);
  to.snapshot.step = std::max(to.time(Ticks::wrap(std::uint64_t{1} << shift)), Nanoseconds(1));

  layout::Series series = group.series.empty() ? layout::Series{shift} : group.series[0];
  // A thread that ran on while we read can have widened it once more.
  if (series.shift > shift) return;
  while (series.shift < shift) series.widen();
  for (const layout::WaitLog::Entry& wait : group.unmerged) {
    series.add(elapsed(origin, wait.start), std::min(elapsed(origin, wait.end), run));
  }
  for (std::uint32_t bin = 0; bin < series.bins.size(); ++bin) {
    if (series.bins[bin] > Ticks{}) over_time[bin] = to.time(series.bins[bin]);
  }
}

void add_clocks(Translation& to) {
  const layout::Times& times = to.reading.header.times;
  const Nanoseconds lives = to.time(to.reading.lives + times.other_lives.load());
  // Threads that were not known may have run too.
  const auto within_lives = [&](std::uint64_t time) { return std::min(Nanoseconds(time), lives); };
  Clocks& clocks = to.snapshot.clocks.emplace(
      Clocks{lives, within_lives(times.on_cpu_ns.load()), within_lives(times.delayed_ns.load()),
             to.time(times.resting.load()), to.time(to.reading.slept_inside_waits),
             times.knows_idle_cpus.load() != 0, to.time(times.idle_cpus.load())});
  if (clocks.knows_idle_cpus && !to.reading.since)
    add_series(to, {.series = {times.idle_cpus_over_time}}, clocks.idle_cpus_over_time);
}

/// When the waiting happened.
void add_times(Translation& to) {
  Snapshot& run = to.snapshot;
  Nanoseconds unlogged{};
  for (const auto& [ref, group] : to.reading.groups) {
    Group& lock = to.row(ref);
    allow_for_unlogged(lock.wall, lock.wait(), lock.unlogged);
    unlogged += lock.unlogged;
    if (!lock.is_lock()) lock.wall.cap(std::min(lock.wait().length(), run.runtime));
    if (lock.wait() > Nanoseconds{} && !to.reading.since) add_series(to, group, lock.over_time);
  }
  run.wall.length() = to.time(to.reading.header.wall.total.load());
  allow_for_unlogged(run.wall, waiting_in(run.rows), unlogged);
  run.wall.cap(std::min(waiting_in(run.rows).length(), run.runtime));
}

}  // namespace

std::string shared_id_of(std::uint64_t address, std::span<const layout::SharedMemory> mappings) {
  const auto memory = std::ranges::find_if(mappings, [&](auto& each) { return each.has(address); });
  return memory != mappings.end() && memory->key != 0
             ? fmt::format("{:016x}", memory->key_of(address))
             : "";
}

LoadedModules read_modules(ArenaView& arena) {
  LoadedModules modules;
  for (const auto list : {arena.header().modules.load(), arena.header().sampling.modules.load()}) {
    arena.for_each(list, [&](auto, const layout::Module& module) {
      if (!arena.check(module.build_id_length <= module.build_id.size())) return;
      modules[module.number] = {
          arena.read_text(module.path),
          module.bias,
          {module.build_id.begin(), module.build_id.begin() + module.build_id_length},
          module.file,
          module.is_program != 0,
          module.mapping,
          arena.read_text(module.mapped_name)};
    });
  }
  return modules;
}

Snapshot take_snapshot(std::span<const std::byte> bytes, Moment moment, Reading* latest) {
  if (bytes.size() < sizeof(layout::Header)) return {{.losses = {.damaged_records = 1}}};
  ArenaView arena(bytes);
  const auto thinning = std::make_shared<const Thinning>(arena);
  const bool has_begun = latest != nullptr && latest->at;
  Reading reading = read_arena(
      arena, moment.end, has_begun ? std::make_shared<const Thinning>(arena, latest) : thinning);
  if (latest != nullptr) {
    // Two readings can be subtracted only if they have the same rows. But the next interval must
    // not miss a lock that has come to matter.
    const bool is_thinned = !thinning->is_empty() || !reading.thinning->is_empty();
    const Reading earlier = std::exchange(*latest, {});
    Reading interval = interval_between(earlier, reading);
    ArenaView unread(bytes);
    *latest =
        is_thinned && has_begun ? read_arena(unread, moment.end, thinning) : std::move(reading);
    reading = std::move(interval);
  }
  const layout::Header& header = reading.header;
  arena.check(header.tag.is_ours());
  arena.check(header.used.load() >= sizeof header && header.used.load() <= bytes.size());
  const double rate = moment.seen.clock.tick_ns_since(header.process.started);
  const bool is_measured =
      arena.check(rate > 0.1 && rate < 100) && header.process.clock == ClockSource::cpu_counter;

  Translation to{arena, reading, is_measured ? rate : kPlainTickNs};
  add_process(to, moment);
  add_modules(to);
  add_sampling(to);
  add_threads(to);
  add_locks(to);
  add_clocks(to);
  add_figures(to);
  add_call_times(to);
  if (!reading.since) add_nestings(to);
  add_times(to);
  add_timeline(to, moment.seen.clock);
  Losses& losses = to.snapshot.losses;
  losses.damaged_records = arena.damage();
  // A file is made as large as the arena may grow.
  if (header.used.load() <= header.capacity && bytes.size() < header.capacity)
    losses.missing_bytes = less<std::uint64_t>(header.used.load(), bytes.size());
  return std::move(to.snapshot);
}

}  // namespace mutrace
