#pragma once

#include "report/sampler/sample_log.hpp"
#include "report/sampler/stack_walk.hpp"

namespace mutrace {

/// Walks the stacks of a process from outside, and gives them in the arena's terms.
class StackReader {
 public:
  StackReader(const layout::Process& process, ModuleFiles& files, SampleLog& log)
      : space(process.pid, files), library_(process.library), log_(log) {}

  /// The library's frames do not count towards `most`.
  std::vector<WalkedFrame> walk(const Standpoint& start, std::size_t most) {
    constexpr std::size_t kOwnFrames = 4;
    return walk_stack(space, start, most + kOwnFrames);
  }

  bool is_ours(const WalkedFrame& frame) {
    return frame.module != nullptr && frame.module == space.module_at(library_);
  }

  layout::Frame frame_at(std::uint64_t address, const AddressSpace::Module* module) {
    if (module != nullptr) log_.add_module(module->number, module->loaded);
    return layout::Frame::of(module != nullptr ? module->number : 0, address);
  }

  std::vector<layout::Frame> programs_part(const std::vector<WalkedFrame>& frames) {
    std::vector<layout::Frame> part;
    for (const WalkedFrame& frame : frames) {
      if (!is_ours(frame)) part.push_back(frame_at(frame.address, frame.module));
    }
    return part;
  }

  AddressSpace space;

 private:
  std::uint64_t library_;
  SampleLog& log_;
};

}  // namespace mutrace
