#include <fmt/format.h>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

/// Rows that have one of these in common belong together.
Keys likenesses_of(const Code& code, const Part& lock) {
  if (lock.naming != Lock::Naming::origin || !lock.paths.empty()) return {};
  const Stack origin = code.telling_frames(lock.origin);
  if (origin.empty()) return {};
  std::string sort = fmt::format("{} {} {} {}\n", attributes_of(lock), lock.is_unclear,
                                 lock.is_sampled(), lock.implementation);
  const std::string line = line_key(code[origin[0]]);
  Keys keys{sort + line};
  if (lock.origin_is_init) {
    sort += "init " + line;
    if (origin.size() < 2 || !may_initialize_for_others(code[origin[0]])) return {sort};
    // Its callers' locks are of one sort only if the same line takes them.
    keys = {sort + "for " + line_key(code[origin[1]])};
  }
  const auto add_user = [&](StackId stack) {
    // One function of a script leads to many locks of its runtime's own.
    if (const Stack frames = code.telling_frames(stack);
        !frames.empty() && (!code[frames[0]].is_script() || code[origin[0]].is_script()))
      keys.push_back(sort + line_key(code[frames[0]]));
  };
  std::ranges::for_each(lock.taken_at, add_user);
  for (const Waiter& waiter : lock.waiters) add_user(waiter.stack);
  return keys;
}

}  // namespace

void join_rows(Parts& parts) {
  merge_rows(
      parts, parts.rows, [&](const Part& row) { return likenesses_of(parts, row); },
      [&](Part& row) {
        // Which path comes first varies from run to run, and the row's name must not.
        row.origin =
            std::ranges::min_element(row.paths, {}, [&](const Part& path) {
              std::vector<std::tuple<std::string_view, std::uint32_t, std::uint64_t>> lines;
              for (const FrameId id : parts.telling_frames(path.origin))
                lines.emplace_back(parts[id].file, parts[id].line, parts[id].offset);
              return lines;
            })->origin;
        for (const Part& path : row.paths) {
          if (path.members.empty() && path.instances == 1 && path.address != 0)
            row.members.push_back(
                {"", path.address, path.wait(), path.wait_count(), {}, path.exclusive_hold.total});
        }
        row.taken_at.clear();
      });
  for (Part& row : parts.rows) {
    if (row.inside_samples > 0 && row.inside_samples < kFewestSamples) row.inside.clear();
    if (row.is_lock()) condense_inside(parts, row);
  }
}

}  // namespace mutrace
