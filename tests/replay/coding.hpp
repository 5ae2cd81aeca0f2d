#pragma once

// A snapshot and its parts as JSON, both ways. It follows the model's lists of fields, and takes a
// missing key for the usual value, so a stored capture outlives a new member.

#include <nlohmann/json.hpp>

#include "report/capture/snapshot.hpp"
#include "report/symbols/code_names.hpp"

namespace mutrace::test::coding {

using Json = nlohmann::json;

// What a saved profile does not have.

void list_fields(auto& io, HasFields auto& object) { object.fields(io, object); }
void list_fields(auto& io, layout::Frame& frame) { io({"bits"}, frame.bits); }
void list_fields(auto& io, Reading::GroupRef& ref) { io({"granules"}, ref.granules); }
void list_fields(auto& io, Variable& variable) {
  io({"path"}, variable.path);
  io({"defined_in"}, variable.defined_in);
}
void list_fields(auto& io, Group::Look& look) {
  io({"stack"}, look.stack);
  io({"waits_for"}, look.what.waits_for);
  io({"call"}, look.what.call);
  io({"activity"}, look.what.activity);
  io({"count"}, look.count);
  io({"wait_ns"}, look.wait);
}
/// What is stored of a group beside its Part.
struct Beside {
  Group& group;
  std::vector<Reading::GroupRef> refs = {};
};
void list_fields(auto& io, Beside& beside) {
  Group& group = beside.group;
  io({"place"}, group.place);
  io({"first_member"}, group.first_member);
  io({"parent"}, group.parent);
  io({"overflowed"}, group.overflowed);
  io({"family_wall_ns"}, group.family_wall);
  io({"blame"}, group.blame);
  io({"open_blame"}, group.open_blame);
  io({"holds_from"}, group.holds_from);
  io({"inside"}, group.looks);
  io({"refs"}, beside.refs);
  io({"passed_on"}, group.passed_on);
  io({"releases"}, group.releases);
  io({"odd_sleeps"}, group.odd_sleeps);
  io({"addresses"}, group.slept_on);
  io({"seen_as"}, group.seen_as);
  io({"blocked"}, group.blocked);
  io({"has_unseen_holds"}, group.has_unseen_holds);
}

template <typename T>
concept IsPair = requires {
  typename T::first_type;
};
template <typename T>
concept IsPlain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;

/// Null for the usual value of a number, a text or a list. `value` is not changed.
template <typename T>
Json encode(T& value) {
  Json json;
  if constexpr (IsPlain<T>) {
    if (value != T{}) json = value;
  } else if constexpr (std::is_same_v<T, Nanoseconds>) {
    if (value != T{}) json = value.count();
  } else if constexpr (std::is_same_v<T, Histogram>) {
    for (auto [number, bin] : value.bins()) json.push_back(encode(bin));
  } else if constexpr (IsOptional<T>) {
    if (value) json.push_back(encode(*value));
  } else if constexpr (IsList<T>) {
    for (auto& item : value) json.push_back(encode(item));
  } else if constexpr (IsMap<T>) {
    for (std::pair<typename T::key_type, typename T::mapped_type> entry : value)
      json.push_back(encode(entry));
  } else if constexpr (IsPair<T>) {
    json = Json::array({encode(value.first), encode(value.second)});
  } else if constexpr (IsMark<T>) {
    if (value) json = true;
  } else if constexpr (requires { value.value; }) {
    json = encode(value.value);
  } else if constexpr (requires { value.is_sum; }) {
    json = encode(value.exclusive);
  } else if constexpr (!std::is_same_v<T, Sample>) {
    const auto write = [&](Field field, auto&& member) {
      if (Json part = field.has(kDerived) ? Json() : encode(member); !part.is_null())
        json[std::string(field.key)] = std::move(part);
    };
    list_fields(write, value);
  }
  return json;
}

template <typename T>
T decoded(const Json& json);

template <typename T>
void decode(const Json& json, T& value) {
  if constexpr (IsPlain<T>) {
    if (!json.is_null()) value = json.get<T>();
  } else if constexpr (std::is_same_v<T, Nanoseconds>) {
    value = Nanoseconds(decoded<std::uint64_t>(json));
  } else if constexpr (std::is_same_v<T, Histogram>) {
    value = {};
    for (const Json& bin : json) value.add(decoded<Histogram::Bin>(bin));
  } else if constexpr (IsOptional<T>) {
    if (!json.is_null()) value = decoded<typename T::value_type>(json.at(0));
  } else if constexpr (IsList<T>) {
    value.clear();
    for (const Json& item : json) decode(item, value.emplace_back());
  } else if constexpr (IsMap<T>) {
    for (const Json& entry : json)
      decode(entry.at(1), value[decoded<typename T::key_type>(entry.at(0))]);
  } else if constexpr (IsPair<T>) {
    decode(json.at(0), value.first);
    decode(json.at(1), value.second);
  } else if constexpr (IsMark<T>) {
    value |= json.get<bool>();
  } else if constexpr (requires { value.value; }) {
    decode(json, value.value);
  } else if constexpr (requires { value.is_sum; }) {
    decode(json, value.exclusive);
  } else if constexpr (!std::is_same_v<T, Sample>) {
    const auto read = [&](Field field, auto&& member) {
      if (!field.has(kDerived) && json.contains(field.key))
        decode(json[std::string(field.key)], member);
    };
    list_fields(read, value);
  }
}

template <typename T>
T decoded(const Json& json) {
  T value{};
  decode(json, value);
  return value;
}

inline Json encode_snapshot(Snapshot& snapshot) {
  Json json{{"profile", encode<Run>(snapshot)},
            {"stacks", encode(snapshot.addresses)},
            {"static_members", encode(snapshot.static_members)}};
  for (Group& group : snapshot.rows) {
    Beside beside{group, {{static_cast<std::uint32_t>(group.groups.at(0))}}};
    json["profile"]["locks"].push_back(encode<Part>(group));
    json["groups"].push_back(encode(beside));
  }
  return json;
}

inline Snapshot decode_snapshot(Json json) {
  Snapshot snapshot{decoded<Run>(json["profile"])};
  decode(json["stacks"], snapshot.addresses);
  decode(json["static_members"], snapshot.static_members);
  for (std::size_t i = 0; i < json["groups"].size(); ++i) {
    Beside beside{snapshot.rows.emplace_back(Group{decoded<Part>(json["profile"]["locks"][i])})};
    decode(json["groups"][i], beside);
    beside.group.groups = {static_cast<GroupId>(beside.refs.at(0).granules)};
  }
  return snapshot;
}

}  // namespace mutrace::test::coding
