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

  /// By the index of the unwind tables, which a stripped file has too.
  [[nodiscard]] std::optional<std::uint64_t> function_start(std::uint64_t address) const;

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
  void index_functions() const;

  Elf* elf_;
  std::span<const char> file_;
  std::vector<GElf_Phdr> segments_;
  bool has_interpreter_ = false;
  std::uint64_t unwind_index_ = 0;
  /// In its place, since a static program is linked without one.
  mutable std::optional<std::vector<std::uint64_t>> function_starts_;
  std::optional<std::map<std::uint64_t, const char*>> imports_;
};

}  // namespace mutrace
