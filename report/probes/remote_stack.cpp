// libunwind does each step. What it cannot do is find a register that nobody has told it: /proc
// gives only the stack pointer and the instruction's address. The unwind tables need no more until
// a function keeps its frame by the frame pointer, and no callee of it has saved that.

#include "report/probes/remote_stack.hpp"

#include "preload/common/generated_code.hpp"

namespace mutrace {

using Leads = AddressSpace::Leads;
using Outcome = Unwinder::Outcome;

std::optional<std::uint64_t> RemoteStack::word_at(std::uint64_t address) {
  if (address % kWord != 0) return space.read<std::uint64_t>(address);
  if (const std::uint64_t copied = (address - start_) / kWord; copied < copy_.size())
    return copy_[copied];
  if (const std::uint64_t number = address / sizeof(Page);
      latest_ == pages_.end() || latest_->first != number) {
    bool is_new = false;
    std::tie(latest_, is_new) = pages_.try_emplace(number);
    if (is_new) latest_->second = space.read<Page>(number * sizeof(Page));
  }
  const std::optional<Page>& page = latest_->second;
  return page ? std::optional((*page)[address % sizeof(Page) / kWord]) : std::nullopt;
}

RemoteStack::Code RemoteStack::code_at(std::uint64_t address) {
  const AddressSpace::Module* const module = space.module_at(address);
  return module != nullptr ? Code{&module->tables, module->loaded.bias} : Code{};
}

/// On both machines a frame pointer points to the caller's, which has the return address above it.
bool RemoteStack::step_by_frame_record(FrameRegisters& frame, std::uint64_t record) {
  const auto address = word_at(record + kWord);
  if (!address || !space.is_code(*address)) return false;
  frame = {*address - 1, record + 2 * kWord, record + kWord};
  frame.frame_pointer() = word_at(record);
  frame.came_by_frame_record = true;
  return true;
}

bool RemoteStack::step_without_tables(FrameRegisters& frame) {
  const std::optional<std::uint64_t> record = frame.frame_pointer();
  if (frame.came_by_frame_record)
    return record >= frame.stack_pointer && step_by_frame_record(frame, record.value_or(0));
  const std::uint64_t code = word_at(frame.address + 1).value_or(0);
  const std::int32_t size = bare_frame_size([&](int i) -> std::uint8_t { return code >> 8 * i; });
  // The first record may be on another stack.
  if (size == 0) return record && step_by_frame_record(frame, *record);
  if (!step_by_frame_record(frame, frame.stack_pointer + size - kWord)) return false;
  frame.frame_pointer() = record;
  frame.came_by_frame_record = false;
  return true;
}

Outcome RemoteStack::step_without_search(FrameRegisters& frame) {
  const Outcome outcome = space.unwinder().step(frame, *this);
  if (outcome == Outcome::no_tables && step_without_tables(frame)) return Outcome::stepped;
  // A leaf on AArch64, whose caller is in a register. That caller's record is usually on top.
  if (!FrameRegisters::kIsX86 && outcome == Outcome::failed && frame.slot == 0 &&
      step_by_frame_record(frame, frame.stack_pointer))
    return Outcome::stepped;
  return outcome;
}

Outcome RemoteStack::step(FrameRegisters& frame) {
  const Outcome outcome = step_without_search(frame);
  const bool is_found =
      outcome == Outcome::lacks_frame_pointer
          ? search_for_caller(frame)
          : outcome == Outcome::no_tables && !frame.frame_pointer() && search_for_record(frame);
  return is_found ? Outcome::stepped : outcome;
}

std::vector<WalkedFrame> RemoteStack::walk(FrameRegisters frame, std::size_t most) {
  // Before anything slow, as a short wait may be over any moment.
  word_at(frame.stack_pointer);
  std::vector<WalkedFrame> frames;
  FrameBudget budget(most);
  do {
    AddressSpace::Module* const module = space.module_of_code(frame.address);
    if (module == nullptr && !space.is_code(frame.address)) break;
    frames.push_back({frame.address, module, frame.slot});
  } while (budget.spend(frames.back().module == nullptr) && step(frame) == Outcome::stepped);
  return frames;
}

bool RemoteStack::leads_to_the_root(FrameRegisters frame) {
  constexpr int kEnough = 64;
  for (int depth = 0; depth < kEnough; ++depth) {
    if (const Outcome outcome = step_without_search(frame); outcome != Outcome::stepped)
      return outcome == Outcome::outermost;
    if (!space.is_code(frame.address)) return false;
  }
  return true;
}

/// For generated code whose frame pointer no callee has saved. Nothing says where its function
/// starts, so the nearest address of code must follow a call, and have callers all the way up.
bool RemoteStack::search_for_record(FrameRegisters& frame) {
  constexpr std::uint64_t kLargestFrame = 256;
  for (std::uint64_t size = 0; size <= kLargestFrame; size += kWord) {
    FrameRegisters caller = frame;
    if (!step_by_frame_record(caller, frame.stack_pointer + size)) continue;
    const bool follows_call =
        space.module_at(caller.address) == nullptr || space.call_before(caller.address + 1);
    if (!follows_call || !leads_to_the_root(caller)) return false;
    frame = caller;
    return true;
  }
  return false;
}

struct RemoteStack::Guess {
  Leads leads = Leads::no;
  bool has_root = false;
  FrameRegisters caller;
};

/// It does not follow up a call that leads to `function` less surely than `least`.
RemoteStack::Guess RemoteStack::guess_caller(const FrameRegisters& frame, std::uint64_t function,
                                             std::uint64_t frame_pointer, Leads least) {
  const std::optional<CallTarget> call =
      space.call_before(word_at(frame_pointer + kWord).value_or(0));
  const Leads leads = call ? space.leads_to(*call, function) : Leads::no;
  if (leads < least) return {};
  FrameRegisters caller = frame;
  caller.frame_pointer() = frame_pointer;
  if (step_without_search(caller) != Outcome::stepped) return {};
  return {leads, leads_to_the_root(caller), caller};
}

/// A frame is full of return addresses that earlier calls left there. The right one follows a call
/// to this very function or to one that jumps here, or failing that, a call through a pointer, and
/// has callers all the way up.
bool RemoteStack::search_for_caller(FrameRegisters& frame) {
  constexpr int kSure = 2;
  AddressSpace::Module* const module = space.module_at(frame.address);
  const auto function = space.function_at(frame.address);
  if (module == nullptr || !function) return false;
  const auto guess_at = [&](std::uint64_t size, Leads least) {
    return guess_caller(frame, function->start, frame.stack_pointer + size, least);
  };
  // Most frames have one size, and a search for a call through a pointer is slow.
  auto& [usual_size, times] = module->frame_sizes[frame.address - module->loaded.bias];
  Guess best = times >= kSure ? guess_at(usual_size, Leads::may) : Guess{};
  if (best.leads != Leads::yes && !best.has_root) {
    best = {};
    std::uint64_t found = 0;
    for (std::uint64_t size = 0;
         size < largest_frame && !(best.leads == Leads::yes && best.has_root) &&
         word_at(frame.stack_pointer + size);
         size += kWord) {
      if (!space.is_code(word_at(frame.stack_pointer + size + kWord).value_or(0))) continue;
      const Guess guess = guess_at(size, best.leads == Leads::no ? Leads::may : Leads::yes);
      if ((guess.leads != Leads::yes && !guess.has_root) ||
          std::pair(guess.leads, guess.has_root) <= std::pair(best.leads, best.has_root))
        continue;
      best = guess;
      found = size;
    }
    if (best.leads == Leads::no) return false;
    times = std::exchange(usual_size, found) == found ? std::min(times + 1, kSure) : 1;
  }
  frame = best.caller;
  return true;
}

}  // namespace mutrace
