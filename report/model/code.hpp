#pragma once

#include <string>
#include <unordered_map>

#include "report/model/fields.hpp"

namespace mutrace {

struct Frame {
  /// What it says of the program. The stage that names the code decides, and it is not saved.
  enum class Role : std::uint8_t { program, likely_wrapper, wrapper, library };

  /// The module of all code that a perf map lists.
  static constexpr std::string_view kGenerated = "[generated]";
  /// The file of what the JVM has generated for itself, under names that differ in each release.
  static constexpr std::string_view kStub = "<stub>";

  /// Demangled and whole. Empty if unknown, as are `file` and `line`.
  std::string function;
  std::string file;
  std::uint32_t line = 0;
  std::string module;
  /// What addr2line takes: an address inside the call, as the module's file has it.
  std::uint64_t offset = 0;
  /// The same in the process, and from the start of the function.
  std::uint64_t address = 0;
  std::uint64_t symbol_offset = 0;
  bool inlined = false;
  /// The text of the line, for frames that the report points to.
  std::string source;
  /// Of the C library, which is a part of the module.
  bool in_static_libc = false;
  /// Its function had gone on to the next by a jump, and so was not on the stack.
  bool is_tail_call = false;
  /// Of a function without a name: it is small, and only takes, releases or initializes a lock.
  bool only_wraps = false;
  /// Where the linker has made one of several functions, and the caller does not tell which it was.
  std::vector<std::string> folded = {};
  Role role{};
  /// It is in a language's interpreter or virtual machine. That is settled with the role.
  bool is_in_runtime = false;

  [[nodiscard]] bool is_generated() const { return module == kGenerated; }
  /// The JVM has one name for all the methods that it has not compiled yet.
  [[nodiscard]] bool is_interpreted() const { return is_generated() && function == "Interpreter"; }
  /// A function of the program's, in its own language.
  [[nodiscard]] bool is_script() const {
    return role == Role::program && is_generated() && !function.empty() && !is_interpreted();
  }

  /// V8 enters its own functions through a stub, which may be in no module and in no map.
  [[nodiscard]] bool is_stub_for(const Frame& callee) const {
    return module.empty() && function.empty() && callee.function.starts_with("v8::internal::");
  }

  /// Whether it ends the frames at one address of the recorded stack.
  [[nodiscard]] bool was_recorded() const { return !inlined && !is_tail_call; }

  static void fields(auto&& io, auto&... frame) {
    io({"function"}, frame.function...);
    io({"file"}, frame.file...);
    io({"line"}, frame.line...);
    io({"module"}, frame.module...);
    io({"offset"}, frame.offset...);
    io({"address"}, Hex{frame.address}...);
    io({"symbol_offset"}, frame.symbol_offset...);
    io({"inlined", kIfSet}, frame.inlined...);
    io({"source", kIfSet}, frame.source...);
    io({"static_libc", kIfSet}, frame.in_static_libc...);
    io({"tail_call", kIfSet}, frame.is_tail_call...);
    io({"only_wraps", kIfSet}, frame.only_wraps...);
    io({"folded", kIfSet}, frame.folded...);
  }
};

/// The frames and stacks that rows refer to.
struct Code {
  std::vector<Frame> frames;
  std::vector<Stack> stacks{Stack{}};

  const Frame& operator[](FrameId id) const { return frames[position(id)]; }
  const Stack& operator[](StackId id) const { return stacks[position(id)]; }
  Frame& operator[](FrameId id) { return frames[position(id)]; }
  Stack& operator[](StackId id) { return stacks[position(id)]; }
  FrameId add(Frame frame);
  StackId add(Stack stack);

  /// Wrappers included. Under a function in a runtime's language, that runtime is a library too.
  [[nodiscard]] Stack without_libraries(StackId stack) const;
  /// The stack from its first telling frame on, without library frames. Empty if it has none.
  [[nodiscard]] Stack telling_frames(StackId stack) const;
  /// The same, but never empty for a stack that is known.
  [[nodiscard]] Stack best_frames(StackId stack) const;
  /// The function in front of the telling frames, if only its callers made it a wrapper.
  [[nodiscard]] std::optional<FrameId> likely_wrapper_in(StackId stack) const;
  /// The library's function that the program's innermost frame has called, unless that was inlined.
  [[nodiscard]] std::optional<FrameId> library_call_in(StackId stack) const;
};

/// Gives each distinct frame one id. Where a module was loaded makes no frame distinct.
class FrameTable {
 public:
  FrameId add(Code& code, const Frame& frame);

 private:
  std::unordered_multimap<std::size_t, FrameId> by_hash_;
};

}  // namespace mutrace
