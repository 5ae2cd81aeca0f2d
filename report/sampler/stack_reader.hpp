#pragma once

#include <set>

#include "report/probes/remote_stack.hpp"
#include "report/sampler/obstacles.hpp"
#include "report/sampler/sample_log.hpp"

namespace mutrace {

/// Walks the stacks of a process from outside, and gives them in the arena's terms.
class StackReader {
 public:
  StackReader(Kernel& kernel, const layout::Process& process, ModuleFiles& files, SampleLog& log)
      : space(kernel, files), library_(process.library), log_(log) {}

  /// The library's frames do not count towards `most`. `copy` is of the stack from its top on.
  std::vector<WalkedFrame> walk(const FrameRegisters& start, std::size_t most,
                                std::span<const std::uint64_t> copy = {}) {
    constexpr std::size_t kOwnFrames = 4;
    std::vector<WalkedFrame> frames =
        RemoteStack(space, start.stack_pointer, copy).walk(start, most + kOwnFrames);
    for (std::size_t i = 1; i < frames.size(); ++i)
      note_call(frames[i].address, frames[i - 1].address);
    return frames;
  }

  /// Whether that is in the library.
  bool is_ours(std::uint64_t address) {
    const AddressSpace::Module* const module = library_ != 0 ? space.module_at(address) : nullptr;
    return module != nullptr && library_ - module->loaded.bias < module->image.end();
  }

  layout::Frame frame_at(std::uint64_t address, const AddressSpace::Module* module) {
    if (module != nullptr) log_.add_module(module->number, module->loaded);
    return layout::Frame::of(module != nullptr ? module->number : 0, address);
  }

  std::vector<layout::Frame> programs_part(const std::vector<WalkedFrame>& frames) {
    std::vector<layout::Frame> part;
    for (const WalkedFrame& frame : frames) {
      if (!is_ours(frame.address)) part.push_back(frame_at(frame.address, frame.module));
    }
    return part;
  }

  /// Notes who has called whom on a stack of the recorder's. walk() does that for its own.
  void learn(std::span<const std::byte> arena, layout::Ref<layout::Stack> stack) {
    const layout::Stack* const record = peek(arena, stack);
    if (record == nullptr || !learned_.insert(stack).second) return;
    const std::uint64_t depth = std::min<std::uint64_t>(record->depth, layout::kMostFrames);
    const auto* const frames =
        peek(arena, layout::Ref<layout::Frame>::at(stack.offset() + sizeof *record), depth);
    for (std::size_t i = 0; frames != nullptr && i < depth; ++i) {
      space.module_of_code(frames[i].address());
      if (i > 0) note_call(frames[i].address(), frames[i - 1].address());
    }
  }

  /// Whether any of those has the function that starts at `callee` just inside that call.
  [[nodiscard]] bool has_seen_call(std::uint64_t call, std::uint64_t callee) const {
    return calls_.contains({callee, call});
  }
  /// Whether any has the function that `address` lies in.
  bool has_seen_function(std::uint64_t address) {
    const auto function = space.function_at(address);
    const auto call = function ? calls_.lower_bound({function->start, 0}) : calls_.end();
    return call != calls_.end() && call->first == function->start;
  }

  AddressSpace space;

 private:
  void note_call(std::uint64_t call, std::uint64_t inner) {
    if (const auto function = space.function_at(inner)) calls_.emplace(function->start, call);
  }

  std::uint64_t library_;
  SampleLog& log_;
  std::set<layout::Ref<layout::Stack>> learned_;
  /// The start of a function, and a call that has led to it.
  std::set<std::pair<std::uint64_t, std::uint64_t>> calls_;
};

}  // namespace mutrace
