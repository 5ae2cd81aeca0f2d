#pragma once

// A figure knows how well it is known. So a sum is as sure as its least sure part, and whoever
// prints one needs to know nothing of where it came from.

#include <algorithm>

#include "report/model/units.hpp"

namespace mutrace {

/// The surest first.
enum class Certainty : std::uint8_t { exact, estimated, at_least, unknown };

/// Arithmetic on it gives a plain length.
struct Time : Nanoseconds {
  Time() : Nanoseconds{} {}
  Time(Nanoseconds length, Certainty how) : Nanoseconds(length), certainty(how) {}

  Certainty certainty{};

  [[nodiscard]] Nanoseconds& length() { return *this; }
  [[nodiscard]] const Nanoseconds& length() const { return *this; }
  [[nodiscard]] bool is_known() const { return certainty != Certainty::unknown; }
  void cap(Nanoseconds most) { length() = std::min(length(), most); }
  /// Makes it an estimate, if `is_in_doubt`.
  void doubt(bool is_in_doubt = true) {
    if (is_in_doubt) certainty = std::max(certainty, Certainty::estimated);
  }
  void operator+=(Time more) { *this = {*this + more, std::max(certainty, more.certainty)}; }
};

template <typename Number>
struct Figure {
  Number value{};
  Certainty certainty{};

  operator Number() const { return value; }
  [[nodiscard]] bool is_known() const { return certainty != Certainty::unknown; }
};
using Count = Figure<std::uint64_t>;
using Share = Figure<double>;

/// For what comes from samples.
inline Time estimated(Nanoseconds length) { return {length, Certainty::estimated}; }
inline Share estimated(double share) { return {share, Certainty::estimated}; }

}  // namespace mutrace
