#pragma once

// Figures, as a person reads them.

#include <cstdint>
#include <string>
#include <string_view>

#include "report/model/units.hpp"

namespace mutrace {

/// `820 ns`, `15 ms`, `27.9 s`; with `~` in front of an estimate.
std::string duration_text(Nanoseconds length, bool estimated = false);

/// `197,412`.
std::string exact_count(std::uint64_t count);

/// `9,999`, `81.3k`, `12.0M`.
std::string short_count(std::uint64_t count);

/// `1 thread`, `1,000 threads`.
std::string counted(std::uint64_t count, std::string_view noun);

/// `89%`, `1.2%`, `<0.1%`; with `~` in front of an estimate, unless it is that bound.
std::string percent(double fraction, bool estimated = false);

/// `512 KiB`, `64 MiB`.
std::string size_text(std::uint64_t bytes);

}  // namespace mutrace
