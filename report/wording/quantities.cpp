#include "report/wording/quantities.hpp"

#include <fmt/format.h>

#include <array>

namespace mutrace {

std::string size_text(std::uint64_t bytes) {
  return bytes >= 1 << 20 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} KiB", bytes >> 10);
}

std::string duration_text(Nanoseconds length) {
  if (length == Nanoseconds{}) return "0";
  auto value = static_cast<double>(length.count());
  if (value < 999.5) return fmt::format("{} ns", length.count());
  for (const char* const unit : {"us", "ms"}) {
    value /= 1000;
    if (value < 999.5) return fmt::format("{:.{}f} {}", value, value < 9.95 ? 1 : 0, unit);
  }
  value /= 1000;
  return fmt::format("{:.{}f} s", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string exact_count(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string short_count(std::uint64_t count) {
  if (count < 10'000) return exact_count(count);
  auto value = static_cast<double>(count) / 1000;
  const char* unit = "kMGTPE";
  for (; value >= 999.5; ++unit) value /= 1000;
  return fmt::format("{:.{}f}{}", value, value < 99.95 ? 1 : 0, *unit);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", exact_count(count), noun,
                     count == 1            ? ""
                     : noun.ends_with('s') ? "es"
                                           : "s");
}

std::string percent(double fraction) {
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return fmt::format("{:.{}f}%", fraction * 100, fraction > 0 && fraction < 0.0995 ? 1 : 0);
}

std::string marked(const std::string& text, Certainty certainty) {
  constexpr std::array kMarks{"", "~", "at least "};
  if (certainty == Certainty::unknown) return "-";
  return text.starts_with('<') ? text : kMarks.at(position(certainty)) + text;
}

std::string duration_text(Time time) {
  return marked(duration_text(time.length()), time.certainty);
}
std::string short_count(Count count) { return marked(short_count(count.value), count.certainty); }

std::string percent(Share share) {
  // Only samples give a bound of a share.
  const Certainty of_bound =
      share.certainty == Certainty::at_least ? Certainty::estimated : Certainty{};
  return marked(marked(percent(share.value), of_bound), share.certainty);
}

}  // namespace mutrace
