#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "report/saved/json.hpp"
#include "report/saved/json_names.hpp"

namespace mutrace {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// ASCII only, so that no text from the program can drive a terminal that shows the file.
std::string dump(const OrderedJson& value) {
  return value.dump(-1, ' ', true, OrderedJson::error_handler_t::replace);
}

bool is_set(const OrderedJson& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.empty() && value != false && value != 0;
}

struct Writer {
  template <typename T>
  static OrderedJson json_of(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (requires { words_for(value); }) {
      return word_for(value);
    } else if constexpr (std::is_enum_v<T>) {
      return position(value);
    } else if constexpr (IsOptional<T>) {
      return value ? json_of(*value) : OrderedJson();
    } else if constexpr (IsList<T>) {
      OrderedJson list = OrderedJson::array();
      for (const auto& item : value) list.push_back(json_of(item));
      return list;
    } else {
      OrderedJson object = OrderedJson::object();
      const auto write = [&](Field field, const auto& member) {
        if (field.has(kLong | kByHand)) return;
        if (OrderedJson json = json_of(member); !field.has(kIfSet) || is_set(json))
          object[field.key] = std::move(json);
      };
      T::fields(write, value);
      return object;
    }
  }
  static OrderedJson json_of(Nanoseconds length) { return length.count(); }
  static OrderedJson json_of(OfBoth<const Nanoseconds> time) {
    return json_of(time.is_sum ? time.exclusive + time.shared
                               : std::max(time.exclusive, time.shared));
  }
  static OrderedJson json_of(Hex<const std::uint64_t> address) {
    return fmt::format("{:#x}", address.value);
  }
  static OrderedJson json_of(const Histogram& histogram) {
    OrderedJson list = OrderedJson::array();
    for (const auto& [number, bin] : histogram.bins()) list.push_back(json_of(bin));
    return list;
  }
  static OrderedJson json_of(const Series& series) {
    OrderedJson list = OrderedJson::array();
    for (const auto& [step, wait] : series)
      list.push_back(OrderedJson::array({step, wait.count()}));
    return list;
  }
  static OrderedJson json_of(const Finding::Evidence& evidence) {
    OrderedJson object = OrderedJson::object();
    for (const auto& [key, value] : evidence) {
      object[key] = std::visit([](const auto& each) { return json_of(each); }, value);
    }
    return object;
  }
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
  for (std::size_t list = 0; list < kLockLists.size(); ++list) {
    document.begin(kLockLists[list]);
    for (const Lock& lock : profile.locks) {
      if (list_for(lock.kind) == list) document.add(dump(Writer::json_of(lock)));
    }
    document.end();
  }
  const auto add_list = [&]<typename T>(Field field, const T& items) {
    if constexpr (IsList<T>) {
      if (!field.has(kLong)) return;
      document.begin(field.key);
      for (const auto& item : items) document.add(dump(Writer::json_of(item)));
      document.end();
    }
  };
  Profile::fields(add_list, profile);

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
