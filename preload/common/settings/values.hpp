#pragma once

// Reads the settings of table.hpp. It allocates nothing.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

#include "preload/common/settings/table.hpp"
#include "preload/common/text.hpp"

namespace mutrace::settings {

inline std::optional<std::uint64_t> parse_number(const Setting& setting, std::string_view text) {
  int shift = 0;
  if (setting.kind == Kind::bytes && !text.empty()) {
    if (const auto unit = std::string_view("KkMmGg").find(text.back()); unit < 6) {
      shift = 10 * static_cast<int>(unit / 2 + 1);
      text.remove_suffix(1);
    }
  }
  std::uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end || value > setting.most >> shift) return std::nullopt;
  if (value << shift < setting.least) return std::nullopt;
  return value << shift;
}

/// Nanoseconds, from such as `20us`, `1.5s` or `2m`. A bare number is of seconds.
inline std::optional<std::uint64_t> parse_time(std::string_view text) {
  constexpr std::array<double, 8> kUnits{1e9, 1, 1e3, 1e6, 1e9, 60e9, 60e9, 3600e9};
  constexpr double kYear = 366 * 24 * 3600e9;
  double digits = 0;
  double divisor = 0;
  bool has_digit = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '.' && divisor == 0) {
      divisor = 1;
    } else if (text[0] >= '0' && text[0] <= '9') {
      digits = digits * 10 + (text[0] - '0');
      divisor *= 10;
      has_digit = true;
    } else {
      break;
    }
  }
  const auto unit = position_in(" ns us ms s m min h", text);
  if (!has_digit || !unit) return std::nullopt;
  const double nanoseconds = digits * kUnits[*unit] / std::max(divisor, 1.0);
  return nanoseconds <= kYear ? std::optional(static_cast<std::uint64_t>(nanoseconds))
                              : std::nullopt;
}

/// The number that `text` stands for (a choice's position, 0 or 1 for a toggle), if it is valid.
inline std::optional<std::uint64_t> parse(const Setting& setting, std::string_view text) {
  switch (setting.kind) {
    case Kind::toggle:
      if (position_in("1 yes on true", text)) return 1;
      if (position_in("0 no off false", text)) return 0;
      return std::nullopt;
    case Kind::choice:
      if (setting.id == Id::signal && text.starts_with("SIG")) text.remove_prefix(3);
      return position_in(setting.choices, text);
    case Kind::number:
    case Kind::bytes:
      return parse_number(setting, text);
    case Kind::time: {
      const auto time = parse_time(text);
      return time >= setting.least ? time : std::nullopt;
    }
    case Kind::path:
    case Kind::text:
      break;
  }
  return 0;
}

/// Says what a valid value is, in pieces of text passed to `append`.
template <typename Append>
void describe_valid_values(const Setting& setting, Append append) {
  const auto number = [&](std::uint64_t value) {
    std::array<char, 20> digits{};
    const char* const end = std::to_chars(digits.begin(), digits.end(), value).ptr;
    append(std::string_view(digits.data(), end - digits.data()));
  };
  if (setting.kind == Kind::toggle) {
    append("1 or 0");
  } else if (setting.kind == Kind::choice) {
    append("one of ");
    for (std::string_view rest = setting.choices; !rest.empty();) {
      append(take_until(rest, ' '));
      if (!rest.empty()) append(", ");
    }
  } else if (setting.kind == Kind::time) {
    append(setting.least > 0 ? "a time above zero" : "a time");
    append(", such as 20us, 500ms, 10s or 2m");
  } else if (setting.kind == Kind::bytes) {
    append("a size from ");
    number(setting.least >> 10);
    append("K to ");
    number(setting.most >> 30);
    append("G");
  } else {
    append("a whole number from ");
    number(setting.least);
    append(setting.most == UINT64_MAX ? " up" : " to ");
    if (setting.most != UINT64_MAX) number(setting.most);
  }
}

template <typename Append>
void describe_ignored_variable(const Setting& setting, std::string_view value, Append append) {
  constexpr std::size_t kLongestQuote = 80;
  append(setting.variable);
  append("=");
  append(std::string_view(value.data(), std::min(value.size(), kLongestQuote)));
  append(" is not ");
  describe_valid_values(setting, append);
  append("; using ");
  append(!setting.fallback.empty() ? setting.fallback : setting.kind == Kind::time ? "none" : "0");
}

/// Passes a file's name to `append` in pieces, with `%p` and `%%` replaced.
template <typename Append>
void expand_process_id(std::string_view pattern, std::int32_t pid, Append append) {
  std::array<char, 12> digits{};
  const std::string_view id(digits.data(), std::to_chars(digits.begin(), digits.end(), pid).ptr);
  while (!pattern.empty()) {
    const bool is_pid = pattern.starts_with("%p");
    append(is_pid ? id : std::string_view(pattern.data(), 1));
    pattern.remove_prefix(is_pid || pattern.starts_with("%%") ? 2 : 1);
  }
}

/// For /dev/stdout and its like, which the reporter cannot open: they would be its own.
inline std::optional<int> descriptor_named_by(std::string_view path) {
  if (path == "/dev/stdout" || path == "-") return 1;
  if (path == "/dev/stderr") return 2;
  if (!path.starts_with("/dev/fd/") && !path.starts_with("/proc/self/fd/")) return std::nullopt;
  path = file_name(path);
  int descriptor = -1;
  std::from_chars(path.data(), path.data() + path.size(), descriptor);
  return descriptor;
}

/// The settings in force. It keeps views, so the texts must outlive it.
class Values {
 public:
  /// Takes what it knows from a null-terminated list of NAME=VALUE. An empty value is no value.
  Values& read(const char* const* environment) {
    for (; environment != nullptr && *environment != nullptr; ++environment) {
      std::string_view entry = *environment;
      const std::string_view variable = take_until(entry, '=');
      for (const Setting& setting : kTable) {
        if (setting.variable == variable) set(setting.id, entry);
      }
    }
    return *this;
  }

  void set(Id id, std::string_view text) { texts_[static_cast<std::size_t>(id)] = text; }

  /// What the user wrote, valid or not.
  [[nodiscard]] std::string_view written(Id id) const {
    return texts_[static_cast<std::size_t>(id)];
  }
  [[nodiscard]] bool given(Id id) const {
    return !written(id).empty() && parse(describe(id), written(id));
  }
  [[nodiscard]] bool invalid(Id id) const { return !written(id).empty() && !given(id); }

  /// The value given, or else the default.
  [[nodiscard]] std::string_view text(Id id) const {
    return given(id) ? written(id) : describe(id).fallback;
  }
  [[nodiscard]] std::uint64_t number(Id id) const {
    return parse(describe(id), text(id)).value_or(0);
  }
  [[nodiscard]] bool enabled(Id id) const { return number(id) != 0; }

  [[nodiscard]] bool asks_for_timeline() const {
    return given(Id::timeline) || given(Id::timeline_events) || given(Id::timeline_min) ||
           given(Id::timeline_trigger) || text(Id::format) == "timeline";
  }

  /// A process with one thread that never waited gets one line, unless the user shaped the report.
  [[nodiscard]] bool asks_for_full_report() const {
    return has_any_of(Topic::report) || has_any_of(Topic::window) || asks_for_timeline() ||
           enabled(Id::track_rt) || enabled(Id::signal);
  }

  /// Whether a reporter has more to do than to write the report at the end.
  [[nodiscard]] bool needs_reporter_throughout() const {
    return has_any_of(Topic::window) || enabled(Id::signal) || given(Id::recording) ||
           given(Id::pprof_dir);
  }

 private:
  [[nodiscard]] bool has_any_of(Topic topic) const {
    return std::any_of(kTable.begin(), kTable.end(), [&](const Setting& setting) {
      return setting.topic == topic && given(setting.id);
    });
  }

  std::array<std::string_view, kTable.size()> texts_;
};

}  // namespace mutrace::settings
