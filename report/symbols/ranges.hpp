#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace mutrace {

/// Address ranges that may overlap, each with a value.
template <typename T>
class Ranges {
 public:
  struct Range {
    std::uint64_t start;
    std::uint64_t end;
    T value;
    /// The furthest end of this one and those before it.
    std::uint64_t reach = 0;
  };

  void add(std::uint64_t start, std::uint64_t end, T value) {
    ranges_.push_back({start, end, std::move(value)});
  }

  /// Must follow the last add().
  void sort() {
    std::ranges::stable_sort(ranges_, {}, &Range::start);
    std::uint64_t reach = 0;
    for (Range& range : ranges_) range.reach = reach = std::max(reach, range.end);
  }

  /// By start, and then in the order in which they were added.
  [[nodiscard]] std::vector<const Range*> at(std::uint64_t address) const {
    std::vector<const Range*> found;
    for (auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::reach);
         range != ranges_.end() && range->start <= address; ++range) {
      if (address < range->end) found.push_back(&*range);
    }
    return found;
  }

  [[nodiscard]] const std::vector<Range>& all() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace mutrace
