#pragma once

// Figures, as a person reads them: `~` before an estimate, `at least` before a bound, and `-` for
// what cannot be known.

#include <cstdint>
#include <string>
#include <string_view>

#include "report/model/figure.hpp"

namespace mutrace {

/// `820 ns`, `15 ms`, `27.9 s`.
std::string duration_text(Nanoseconds length);
std::string duration_text(Time time);

/// `197,412`.
std::string exact_count(std::uint64_t count);

/// `9,999`, `81.3k`, `12.0M`.
std::string short_count(std::uint64_t count);
std::string short_count(Count count);

/// `1 thread`, `1,000 threads`.
std::string counted(std::uint64_t count, std::string_view noun);

/// `89%`, `1.2%`, `<0.1%`.
std::string percent(double fraction);
std::string percent(Share share);

/// `512 KiB`, `64 MiB`.
std::string size_text(std::uint64_t bytes);

/// For a figure that is spelt in some other way.
std::string marked(const std::string& text, Certainty certainty);

}  // namespace mutrace
