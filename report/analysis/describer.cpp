#include "report/analysis/describer.hpp"

#include <algorithm>
#include <chrono>

#include "report/analysis/join_rows.hpp"
#include "report/analysis/lock_names.hpp"
#include "report/analysis/places.hpp"
#include "report/analysis/ranking.hpp"

namespace mutrace {
namespace {

/// The compilers have names of their own for the locks of critical sections.
std::string plain_name(const std::string& variable) {
  constexpr std::string_view kNamed = ".gomp_critical_user_";
  if (variable == "GOMP_critical_start") return "omp critical";
  if (!variable.starts_with(kNamed)) return variable;
  const std::string name = variable.substr(kNamed.size(), variable.find('.', 1) - kNamed.size());
  return name.empty() ? "omp critical" : "omp critical(" + name + ")";
}

}  // namespace

bool may_be_shown_as_queue(const Lock& row) { return row.is_unclear || !row.woken_by.empty(); }

Describer::Describer(Snapshot& snapshot, CodeNames& symbolizer, bool thorough)
    : snapshot_(snapshot),
      profile_(snapshot.profile),
      symbolizer_(symbolizer),
      thorough_(thorough) {
  for (std::size_t i = 0; i < snapshot.groups.size(); ++i)
    groups_[profile_.locks[i].id] = &snapshot.groups[i];
}

std::vector<const Snapshot::Group*> Describer::groups_of(const Lock& row) const {
  std::vector<const Snapshot::Group*> groups;
  for (auto [each, end] = joined_.equal_range(row.id); each != end; ++each)
    groups.push_back(each->second);
  return groups;
}

void Describer::join_rows() {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t kMostRows = 2000;
  const auto deadline = Clock::now() + std::chrono::milliseconds(300);
  std::size_t count = 0;
  for (Lock& row : profile_.locks) {
    const bool is_unnamed = row.naming == Lock::Naming::origin;
    if (is_unnamed && !row.origin_is_init) note_takers(row);
    if (!is_unnamed || row.static_place) row.addresses.reset();
    // The reporter must not take long over rows that nobody has waited for.
    if (!thorough_ && (!is_unnamed || ++count > kMostRows ||
                       (row.wait() == Nanoseconds{} && Clock::now() > deadline)))
      continue;
    describe(row);
    for (const StackId stack : row.taken_at) resolve(stack);
  }
  mutrace::join_rows(profile_, Wrappers(profile_, profile_.wrappers));
  rank_rows(profile_);
  for (const Lock& row : profile_.locks) {
    for (const Lock& path : paths_of(row)) {
      if (groups_.contains(path.id)) joined_.emplace(row.id, &group_of(path));
    }
  }
}

void Describer::note_takers(Lock& row) const {
  constexpr std::size_t kMostTakers = 16;
  std::vector<std::pair<std::uint64_t, StackId>> by_count;
  for (const auto& [stack, holds] : group_of(row).holds_from) {
    if (stack != row.origin && snapshot_.addresses(stack).size() > 1)
      by_count.emplace_back(holds.count, stack);
  }
  std::ranges::sort(by_count, std::greater{});
  by_count.resize(std::min(by_count.size(), kMostTakers));
  for (const auto& [count, stack] : by_count) row.taken_at.push_back(stack);
}

void Describer::describe(Lock& row) {
  if (thorough_) for_each_member<StackId>(row, [&](StackId stack) { resolve(stack); });
  name_variable(row);
  name_members(row);
  if (row.naming != Lock::Naming::variable || row.is_lock()) resolve(row.origin);
  for (const Misuse& misuse : row.misuse) resolve(misuse.stack);
  for (const Woken& woken : row.woken_by) resolve(woken.waker_slept_at);
  if (row.is_lock() || may_be_shown_as_queue(row)) resolve_places(row);
}

void Describer::resolve_places(const Lock& row) {
  // A report shows the top few places. The long tail of stacks cannot change which those are.
  const Nanoseconds negligible = thorough_ ? Nanoseconds{} : row.wait() / 2000;
  for (const Waiter& waiter : row.waiters) {
    if (waiter.wait >= negligible) resolve(waiter.stack);
  }
  for (const Holder& holder : row.holders) {
    if (holder.wait < negligible) continue;
    resolve(holder.stack);
    resolve(holder.acquired_at);
  }
  if (!row.tries.empty()) resolve(row.tries[0].stack);
}

void Describer::resolve(StackId id) {
  if (profile_[id].empty()) profile_[id] = frames_of(id);
}

Stack Describer::frames_of(StackId id) {
  Stack stack;
  for (const Frame* const frame : symbolizer_.frames_of(snapshot_.addresses(id))) {
    const auto [known, is_new] =
        frame_ids_.try_emplace(frame, static_cast<FrameId>(profile_.frames.size()));
    if (is_new) profile_.frames.push_back(*frame);
    stack.push_back(known->second);
  }
  return stack;
}

void Describer::quote_holders(const Lock& row, const Wrappers& wrappers) {
  constexpr std::size_t kMostQuotes = 5;
  // The start is known to a millisecond, and on another clock than a file's time.
  const std::int64_t ran_ns =
      profile_.started_ms == 0
          ? INT64_MAX
          : static_cast<std::int64_t>((profile_.started_ms + 1000) * 1'000'000);
  const std::vector<Place> places = holding_places(profile_, wrappers, row);
  for (std::size_t i = 0; i < std::min(places.size(), kMostQuotes); ++i) {
    if (places[i].frames.empty()) continue;
    Frame& frame = profile_[places[i].frames[0]];
    if (frame.source.empty()) frame.source = symbolizer_.quote(frame, ran_ns);
  }
}

void Describer::name_variable(Lock& row) {
  const Snapshot::Group& group = group_of(row);
  const auto& users = snapshot_.addresses(row.origin);
  if (row.naming == Lock::Naming::variable && group.place.bits != 0) {
    const auto variable = symbolizer_.variable_at(group.place, row.kind, users);
    row.naming = variable ? Lock::Naming::variable : Lock::Naming::origin;
    row.name = variable ? plain_name(variable->path) : "";
    row.defined_in = variable ? variable->defined_in : "";
    if (variable) row.static_place = symbolizer_.place_of(group.place);
  } else if (group.overflowed) {
    row.static_place = symbolizer_.place_of(group.first_member);
    const auto first = symbolizer_.variable_at(group.first_member, row.kind, users);
    if (!first || !symbolizer_.has_symbol(group.first_member)) return;
    row.naming = Lock::Naming::variable;
    row.name = without_indices(first->path.substr(0, first->path.find("+0x")));
  }
}

void Describer::name_members(Lock& row) {
  for (Lock::Member& member : row.members) {
    const auto place = snapshot_.static_members.find(member.address);
    if (place == snapshot_.static_members.end()) continue;
    const auto variable =
        symbolizer_.variable_at(place->second, row.kind, snapshot_.addresses(row.origin));
    member.name = variable ? variable->path : "";
    member.static_place = symbolizer_.place_of(place->second);
  }
}

}  // namespace mutrace
