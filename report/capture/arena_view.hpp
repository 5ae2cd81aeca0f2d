#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "preload/common/layout.hpp"

namespace mutrace {

/// Checked reading of an arena. The program can scribble on it and may still be writing, so every
/// record is copied out, every offset is checked, and no list is followed in a circle.
class ArenaView {
 public:
  /// `bytes` holds at least a header.
  explicit ArenaView(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] layout::Header header() const { return copy<layout::Header>(0); }

  /// Empty for a null Ref, and for a bad one, which also counts as damage.
  template <typename T>
  std::optional<T> read(layout::Ref<T> ref) {
    if (!ref || !check(holds(ref.offset(), sizeof(T)) && ref.offset() % alignof(T) == 0)) {
      return std::nullopt;
    }
    return copy<T>(ref.offset());
  }

  template <typename T>
  std::vector<T> read_array(std::uint64_t offset, std::uint64_t count) {
    // However the records overlap, the arrays of a sound arena add up to less than the arena.
    if (!check(count <= bytes_.size() / sizeof(T) && holds(offset, count * sizeof(T)) &&
               array_bytes_ <= 2 * bytes_.size())) {
      return {};
    }
    array_bytes_ += count * sizeof(T);
    std::vector<T> array(count);
    if (count > 0) std::memcpy(array.data(), bytes_.data() + offset, count * sizeof(T));
    return array;
  }

  /// For an array that is about to be read again.
  template <typename T>
  void give_back(const std::vector<T>& array) {
    array_bytes_ -= array.size() * sizeof(T);
  }

  std::string read_text(layout::Ref<layout::Text> ref) {
    constexpr std::uint64_t kLongest = 16 << 10;
    const auto text = read(ref);
    if (!text || !check(text->length <= kLongest)) return {};
    const auto bytes = read_array<char>(ref.offset() + sizeof *text, text->length);
    return {bytes.begin(), bytes.end()};
  }

  /// A list grows at its head, so `until` can leave out what an earlier call has seen.
  template <typename T, typename Function>
  void for_each(layout::Ref<T> ref, Function function, layout::Ref<T> until = {}) {
    while (const std::optional<T> record = ref != until ? read(ref) : std::nullopt) {
      if (ref.granules >= visited_.size()) visited_.resize(std::size_t{ref.granules} * 2);
      if (!check(!visited_[ref.granules])) return;
      visited_[ref.granules] = true;
      function(ref, *record);
      ref = record->next;
    }
  }

  /// Counts a record as damaged unless it is `sound`.
  bool check(bool sound) {
    if (!sound) ++damage_;
    return sound;
  }
  [[nodiscard]] std::uint64_t damage() const { return damage_; }

 private:
  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t size) const {
    const auto used = copy<std::uint64_t>(offsetof(layout::Header, used));
    const std::uint64_t end = std::min<std::uint64_t>(used, bytes_.size());
    return offset >= sizeof(layout::Header) && offset <= end && size <= end - offset;
  }

  template <typename T>
  [[nodiscard]] T copy(std::uint64_t offset) const {
    T record;
    std::memcpy(&record, bytes_.data() + offset, sizeof record);
    // Pairs with the release store that published whatever this record refers to.
    std::atomic_thread_fence(std::memory_order_acquire);
    return record;
  }

  std::span<const std::byte> bytes_;
  std::vector<bool> visited_;
  std::uint64_t array_bytes_ = 0;
  std::uint64_t damage_ = 0;
};

}  // namespace mutrace
