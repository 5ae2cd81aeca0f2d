#pragma once

// A JSON value in two flat arrays, which the next value uses again. A tree of the JSON library's
// allocates for each member, and that took most of the time of reading a profile.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mutrace {

struct JsonTree {
  enum class Type : std::uint8_t { null, boolean, whole, real, text, list, object };
  struct Span {
    std::uint32_t start;
    std::uint32_t length;
  };
  /// A container's members follow it.
  struct Node {
    Type type;
    std::uint32_t descendants;
    Span key;
    Span text;
    /// `whole` is for numbers from zero up, and for booleans.
    std::uint64_t whole;
    double real;
  };

  Span store(std::string_view text) {
    const Span span{static_cast<std::uint32_t>(texts.size()),
                    static_cast<std::uint32_t>(text.size())};
    texts += text;
    return span;
  }
  void clear() {
    nodes.clear();
    texts.clear();
  }

  std::vector<Node> nodes;
  std::string texts;
};

/// One value in a tree, and an iterator over its siblings.
class JsonValue {
 public:
  using Type = JsonTree::Type;

  explicit JsonValue(const JsonTree& tree, std::size_t index = 0)
      : tree_(&tree), node_(tree.nodes.data() + index) {}

  [[nodiscard]] bool is(Type type) const { return node_->type == type; }
  [[nodiscard]] bool is_number() const { return is(Type::whole) || is(Type::real); }
  [[nodiscard]] std::uint64_t whole() const { return node_->whole; }
  [[nodiscard]] double real() const { return node_->real; }
  /// Empty for anything but text.
  [[nodiscard]] std::string_view text() const { return view(node_->text); }
  [[nodiscard]] std::string_view key() const { return view(node_->key); }

  [[nodiscard]] JsonValue begin() const { return moved_by(1); }
  [[nodiscard]] JsonValue end() const { return moved_by(1 + node_->descendants); }
  const JsonValue& operator*() const { return *this; }
  void operator++() { *this = end(); }
  friend bool operator==(JsonValue, JsonValue) = default;

  [[nodiscard]] std::optional<JsonValue> find(std::string_view name) const {
    for (const JsonValue member : *this) {
      if (member.key() == name) return member;
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] std::string_view view(JsonTree::Span span) const {
    return {tree_->texts.data() + span.start, span.length};
  }
  [[nodiscard]] JsonValue moved_by(std::size_t count) const {
    JsonValue other = *this;
    other.node_ += count;
    return other;
  }

  const JsonTree* tree_;
  const JsonTree::Node* node_;
};

}  // namespace mutrace
