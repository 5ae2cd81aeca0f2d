#pragma once

#include <vector>

#include "preload/common/layout/order.hpp"
#include "report/model/units.hpp"

namespace mutrace {

struct SeenNesting {
  struct Lock : layout::Nesting::Lock {
    /// The same for all locks that may be of one class. It is known once the rows are folded.
    std::uint32_t family;
    /// It is a variable, so no other instance can take its place.
    bool is_static;
    /// Nothing would have shown a new lock at its address.
    bool may_be_several;
    /// A reader may have to wait for a reader, as writers go first.
    bool prefers_writers;
    /// It has had no init call, so its group is that of its first use.
    bool is_of_no_class;
    GroupId row;
    StackId call;
  };
  Lock taken;
  std::vector<Lock> held;
  std::vector<layout::Nesting::Witness> witnesses;
};

}  // namespace mutrace
