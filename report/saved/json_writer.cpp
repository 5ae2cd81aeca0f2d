#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "report/saved/json.hpp"
#include "report/saved/json_names.hpp"

namespace mutrace {
namespace {

class Writer {
 public:
  explicit Writer(bool is_compact) : is_compact_(is_compact) {}

  std::string write_profile(const Profile& profile) && {
    text_ = fmt::format("{{\"version\":{}", is_compact_ ? kCompactVersion : kFullVersion);
    write_fields(profile);
    for (std::size_t list = 0; list < kLockLists.size(); ++list) {
      write_lines(kLockLists[list], profile.locks, [&](const Lock& lock) {
        if (list_for(lock.kind) == list) write(lock);
      });
    }
    const auto write_list = [&]<typename T>(Field field, const T& items) {
      if constexpr (IsList<T>) {
        if (field.has(kLong)) write_lines(field.key, items, [&](const auto& item) { write(item); });
      }
    };
    Profile::fields(write_list, profile);
    write_stacks(profile);
    return std::move(text_ += "}\n");
  }

 private:
  void write_stacks(const Profile& profile) {
    if (is_compact_) {
      write_lines("frames", profile.frames, [&](const Frame& frame) { write(frame); });
      return write_lines("stacks", profile.stacks, [&](const Stack& stack) { write(stack); });
    }
    std::vector<std::string> frames;
    for (const Frame& frame : profile.frames) {
      Writer own(false);
      own.write(frame);
      frames.push_back(std::move(own.text_));
    }
    write_lines("stacks", profile.stacks, [&](const Stack& stack) {
      write_items(stack, [&](FrameId frame) { text_ += frames[position(frame)]; });
    });
  }

  /// A top-level list, with an item to a line. `write_item` may pass over one.
  void write_lines(std::string_view key, const auto& items, const auto& write_item) {
    text_ += fmt::format(",\n\"{}\":[", key);
    const std::size_t start = text_.size();
    for (const auto& item : items) {
      const std::size_t before = text_.size();
      const std::size_t lead = text_.append(before == start ? "\n" : ",\n").size();
      write_item(item);
      if (text_.size() == lead) text_.resize(before);
    }
    text_ += ']';
  }

  void write_items(const auto& items, const auto& write_item) {
    text_ += '[';
    for (const auto& item : items) {
      separate();
      write_item(item);
    }
    text_ += ']';
  }

  void separate() {
    if (text_.back() != '[' && text_.back() != '{') text_ += ',';
  }

  template <typename T>
  void write_fields(const T& object) {
    const auto write_field = [&]<typename Member>(Field field, const Member& member) {
      if (field.has(kLong | kByHand) || (is_compact_ && field.has(kDerived))) return;
      // A reader would take the larger of two for the one that is left out.
      if constexpr (std::is_same_v<Member, OfBoth<const Nanoseconds>>) {
        if (is_compact_ && !member.is_sum) return;
      }
      const std::size_t before = text_.size();
      separate();
      const std::size_t value = text_.append("\"").append(field.key).append("\":").size();
      write(member);
      // A reader takes these for what is missing.
      constexpr std::array<std::string_view, 5> kUnset{"0", "false", "\"\"", "[]", "null"};
      const std::string_view written = std::string_view(text_).substr(value);
      const bool is_unset =
          std::ranges::count(kUnset, written) > 0 || (written == "{}" && !IsOptional<Member>);
      const bool is_usual = is_unset || written == "\"0x0\"" ||
                            (std::is_same_v<Member, Lock::Variety> && written == "\"plain\"") ||
                            (std::is_same_v<Member, Lock::Protocol> && written == "\"none\"");
      if (field.has(kIfSet) ? is_unset : is_compact_ && is_usual && !field.has(kRequired))
        text_.resize(before);
    };
    T::fields(write_field, object);
  }

  template <typename T>
  void write(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      text_ += value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      text_ += fmt::format_int(value).c_str();
    } else if constexpr (std::is_floating_point_v<T>) {
      text_ += nlohmann::json(value).dump();
    } else if constexpr (requires { words_for(value); }) {
      text_.append("\"").append(word_for(value)).append("\"");
    } else if constexpr (std::is_enum_v<T>) {
      write(position(value));
    } else if constexpr (IsOptional<T>) {
      value ? write(*value) : void(text_ += "null");
    } else if constexpr (IsList<T>) {
      write_items(value, [&](const auto& item) { write(item); });
    } else {
      text_ += '{';
      write_fields(value);
      text_ += '}';
    }
  }
  /// ASCII only, so that no text from the program can drive a terminal that shows the file.
  void write(const std::string& text) {
    text_ += nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }
  void write(Nanoseconds length) { write(length.count()); }
  void write(OfBoth<const Nanoseconds> time) {
    write(time.is_sum ? time.exclusive + time.shared : std::max(time.exclusive, time.shared));
  }
  void write(Hex<const std::uint64_t> address) { text_ += fmt::format("\"{:#x}\"", address.value); }
  void write(const Histogram& histogram) {
    write_items(histogram.bins(), [&](const auto& bin) { write(bin.second); });
  }
  void write(const Series& series) {
    write_items(series, [&](const auto& step) {
      fmt::format_to(std::back_inserter(text_), "[{},{}]", step.first, step.second.count());
    });
  }
  void write(const Finding::Evidence& evidence) {
    text_ += '{';
    for (const auto& [key, value] : evidence) {
      separate();
      write(std::string(key));
      text_ += ':';
      std::visit([&](const auto& each) { write(each); }, value);
    }
    text_ += '}';
  }

  bool is_compact_;
  std::string text_;
};

}  // namespace

std::string to_json(const Profile& profile, bool is_compact) {
  return Writer(is_compact).write_profile(profile);
}

}  // namespace mutrace
