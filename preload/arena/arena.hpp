#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "preload/common/layout.hpp"

namespace mutrace {

using layout::Ref;

/// A record with both of its names: the offset that others store, and the pointer that we use.
template <typename T>
struct Placed {
  Ref<T> ref;
  T* pointer;

  explicit operator bool() const { return pointer != nullptr; }
  T* operator->() const { return pointer; }
};

/// All the memory that the recorder has. It starts private and can move into a file for the
/// reporter to read. It is mapped in chunks that double in size, because one large mapping would
/// fail under RLIMIT_AS and become resident under mlockall.
///
/// Allocation is lock-free and async-signal-safe. Memory comes zeroed and is never given back.
class Arena {
 public:
  static constexpr std::uint64_t kFirstChunk = 256 << 10;

  /// Forgets any earlier contents without unmapping them: a forked child never got them.
  bool create(std::uint64_t capacity);

  /// Moves the contents into the empty file `descriptor`, at the same addresses, and returns 0 or
  /// an errno. No other thread may write meanwhile. The descriptor is not needed afterwards.
  int move_into(int descriptor, std::uint64_t largest_file);

  /// For a process that is about to forbid itself system calls. It takes addresses, but no memory.
  void map_ahead();

  /// The contents in memory that a forked child inherits. The child moves that to where the arena
  /// was with replace_by(), and the parent unmaps it.
  [[nodiscard]] Arena copy_for_child() const;
  void replace_by(const Arena& copy);
  void unmap() const;

  [[nodiscard]] layout::Header& header() const {
    return *reinterpret_cast<layout::Header*>(chunks_[0].load());
  }

  /// Returns an offset, or 0 if there is no room.
  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment);

  template <typename T>
  Placed<T> make(std::uint64_t size = sizeof(T)) {
    return place<T>(allocate(size, alignof(T)));
  }

  template <typename T>
  [[nodiscard]] Placed<T> place(std::uint64_t offset) const {
    if (offset == 0) return {};
    return {Ref<T>::at(offset), reinterpret_cast<T*>(address_of(offset))};
  }

  template <typename T>
  T& operator[](Ref<T> ref) const {
    return *reinterpret_cast<T*>(address_of(ref.offset()));
  }

  /// Whether an offset of unknown origin may be read.
  [[nodiscard]] bool contains(std::uint64_t offset) const {
    return offset < header().used.acquire() && chunks_[chunk_of(offset)].acquire() != nullptr;
  }

  Ref<layout::Text> store_text(std::string_view text);
  [[nodiscard]] std::string_view text(Ref<layout::Text> ref) const;

 private:
  static constexpr std::size_t kChunks = std::bit_width(layout::kLargestArena / kFirstChunk);

  static constexpr std::size_t chunk_of(std::uint64_t offset) {
    return std::bit_width(offset / kFirstChunk);
  }
  static constexpr std::uint64_t chunk_start(std::size_t chunk) {
    return chunk == 0 ? 0 : kFirstChunk << (chunk - 1);
  }
  static constexpr std::uint64_t chunk_size(std::size_t chunk) {
    return chunk_start(chunk + 1) - chunk_start(chunk);
  }

  [[nodiscard]] std::byte* address_of(std::uint64_t offset) const {
    const std::size_t chunk = chunk_of(offset);
    return chunks_[chunk].acquire() + (offset - chunk_start(chunk));
  }

  int map_chunk(std::size_t chunk);
  [[nodiscard]] long map_more_of_file(std::size_t chunk) const;
  int prefault(std::uint64_t start, std::uint64_t end);
  int copy_into(int descriptor, std::span<std::byte*> copies) const;

  std::array<Shared<std::byte*>, kChunks> chunks_;
  /// The capacity, or less once the system has refused memory.
  Shared<std::uint64_t> limit_;
  bool in_file_;
};

/// The arena of this process.
extern constinit Arena arena;

/// Puts `record` at the head of a list that any thread may add to and none removes from.
template <typename T>
void publish(Shared<Ref<T>>& head, Ref<T> ref, T& record) {
  Ref<T> first = head.load();
  do {
    record.next = first;
  } while (!head.replace(first, ref));
}

/// Small records of one thread, taken from the arena a few kilobytes at a time so that threads
/// share neither the arena's cursor nor cache lines.
class Slab {
 public:
  template <typename T>
  Placed<T> make(std::uint64_t size = sizeof(T)) {
    return arena.place<T>(allocate(size, alignof(T)));
  }

 private:
  std::uint64_t allocate(std::uint64_t size, std::uint64_t alignment);

  std::uint64_t next_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace mutrace
