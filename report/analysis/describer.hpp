#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "report/analysis/wrappers.hpp"
#include "report/capture/snapshot.hpp"
#include "report/symbols/code_names.hpp"

namespace mutrace {

/// Fills in the stacks and names of a snapshot's rows, once those are folded by origin. Unless it
/// is `thorough`, it leaves out what no report shows.
class Describer {
 public:
  Describer(Snapshot& snapshot, CodeNames& symbolizer, bool thorough);

  /// Fills in what it takes to join the rows, and does so.
  void join_rows();

  /// Of a row with one origin, wherever that has moved.
  [[nodiscard]] const Snapshot::Group& group_of(const Lock& path) const {
    return *groups_.at(path.id);
  }
  /// Of all of a row's paths. Empty for a row that was made later.
  [[nodiscard]] std::vector<const Snapshot::Group*> groups_of(const Lock& row) const;

  void describe(Lock& row);
  void resolve_places(const Lock& row);
  void resolve(StackId id);
  Stack frames_of(StackId id);
  void quote_holders(const Lock& row, const Wrappers& wrappers);

 private:
  void note_takers(Lock& row) const;
  void name_variable(Lock& row);
  void name_members(Lock& row);

  Snapshot& snapshot_;
  Profile& profile_;
  CodeNames& symbolizer_;
  bool thorough_;
  std::map<std::uint64_t, const Snapshot::Group*> groups_;
  /// By the id of a row that was joined. It may have dropped its paths since.
  std::multimap<std::uint64_t, const Snapshot::Group*> joined_;
  std::unordered_map<const Frame*, FrameId> frame_ids_;
};

bool may_be_shown_as_queue(const Lock& row);

}  // namespace mutrace
