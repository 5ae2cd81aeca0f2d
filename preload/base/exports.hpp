#pragma once

#include <link.h>

#include <cstdint>
#include <string_view>

namespace mutrace {

/// What a loaded library exports. dlsym would tell us too, but it locks and may allocate, and the
/// program may have replaced it.
class Exports {
 public:
  explicit Exports(const link_map& library);

  /// The default version of a function or variable, or null.
  [[nodiscard]] void* find(const char* name) const;

  [[nodiscard]] std::string_view soname() const {
    return names_ != nullptr ? names_ + soname_ : "";
  }

 private:
  [[nodiscard]] bool defines(std::uint32_t index, const char* name) const;
  [[nodiscard]] std::uint32_t search_gnu_table(const char* name) const;
  [[nodiscard]] std::uint32_t search_old_table(const char* name) const;

  ElfW(Addr) bias_;
  const std::uint32_t* gnu_table_ = nullptr;
  const std::uint32_t* old_table_ = nullptr;
  const ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
  const ElfW(Versym) * versions_ = nullptr;
  std::size_t soname_ = 0;
};

}  // namespace mutrace
