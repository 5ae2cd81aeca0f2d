#pragma once

// Where a running thread is, without its registers.
//
// A function's calls all leave their return address in one word of the stack. So the word that held
// that of its lock call says which call it has made last, and the thread is in that call or in the
// code after it. The same goes for the function that was called, though its word may be left over
// from before. On AArch64 a return address has no such place, and nothing is found.

#include "report/sampler/stack_reader.hpp"

namespace mutrace {

class LatestCalls {
 public:
  /// Where to look.
  struct Anchor {
    /// Zero if it is not known.
    std::uint64_t stack_pointer = 0;
    /// It is that of the hold's own lock call, and not just one that the thread has had lately.
    bool is_exact = false;
    /// The function that we want has been seen on a whole stack, and so have its callers.
    bool knows_callers = true;

    /// For a callback, which is called from some way below.
    static Anchor above_callback(std::uint64_t stack_pointer) {
      return {stack_pointer, false, false};
    }
  };

  explicit LatestCalls(StackReader& stacks) : stacks_(stacks), space_(stacks.space) {}

  /// Copies the stack around `anchor`, in one system call. Returns whether it could.
  bool copy(Anchor anchor);

  /// Of the latest copy, innermost first. Where the function that was called last is known, its
  /// start is the first. Empty if the words do not tell.
  std::vector<WalkedFrame> frames(std::size_t most);

  /// Whether the copy shows the function at the anchor in the same call as `walked` does.
  [[nodiscard]] bool agrees_with(std::span<const WalkedFrame> walked) const;

 private:
  [[nodiscard]] bool is_at_lock_call(const FrameRegisters& frame) const {
    return anchor_.is_exact && frame.stack_pointer == anchor_.stack_pointer;
  }
  bool is_live(RemoteStack& stack, FrameRegisters frame);
  void descend(RemoteStack& stack, std::vector<WalkedFrame>& frames);
  std::vector<WalkedFrame> calls_of(RemoteStack& stack, std::uint64_t function, std::uint64_t slot);

  StackReader& stacks_;
  AddressSpace& space_;
  Anchor anchor_;
  std::uint64_t start_ = 0;
  std::vector<std::uint64_t> words_;
};

}  // namespace mutrace
