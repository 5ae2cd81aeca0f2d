#pragma once

// Stacks, and the modules that they lead through.

#include <array>
#include <cstdint>

#include "preload/common/layout/ref.hpp"
#include "preload/common/shared.hpp"

namespace mutrace::layout {

/// An address with the module that lay there at the time, since another may be loaded in its place.
/// For code it is inside the call instruction, so it maps to the caller's line.
struct Frame {
  static constexpr int kAddressBits = 48;
  std::uint64_t bits;

  static constexpr Frame of(std::uint32_t module, std::uint64_t address) {
    return {std::uint64_t{module} << kAddressBits | (address << 16 >> 16)};
  }
  /// Module::number, or 0 for generated code and the heap.
  [[nodiscard]] constexpr std::uint32_t module() const { return bits >> kAddressBits; }
  [[nodiscard]] constexpr std::uint64_t address() const { return bits << 16 >> 16; }
  friend constexpr auto operator<=>(Frame, Frame) = default;
};

inline constexpr std::uint32_t kMostFrames = 256;

/// Immutable. `depth` frames follow it, innermost first.
struct Stack {
  std::uint64_t hash;
  std::uint64_t depth;
};

/// What the recorder has found of code that lies in no module.
struct GeneratedCode {
  /// Erlang's frames lie outside of the thread's stack. Only a copy by the kernel can safely read
  /// there, and only a child of the reporter can try whether a filter kills for that.
  enum class Copying : std::uint32_t { unasked, wanted, allowed, refused };

  Shared<std::uint32_t> was_met;
  Shared<Copying> copying;
};

/// `length` bytes follow it. Immutable.
struct Text {
  std::uint64_t length;
};

/// Tells whether a file without a build id is still the one that was loaded.
struct FileVersion {
  std::uint64_t inode;
  std::int64_t size;
  std::int64_t modified_ns;
  friend constexpr bool operator==(FileVersion, FileVersion) = default;
};

struct Mapping {
  std::uint64_t start;
  std::uint64_t end;
};

/// An executable or library, noted when a stack first touches it. Immutable.
struct Module {
  Ref<Module> next;
  Ref<Text> path;
  std::uint32_t number;
  std::uint64_t bias;
  FileVersion file;
  std::uint32_t is_program;
  std::uint32_t build_id_length;
  std::array<std::uint8_t, 32> build_id;
  /// If its file had been deleted by then, `file` is zero, and these are all that leads to it.
  Mapping mapping;
  Ref<Text> mapped_name;
};

}  // namespace mutrace::layout
