#include <numeric>

#include "report/saved/json.hpp"
#include "report/saved/saved.hpp"

namespace mutrace {
namespace {

struct Writer {
  bool is_compact;

  template <typename T>
  void add_fields(JsonObject& json, const T& object) const {
    const auto add = [&]<typename Member>(Field field, const Member& member) {
      if (field.has(kLong) || (is_compact && field.has(kDerived))) return;
      // A reader would take the larger of two for the one that is left out.
      if constexpr (std::is_same_v<Member, OfBoth<const Nanoseconds>>) {
        if (is_compact && !member.is_sum) return;
      }
      const Json value = of(member);
      // A reader takes these for what is missing.
      constexpr std::array<std::string_view, 5> kUnset{"0", "false", "\"\"", "[]", "null"};
      const std::string_view text = value.text();
      const bool is_unset =
          std::ranges::count(kUnset, text) > 0 || (text == "{}" && !IsOptional<Member>);
      const bool is_usual = is_unset || text == "\"0x0\"" ||
                            (std::is_same_v<Member, Lock::Variety> && text == "\"plain\"") ||
                            (std::is_same_v<Member, Lock::Protocol> && text == "\"none\"");
      if (!(field.has(kIfSet) ? is_unset : is_compact && is_usual && !field.has(kRequired)))
        json.add(field.key, value);
    };
    T::fields(add, object);
    if constexpr (std::is_base_of_v<Lock, T>) add({"hottest", kIfSet}, object.hottest());
  }

  template <typename T>
  [[nodiscard]] Json of(const T& value) const {
    if constexpr (HasFields<T>) {
      JsonObject json;
      add_fields(json, value);
      return json;
    } else if constexpr (IsOptional<T>) {
      return value ? of(*value) : Json();
    } else if constexpr (IsList<T>) {
      return list_of(value, [&](const auto& item) { return of(item); });
    } else if constexpr (IsMark<T>) {
      return static_cast<bool>(value);
    } else {
      return value;
    }
  }

  static Json of(const std::string& text) { return {text, kLongestText}; }
  static Json of(OfBoth<const Nanoseconds> time) {
    return time.is_sum ? time.exclusive + time.shared : std::max(time.exclusive, time.shared);
  }
  static Json of(Hex<const std::uint64_t> address) {
    return Json::raw(fmt::format("\"{:#x}\"", address.value));
  }
  static Json of(const Series& series) {
    return list_of(series, [](const auto& step) { return JsonList{step.first, step.second}; });
  }
  static Json of(const decltype(Finding::evidence)& evidence) {
    JsonObject json;
    for (const auto& [key, value] : evidence)
      json.add(key, std::visit([](const auto& each) { return Json(each); }, value));
    return json;
  }
  [[nodiscard]] Json of(const Histogram& histogram) const {
    return list_of(histogram.bins(), [&](const auto& bin) { return of(bin.second); });
  }
};

}  // namespace

std::string to_json(const Profile& profile, const std::vector<Finding>& findings, bool is_compact) {
  const std::vector<std::uint64_t> texts = text_in_stacks(profile);
  const Writer writer{is_compact || std::reduce(texts.begin(), texts.end()) > kLargestProfile};
  JsonObject json{{"version", writer.is_compact ? kCompactVersion : kFullVersion}};
  writer.add_fields<Run>(json, profile);
  if (!writer.is_compact)
    json.add({{"wait_ns", profile.wait()},
              {"wait_estimated", profile.wait().certainty != Certainty::exact}});
  const auto add_list = [&]<typename T>(Field field, const T& items) {
    if constexpr (IsList<T>) {
      if (!field.has(kLong)) return;
      json.begin_lines(field.key);
      for (const auto& item : items) json.add_line(writer.of(item));
    }
  };
  add_list({"locks", kLong}, profile.locks);
  for (std::size_t list = 1; list < kLockLists.size(); ++list) {
    json.begin_lines(kLockLists[list]);
    for (const SleepRow& sleep : profile.sleeps) {
      if (list_for(sleep.kind) == list) json.add_line(writer.of(sleep));
    }
  }
  add_list({"findings", kLong}, findings);
  Run::fields(add_list, profile);
  if (writer.is_compact) {
    add_list({"frames", kLong}, profile.frames);
    add_list({"stacks", kLong}, profile.stacks);
    return std::move(json).file();
  }
  std::vector<Json> frames;
  for (const Frame& frame : profile.frames) frames.push_back(writer.of(frame));
  json.begin_lines("stacks");
  for (const Stack& stack : profile.stacks)
    json.add_line(list_of(stack, [&](FrameId id) -> const Json& { return frames[position(id)]; }));
  return std::move(json).file();
}

}  // namespace mutrace
