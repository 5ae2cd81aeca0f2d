#include "report/render/cells.hpp"

#include "report/render/quantities.hpp"

namespace mutrace {
namespace {

std::string unless(bool is_unknown, const std::string& text) { return is_unknown ? "-" : text; }

}  // namespace

Cells::Cells(const Lock& lock)
    : waited(duration_text(lock.wait(), lock.wait_estimated)),
      wall(duration_text(lock.wall, lock.wall_estimated)),
      longest(unless(lock.wait_estimated, duration_text(lock.wait_max()))),
      held(unless(lock.hold_unknown, duration_text(lock.hold(), lock.hold_estimated))),
      locked(unless(lock.locked_unknown, short_count(lock.acquired()))),
      changed(unless(lock.owner_changes_unknown(), short_count(lock.owner_changes))),
      contended(unless(lock.wait_estimated, short_count(lock.contended()))),
      waits(unless(lock.wait_estimated, short_count(lock.wait_count()))),
      timeouts(unless(lock.wait_estimated, short_count(lock.timeouts))) {}

}  // namespace mutrace
