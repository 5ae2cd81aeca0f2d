#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace mutrace {

/// Text put together without malloc or stdio. What does not fit is dropped.
template <std::size_t Capacity>
class TextBuffer {
 public:
  TextBuffer& operator<<(std::string_view text) {
    const std::size_t length = std::min(text.size(), Capacity - 1 - size_);
    std::copy_n(text.data(), length, &bytes_[size_]);
    return resize(size_ + length);
  }

  TextBuffer& number(std::uint64_t value, std::size_t width = 0, int base = 10) {
    std::array<char, 20> digits{};
    const std::size_t length =
        std::to_chars(digits.begin(), digits.end(), value, base).ptr - digits.data();
    for (; width > length; --width) *this << " ";
    return *this << std::string_view(digits.data(), length);
  }

  /// `value` thousandths, as in 12.400.
  TextBuffer& thousandths(std::uint64_t value, std::size_t width = 0) {
    number(value / 1000, width > 4 ? width - 4 : 0) << ".";
    return number(value / 100 % 10).number(value / 10 % 10).number(value % 10);
  }

  /// Text from the program, which must not be able to drive a terminal or start a line.
  TextBuffer& printable(std::string_view text) {
    for (const char& c : text) *this << (c >= ' ' && c <= '~' ? std::string_view(&c, 1) : "?");
    return *this;
  }

  TextBuffer& resize(std::size_t size) {
    size_ = std::min(size, Capacity - 1);
    bytes_[size_] = '\0';
    return *this;
  }

  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }
  [[nodiscard]] char* data() { return bytes_.data(); }
  [[nodiscard]] static constexpr std::size_t capacity() { return Capacity - 1; }

 private:
  std::array<char, Capacity> bytes_{};
  std::size_t size_ = 0;
};

}  // namespace mutrace
