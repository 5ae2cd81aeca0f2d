// /proc gives two registers, the stack pointer and the instruction's address. The unwind tables
// need no more until a function keeps its frame by the frame pointer, and no callee of it has saved
// that. Its return address is then looked for on the stack.

#include "report/sampler/stack_walk.hpp"

#include <map>

namespace mutrace {
namespace {

/// The frame record of both machines: the caller's frame pointer, and the return address above it.
constexpr FrameRule kByFrameRecord{true, 2 * kWord, -std::int64_t{kWord}, -2 * std::int64_t{kWord}};

struct Registers {
  std::uint64_t next_instruction = 0;
  std::uint64_t stack_pointer = 0;
  std::optional<std::uint64_t> frame_pointer;
  /// Where `next_instruction` was found.
  std::uint64_t slot = 0;
};

class Walker {
 public:
  Walker(AddressSpace& space, const Standpoint& start) : space_(space), start_(start) {}

  std::vector<WalkedFrame> walk(std::size_t most) {
    // Before anything slow, as a short wait may be over any moment.
    word_at(start_.stack_pointer);
    std::vector<WalkedFrame> frames;
    std::optional<Registers> at =
        Registers{start_.next_instruction, start_.stack_pointer, start_.frame_pointer};
    while (at && frames.size() < most) {
      AddressSpace::Module* const module = space_.module_of_code(at->next_instruction - 1);
      if (module == nullptr && !space_.is_code(at->next_instruction - 1)) break;
      frames.push_back({at->next_instruction - 1, module, at->slot});
      FrameRule rule = rule_for(*at);
      if (rule.is_outermost) break;
      if (!rule.return_address) {
        // An aarch64 leaf, whose caller is in a register. That caller's record is usually on top.
        at->frame_pointer = at->stack_pointer + rule.base_offset;
        rule = kByFrameRecord;
        if (const auto caller = step(*at, rule);
            !caller || !space_.call_before(caller->next_instruction))
          break;
      }
      at = rule.is_from_frame_pointer && !at->frame_pointer ? search(*at, rule) : step(*at, rule);
    }
    return frames;
  }

 private:
  std::optional<std::uint64_t> word_at(std::uint64_t address) {
    if (const std::uint64_t copied = (address - start_.stack_pointer) / kWord;
        copied < start_.words.size())
      return start_.words[copied];
    if (const std::uint64_t number = address / sizeof(Page);
        latest_ == pages_.end() || latest_->first != number) {
      const auto [page, is_new] = pages_.try_emplace(number);
      if (is_new) page->second = space_.read<Page>(number * sizeof(Page));
      latest_ = page;
    }
    const std::optional<Page>& words = latest_->second;
    return words && address % kWord == 0 ? std::optional((*words)[address % sizeof(Page) / kWord])
                                         : std::nullopt;
  }

  FrameRule rule_for(const Registers& at) {
    AddressSpace::Module* const module = space_.module_at(at.next_instruction - 1);
    if (module == nullptr) return kByFrameRecord;
    return module->frames.rule_at(at.next_instruction - 1 - module->loaded.bias)
        .value_or(kByFrameRecord);
  }

  std::optional<Registers> caller_with_base(std::uint64_t base, const Registers& at,
                                            const FrameRule& rule) {
    if (!rule.return_address) return std::nullopt;
    const auto address = word_at(base + *rule.return_address);
    if (!address || *address == 0 || base <= at.stack_pointer) return std::nullopt;
    return Registers{*address, base,
                     rule.frame_pointer ? word_at(base + *rule.frame_pointer) : at.frame_pointer,
                     base + *rule.return_address};
  }

  std::optional<Registers> step(const Registers& at, const FrameRule& rule) {
    const std::optional<std::uint64_t> from =
        rule.is_from_frame_pointer ? at.frame_pointer : at.stack_pointer;
    return from ? caller_with_base(*from + rule.base_offset, at, rule) : std::nullopt;
  }

  bool leads_to_the_root(std::optional<Registers> at) {
    constexpr int kEnough = 64;
    for (int depth = 0; at && space_.call_before(at->next_instruction); ++depth) {
      const FrameRule rule = rule_for(*at);
      if (rule.is_outermost || depth == kEnough) return true;
      at = step(*at, rule);
    }
    return false;
  }

  /// A frame is full of return addresses that earlier calls left there. The right one follows a
  /// call to this very function or to one that jumps here, or failing that, a call through a
  /// pointer, and has callers all the way up.
  std::optional<Registers> search_from(std::uint64_t here, const Registers& at,
                                       const FrameRule& rule) {
    constexpr std::uint64_t kLargestFrame = 32 << 10;
    std::optional<Registers> by_pointer;
    std::optional<Registers> without_root;
    for (std::uint64_t base = at.stack_pointer + kWord;
         base < at.stack_pointer + kLargestFrame && word_at(base - kWord); base += kWord) {
      const std::optional<Registers> caller = caller_with_base(base, at, rule);
      const std::optional<CallTarget> call =
          caller ? space_.call_before(caller->next_instruction) : std::nullopt;
      if (!call) continue;
      const bool is_known = call->kind != CallTarget::Kind::unknown;
      if (is_known ? !space_.leads_to(call->address, here) : by_pointer.has_value()) continue;
      if (!leads_to_the_root(caller)) {
        if (is_known && !without_root) without_root = caller;
      } else if (is_known) {
        return caller;
      } else {
        by_pointer = caller;
      }
    }
    return without_root ? without_root : by_pointer;
  }

  /// Most frames have one size, and a search for a call through a pointer is slow.
  std::optional<Registers> search(const Registers& at, const FrameRule& rule) {
    constexpr int kSure = 2;
    AddressSpace::Module* const module = space_.module_at(at.next_instruction - 1);
    if (module == nullptr) return std::nullopt;
    const std::uint64_t in_file = at.next_instruction - module->loaded.bias;
    const auto start = module->frames.image().function_start(in_file - 1);
    if (!start) return std::nullopt;
    const std::uint64_t here = *start + module->loaded.bias;
    auto& [size, times] = module->frame_sizes[in_file];
    if (times >= kSure) {
      const std::optional<Registers> caller = caller_with_base(at.stack_pointer + size, at, rule);
      const auto call = caller ? space_.call_before(caller->next_instruction) : std::nullopt;
      if (call && (call->kind == CallTarget::Kind::unknown ? leads_to_the_root(caller)
                                                           : space_.leads_to(call->address, here)))
        return caller;
    }
    const std::optional<Registers> caller = search_from(here, at, rule);
    if (caller) {
      const std::uint64_t found = caller->stack_pointer - at.stack_pointer;
      times = std::exchange(size, found) == found ? std::min(times + 1, kSure) : 1;
    }
    return caller;
  }

  using Page = std::array<std::uint64_t, 4096 / kWord>;

  AddressSpace& space_;
  const Standpoint& start_;
  std::map<std::uint64_t, std::optional<Page>> pages_;
  decltype(pages_)::iterator latest_ = pages_.end();
};

}  // namespace

std::vector<WalkedFrame> walk_stack(AddressSpace& space, const Standpoint& start,
                                    std::size_t most) {
  return Walker(space, start).walk(most);
}

}  // namespace mutrace
