#pragma once

// What a comparison says, in text and on a page alike.

#include <deque>
#include <string>
#include <vector>

#include "report/compare/comparison.hpp"
#include "report/wording/page.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {

const char* verdict_text(Change::Verdict verdict);

/// A load as the waiting in each second: `820 ms/s`.
std::string load_text(double load);

class DiffWording {
 public:
  struct Table {
    std::vector<Page::Column> columns;
    std::vector<Page::Row> rows = {};
    std::string footnote = {};
    /// For each row, if the rows are locks.
    std::vector<const Change*> locks = {};
  };

  /// A table has at most `most` locks or places; with zero it has all, the unchanged too.
  DiffWording(const Comparison& comparison, std::uint64_t most);

  /// `before  shop (pid 4711), exited after ...`, a line for each side.
  [[nodiscard]] std::vector<std::string> sides() const;
  /// What keeps a run's figures from being whole.
  [[nodiscard]] std::vector<std::string> warnings() const;
  [[nodiscard]] std::string verdict() const;
  /// What the verdict rests on, and what it leaves out.
  [[nodiscard]] std::vector<std::string> remarks() const;
  /// The totals, the locks, the call sites and the holders' work. None is empty.
  [[nodiscard]] std::vector<Table> tables() const;

  [[nodiscard]] std::string title_of(const Change& change) const;

 private:
  void add_remarks_on_work(std::vector<std::string>& remarks) const;
  [[nodiscard]] Table totals() const;
  [[nodiscard]] Table locks() const;
  [[nodiscard]] Table sites() const;
  [[nodiscard]] Table inside() const;
  [[nodiscard]] Page::Row side_of_lock(const Change& change, bool after) const;
  /// It has enough of the waiting to be shown even if it has not changed.
  [[nodiscard]] bool is_large(const Change& change) const;
  void keep_most(Table& table) const;

  const Comparison& comparison_;
  std::uint64_t most_;
  std::deque<Wording> wordings_;
  std::vector<const Change*> shown_;
  std::uint64_t beyond_ = 0;
};

}  // namespace mutrace
