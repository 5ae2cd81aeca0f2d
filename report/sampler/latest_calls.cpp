#include "report/sampler/latest_calls.hpp"

#include <algorithm>

namespace mutrace {
namespace {

using Leads = AddressSpace::Leads;
using Outcome = Unwinder::Outcome;

/// How much is copied below and above the anchor. More would take longer, and so lose more of the
/// brief holds.
constexpr std::uint64_t kBelow = 3072;
constexpr std::uint64_t kAbove = 1024;

FrameRegisters frame_returned_to(std::uint64_t word, std::uint64_t slot) {
  return {word - 1, slot + kWord, slot};
}

}  // namespace

bool LatestCalls::copy(Anchor anchor) {
  anchor_ = anchor;
  words_.clear();
  if (!FrameRegisters::kIsX86 || anchor.stack_pointer < kBelow) return false;
  // A fiber's stack can be small, and have nothing mapped on either side.
  constexpr std::uint64_t kPage = 4096;
  const std::uint64_t slot = anchor.stack_pointer / kWord * kWord - kWord;
  for (const auto& [start, size] :
       {std::pair{slot - kBelow, kBelow + kAbove}, {slot / kPage * kPage, kPage}}) {
    start_ = start;
    words_.resize(size / kWord);
    if (space_.read(start, std::as_writable_bytes(std::span(words_)))) return true;
  }
  words_.clear();
  return false;
}

/// A word that an earlier call has left behind leads to a caller that has made another call since.
/// A call through a pointer would fit any such word, so that counts only as a whole stack has shown
/// it.
bool LatestCalls::is_live(RemoteStack& stack, FrameRegisters frame) {
  constexpr int kEnough = 3;
  const bool is_surely_there = is_at_lock_call(frame);
  for (int callers = 0, above = 0; above < kEnough; ++callers) {
    const std::uint64_t inner = frame.address;
    const Outcome outcome = stack.step(frame);
    const std::optional<UnwindTables::Function> function = space_.function_at(inner);
    if (outcome != Outcome::stepped || !function)
      return outcome == Outcome::outermost || (outcome == Outcome::no_tables && callers > 1);
    const std::optional<CallTarget> call = space_.call_before(frame.address + 1);
    if (frame.stack_pointer > anchor_.stack_pointer) ++above;
    // Our frames are on no recorded stack. That at the start of a thread was called by glibc.
    if (anchor_.knows_callers && above > 0 && stacks_.is_ours(frame.address)) {
      const auto* const caller =
          stack.step(frame) == Outcome::stepped ? space_.module_at(frame.address) : nullptr;
      return caller != nullptr && caller->is_glibc;
    }
    const bool is_callback =
        !anchor_.knows_callers && (stacks_.is_ours(frame.address) || stacks_.is_ours(inner));
    if (is_callback || stacks_.has_seen_call(frame.address, function->start)) continue;
    // No call leads to a signal handler, nor to the function that a fiber starts in.
    if (!call) return space_.is_code(frame.address) && (is_surely_there || callers > 1);
    const Leads leads = space_.leads_to(*call, function->start);
    const bool may_trust = callers > 0 && !anchor_.knows_callers;
    if (leads == Leads::no || (leads == Leads::may && !may_trust)) return false;
  }
  return true;
}

/// `slot` has the return address of the call of `function`. The words below may have copies of its
/// own, and where it keeps its frame by the frame pointer, only the highest is in the right place.
/// A call with arguments on the stack has its word that much lower, and then either may be the
/// later.
std::vector<WalkedFrame> LatestCalls::calls_of(RemoteStack& stack, std::uint64_t function,
                                               std::uint64_t slot) {
  constexpr std::uint64_t kArguments = 8 * kWord;
  const std::optional<UnwindTables::Function> code = space_.function_at(function);
  std::vector<WalkedFrame> found;
  const std::uint64_t end = start_ + words_.size() * kWord;
  for (std::uint64_t at = std::min(slot, end) - kWord; code && at >= start_; at -= kWord) {
    if (!found.empty() && found[0].slot - at > kArguments) break;
    const std::uint64_t word = words_[(at - start_) / kWord];
    if (word <= code->start || word > code->end || !space_.call_before(word)) continue;
    FrameRegisters caller = frame_returned_to(word, at);
    if (found.empty()) caller.frame_pointer() = slot - kWord;
    if (space_.unwinder().step(caller, stack) == Outcome::stepped && caller.slot == slot)
      found.push_back({word - 1, space_.module_at(function), at});
  }
  return found;
}

void LatestCalls::descend(RemoteStack& stack, std::vector<WalkedFrame>& frames) {
  constexpr int kMostLevels = 8;
  for (int level = 0;; ++level) {
    const CallTarget call = space_.call_before(frames[0].address + 1).value_or(CallTarget{});
    AddressSpace::Module* const module =
        call.kind == CallTarget::Kind::function ? space_.module_of_code(call.address) : nullptr;
    if (module == nullptr || stacks_.is_ours(call.address)) return;
    const std::vector<WalkedFrame> calls = level < kMostLevels && !module->is_glibc
                                               ? calls_of(stack, call.address, frames[0].slot)
                                               : std::vector<WalkedFrame>{};
    frames.insert(frames.begin(), calls.size() == 1 ? calls[0] : WalkedFrame{call.address, module});
    if (calls.size() != 1) return;
  }
}

std::vector<WalkedFrame> LatestCalls::frames(std::size_t most) {
  RemoteStack stack(space_, start_, words_);
  // There are many leftovers to go through, and a search for the caller of one finds no end.
  stack.largest_frame = kAbove;
  // A wrapper has returned since the lock call, so the word that we want may lie further up.
  const std::uint64_t first =
      anchor_.is_exact ? (anchor_.stack_pointer - kWord - start_) / kWord : 0;
  for (std::uint64_t index = first; index < words_.size(); ++index) {
    const std::uint64_t word = words_[index];
    const FrameRegisters frame = frame_returned_to(word, start_ + index * kWord);
    if (!space_.call_before(word)) continue;
    const bool may_be_taker = is_at_lock_call(frame) || !anchor_.knows_callers ||
                              stacks_.has_seen_function(frame.address);
    if (!may_be_taker || stacks_.is_ours(word)) continue;
    const auto* const module = space_.module_at(word);
    if (module == nullptr || module->is_glibc || !is_live(stack, frame)) continue;
    std::vector<WalkedFrame> frames = stack.walk(frame, most);
    const std::vector<WalkedFrame> calls = frames.size() > 1
                                               ? calls_of(stack, frame.address, frames[1].slot)
                                               : std::vector<WalkedFrame>{};
    if (frames.empty() || calls.size() > 1) return {};
    if (!calls.empty()) frames[0] = calls[0];
    descend(stack, frames);
    return frames;
  }
  // The first function of a fiber has no caller to be checked against, nor has one with a larger
  // frame.
  if (!anchor_.is_exact || first >= words_.size() || !space_.call_before(words_[first])) return {};
  const FrameRegisters frame = frame_returned_to(words_[first], start_ + first * kWord);
  if (stacks_.is_ours(frame.address) || !stacks_.has_seen_function(frame.address)) return {};
  std::vector<WalkedFrame> frames = stack.walk(frame, 1);
  if (!frames.empty()) descend(stack, frames);
  return frames;
}

bool LatestCalls::agrees_with(std::span<const WalkedFrame> walked) const {
  return std::ranges::all_of(walked, [this](const WalkedFrame& frame) {
    const std::uint64_t index = (frame.slot - start_) / kWord;
    return frame.slot + kWord < anchor_.stack_pointer || index >= words_.size() ||
           words_[index] == frame.address + 1;
  });
}

}  // namespace mutrace
