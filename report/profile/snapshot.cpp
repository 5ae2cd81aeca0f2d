#include "report/profile/snapshot.hpp"

#include <algorithm>
#include <cstring>

#include "report/profile/snapshot_reader.hpp"

namespace mutrace {
namespace {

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
