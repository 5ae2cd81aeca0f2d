#pragma once

// The only use of libunwind. Its remote interface reads registers, stacks and unwind tables through
// us, so it serves for any process, and for a file that is loaded nowhere.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "report/symbols/calls.hpp"
#include "report/symbols/elf_image.hpp"

struct unw_addr_space;

namespace mutrace {

inline constexpr std::size_t kWord = sizeof(std::uint64_t);

/// What is known of a thread's registers in one frame.
struct FrameRegisters {
  /// As DWARF numbers them.
  static constexpr bool kIsX86 = kThisMachine == Machine::x86_64;
  static constexpr std::size_t kFramePointer = kIsX86 ? 6 : 29;
  static constexpr std::size_t kStackPointer = kIsX86 ? 7 : 31;
  static constexpr std::size_t kInstruction = kIsX86 ? 16 : 32;

  /// Inside the instruction, which in all but the innermost frame is a call.
  std::uint64_t address = 0;
  std::uint64_t stack_pointer = 0;
  /// Where on the stack the return to this frame lies, or zero.
  std::uint64_t slot = 0;
  /// A signal came at that instruction, which need not be a call.
  bool was_interrupted = false;
  bool came_by_frame_record = false;
  std::array<std::optional<std::uint64_t>, kStackPointer + (kIsX86 ? 9 : 0)> others{};

  std::optional<std::uint64_t>& frame_pointer() { return others[kFramePointer]; }
};

/// A module's unwind tables, which a stripped file has too. Addresses are the file's own.
class UnwindTables {
 public:
  /// `image` must outlive it.
  explicit UnwindTables(const ElfImage& image) : image_(image) {}

  struct Function {
    std::uint64_t start;
    std::uint64_t end;
  };
  [[nodiscard]] std::optional<Function> function_at(std::uint64_t address) const;
  [[nodiscard]] bool starts_function(std::uint64_t address) const {
    const std::optional<Function> function = function_at(address);
    return function && function->start == address;
  }

  [[nodiscard]] const ElfImage& image() const { return image_; }

  /// Sorted pairs of offsets from `base`: that of a function, and that of its record.
  struct Index {
    std::uint64_t base = 0;
    std::span<const std::byte> pairs;
  };
  [[nodiscard]] const Index& index() const;

 private:
  const ElfImage& image_;
  mutable std::optional<Index> index_;
  /// A static program is linked without an index.
  mutable std::vector<std::array<std::int32_t, 2>> own_pairs_;
};

/// Steps from a frame to its caller's, in one process.
class Unwinder {
 public:
  class Process {
   public:
    struct Code {
      /// Null for generated code.
      const UnwindTables* tables = nullptr;
      std::uint64_t bias = 0;
    };
    virtual Code code_at(std::uint64_t address) = 0;
    virtual std::optional<std::uint64_t> word_at(std::uint64_t address) = 0;

   protected:
    ~Process() = default;
  };

  enum class Outcome { stepped, outermost, no_tables, lacks_frame_pointer, failed };

  Unwinder();

  /// Changes `frame` only if it has `stepped`.
  Outcome step(FrameRegisters& frame, Process& process);

  /// For when a module has gone, and another may come to lie in its place.
  void forget_code();

 private:
  std::unique_ptr<unw_addr_space, void (*)(unw_addr_space*)> space_;
};

}  // namespace mutrace
