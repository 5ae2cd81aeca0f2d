#pragma once

// Which rows a table shows, and in what order.

#include <functional>

#include "preload/common/settings/values.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// The classic report has the original's filters and orders wherever the user gives none.
/// The exports have no limit on rows unless the user gives one.
enum class Defaults { ours, classic, unlimited };

template <typename T>
struct TableRows {
  std::vector<const T*> shown;
  /// Left out by a filter, and by the limit on rows.
  std::vector<const T*> filtered;
  std::vector<const T*> beyond;
};

/// Larger comes first. The orders are the settings' choices.
std::uint64_t (*lock_order(std::string_view name))(const Lock&);
std::uint64_t (*sleep_order(std::string_view name))(const Row&, const Waking&);

struct Table {
  using Id = settings::Id;

  const settings::Values& settings;
  Defaults defaults;
  /// If given, the others are in no list.
  std::function<bool(const Row&)> among = {};

  template <typename T>
  [[nodiscard]] TableRows<T> locks(const std::vector<T>& all) const {
    TableRows<T> rows = select(
        all, &Row::is_lock, lock_filter(),
        lock_order(is_classic(Id::mutex_order) ? "n-contended" : settings.text(Id::mutex_order)));
    if (!is_as_we_have_it() || waiting_in(all) == Nanoseconds{}) return rows;
    // Beside locks that were waited for, the others only get in the way.
    const auto unawaited = std::stable_partition(
        rows.shown.begin(), rows.shown.end(),
        [least = rows.shown.empty() ? Nanoseconds{} : rows.shown[0]->cost() / 50](auto row) {
          return row->wait() > Nanoseconds{} || row->cost() > least || row->real_time_use;
        });
    rows.beyond.insert(rows.beyond.begin(), unawaited, rows.shown.end());
    rows.shown.erase(unawaited, rows.shown.end());
    return rows;
  }

  template <typename T>
  [[nodiscard]] TableRows<T> conditions(const std::vector<T>& all) const {
    const std::uint64_t least = settings.number(Id::wait_min);
    const auto key = sleep_order(is_classic(Id::cond_order) ? "n-wait-contended"
                                                            : settings.text(Id::cond_order));
    return select(
        all, [](const Row& row) { return row.kind == Kind::condition; },
        [&](const Row& row) { return may_reach(row.acquired(), least); },
        [&](const T& row) { return key(row, row); });
  }

  /// The semaphores, barriers and futexes that a thread slept on.
  template <typename T>
  [[nodiscard]] TableRows<T> other_sleep(const std::vector<T>& all) const {
    return select(
        all, [](const Row& row) { return row.kind > Kind::condition && row.kind != Kind::call; },
        [](const Row& row) { return row.wait() > Nanoseconds{}; },
        [](const Row& row) { return row.wait().count(); });
  }

  /// What those two show.
  template <typename T>
  [[nodiscard]] std::vector<const T*> sleep(const std::vector<T>& all) const {
    std::vector<const T*> rows = conditions(all).shown;
    std::ranges::copy(other_sleep(all).shown, std::back_inserter(rows));
    return rows;
  }

  /// The user has given no limit, order or filter.
  [[nodiscard]] bool is_as_we_have_it() const;

 private:
  static bool may_reach(Count count, std::uint64_t least) {
    return !count.is_known() || count >= least;
  }
  [[nodiscard]] bool is_classic(Id id) const {
    return defaults == Defaults::classic && !settings.given(id);
  }
  [[nodiscard]] std::function<bool(const Lock&)> lock_filter() const;

  /// Ties keep their order.
  template <typename T>
  TableRows<T> select(const std::vector<T>& all, auto belongs, auto passes, auto key) const {
    TableRows<T> rows;
    for (const T& row : all) {
      if (std::invoke(belongs, row) && (!among || among(row)))
        (row.real_time_use || passes(row) ? rows.shown : rows.filtered).push_back(&row);
    }
    std::ranges::stable_sort(rows.shown, std::greater{}, [&](const T* row) { return key(*row); });
    const bool is_limited = defaults != Defaults::unlimited || settings.given(Id::max);
    if (const std::uint64_t most = is_limited ? settings.number(Id::max) : 0;
        most != 0 && most < rows.shown.size()) {
      rows.beyond.assign(rows.shown.begin() + static_cast<std::ptrdiff_t>(most), rows.shown.end());
      rows.shown.resize(most);
    }
    return rows;
  }
};

}  // namespace mutrace
