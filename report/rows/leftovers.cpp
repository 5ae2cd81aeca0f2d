
#include <algorithm>
#include <map>

#include "report/model/adding.hpp"
#include "report/names/function_names.hpp"
#include "report/names/places.hpp"
#include "report/rows/steps.hpp"

namespace mutrace {
namespace {

using Call = std::pair<std::string, std::uint64_t>;

Call call_of(const Frame& frame) { return {frame.module, frame.offset}; }

struct Placed {
  Inside* inside;
  Nanoseconds wait;
  /// The positions on its stack of each function's own frame, as against those inlined into it:
  /// from the function that took the lock on down.
  std::vector<std::size_t> levels;
};

class Leftovers {
 public:
  Leftovers(Parts& parts, Lock& lock)
      : parts_(parts), sections_(parts, lock), calls_back_(lock.kind == Kind::once) {
    for (const Waiter& waiter : lock.waiters) note_lock_call(waiter.stack);
    for (const Holder& holder : parts.knows_lock_calls() ? lock.holders : std::span<Holder>()) {
      note_lock_call(holder.acquired_at);
      note_lock_call(holder.stack);
    }
    // Such a lock is taken without a call, which leaves that before it in the word.
    for (const Waiter& waiter : lock.hold().is_known() ? std::span<Waiter>() : lock.waiters) {
      for (const FrameId frame : parts.best_frames(waiter.stack)) {
        const Frame& taker = parts[frame];
        std::uint32_t& line = lock_lines_.try_emplace(taker.function, taker.line).first->second;
        line = std::min(line, taker.line);
        // A helper that is inlined leaves no call either.
        if (!taker.inlined) break;
      }
    }
  }

  void drop_from(std::vector<Inside>& entries) {
    std::vector<Placed> samples;
    for (Inside& inside : entries) {
      if (!inside.in_or_after) continue;
      std::vector<std::size_t> levels = levels_of(parts_[inside.stack]);
      if (levels.empty()) {
        inside = {{}, inside.activity, "", true, inside.wait};
      } else {
        samples.push_back({&inside, inside.wait, std::move(levels)});
      }
    }
    for (const auto& [call, alike] : by_call(samples, 0)) keep_what_varies(alike, 1);
  }

 private:
  void note_lock_call(StackId stack) {
    for (const FrameId frame : parts_[stack]) lock_calls_.insert(call_of(parts_[frame]));
  }

  /// Empty if the function that took the lock is not there, or has made no call since.
  [[nodiscard]] std::vector<std::size_t> levels_of(const Stack& frames) const {
    const std::optional<std::size_t> root = sections_.root_in(frames);
    if (!root) return {};
    const Frame& taker = parts_[frames[*root]];
    const auto lock_line = lock_lines_.find(taker.function);
    const bool is_in_callback = calls_back_ && *root > 1;
    if (taker.symbol_offset == 0 || (lock_calls_.contains(call_of(taker)) && !is_in_callback) ||
        (lock_line != lock_lines_.end() && taker.line != 0 && taker.line < lock_line->second))
      return {};
    std::vector<std::size_t> levels{*root};
    for (std::size_t i = *root; i-- > 0;) {
      if (!parts_[frames[i]].inlined) levels.push_back(i);
    }
    return levels;
  }

  [[nodiscard]] const Frame& frame_of(const Placed& sample, std::size_t level) const {
    return parts_[parts_[sample.inside->stack][sample.levels[level]]];
  }

  /// Of the samples that have a call at that level.
  [[nodiscard]] std::map<Call, std::vector<Placed>> by_call(const std::vector<Placed>& samples,
                                                            std::size_t level) const {
    std::map<Call, std::vector<Placed>> groups;
    for (const Placed& sample : samples) {
      if (level < sample.levels.size() && frame_of(sample, level).symbol_offset != 0)
        groups[call_of(frame_of(sample, level))].push_back(sample);
    }
    return groups;
  }

  /// A word that is the same in every sample may be that of a call which returned at once. One that
  /// has several values shows that its function goes from call to call.
  [[nodiscard]] bool varies(const std::vector<Placed>& samples, std::size_t level) const {
    constexpr double kTelling = 0.1;
    int calls = 0;
    for (const auto& [call, alike] : by_call(samples, level)) {
      if (share_of(total_wait(alike), total_wait(samples)) < kTelling) continue;
      if (++calls > 1 || varies(alike, level + 1)) return true;
    }
    return false;
  }

  /// The samples agree in their calls above `level`.
  void keep_what_varies(const std::vector<Placed>& samples, std::size_t level) {
    const bool is_kept = varies(samples, level);
    const auto deeper = by_call(is_kept ? samples : std::vector<Placed>(), level);
    for (const Placed& sample : samples) {
      if (level < sample.levels.size() && !deeper.contains(call_of(frame_of(sample, level))))
        end_at(*sample.inside, sample.levels[level]);
    }
    for (const auto& [call, alike] : deeper) keep_what_varies(alike, level + 1);
  }

  /// Leaves of the frame at `position` only that its function was called.
  void end_at(Inside& inside, std::size_t position) {
    Stack frames(parts_[inside.stack].begin() + static_cast<std::ptrdiff_t>(position),
                 parts_[inside.stack].end());
    Frame start = parts_[frames[0]];
    start.offset -= start.symbol_offset;
    start.address -= std::exchange(start.symbol_offset, 0);
    start.line = 0;
    start.source.clear();
    start.is_tail_call = false;
    const auto [known, is_new] = starts_.try_emplace(call_of(start));
    if (is_new) known->second = parts_.add(std::move(start));
    frames[0] = known->second;
    inside.stack = parts_.add(std::move(frames));
  }

  Parts& parts_;
  Sections sections_;
  /// An initializer runs inside the call that takes its lock.
  bool calls_back_;
  /// Every call on the way to taking or releasing the lock.
  std::set<Call> lock_calls_;
  /// The first line at which each function takes it.
  std::map<std::string, std::uint32_t> lock_lines_;
  std::map<Call, FrameId> starts_;
};

}  // namespace

void drop_leftovers(Parts& parts, Lock& lock) {
  if (std::ranges::none_of(lock.inside, &Inside::in_or_after)) return;
  Leftovers(parts, lock).drop_from(lock.inside);
  condense_inside(parts, lock);
}

}  // namespace mutrace
