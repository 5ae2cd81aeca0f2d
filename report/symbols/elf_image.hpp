#pragma once

#include <gelf.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace mutrace {

/// A module's file as the loader sees it. Addresses are the file's own.
class ElfImage {
 public:
  /// `elf` must outlive it, and may be null.
  explicit ElfImage(Elf* elf);

  bool read(std::uint64_t address, std::span<std::uint8_t> bytes) const;

  /// The symbol whose address the loader puts at `slot`, or nothing.
  std::string_view import_at(std::uint64_t slot);

  /// To the end of their segment, unless the program may write to that.
  [[nodiscard]] std::span<const std::byte> constants_from(std::uint64_t address) const;

  /// The address of `.eh_frame_hdr`, or zero.
  [[nodiscard]] std::uint64_t unwind_index() const { return unwind_index_; }
  [[nodiscard]] Elf* elf() const { return elf_; }

  /// Calls `visit(name, start, size)` for what the file's own tables define.
  void for_each_symbol(
      const std::function<void(std::string_view, std::uint64_t, std::uint64_t)>& visit) const;

  /// Of a program: whether it runs without the dynamic loader.
  [[nodiscard]] bool is_static() const { return !segments_.empty() && !has_interpreter_; }

  /// Of all that is loaded.
  [[nodiscard]] std::uint64_t start() const {
    return segments_.empty() ? 0 : segments_.front().p_vaddr - segments_.front().p_offset;
  }
  [[nodiscard]] std::uint64_t end() const {
    return segments_.empty() ? 0 : segments_.back().p_vaddr + segments_.back().p_memsz;
  }

 private:
  void read_imports();

  Elf* elf_;
  std::span<const char> file_;
  std::vector<GElf_Phdr> segments_;
  bool has_interpreter_ = false;
  std::uint64_t unwind_index_ = 0;
  std::optional<std::map<std::uint64_t, const char*>> imports_;
};

}  // namespace mutrace
