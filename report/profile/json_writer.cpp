#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "report/profile/json.hpp"
#include "report/profile/json_fields.hpp"
#include "report/profile/json_names.hpp"

namespace mutrace {
namespace {

using Json = nlohmann::ordered_json;

/// ASCII only, so that no text from the program can drive a terminal that shows the file.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

class Writer {
 public:
  template <typename T>
  static Json json_of(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (requires { words_for(value); }) {
      return word_for(value);
    } else if constexpr (std::is_enum_v<T>) {
      return position(value);
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object_);
    }
  }
  static Json json_of(Nanoseconds length) { return length.count(); }
  static Json json_of(Hex<const std::uint64_t> address) {
    return fmt::format("{:#x}", address.value);
  }
  static Json json_of(const Deadlock& deadlock) { return json_of(deadlock.steps); }
  static Json json_of(const Histogram& histogram) {
    Json list = Json::array();
    for (const auto& [number, bin] : histogram.bins()) list.push_back(json_of(bin));
    return list;
  }
  static Json json_of(const Series& series) {
    Json list = Json::array();
    for (const auto& [step, wait] : series) list.push_back(Json::array({step, wait.count()}));
    return list;
  }
  template <typename T>
  static Json json_of(const std::vector<T>& items) {
    Json list = Json::array();
    for (const T& item : items) list.push_back(json_of(item));
    return list;
  }

  void operator()(const char* key, const auto& value) { object_[key] = json_of(value); }
  void required(const char* key, const auto& value) { (*this)(key, value); }
  void derived(const char* key, Nanoseconds value) { (*this)(key, value); }
  void sum(const char* key, Nanoseconds part, Nanoseconds rest) { (*this)(key, part + rest); }
  void larger(const char* key, Nanoseconds first, Nanoseconds second) {
    (*this)(key, std::max(first, second));
  }
  template <typename T>
  void if_set(const char* key, const T& value) {
    if constexpr (requires { value.has_value(); }) {
      if (value) (*this)(key, *value);
    } else if constexpr (requires { value.empty(); }) {
      if (!value.empty()) (*this)(key, value);
    } else {
      if (value != T{}) (*this)(key, value);
    }
  }

 private:
  Json object_ = Json::object();
};

/// One item to a line, and never the whole profile as one tree.
class Document {
 public:
  explicit Document(const Profile& profile)
      : text_(fmt::format("{{\"version\":{},{}", kProfileVersion,
                          dump(Writer::json_of(profile)).substr(1))) {
    text_.pop_back();
  }

  void begin(std::string_view key) {
    text_ += fmt::format(",\n\"{}\":[", key);
    separator_ = "\n";
  }
  void add(std::string_view item) { text_.append(std::exchange(separator_, ",\n")).append(item); }
  void end() { text_ += "]"; }

  std::string finish() && { return std::move(text_ += "}\n"); }

 private:
  std::string text_;
  std::string_view separator_;
};

}  // namespace

std::string to_json(const Profile& profile) {
  Document document(profile);
  for (const auto& [key, kind] : kLockLists) {
    document.begin(key);
    for (const Lock& lock : profile.locks) {
      if ((lock.is_lock() ? Lock::Kind::mutex : lock.kind) == kind)
        document.add(dump(Writer::json_of(lock)));
    }
    document.end();
  }
  const auto add_list = [&](std::string_view key, const auto& items) {
    document.begin(key);
    for (const auto& item : items) document.add(dump(Writer::json_of(item)));
    document.end();
  };
  long_lists(add_list, profile);

  std::vector<std::string> frames;
  frames.reserve(profile.frames.size());
  for (const Frame& frame : profile.frames) frames.push_back(dump(Writer::json_of(frame)));
  document.begin("stacks");
  for (const Stack& stack : profile.stacks) {
    std::vector<std::string_view> parts;
    for (const FrameId frame : stack) parts.emplace_back(frames[position(frame)]);
    document.add(fmt::format("[{}]", fmt::join(parts, ",")));
  }
  document.end();
  return std::move(document).finish();
}

}  // namespace mutrace
