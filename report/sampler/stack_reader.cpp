#include "report/sampler/stack_reader.hpp"

#include "report/sampler/obstacles.hpp"

namespace mutrace {

std::vector<WalkedFrame> StackReader::walk(const FrameRegisters& start, std::size_t most,
                                           std::span<const std::uint64_t> copy) {
  constexpr std::size_t kOwnFrames = 4;
  std::vector<WalkedFrame> frames =
      RemoteStack(space, start.stack_pointer, copy).walk(start, most + kOwnFrames);
  for (std::size_t i = 1; i < frames.size(); ++i)
    note_call(frames[i].address, frames[i - 1].address);
  return frames;
}

bool StackReader::is_ours(std::uint64_t address) {
  const AddressSpace::Module* const module = library_ != 0 ? space.module_at(address) : nullptr;
  return module != nullptr && library_ - module->loaded.bias < module->image.end();
}

layout::Frame StackReader::frame_at(std::uint64_t address, const AddressSpace::Module* module) {
  if (module != nullptr) log_.add_module(module->number, module->loaded);
  return layout::Frame::of(module != nullptr ? module->number : 0, address);
}

std::vector<layout::Frame> StackReader::programs_part(const std::vector<WalkedFrame>& frames) {
  std::vector<layout::Frame> part;
  for (const WalkedFrame& frame : frames) {
    if (!is_ours(frame.address)) part.push_back(frame_at(frame.address, frame.module));
  }
  return part;
}

void StackReader::learn(std::span<const std::byte> arena, layout::Ref<layout::Stack> stack) {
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

bool StackReader::has_seen_function(std::uint64_t address) {
  const auto function = space.function_at(address);
  const auto call = function ? calls_.lower_bound({function->start, 0}) : calls_.end();
  return call != calls_.end() && call->first == function->start;
}

void StackReader::note_call(std::uint64_t call, std::uint64_t inner) {
  if (const auto function = space.function_at(inner)) calls_.emplace(function->start, call);
}

}  // namespace mutrace
