#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "report/model/fields.hpp"

namespace mutrace {

/// A pattern in the figures that has a known remedy. Analysis makes it; renderers only word it.
struct Finding {
  /// A count, a time, a fraction or a name.
  using Value = std::variant<std::uint64_t, Nanoseconds, double, std::string>;
  using Evidence = std::map<std::string, Value, std::less<>>;

  std::string kind;
  Evidence evidence;
  /// The lock that it is about, and then any others that play a part.
  std::vector<LockId> locks;
  std::vector<std::string> lock_names;

  static void fields(auto&& io, auto&... finding) {
    io({"kind"}, finding.kind...);
    io({"locks"}, finding.lock_names...);
    io({"lock_indices"}, finding.locks...);
    io({"evidence"}, finding.evidence...);
  }
};

}  // namespace mutrace
