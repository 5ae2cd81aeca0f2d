#include "report/symbols/perf_map.hpp"

#include <algorithm>
#include <charconv>

#include "preload/common/text.hpp"

namespace mutrace {
namespace {

constexpr std::size_t kLongestLine = 64 << 10;
constexpr std::size_t kLongestName = 512;
constexpr std::uint64_t kLargestCode = 1 << 30;

/// It must be followed by a space.
std::optional<std::uint64_t> take_number(std::string_view& line) {
  if (line.starts_with("0x") || line.starts_with("0X")) line.remove_prefix(2);
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number, 16);
  if (error != std::errc() || end == line.end() || (*end != ' ' && *end != '\t'))
    return std::nullopt;
  line = {end, line.end()};
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  return number;
}

/// It gives an empty line for one that is too long, and stops when `function` returns false.
bool for_each_line(const Descriptor& file, const auto& function) {
  std::vector<char> buffer(kLongestLine);
  std::size_t kept = 0;
  bool is_too_long = false;
  struct stat status {};
  fstat(file.get(), &status);
  // It may grow for ever.
  for (off_t at = 0; at < status.st_size;) {
    const ssize_t length = pread(file.get(), &buffer[kept], buffer.size() - kept, at);
    if (length <= 0) break;
    at += length;
    std::string_view rest(buffer.data(), kept + length);
    while (rest.find('\n') != std::string_view::npos) {
      const std::string_view line = take_until(rest, '\n');
      if (!function(std::exchange(is_too_long, false) ? "" : line)) return false;
    }
    is_too_long |= rest.size() == buffer.size();
    kept = is_too_long ? 0 : rest.size();
    std::char_traits<char>::move(buffer.data(), rest.data(), kept);
  }
  return (kept == 0 && !is_too_long) || function(std::string_view(buffer.data(), kept));
}

/// `JS:*work /app/main.js:12:20`. The line is where the function begins, and not that of a call.
GeneratedName javascript_name(std::string_view text) {
  // These marks say which compiler has made it, and how.
  if (text.starts_with("o*") || text.starts_with("o+")) text.remove_prefix(1);
  text.remove_prefix(std::min(text.find_first_not_of("~^+*'"), text.size()));
  const std::size_t space = std::min({text.find(" /"), text.find(" file:"), text.rfind(' ')});
  if (space == std::string_view::npos) return {std::string(text)};
  std::string_view file = text.substr(space + 1);
  std::string_view line;
  for (std::size_t colon = 0;
       (colon = file.find_last_not_of("0123456789")) != std::string_view::npos &&
       file[colon] == ':';) {
    line = file.substr(colon + 1);
    file = file.substr(0, colon);
  }
  return {space > 0 ? std::string(text.substr(0, space)) : "anonymous@" + std::string(line),
          std::string(file)};
}

}  // namespace

GeneratedName name_in_map(std::string_view text) {
  text = text.substr(0, kLongestName);
  std::string_view rest = text;
  const std::string_view tag = take_until(rest, ':');
  GeneratedName name;
  if (tag == "py" && rest.starts_with(':')) {
    rest.remove_prefix(1);
    name.function = take_until(rest, ':');
    name.file = rest;
  } else if (position_in("JS LazyCompile Function InterpretedFunction Script Eval", tag)) {
    name = javascript_name(rest);
  } else if (text.starts_with('$')) {
    name.function = text.substr(1);  // Erlang's.
  }
  return name.function.empty() ? GeneratedName{std::string(text)} : name;
}

std::optional<MapNames> read_perf_map(const Descriptor& file,
                                      std::span<const std::uint64_t> addresses) {
  std::int64_t comparisons_left = 20'000'000;
  MapNames found{std::vector<MapNames::Entry>(addresses.size())};
  const bool is_whole = for_each_line(file, [&](std::string_view line) {
    const std::optional<std::uint64_t> start = take_number(line);
    const std::optional<std::uint64_t> size = start ? take_number(line) : std::nullopt;
    if (line.ends_with('\r')) line.remove_suffix(1);
    // Threads that write over each other leave zeros, or a size that runs into the next start.
    if (!start || !size || line.empty() || *start + *size < *start || *size > kLargestCode ||
        line.find('\0') != std::string_view::npos) {
      ++found.bad_lines;
      return true;
    }
    found.is_javas |= line == "Interpreter";
    const auto first = std::ranges::lower_bound(addresses, *start);
    if (first == addresses.end() || *first - *start >= *size) return true;
    const GeneratedName name = name_in_map(line);
    for (std::size_t i = first - addresses.begin();
         i < addresses.size() && addresses[i] - *start < *size; ++i, --comparisons_left) {
      MapNames::Entry& entry = found.entries[i];
      if (entry.name.function.empty()) entry.name = name;
      entry.is_reused = entry.is_reused || entry.name != name;
    }
    return comparisons_left > 0;
  });
  return is_whole ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace mutrace
