#include <chrono>
#include <set>

#include "report/base/system_calls.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/names/namer.hpp"

namespace mutrace {
namespace {

using What = layout::measure::Inside;

/// The compilers have names of their own for the locks of critical sections.
std::string plain_name(const std::string& variable) {
  constexpr std::string_view kNamed = ".gomp_critical_user_";
  if (variable == "GOMP_critical_start") return "omp critical";
  if (!variable.starts_with(kNamed)) return variable;
  const std::string name = variable.substr(kNamed.size(), variable.find('.', 1) - kNamed.size());
  return name.empty() ? "omp critical" : "omp critical(" + name + ")";
}

class Describer {
 public:
  Describer(Namer& namer, const Table* table)
      : namer_(namer), snapshot_(namer.snapshot), names_(namer.names), table_(table) {}

  void describe_rows() {
    using Clock = std::chrono::steady_clock;
    constexpr std::size_t kMostUnnamed = 2000;
    const auto deadline = Clock::now() + std::chrono::milliseconds(300);
    std::size_t unnamed = 0;
    for (Group& row : snapshot_.rows) {
      const bool is_unnamed = row.naming == Lock::Naming::origin;
      if (is_unnamed && !row.origin_is_init) note_takers(row);
      if (!is_unnamed || row.static_place) row.addresses.reset();
      // Any of them may be in a known lock.
      for (const Waiter& sleeper : row.is_lock() ? std::span<Waiter>() : row.waiters)
        namer_.resolve(sleeper.stack);
      // And so may those that wake much of it.
      for (const Holder& waker : row.is_lock() ? std::span<Holder>() : row.holders) {
        if (waker.wait >= std::max(snapshot_.runtime / 200, row.wait() / 50))
          namer_.resolve(waker.stack);
      }
      // Unnamed rows may be joined into one that is shown. But the reporter must not take long
      // over those that nobody has waited for.
      if (table_ == nullptr || is_remarkable(row) ||
          (is_unnamed && ++unnamed <= kMostUnnamed &&
           (row.wait() > Nanoseconds{} || Clock::now() < deadline)))
        describe(row);
    }
    if (table_ != nullptr) describe_what_is_shown();
    for_each_member<StackId>(static_cast<Run&>(snapshot_), [&](StackId id) { namer_.resolve(id); });
  }

 private:
  [[nodiscard]] bool may_become_lock(const Group& row) const {
    if (row.is_lock()) return false;
    return table_ == nullptr || table_->settings.given(settings::Id::as_lock) ||
           std::ranges::any_of(row.waiters, [&](const Waiter& waiter) {
             const Purpose purpose = judge_sleep(namer_.code, row, waiter.stack).purpose;
             return purpose == Purpose::lock || purpose == Purpose::lock_or_event;
           });
  }

  /// A report may speak of it outside its tables.
  [[nodiscard]] bool is_remarkable(const Group& row) const {
    return !row.misuse.empty() || !row.kept_waiting.empty() || !row.holding_threads.empty() ||
           row.real_time_use || row.failed_tries >= kManyFailedTries || row.open_holds > 0 ||
           is_in_doubt(row) || may_become_lock(row);
  }

  [[nodiscard]] bool is_in_doubt(const Group& row) const {
    const auto speaks = [&](Side side) {
      return [this, side](const auto& entry) {
        return speaks_of_locking(namer_.code, entry.stack, side);
      };
    };
    return !row.is_lock() &&
           (row.is_unclear || row.kind == Kind::call || !row.woken_by.empty() ||
            std::ranges::any_of(
                row.waiters, [](const Waiter& each) { return each.like_taker > Nanoseconds{}; }) ||
            std::ranges::any_of(row.waiters, speaks(Side::sleeper)) ||
            std::ranges::any_of(row.holders, speaks(Side::waker)));
  }

  void describe_what_is_shown() {
    std::vector<Group>& rows = snapshot_.rows;
    const Table rest{table_->settings, table_->defaults,
                     [&](const Row& row) { return !described_.contains(&row); }};
    for (const auto& shown : {rest.locks(rows).shown, rest.sleep(rows)}) {
      for (const Group* const row : shown) describe(rows[row - rows.data()]);
    }
    const auto describe_lock = [&](const auto& reference) {
      if (Group& row = rows[position(reference.lock)]; row.is_lock()) describe(row);
    };
    std::ranges::for_each(snapshot_.open_waits, describe_lock);
    for_each_member<Pending>(snapshot_.lock_orders, describe_lock);
    std::ranges::for_each(snapshot_.events, describe_lock);
    // The locks that a chain of holders leads to.
    while (!chains_.empty()) {
      const Link link = chains_.back();
      chains_.pop_back();
      describe_lock(link);
    }
  }

  void note_takers(Group& row) const {
    constexpr std::size_t kMostTakers = 16;
    std::vector<std::pair<std::uint64_t, StackId>> by_count;
    for (const auto& [stack, holds] : row.holds_from) {
      if (stack != row.origin && snapshot_.at(stack).size() > 1)
        by_count.emplace_back(holds.count, stack);
    }
    std::ranges::sort(by_count, std::greater{});
    by_count.resize(std::min(by_count.size(), kMostTakers));
    for (const auto& [count, stack] : by_count) row.taken_at.push_back(stack);
  }

  void describe(Group& row) {
    const auto resolve = [&](StackId stack) { namer_.resolve(stack); };
    if (table_ == nullptr) {
      for_each_member<StackId>(static_cast<Part&>(row), resolve);
    } else if (!described_.insert(&row).second) {
      return;
    }
    name_variable(row);
    name_members(row);
    const bool is_like_lock = row.is_lock() || may_become_lock(row);
    if (row.naming != Lock::Naming::variable || is_like_lock) resolve(row.origin);
    for_each_member<StackId>(row.taken_at, resolve);
    for_each_member<StackId>(row.misuse, resolve);
    for_each_member<StackId>(row.woken_by, resolve);
    for_each_member<StackId>(row.kept_waiting, resolve);
    for_each_member<StackId>(row.wakers_by_stack, resolve);
    for (const Caller& caller : row.callers) {
      if (caller.cpu >= row.call_cpu() / 200) resolve(caller.stack);
    }
    if (!row.tries.empty()) resolve(row.tries[0].stack);
    if (!row.holders_waited_for.empty()) chains_.push_back(row.holders_waited_for[0]);
    if (is_like_lock || is_in_doubt(row)) {
      // A report shows the top few places. The long tail of stacks cannot change which those are.
      const auto resolve_unless_slight = [&](const auto& entry) {
        if (entry.wait >= row.wait() / 2000) for_each_member<StackId>(entry, resolve);
      };
      std::ranges::for_each(row.waiters, resolve_unless_slight);
      std::ranges::for_each(row.holders, resolve_unless_slight);
    }
    if (is_like_lock && row.wait() > Nanoseconds{}) name_looks(row);
  }

  void name_looks(Group& row) {
    for (const auto& [stack, what, count, wait] : std::exchange(row.looks, {})) {
      const bool is_in_call = what.activity == Activity::system_call &&
                              (what.call & What::kUnknownCall) != What::kUnknownCall;
      row.samples.push_back({{{},
                              what.activity,
                              is_in_call ? name_of_call(what.call & What::kUnknownCall) : "",
                              (what.call & What::kUnplaced) != 0,
                              wait,
                              (what.call & What::kInOrAfter) != 0},
                             namer_.frames_of(stack),
                             count,
                             static_cast<GroupId>(what.waits_for.granules)});
    }
  }

  void name_variable(Group& row) {
    const auto& users = snapshot_.at(row.origin);
    if (row.naming == Lock::Naming::variable && row.place.bits != 0) {
      const auto variable = names_.variable_at(row.place, row.kind, users);
      row.naming = variable ? Lock::Naming::variable : Lock::Naming::origin;
      row.name = variable ? plain_name(variable->path) : "";
      row.defined_in = variable ? variable->defined_in : "";
      if (variable) row.static_place = names_.place_of(row.place);
    } else if (row.overflowed) {
      row.static_place = names_.place_of(row.first_member);
      const auto first = names_.variable_at(row.first_member, row.kind, users);
      if (!first || !names_.has_symbol(row.first_member)) return;
      row.naming = Lock::Naming::variable;
      row.name = without_indices(first->path.substr(0, first->path.find("+0x")));
    }
  }

  void name_members(Group& row) {
    for (Lock::Member& member : row.members) {
      const auto place = snapshot_.static_members.find(member.address);
      if (place == snapshot_.static_members.end()) continue;
      const auto variable = names_.variable_at(place->second, row.kind, snapshot_.at(row.origin));
      member.name = variable ? variable->path : "";
      member.static_place = names_.place_of(place->second);
    }
  }

  Namer& namer_;
  Snapshot& snapshot_;
  CodeNames& names_;
  const Table* table_;
  std::set<const Row*> described_;
  std::vector<Link> chains_;
};

}  // namespace

Parts describe(Namer namer, const Table* table) {
  Describer(namer, table).describe_rows();
  std::vector<Group>& rows = namer.snapshot.rows;
  Parts parts{static_cast<Run&&>(namer.snapshot),
              std::move(namer.code),
              {std::make_move_iterator(rows.begin()), std::make_move_iterator(rows.end())},
              true};
  parts.modules = namer.names.modules();
  return parts;
}

}  // namespace mutrace
