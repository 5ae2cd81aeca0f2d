#include "report/saved/json_reader.hpp"

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <charconv>
#include <cmath>
#include <span>
#include <utility>

#include "report/saved/saved.hpp"

namespace mutrace {

// NOLINTBEGIN(readability-identifier-naming): the library's names
struct JsonReader::Handler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
  JsonReader& reader;
  const rapidjson::StringStream& stream;

  bool pass(Value::Type type, std::string_view spelling = {}) {
    reader.take({type, spelling}, stream.Tell());
    return true;
  }
  bool Null() { return pass(Value::null); }
  bool Bool(bool holds) { return pass(Value::boolean, holds ? "true" : "false"); }
  bool RawNumber(const char* at, unsigned size, bool /*copy*/) {
    return pass(Value::number, {at, size});
  }
  bool String(const char* at, unsigned size, bool /*copy*/) {
    return pass(Value::text, {at, size});
  }
  bool StartArray() { return pass(Value::list); }
  bool StartObject() { return pass(Value::object); }
  bool Key(const char* at, unsigned size, bool /*copy*/) {
    if (reader.skipped_depth_ == 0) reader.find_member({at, size});
    return true;
  }
  bool EndObject(unsigned count) { return EndArray(count); }
  bool EndArray(unsigned /*count*/) {
    reader.skipped_depth_ > 0 ? void(--reader.skipped_depth_) : reader.close();
    return true;
  }
};
// NOLINTEND(readability-identifier-naming)

void JsonReader::parse(const char* text, Take root) {
  open_list({Value::list}, std::move(root), 0);
  rapidjson::StringStream stream(text);
  Handler handler{{}, *this, stream};
  // The library's own conversion of numbers overflows on absurd exponents.
  const auto result =
      rapidjson::Reader().Parse<rapidjson::kParseNumbersAsStringsFlag>(stream, handler);
  if (result) return;
  const auto line = std::count(text, text + result.Offset(), '\n') + 1;
  if (result.Code() == rapidjson::kParseErrorDocumentRootNotSingular)
    throw BadProfile(fmt::format("has more after the end of the profile, on line {}", line));
  if (stream.Peek() == '\0') {
    throw BadProfile(fmt::format(
        "is cut short: it ends after {} bytes, in the middle of the profile", stream.Tell()));
  }
  throw BadProfile(
      fmt::format("is not valid JSON: on line {}: {}", line, GetParseError_En(result.Code())));
}

void JsonReader::take(const Value& value, std::size_t offset) {
  const std::size_t depth = levels_.size();
  if (Level& level = levels_.back(); skipped_depth_ == 0 && level.current != nullptr) {
    if (level.most != 0 && ++level.count > level.most) {
      const std::size_t most = level.most;
      levels_.pop_back();
      refuse(fmt::format("has more than the limit of {} entries", most));
    }
    // Real entries take up to five times their text.
    constexpr std::size_t kMemoryForEachByte = 8;
    if ((memory_ += level.item_size) > (32 << 20) + kMemoryForEachByte * offset)
      refuse("follows too many entries that are all but empty");
    level.current->take(value);
  }
  if (value.type >= Value::list && levels_.size() == depth &&
      depth + ++skipped_depth_ > kDeepest + 1)
    throw BadProfile(fmt::format("is nested too deeply: the limit is {} levels", kDeepest));
}

void JsonReader::open_list(const Value& value, Take item, std::size_t size, std::size_t most) {
  expect(value.type == Value::list, "a list");
  add_member({}, std::move(item));
  levels_.push_back({slots_.size() - 1, &slots_.back(), most, size});
}

void JsonReader::open_object(const Value& value) {
  expect(value.type == Value::object, "an object");
  levels_.push_back({slots_.size()});
}

void JsonReader::find_member(std::string_view key) {
  Level& level = levels_.back();
  Slot* const first = slots_.data() + level.first_slot;
  Slot* const end = slots_.data() + slots_.size();
  // Keys mostly come in our own order.
  Slot* const latest = level.current != nullptr ? level.current : first;
  const auto fits = [&](const Slot& slot) { return slot.field.key == key; };
  Slot* found = std::find_if(latest, end, fits);
  if (found == end && (found = std::find_if(first, latest, fits)) == latest) found = nullptr;
  if ((level.current = found) != nullptr && std::exchange(found->is_seen, true))
    throw BadProfile(fmt::format("is inconsistent: an object has the key \"{}\" twice", key));
}

void JsonReader::close() {
  const Level level = std::move(levels_.back());
  levels_.pop_back();
  for (const Slot& slot : std::span(slots_.data(), slots_.size()).subspan(level.first_slot)) {
    if (slot.field.has(kRequired) && !slot.is_seen)
      fail(fmt::format("has no \"{}\"", slot.field.key));
  }
  slots_.resize(level.first_slot);
  for (const auto& job : level.jobs) job();
}

std::string JsonReader::path() const {
  std::string path;
  for (std::size_t i = 1; i < levels_.size(); ++i) {
    const Level& level = levels_[i];
    path += level.most != 0 ? fmt::format("[{}]", level.count - 1)
                            : fmt::format("{}{}", i > 1 ? "." : "", level.current->field.key);
  }
  return path;
}

void JsonReader::fail(std::string_view complaint, std::string_view more) const {
  throw Misfit(fmt::format("{} {}{}", path(), complaint, more));
}

void JsonReader::refuse(std::string_view limit) const {
  throw BadProfile(fmt::format("is too large: {} {}", path(), limit));
}

double JsonReader::real_number(const Value& value) {
  double real = NAN;
  if (value.type == Value::number)
    std::from_chars(value.spelling.begin(), value.spelling.end(), real);
  return real;
}

std::uint64_t JsonReader::whole_number(const Value& value, std::uint64_t most) const {
  std::uint64_t whole = 0;
  const auto [end, error] = std::from_chars(value.spelling.begin(), value.spelling.end(), whole);
  bool fits = true;
  if (value.type != Value::number || error != std::errc() || end != value.spelling.end()) {
    const double real = real_number(value);
    expect(real >= 0 && real == std::floor(real), "a whole number from 0 up");
    fits = real < 0x1p64;
    whole = fits ? static_cast<std::uint64_t>(real) : 0;
  }
  if (!fits || whole > most) fail("is more than ", std::to_string(most));
  return whole;
}

}  // namespace mutrace
