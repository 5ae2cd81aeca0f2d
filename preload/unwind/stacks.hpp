#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "preload/arena/arena.hpp"
#include "preload/state/thread.hpp"
#include "preload/unwind/machine.hpp"

namespace mutrace {

using StackRef = Ref<layout::Stack>;

std::span<const layout::Frame> frames_of(StackRef stack);

/// The one Ref that all threads use for these frames. Empty if memory has run out.
StackRef intern_stack(std::span<const layout::Frame> frames, Slab& slab);

/// Whether the caller is in a signal handler that has interrupted the library, or a call of the
/// library's into glibc that is not asleep in the kernel. It uses no arena.
bool has_interrupted_library(StackBounds bounds);

/// A finished walk, and the words of the stack that decided it. While those words are unchanged,
/// walking from the same place again would give the same frames.
struct Trail {
  std::uintptr_t sp;
  /// Zero unless the walk depended on it.
  std::uintptr_t fp;
  StackRef stack;
  std::uint32_t code_epoch;
  std::uint16_t length;
  std::uint16_t capacity;
  /// How far above `sp` the last of those words lies.
  std::uint32_t reach;
  // `length` words follow: the distance from `sp` in words, above 48 bits of the value.
};

/// Takes the stacks of one thread. A stack seen before costs one load for each frame, with no
/// chain from load to load. Where a place has several stacks, the first word that differs from one
/// trail says which to try next. Not reentrant: a signal handler needs its own.
class StackTaker {
 public:
  /// The program's frames, innermost first. `return_address` is that of the call into the library.
  [[gnu::noinline]] StackRef take(std::uintptr_t return_address, StackBounds bounds, Slab& slab);

 private:
  struct Slot {
    std::uint64_t key;
    Trail* trail;
  };
  struct alignas(layout::kCacheLine) Set : std::array<Slot, 4> {};

  [[nodiscard]] Set& set_for(std::uint64_t key) { return sets_[key >> 32 & mask_]; }
  Trail* find(std::uint64_t key);
  Trail* make_room(std::uint64_t key, Slab& slab);
  void grow(Slab& slab);
  [[gnu::noinline]] StackRef search_or_walk(std::uintptr_t pc, std::uintptr_t sp, std::uintptr_t fp,
                                            StackBounds bounds, std::uint64_t key, Slab& slab);

  std::array<Set, 8> first_sets_{};
  Set* sets_ = first_sets_.data();
  std::uint32_t mask_ = first_sets_.size() - 1;
  std::uint32_t evictions_ = 0;
  /// Set once generated code has made a stack longer than usual.
  std::uint32_t deepest_ = 0;
  layout::Frame* frames_ = nullptr;
};

}  // namespace mutrace
