#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Adds up the profiles of several processes, one at a time. Locks with the same name, unnamed
/// ones with the same origin, and those in the same shared memory become one row.
class Merger {
 public:
  void add(Profile profile);

  /// At least one part must have been added.
  Parts finish() &&;

 private:
  struct Span {
    Nanoseconds start;
    Nanoseconds length;
    Nanoseconds step;
    std::vector<std::pair<std::uint64_t, Series>> series;
    /// It is the longest so far that knows how many CPUs stood idle.
    std::optional<Clocks> clocks = {};
  };
  /// The instances of a row in shared memory, which must not be added up.
  struct SharedRow {
    std::set<std::string> ids;
    std::uint64_t most_instances = 0;
  };
  using Key = std::pair<Kind, std::vector<std::string>>;

  void adopt_stacks(Parts& part);
  void give_ids(Parts& part);
  void gather();
  void add_run(const Run& part);
  void lay_out_in_time();
  void add_series(const Span& span, const Series& series, Series& sum) const;
  void settle_shared_rows();
  void drop_second_views();

  Parts sum_;
  long double bulk_ = 0;
  std::uint64_t ids_ = 0;
  FrameTable frames_;
  std::map<Stack, StackId> stacks_{{{}, StackId::unknown}};
  /// Two locks of one process can have one key, and then pair off in order.
  std::map<Key, std::vector<std::uint64_t>> rows_;
  std::map<std::pair<Kind, std::string>, std::uint64_t> by_shared_id_;
  std::map<std::uint64_t, SharedRow> shared_rows_;
  std::vector<Span> spans_;
  std::size_t knows_idle_cpus_ = 0;
};

}  // namespace mutrace
