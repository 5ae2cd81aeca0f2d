#pragma once

// People think of one lock where a program has one member or one line that makes it, however many
// paths lead to that line. This needs only the model, and so works on saved profiles.

#include <cstdint>
#include <map>
#include <string>

#include "report/analysis/wrappers.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// Makes one row of the unnamed rows that one line initializes. Without an init, it is those that
/// one line takes. The rows become its paths. The caller must name and rank the rows, and make
/// the findings anew.
void join_rows(Profile& profile, const Wrappers& wrappers);

/// The reverse.
void split_rows(Profile& profile);

/// Joins and names a saved profile's rows anew, with its present wrappers.
void regroup(Profile& profile);

/// A holder that is blocked on a lock gives that lock's name. This keeps it right when rows change.
class NamesInside {
 public:
  explicit NamesInside(const Profile& before);
  void update(Profile& after) const;

 private:
  /// By the id of each path.
  std::map<std::uint64_t, std::string> names_;
};

}  // namespace mutrace
