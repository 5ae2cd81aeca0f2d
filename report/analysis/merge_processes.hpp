#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "report/model/frame_table.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// Adds up the profiles of several processes, one at a time. Locks with the same name, or unnamed
/// ones with the same origin, become one row.
class Merger {
 public:
  void add(Profile part);

  /// At least one part must have been added.
  Profile finish() &&;

 private:
  struct Span {
    Nanoseconds start;
    Nanoseconds length;
    Nanoseconds step;
    std::vector<std::pair<LockId, Series>> series;
  };
  using Key = std::pair<Kind, std::vector<std::string>>;

  void adopt_stacks(Profile& part);
  std::vector<LockId> find_rows(const Profile& part);
  void add_run(const Profile& part);
  void lay_out_in_time();

  Profile sum_;
  FrameTable frames_{sum_.frames};
  std::map<Stack, StackId> stacks_{{{}, StackId::unknown}};
  /// Two locks of one process can have one key, and then pair off in order.
  std::map<Key, std::vector<LockId>> rows_;
  std::vector<Span> spans_;
};

}  // namespace mutrace
