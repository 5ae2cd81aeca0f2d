// A line for each stack: its functions from the outside in, the lock, and nanoseconds of waiting.

#include <fmt/format.h>

#include <map>

#include "report/exports/exports.hpp"

namespace mutrace {
namespace {

/// The format has no quoting. flamegraph.pl would also take a leading `#` for a comment.
std::string field(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    result +=
        c == ';' || (c == '#' && result.empty()) ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return result;
}

}  // namespace

std::string render_folded(const Report& profile, const RenderOptions& options) {
  std::vector<std::string> functions;
  functions.reserve(profile.frames.size());
  for (const Frame& frame : profile.frames) functions.push_back(field(function_text(frame)));

  std::map<std::string, Nanoseconds> lines;
  for_each_stack(profile, options.settings, [&](const Row& row, const Place& place) {
    if (place.wait == Nanoseconds{}) return;
    std::string line = place.frames.empty() && place.inside == nullptr ? "(not placed);" : "";
    for (std::size_t depth = place.frames.size(); depth > 0; --depth) {
      line.append(functions[position(place.frames[depth - 1])]).push_back(';');
    }
    if (place.inside != nullptr) line += fmt::format("({});", field(activity_text(*place.inside)));
    // The brackets also keep a name that ends in a number from being read as a second count.
    lines[fmt::format("{}[{}]", line, field(row.name))] += place.wait;
  });
  std::string text;
  for (const auto& [line, wait] : lines) text += fmt::format("{} {}\n", line, wait.count());
  return text;
}

}  // namespace mutrace
