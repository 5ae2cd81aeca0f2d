#pragma once

// All JSON that we write. A value is its text, so a large one costs no tree.

#include <fmt/format.h>

#include <functional>

#include "report/saved/json_names.hpp"

namespace mutrace {

class Json {
 public:
  Json() = default;
  /// ASCII only, so that no text from the program can drive a terminal that shows the file. What is
  /// not UTF-8 becomes U+FFFD. It is cut to `most` bytes.
  Json(std::string_view text, std::size_t most);

  /// A figure that is not known is null.
  template <typename T>
  requires(!std::is_base_of_v<Json, T>) Json(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      text_ = value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      text_ = fmt::format_int(value).str();
    } else if constexpr (std::is_floating_point_v<T>) {
      *this = of_real(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      *this = {value, SIZE_MAX};
    } else if constexpr (requires { words_for(value); }) {
      *this = word_for(value);
    } else if constexpr (std::is_enum_v<T>) {
      *this = position(value);
    } else if constexpr (std::is_base_of_v<Nanoseconds, T>) {
      *this = value.count();
    } else if constexpr (IsOptional<T>) {
      if (value) *this = *value;
    } else {
      *this = value.value;
    }
    if constexpr (requires { value.is_known(); }) {
      if (!value.is_known()) *this = {};
    }
  }

  /// `text` must be JSON.
  static Json raw(std::string text) {
    Json json;
    json.text_ = std::move(text);
    return json;
  }

  [[nodiscard]] const std::string& text() const { return text_; }
  /// With a newline at the end.
  [[nodiscard]] std::string file() && { return std::move(text_ += '\n'); }
  /// The same with a value to a line.
  [[nodiscard]] std::string indented() const;

 protected:
  /// Puts the pieces in front of the last `closers` characters, with a comma if that takes one.
  void insert(std::size_t closers, std::initializer_list<std::string_view> pieces);

  std::string text_ = "null";

 private:
  static Json of_real(double real);
};

struct JsonList : Json {
  JsonList(std::initializer_list<Json> items = {}) : Json(raw("[]")) {
    for (const Json& item : items) add(item);
  }
  void add(const Json& item) { insert(1, {item.text()}); }
};

template <typename Function = std::identity>
JsonList list_of(const auto& items, const Function& function = {}) {
  JsonList list;
  for (const auto& item : items) list.add(std::invoke(function, item));
  return list;
}

struct JsonObject : Json {
  /// A key needs no escapes.
  using Members = std::initializer_list<std::pair<std::string_view, Json>>;

  JsonObject(Members members = {}) : Json(raw("{}")) { add(members); }
  void add(std::string_view key, const Json& value) { insert(1, {"\"", key, "\":", value.text()}); }
  JsonObject& add(Members members) {
    for (const auto& [key, value] : members) add(key, value);
    return *this;
  }
  /// A long list, which add_line() then fills.
  void begin_lines(std::string_view key) { insert(1, {"\n\"", key, "\":[]"}); }
  void add_line(const Json& item) { insert(2, {"\n", item.text()}); }
};

}  // namespace mutrace
