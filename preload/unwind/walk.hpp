#pragma once

#include <sys/ucontext.h>
#include <sys/uio.h>

#include <algorithm>
#include <utility>

#include "preload/common/generated_code.hpp"
#include "preload/state/process.hpp"
#include "preload/unwind/rule.hpp"
#include "preload/unwind/stacks.hpp"

namespace mutrace {

inline std::uint64_t* words_of(Trail& trail) {
  return reinterpret_cast<std::uint64_t*>(&trail + 1);
}

__attribute__((no_sanitize("address", "thread"))) inline std::uintptr_t load_word(
    std::uintptr_t address) {
  return *reinterpret_cast<const std::uintptr_t*>(address);
}

/// One walk up a stack, which leaves a trail.
class Walk {
 public:
  Walk(Registers start, StackBounds bounds, Trail* trail)
      : now_(start), start_(start), bounds_(bounds), trail_(trail) {
    if (trail_ != nullptr) *trail_ = {.capacity = trail_->capacity};
    if (start.sp < bounds.low || start.sp >= bounds.high) bounds_ = {};
  }

  [[nodiscard]] std::uintptr_t address() const { return now_.pc; }

  bool step(const Rule& rule) {
    came_by_frame_record_ = false;
    if (rule.sp.base == Rule::Base::none) return false;
    std::uintptr_t caller_sp = locate(rule.sp, 0);
    if (rule.sp_is_saved && !read_deciding(caller_sp, caller_sp)) return false;
    caller_sp += rule.sp_addend;
    std::uintptr_t pc = std::exchange(now_.link, 0);
    if (rule.saved_pc.base != Rule::Base::link &&
        ((caller_sp <= now_.sp && !rule.is_signal_frame) ||
         !read_deciding(locate(rule.saved_pc, caller_sp), pc))) {
      return false;
    }
    if (rule.saved_fp.base != Rule::Base::none) {
      fp_source_ = locate(rule.saved_fp, caller_sp);
      fp_is_noted_ = false;
      if (!read(fp_source_, now_.fp)) return false;
    }
    if (kHasLinkRegister && rule.is_signal_frame && !read_deciding(fp_source_ + 8, now_.link))
      return false;
    now_.sp = caller_sp;
    now_.pc = plain_address(pc) - (rule.is_signal_frame ? 0 : 1);
    return plain_address(pc) >= kLowestAddress;
  }

  /// For code that no table describes. Its frame pointer may hold anything.
  bool step_without_tables() {
    using Base = Rule::Base;
    const auto byte_after_call = [&](std::uintptr_t i) -> std::uint8_t {
      const std::uintptr_t at = now_.pc + 1 + i;
      return is_readable(at) ? load_word(at & -8) >> at % 8 * 8 : 0;
    };
    if (const std::int32_t size = came_by_frame_record_ ? 0 : bare_frame_size(byte_after_call))
      return step({{Base::sp, size + 8}, {Base::caller_sp, -8}});
    if (!has_frame_record()) return false;
    has_guessed_ = true;
    // The first record may be on another stack.
    if (!came_by_frame_record_) now_.sp = now_.fp;
    return came_by_frame_record_ =
               step({{Base::fp, 16}, {Base::caller_sp, -8}, {Base::caller_sp, -16}});
  }

  /// Of code without tables: a frame record has led to it, but it has none of its own. Such a
  /// record was most likely no record, and its return address could be any number.
  bool is_astray() { return came_by_frame_record_ && !has_frame_record(); }

  /// On AArch64 a handler returns to two instructions of the kernel's, which no table describes.
  bool step_if_signal_frame() {
#if defined(__aarch64__)
    constexpr std::array<std::uint32_t, 2> kSignalReturn{0xd280'1168, 0xd400'0001};
    constexpr std::int32_t kRegisters = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
    const auto saved = [](DwarfRegister number) {
      return Rule::Location{Rule::Base::sp, kRegisters + 8 * number};
    };
    const std::uintptr_t code = now_.pc + 1;
    return sys::is_readable(code) &&
           __builtin_memcmp(reinterpret_cast<const void*>(code), kSignalReturn.data(), 8) == 0 &&
           step(
               {saved(kStackPointer), saved(kProgramCounter), saved(kFramePointer), 0, true, true});
#else
    return false;
#endif
  }

  void finish(StackRef stack, std::uint32_t epoch) {
    if (trail_ == nullptr || !stack) return;
    trail_->stack = stack;
    trail_->code_epoch = epoch;
    trail_->sp = start_.sp;
  }

 private:
  using Copying = layout::GeneratedCode::Copying;

  [[nodiscard]] bool is_in_own_stack(std::uintptr_t address) const {
    return address >= start_.sp && address < bounds_.high;
  }

  /// A frame pointer that fails here leaves no word in the trail, since it may differ each time.
  bool has_frame_record() {
    const std::uintptr_t record = now_.fp;
    if (record % 8 != 0 || record < kLowestAddress) return false;
    if (is_in_own_stack(record)) return record >= now_.sp;
    constexpr std::uintptr_t kLargestFrame = 1 << 20;
    if (came_by_frame_record_ && (is_in_own_stack(now_.sp) || record - now_.sp > kLargestFrame))
      return false;
    Shared<Copying>& copying = arena.header().generated.copying;
    const Copying state = copying.load();
    if (state == Copying::unasked) copying.replace_if(state, Copying::wanted);
    if (state != Copying::refused) trail_ = nullptr;
    return state == Copying::allowed;
  }

  std::uintptr_t locate(Rule::Location location, std::uintptr_t caller_sp) {
    if (location.base == Rule::Base::fp) note_frame_pointer();
    const std::uintptr_t base = location.base == Rule::Base::sp   ? now_.sp
                                : location.base == Rule::Base::fp ? now_.fp
                                                                  : caller_sp;
    return base + location.offset;
  }

  /// Without frame pointers that register holds anything, so it counts only where a rule uses it.
  void note_frame_pointer() {
    if (fp_is_noted_ || trail_ == nullptr) return;
    fp_is_noted_ = true;
    if (fp_source_ == 0) {
      trail_->fp = now_.fp;
    } else {
      note(fp_source_, now_.fp);
    }
  }

  void note(std::uintptr_t address, std::uintptr_t value) {
    if (trail_ == nullptr) return;
    const std::uintptr_t distance = (address - start_.sp) / 8;
    if (distance > 0xffff || trail_->length == trail_->capacity) {
      trail_ = nullptr;
    } else {
      trail_->reach = std::max<std::uint32_t>(trail_->reach, distance * 8);
      words_of(*trail_)[trail_->length++] = distance << 48 | plain_address(value);
    }
  }

  bool read_deciding(std::uintptr_t address, std::uintptr_t& value) {
    if (!read(address, value)) return false;
    note(address, value);
    return true;
  }

  bool read(std::uintptr_t address, std::uintptr_t& value) {
    if (address % 8 != 0) return false;
    if (!is_in_own_stack(address)) {
      if (has_guessed_) return copy(address, value);
      if (!is_readable(address)) return false;
    }
    value = load_word(address);
    return true;
  }

  /// Where a guess leads, another thread may unmap the memory at any moment.
  bool copy(std::uintptr_t address, std::uintptr_t& value) {
    trail_ = nullptr;
    if (const std::uintptr_t from = address & -sizeof copy_; from != copied_from_) {
      const iovec to{copy_.data(), sizeof copy_};
      const iovec source{reinterpret_cast<void*>(from), sizeof copy_};
      if (arena.header().generated.copying.load() != Copying::allowed ||
          sys::call(sys::kCopyMemory, arena.header().process.pid, &to, 1, &source, 1, 0) !=
              sizeof copy_)
        return false;
      copied_from_ = from;
    }
    value = copy_[address % sizeof copy_ / 8];
    return true;
  }

  /// For fibers and signal stacks, whose bounds are not known.
  bool is_readable(std::uintptr_t address) {
    constexpr std::uintptr_t kPage = 4096;
    if (address / kPage == readable_page_ || address / kPage == start_.sp / kPage) return true;
    if (!sys::is_readable(address & -8)) return false;
    readable_page_ = address / kPage;
    return true;
  }

  static constexpr std::uintptr_t kLowestAddress = 4096;

  Registers now_;
  Registers start_;
  StackBounds bounds_;
  Trail* trail_;
  std::uintptr_t fp_source_ = 0;
  bool fp_is_noted_ = false;
  bool came_by_frame_record_ = false;
  bool has_guessed_ = false;
  std::uintptr_t readable_page_ = ~std::uintptr_t{0};
  std::uintptr_t copied_from_ = ~std::uintptr_t{0};
  std::array<std::uintptr_t, 16> copy_;
};

}  // namespace mutrace
