#include "report/saved/json_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "report/saved/json.hpp"

namespace mutrace {
namespace {

using Json = nlohmann::json;

class ItemParser : public nlohmann::json_sax<Json> {
 public:
  ItemParser(std::string_view text, const std::function<bool(const std::string&)>& is_long,
             const ItemReader& read_item)
      : text_(text), is_long_(is_long), read_item_(read_item) {}

  Json parse() && {
    Json::sax_parse(text_, this);
    return std::move(root_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (path_.back()->contains(name)) {
      constexpr std::size_t kLongestQuote = 40;
      throw BadProfile(fmt::format("is inconsistent: an object has the key \"{}\" twice",
                                   name.substr(0, kLongestQuote)));
    }
    key_ = name;
    return true;
  }

  bool parse_error(std::size_t offset, const std::string& /*token*/,
                   const Json::exception& error) override {
    if (offset > text_.size()) {
      throw BadProfile(fmt::format(
          "is cut short: it ends after {} bytes, in the middle of the profile", text_.size()));
    }
    const auto line = std::ranges::count(text_.substr(0, less<std::size_t>(offset, 1)), '\n') + 1;
    if (path_.empty() && !root_.is_null()) {
      throw BadProfile(fmt::format("has more after the end of the profile, on line {}", line));
    }
    // The library's message begins with a code and a place, and goes on to quote without limit.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(" - ") != std::string_view::npos ? cause.find(" - ") + 3
                                                                    : cause.find(']') + 2);
    constexpr std::size_t kLongestCause = 80;
    throw BadProfile(
        fmt::format("is not valid JSON: on line {}, {}", line,
                    cause.substr(0, std::min(cause.find("; last read"), kLongestCause))));
  }

 private:
  [[nodiscard]] bool is_at_item() const { return path_.size() == 2 && !list_.empty(); }

  Json& place(Json value) {
    if (++(list_.empty() ? other_values_ : item_values_) > kMostValuesInItem) {
      throw BadProfile(fmt::format("is too large: one entry has more than the limit of {} values",
                                   kMostValuesInItem));
    }
    if (path_.empty()) return root_ = std::move(value);
    if (is_at_item()) return item_ = std::move(value);
    Json& parent = *path_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value))
                             : parent[key_] = std::move(value);
  }

  bool finish_value() {
    if (is_at_item()) {
      read_item_(list_, index_++, item_);
      item_values_ = 0;
    }
    return true;
  }

  bool add(Json value) {
    place(std::move(value));
    return finish_value();
  }

  bool open(Json container) {
    if (path_.size() == kDeepestNesting) {
      throw BadProfile(
          fmt::format("is nested too deeply: the limit is {} levels", kDeepestNesting));
    }
    const bool starts_list = path_.size() == 1 && container.is_array() && is_long_(key_);
    path_.push_back(&place(std::move(container)));
    if (starts_list) {
      list_ = key_;
      index_ = 0;
    }
    return true;
  }

  bool close() {
    path_.pop_back();
    if (path_.size() == 1) list_.clear();
    return finish_value();
  }

  std::string_view text_;
  const std::function<bool(const std::string&)>& is_long_;
  const ItemReader& read_item_;
  Json root_;
  Json item_;
  /// The containers that are open, outermost first.
  std::vector<Json*> path_;
  std::string key_;
  /// The long list that we are in, if any.
  std::string list_;
  std::size_t index_ = 0;
  std::size_t item_values_ = 0;
  std::size_t other_values_ = 0;
};

}  // namespace

Json parse_in_items(std::string_view text, const std::function<bool(const std::string&)>& is_long,
                    const ItemReader& read_item) {
  return ItemParser(text, is_long, read_item).parse();
}

}  // namespace mutrace
