#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "report/probes/address_space.hpp"
#include "report/probes/task.hpp"

namespace mutrace {

struct WalkedFrame {
  /// Inside the call.
  std::uint64_t address = 0;
  /// Null for generated code.
  AddressSpace::Module* module = nullptr;
  /// Where on the stack the return to it lies. Zero for the innermost.
  std::uint64_t slot = 0;
};

/// All that /proc gives of a blocked thread. An instruction that has faulted is still to be done.
inline FrameRegisters registers_of(const Stance& stance) {
  return {stance.instruction - (stance.number < 0 ? 0 : 1), stance.stack_pointer};
}

/// A thread's stack in another process. Each part is read once, when it is first needed. If the
/// thread has gone on meanwhile, the result is nonsense, so the caller has to look again.
class RemoteStack final : public Unwinder::Process {
 public:
  /// `copy` has its words from `start` on, as they were at one moment.
  explicit RemoteStack(AddressSpace& its_space, std::uint64_t start = 0,
                       std::span<const std::uint64_t> copy = {})
      : space(its_space), start_(start), copy_(copy) {}

  std::optional<std::uint64_t> word_at(std::uint64_t address) override;
  Code code_at(std::uint64_t address) override;

  /// Goes to the caller's frame, and looks for the frame pointer if that takes one.
  Unwinder::Outcome step(FrameRegisters& frame);

  /// The innermost frame comes first.
  std::vector<WalkedFrame> walk(FrameRegisters frame, std::size_t most);

  AddressSpace& space;
  /// How far it looks for a frame pointer.
  std::uint64_t largest_frame = 32 << 10;

 private:
  using Page = std::array<std::uint64_t, 4096 / kWord>;

  Unwinder::Outcome step_without_search(FrameRegisters& frame);
  bool step_by_frame_record(FrameRegisters& frame, std::uint64_t record);
  bool step_without_tables(FrameRegisters& frame);
  bool search_for_record(FrameRegisters& frame);
  bool search_for_caller(FrameRegisters& frame);
  struct Guess;
  Guess guess_caller(const FrameRegisters& frame, std::uint64_t function,
                     std::uint64_t frame_pointer, AddressSpace::Leads least);
  bool leads_to_the_root(FrameRegisters frame);

  std::uint64_t start_;
  std::span<const std::uint64_t> copy_;
  std::map<std::uint64_t, std::optional<Page>> pages_;
  decltype(pages_)::iterator latest_ = pages_.end();
};

}  // namespace mutrace
