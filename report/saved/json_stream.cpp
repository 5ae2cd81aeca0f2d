#include "report/saved/json_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "report/saved/json.hpp"

namespace mutrace {
namespace {

class ItemParser final : public nlohmann::json_sax<nlohmann::json> {
 public:
  ItemParser(std::string_view text, const std::function<bool(const std::string&)>& is_long,
             const ItemReader& read_item)
      : text_(text), is_long_(is_long), read_item_(read_item) {}

  JsonTree parse() && {
    nlohmann::json::sax_parse(text_, this);
    return std::move(root_);
  }

  bool null() override { return add({Type::null}); }
  bool boolean(bool value) override {
    return add({.type = Type::boolean, .whole = value ? 1U : 0U});
  }
  bool number_integer(number_integer_t value) override {
    return add({.type = Type::real, .real = static_cast<double>(value)});
  }
  bool number_unsigned(number_unsigned_t value) override {
    return add({.type = Type::whole, .whole = value, .real = static_cast<double>(value)});
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add({.type = Type::real, .real = value});
  }
  bool string(string_t& value) override {
    return add({.type = Type::text, .text = tree().store(value)});
  }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Type::object); }
  bool start_array(std::size_t /*size*/) override { return open(Type::list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& name) override {
    key_ = tree().store(name);
    return true;
  }

  bool parse_error(std::size_t offset, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    if (offset > text_.size()) {
      throw BadProfile(fmt::format(
          "is cut short: it ends after {} bytes, in the middle of the profile", text_.size()));
    }
    const auto line = std::ranges::count(text_.substr(0, less<std::size_t>(offset, 1)), '\n') + 1;
    if (path_.empty() && !root_.nodes.empty()) {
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
  using Type = JsonTree::Type;

  JsonTree& tree() { return list_.empty() ? root_ : item_; }

  void place(JsonTree::Node node) {
    if (tree().nodes.size() == kMostValuesInItem) {
      throw BadProfile(fmt::format("is too large: one entry has more than the limit of {} values",
                                   kMostValuesInItem));
    }
    node.key = std::exchange(key_, {});
    tree().nodes.push_back(node);
  }

  bool finish_value() {
    if (path_.size() == 2 && !list_.empty()) {
      read_item_(list_, index_++, JsonValue(item_));
      item_.clear();
    }
    return true;
  }

  bool add(JsonTree::Node node) {
    place(node);
    return finish_value();
  }

  bool open(Type type) {
    if (path_.size() == kDeepestNesting) {
      throw BadProfile(
          fmt::format("is nested too deeply: the limit is {} levels", kDeepestNesting));
    }
    path_.push_back(tree().nodes.size());
    place({type});
    if (path_.size() == 2 && type == Type::list) {
      if (std::string name(JsonValue(root_, path_.back()).key()); is_long_(name))
        list_ = std::move(name);
      index_ = 0;
    }
    return true;
  }

  bool close() {
    if (path_.size() == 2) list_.clear();
    tree().nodes[path_.back()].descendants = tree().nodes.size() - path_.back() - 1;
    if (const JsonValue value(tree(), path_.back()); value.is(Type::object)) check_keys(value);
    path_.pop_back();
    return finish_value();
  }

  void check_keys(JsonValue object) {
    keys_.clear();
    for (const JsonValue member : object) keys_.emplace_back(member.key().size(), member.key());
    std::sort(keys_.begin(), keys_.end());
    if (const auto twice = std::adjacent_find(keys_.begin(), keys_.end()); twice != keys_.end()) {
      constexpr std::size_t kLongestQuote = 40;
      throw BadProfile(fmt::format("is inconsistent: an object has the key \"{}\" twice",
                                   twice->second.substr(0, kLongestQuote)));
    }
  }

  std::string_view text_;
  const std::function<bool(const std::string&)>& is_long_;
  const ItemReader& read_item_;
  JsonTree root_;
  JsonTree item_;
  /// The containers that are open, outermost first.
  std::vector<std::size_t> path_;
  JsonTree::Span key_{};
  /// By their length first, which is quicker to compare.
  std::vector<std::pair<std::size_t, std::string_view>> keys_;
  /// The long list that we are in, if any.
  std::string list_;
  std::size_t index_ = 0;
};

}  // namespace

JsonTree parse_in_items(std::string_view text,
                        const std::function<bool(const std::string&)>& is_long,
                        const ItemReader& read_item) {
  return ItemParser(text, is_long, read_item).parse();
}

}  // namespace mutrace
