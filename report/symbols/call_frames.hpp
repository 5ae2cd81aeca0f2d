#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "report/base/descriptor.hpp"
#include "report/symbols/elf_image.hpp"
#include "report/symbols/sections.hpp"

namespace mutrace {

/// How to get from one instruction's frame to its caller's. The frame's base is the caller's stack
/// pointer, and what is saved lies at an offset from that.
struct FrameRule {
  bool is_from_frame_pointer = false;
  std::int64_t base_offset = 0;
  /// Empty where it is still in its register.
  std::optional<std::int64_t> return_address;
  std::optional<std::int64_t> frame_pointer;
  bool is_outermost = false;
};

/// A module's unwind tables. Opening it reads no symbols and no debug file, so it is quick.
class CallFrames {
 public:
  explicit CallFrames(const Descriptor& file);

  [[nodiscard]] const ElfImage& image() const { return image_; }
  [[nodiscard]] std::vector<std::uint8_t> build_id() const;

  /// Empty where the tables have none, or one that needs other registers.
  std::optional<FrameRule> rule_at(std::uint64_t address);

 private:
  ElfFile elf_;
  std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> tables_;
  ElfImage image_;
  std::unordered_map<std::uint64_t, std::optional<FrameRule>> rules_;
};

}  // namespace mutrace
