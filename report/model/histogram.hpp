#pragma once

#include <boost/container/flat_map.hpp>
#include <cstdint>

#include "report/model/fields.hpp"

namespace mutrace {

/// Lengths in bins of a quarter of a doubling. Each bin keeps its sum, and so its mean.
class Histogram {
 public:
  struct Bin {
    std::uint64_t count = 0;
    Nanoseconds total{};
    /// All its lengths lie between these. Zeros if that is not known.
    Nanoseconds from{};
    Nanoseconds to{};

    static void fields(auto&& io, auto&... bin) {
      io({"count", kRequired | kAdds}, bin.count...);
      io({"total_ns", kRequired | kAdds}, bin.total...);
      io({"from_ns", kIfSet}, bin.from...);
      io({"to_ns", kIfSet}, bin.to...);
    }
  };

  void add(const Bin& more);
  void operator+=(const Histogram& other);
  /// Pure, so that a walk over a lock's fields does not work out those that it ignores.
  [[nodiscard, gnu::pure]] Nanoseconds quantile(double fraction) const;
  [[nodiscard]] const boost::container::flat_map<int, Bin>& bins() const { return bins_; }

 private:
  boost::container::flat_map<int, Bin> bins_;
};

}  // namespace mutrace
