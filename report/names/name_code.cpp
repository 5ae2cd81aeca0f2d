#include "report/names/namer.hpp"

namespace mutrace {
namespace {

/// What is left of sampled sums once their number is taken for what it is: that of the samples.
void drop_sample_counts(Part& row) {
  row.exclusive = {.wait = row.exclusive.wait};
  row.shared = {.wait = row.shared.wait};
  row.exclusive_hold = row.shared_hold = {};
  row.timeouts = row.open_waits = 0;
  row.waits = {};
  for (Waiter& waiter : row.waiters) waiter.count = 0;
  for (Holder& holder : row.holders) holder.count = 0;
  for (Lock::Member& member : row.members) member.waits = 0;
  for (ThreadSleeps& part : row.sleeps_by_thread)
    part = {part.tid, part.name, part.life, part.stack, 0, 0, 0, part.wait, {}, part.shared};
}

}  // namespace

FrameId Namer::id_of(const Frame* frame) {
  const auto [known, is_new] = frame_ids.try_emplace(frame);
  if (is_new) known->second = code.add(*frame);
  return known->second;
}

Stack Namer::frames_of(StackId id) {
  Stack stack = code[id];
  if (!stack.empty()) return stack;
  for (const Frame* const frame : names.frames_of(snapshot.at(id))) stack.push_back(id_of(frame));
  return stack;
}

Parts name_code(Snapshot snapshot, CodeNames& names, const settings::Values& settings,
                std::optional<Defaults> only_for) {
  using settings::Id;
  names.add_modules(snapshot.loaded);
  names.expect(snapshot.addresses);
  snapshot.tracked_real_time = settings.enabled(Id::track_rt);
  Namer namer{std::move(snapshot), names};
  classify_sleep(namer);
  for (Group& row : namer.snapshot.rows) row.is_new_lock = row.is_made_of_sleep();
  const std::uint64_t rows = settings.number(Id::max);
  constexpr std::uint64_t kManyRows = 1'000'000;
  fold_by_origin(namer, only_for && rows != 0 ? 3 * std::min(rows, kManyRows) : SIZE_MAX);
  find_lock_orders(namer.snapshot);
  for (Group& row : namer.snapshot.rows) {
    settle_blame(namer.snapshot, row);
    if (row.is_sampled()) drop_sample_counts(row);
    if (row.kind != Kind::once) continue;
    // A call that finds it done is not counted.
    row.exclusive.acquired = row.owner_changes = 0;
    row.counting = Certainty::unknown;
  }
  const Table table{settings, only_for.value_or(Defaults::unlimited)};
  return describe(std::move(namer), only_for ? &table : nullptr);
}

}  // namespace mutrace
