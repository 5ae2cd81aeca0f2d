#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Adds up the profiles of several processes, one at a time. Locks with the same name, or unnamed
/// ones with the same origin, become one row.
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
  };
  using Key = std::pair<Kind, std::vector<std::string>>;

  void adopt_stacks(Parts& part);
  void give_ids(Parts& part);
  void gather();
  void add_run(const Run& part);
  void lay_out_in_time();

  Parts sum_;
  long double bulk_ = 0;
  std::uint64_t ids_ = 0;
  FrameTable frames_;
  std::map<Stack, StackId> stacks_{{{}, StackId::unknown}};
  /// Two locks of one process can have one key, and then pair off in order.
  std::map<Key, std::vector<std::uint64_t>> rows_;
  std::vector<Span> spans_;
};

}  // namespace mutrace
