#pragma once

#include <set>

#include "report/probes/remote_stack.hpp"
#include "report/sampler/sample_log.hpp"

namespace mutrace {

/// Walks the stacks of a process from outside, and gives them in the arena's terms.
class StackReader {
 public:
  StackReader(Kernel& kernel, const layout::Process& process, ModuleFiles& files, SampleLog& log)
      : space(kernel, files), library_(process.library), log_(log) {}

  /// The library's frames do not count towards `most`. `copy` is of the stack from its top on.
  std::vector<WalkedFrame> walk(const FrameRegisters& start, std::size_t most,
                                std::span<const std::uint64_t> copy = {});

  /// Whether that is in the library.
  bool is_ours(std::uint64_t address);

  layout::Frame frame_at(std::uint64_t address, const AddressSpace::Module* module);
  std::vector<layout::Frame> programs_part(const std::vector<WalkedFrame>& frames);

  /// Notes who has called whom on a stack of the recorder's. walk() does that for its own.
  void learn(std::span<const std::byte> arena, layout::Ref<layout::Stack> stack);
  /// Whether any of those has the function that starts at `callee` just inside that call.
  [[nodiscard]] bool has_seen_call(std::uint64_t call, std::uint64_t callee) const {
    return calls_.contains({callee, call});
  }
  /// Whether any has the function that `address` lies in.
  bool has_seen_function(std::uint64_t address);

  AddressSpace space;

 private:
  void note_call(std::uint64_t call, std::uint64_t inner);

  std::uint64_t library_;
  SampleLog& log_;
  std::set<layout::Ref<layout::Stack>> learned_;
  /// The start of a function, and a call that has led to it.
  std::set<std::pair<std::uint64_t, std::uint64_t>> calls_;
};

}  // namespace mutrace
