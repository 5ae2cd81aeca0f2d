#include "report/names/function_names.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <boost/algorithm/string/replace.hpp>

namespace mutrace {
namespace {

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take(std::string_view& text, std::size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

/// What follows the word `operator`.
std::string_view take_operator(std::string_view& text) {
  if (text.starts_with("()") || text.starts_with("[]")) return take(text, 2);
  if (text.starts_with(' ')) return take(text, text.find_first_of("(<"));
  return take(text, text.find_first_not_of("<>=!+-*/%&|^~,"));
}

/// From an opening bracket to its partner.
std::string_view take_bracketed(std::string_view& text) {
  std::string_view rest = text;
  int depth = 0;
  do {
    if (skip(rest, "operator")) {
      take_operator(rest);
    } else if (!skip(rest, "->")) {
      const char c = take(rest, 1)[0];
      if (std::string_view("<([{").find(c) != std::string_view::npos) ++depth;
      if (std::string_view(">)]}").find(c) != std::string_view::npos) --depth;
    }
  } while (depth > 0 && !rest.empty());
  return take(text, text.size() - rest.size());
}

/// Template arguments stay up to `longest`, and with zero leave no trace.
std::string simplify(std::string_view text, std::size_t longest) {
  const bool has_parameters = text.find('(') != std::string_view::npos;
  std::string name;
  while (!text.empty()) {
    if (skip(text, "(anonymous namespace)::")) continue;
    const bool starts_word = name.empty() || name.back() == ':';
    if (starts_word && skip(text, "operator")) {
      name.append("operator").append(take_operator(text));
      skip(text, " ");
    } else if (text[0] == '<') {
      const std::string_view arguments = take_bracketed(text);
      name += arguments.size() <= longest ? arguments : longest > 0 ? "<...>" : "";
    } else if (text[0] == '{') {
      const std::string_view what = take_bracketed(text);
      name += what.starts_with("{lambda")                                     ? "lambda"
              : what.starts_with("{{closure") || what.starts_with("{closure") ? "closure"
                                                                              : "{unnamed}";
    } else if (text[0] == '(' || text[0] == '[') {
      take_bracketed(text);
      while (skip(text, " const") || skip(text, " volatile") || skip(text, " &&") ||
             skip(text, " &")) {
      }
    } else if (starts_word && skip(text, "$_")) {
      take(text, text.find_first_not_of("0123456789"));
      name += "lambda";
    } else if (has_parameters && skip(text, " ")) {
      if (!text.starts_with('[')) name.clear();  // That was the return type.
    } else {
      name += take(text, 1);
    }
  }
  boost::algorithm::replace_all(name, "lambda::operator()", "lambda");
  constexpr std::size_t kLongestName = 1000;
  return name.size() <= kLongestName ? name : name.substr(0, kLongestName) + "..";
}

/// Templates make names of kilobytes, and each is asked for once for each stack that has it.
std::string simplified(std::string_view function, std::size_t longest) {
  constexpr std::size_t kLong = 512;
  if (function.size() < kLong) return simplify(function, longest);
  thread_local std::unordered_map<std::size_t, std::string> by_hash;
  const auto [known, is_new] =
      by_hash.try_emplace(std::hash<std::string_view>()(function) + longest);
  if (is_new) known->second = simplify(function, longest);
  return known->second;
}

}  // namespace

std::string bare_name(std::string_view function) { return simplified(function, 0); }
std::string short_name(std::string_view function) { return simplified(function, 16); }

std::string place_of(const Frame& frame) {
  if (frame.line != 0) return fmt::format("{}:{}", file_name(frame.file), frame.line);
  // Of some frames only the function is known.
  if (frame.symbol_offset == 0 && !frame.file.empty()) return std::string(file_name(frame.file));
  if (frame.is_generated() && !frame.function.empty()) return "";
  if (frame.module.empty() || frame.is_generated()) return fmt::format("{:#x}", frame.offset);
  return fmt::format("{}+{:#x}", file_name(frame.module), frame.offset);
}

std::string label_of(const Frame& frame) {
  const std::string function = short_name(frame.function);
  const std::string place = place_of(frame);
  return function.empty() || place.empty() ? function + place : function + " " + place;
}

std::string identity_of(const Frame& frame) {
  return !frame.function.empty()
             ? frame.function
             : fmt::format("{}+{:#x}", frame.module, frame.offset - frame.symbol_offset);
}

std::string line_key(const Frame& frame) {
  return fmt::format("{} {} {}\n", frame.function,
                     frame.line != 0 || frame.is_generated() ? frame.file : frame.module,
                     frame.line != 0 ? frame.line : frame.offset);
}

std::string attributes_of(const Lock& lock) {
  return fmt::format("{} {} {} {} {}", position(lock.kind), position(lock.variety),
                     position(lock.protocol), lock.robust, lock.process_shared);
}

std::string without_indices(std::string name) {
  for (std::size_t open = 0; (open = name.find('[', open)) != std::string::npos; ++open) {
    const std::size_t close = name.find_first_not_of("0123456789", open + 1);
    if (close != std::string::npos && name[close] == ']')
      name.replace(open + 1, close - open - 1, "*");
  }
  return name;
}

/// A comma between template arguments is part of the name.
std::string_view take_pattern(std::string_view& patterns) {
  std::size_t end = 0;
  for (int depth = 0; end < patterns.size() && (depth > 0 || patterns[end] != ','); ++end) {
    // A lone `<` is an operator, or stands between a function and its caller.
    if (patterns[end] == '<' && patterns.find('>', end) != std::string_view::npos) ++depth;
    if (patterns[end] == '>' && depth > 0) --depth;
  }
  std::string_view pattern = take(patterns, end);
  skip(patterns, ",");
  while (skip(pattern, " ")) {
  }
  return pattern;
}

bool matches(std::string_view patterns, const std::string& name) {
  while (!patterns.empty()) {
    const std::string pattern(take_pattern(patterns));
    if (pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
        fnmatch(("*::" + pattern).c_str(), name.c_str(), 0) == 0) {
      return true;
    }
  }
  return false;
}

bool matches(std::string_view patterns, const Frame& frame) {
  if (patterns.empty()) return false;
  if (frame.function.empty()) return matches(patterns, place_of(frame));
  if (matches(patterns, bare_name(frame.function))) return true;
  // `*lock*` is meant for functions, and not for all that is in clock.cpp.
  for (std::string_view rest = patterns; !rest.empty();) {
    const std::string_view pattern = take_pattern(rest);
    if (pattern == short_name(frame.function) || pattern == label_of(frame) ||
        pattern == place_of(frame) ||
        (pattern.find("+0x") != std::string_view::npos && matches(pattern, place_of(frame))))
      return true;
  }
  return false;
}

}  // namespace mutrace
