#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>
#include <set>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"
#include "report/names/namer.hpp"

namespace mutrace {
namespace {

bool was_used(const Group& row) {
  if (row.kind > Kind::call) return false;
  if (!row.kept_waiting.empty()) return true;
  // Of these we see only the waits, and every program has many that nobody waits for.
  if (row.kind == Kind::once || row.goes_by_address()) return row.wait() > Nanoseconds{};
  return row.acquired() + row.failed_tries + row.timeouts + row.open_waits + row.open_holds +
                 row.signals + row.broadcasts >
             0 ||
         !row.misuse.empty();
}

/// The members of an array too large for a group each all go by their origin's.
void name_statics(Namer& namer) {
  std::vector<Group>& rows = namer.snapshot.rows;
  std::map<layout::Frame, std::vector<Group*>> by_symbol;
  for (Group& row : rows) {
    if (row.place.bits != 0 && !(row.parent ? rows[*row.parent] : row).overflowed)
      by_symbol[namer.names.function_around(row.place)].push_back(&row);
  }
  for (const auto& [symbol, members] : by_symbol) {
    constexpr std::size_t kMayBeAHeap = 16;
    const Group& first = *members[0];
    if (members.size() >= kMayBeAHeap &&
        !namer.names.variable_at(first.place, first.kind, namer.snapshot.at(first.origin)))
      continue;
    for (Group* const member : members) {
      member->name = namer.names.name_of(member->place);
      if (!member->name.empty()) member->naming = Lock::Naming::variable;
    }
  }
}

/// The same for origins that are the same lines.
class Origins {
 public:
  Origins(Namer& namer, std::size_t refined) : namer_(namer), refined_(refined) {
    for (const Group& row : namer.snapshot.rows) {
      if (row.naming == Lock::Naming::variable || families_.contains(row.origin)) continue;
      std::size_t& functions = families_[row.origin];
      for (const layout::Frame call : namer.snapshot.at(row.origin))
        boost::hash_combine(functions, namer.names.function_around(call).bits);
      ++sizes_[functions];
    }
  }

  /// Only an origin that passes through the same functions as another is looked at.
  std::size_t key_of(StackId origin) {
    const std::size_t family = families_.at(origin);
    if (sizes_[family] > 1 && looked_into_.size() < refined_) looked_into_.insert(family);
    if (!looked_into_.contains(family)) return position(origin);
    std::string lines;
    for (const FrameId id : namer_.frames_of(origin)) lines += line_key(namer_.code[id]);
    return std::hash<std::string>()(lines);
  }

 private:
  Namer& namer_;
  std::size_t refined_;
  std::unordered_map<StackId, std::size_t> families_;
  std::unordered_map<std::size_t, std::size_t> sizes_;
  std::set<std::size_t> looked_into_;
};

/// A group and the static locks of its origin. The recorder keeps their wall time too.
struct Family {
  Nanoseconds wall{};
  Nanoseconds wait{};
};

}  // namespace

void fold_by_origin(Namer& namer, std::size_t refined) {
  Snapshot& snapshot = namer.snapshot;
  name_statics(namer);
  std::map<std::uint64_t, Family> families;
  std::map<std::uint64_t, Family*> family_of;
  for (Group& row : snapshot.rows) {
    if (row.wait() > Nanoseconds{} && !row.goes_by_address() && row.is_lock()) {
      const Group& head = row.parent ? snapshot.rows[*row.parent] : row;
      Family& family = *(family_of[row.id] = &families[head.id]);
      family = {head.family_wall, family.wait + row.wait()};
    }
    if (row.place.bits == 0 || (row.is_sampled() && !row.members.empty())) continue;
    row.members.clear();
    snapshot.add_member(row, row.place, row.wait(), row.wait_count());
    row.members[0].held = row.exclusive_hold.total;
  }
  Origins origins(namer, refined);
  const auto keys_of = [&](const Group& row) -> Keys {
    if (row.naming != Lock::Naming::variable)
      return {fmt::format("{} {} {}", attributes_of(row), origins.key_of(row.origin), row.name)};
    if (row.place.bits == 0) return {};
    // Of a sampled lock, not every look tells the attributes.
    if (row.goes_by_address())
      return {fmt::format("at {} {} {}", row.place.bits, position(row.kind), row.is_unclear)};
    // A variable that is initialized anew elsewhere is another lock.
    std::size_t init = 0;
    for (const layout::Frame call : snapshot.at(row.origin_is_init ? row.origin : StackId{}))
      boost::hash_combine(init, call.bits);
    return {fmt::format("at {} {} {}", row.place.bits, attributes_of(row), init)};
  };
  merge_rows(snapshot, snapshot.rows, keys_of, [&](Group& row) {
    std::vector<const Family*> own;
    Time sum;
    for (const Part& path : std::exchange(row.paths, {})) {
      if (family_of.contains(path.id)) own.push_back(family_of[path.id]);
      sum += path.wall;
    }
    if (const Family* const family = own.size() > 1 ? own[0] : nullptr;
        family != nullptr && family->wall > Nanoseconds{} &&
        std::ranges::count(own, family) == std::ssize(own)) {
      if (family->wait == row.wait()) row.wall = sum;
      row.wall.cap(family->wall);
    }
  });
  for (Group& row : snapshot.rows) {
    if (row.is_lock() && !row.is_made_of_sleep())
      row.wall.cap(std::min(row.wait().length(), snapshot.wall.length()));
    if (row.goes_by_address()) {
      const std::set addresses(row.slept_on.begin(), row.slept_on.end());
      row.instances = std::max<std::size_t>(row.instances + addresses.size(), 1);
    }
    if (row.instances < 2) row.members.clear();
    // A timed hold that lost its CPU may stand for thousands, which cannot all have been so long.
    if (row.holding == Certainty::estimated && row.instances == 1 && row.kind <= Kind::spinlock &&
        !row.overflowed) {
      Held& held = row.exclusive_hold;
      held.total = std::min(held.total, std::max(snapshot.runtime, held.longest));
    }
  }
  rank_rows(snapshot, snapshot.rows, was_used);
}

}  // namespace mutrace
