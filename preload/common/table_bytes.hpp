#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace mutrace {

/// Reads DWARF's encodings from a range of memory. Past its end it gives zeros, and has failed.
class TableBytes {
 public:
  TableBytes() = default;
  explicit TableBytes(std::span<const std::uint8_t> bytes) : rest_(bytes), is_sound_(true) {}

  /// From `address` to the end of `whole`.
  static TableBytes at(std::uintptr_t address, std::span<const std::uint8_t> whole) {
    const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(whole.data());
    return offset < whole.size() ? TableBytes(whole.subspan(offset)) : TableBytes();
  }

  explicit operator bool() const { return is_sound_; }
  [[nodiscard]] bool is_empty() const { return rest_.empty(); }
  [[nodiscard]] std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(rest_.data());
  }
  void fail() { *this = {}; }

  /// The next `length` bytes.
  TableBytes take(std::uint64_t length) {
    if (length > rest_.size()) fail();
    if (!is_sound_) return {};
    const TableBytes taken(rest_.first(length));
    rest_ = rest_.subspan(length);
    return taken;
  }

  template <typename T>
  T read() {
    T value{};
    if (const TableBytes bytes = take(sizeof value))
      __builtin_memcpy(&value, bytes.rest_.data(), sizeof value);
    return value;
  }
  std::uint8_t byte() { return read<std::uint8_t>(); }

  std::uint64_t unsigned_number() { return variable_number(false); }
  std::uint64_t signed_number() { return variable_number(true); }

  std::string_view text() {
    const auto* const first = reinterpret_cast<const char*>(rest_.data());
    std::size_t length = 0;
    while (byte() != 0) ++length;
    return {first, length};
  }

  /// A value in one of the DW_EH_PE formats, without whatever it is relative to.
  std::uint64_t encoded(std::uint8_t encoding) {
    switch (encoding & 7) {
      case 0:
      case 4:
        return read<std::uint64_t>();
      case 1:
        return unsigned_number();
      case 2:
        return read<std::uint16_t>();
      case 3:
        return read<std::uint32_t>();
      default:
        fail();
        return 0;
    }
  }

 private:
  /// LEB128. A negative number comes in two's complement, so that arithmetic on it wraps.
  std::uint64_t variable_number(bool is_signed) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint8_t part = byte();
      value |= std::uint64_t{part & 0x7fU} << shift;
      if ((part & 0x80) != 0) continue;
      const bool is_negative = is_signed && (part & 0x40) != 0 && shift + 7 < 64;
      return is_negative ? value | ~std::uint64_t{0} << (shift + 7) : value;
    }
    fail();
    return 0;
  }

  std::span<const std::uint8_t> rest_;
  bool is_sound_ = false;
};

}  // namespace mutrace
