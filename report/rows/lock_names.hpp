#pragma once

#include <map>

#include "report/model/profile.hpp"

namespace mutrace {

/// `shards[2]`, `[17] at 0x5620f0`, or `the one at 0x5620f0`.
std::string label_of(const Lock::Member& member);

/// What reports call the rows: a long name is shortened, and a vague one gets its file.
class Titles {
 public:
  template <typename... Rows>
  explicit Titles(const Code& code, const Rows&... lists) : code_(code) {
    const auto count = [&](const Row& row) {
      if (row.naming == Row::Naming::variable) ++name_counts_[row.name];
    };
    (std::ranges::for_each(lists, count), ...);
  }
  [[nodiscard]] std::string of(const Row& lock) const;

 private:
  const Code& code_;
  std::map<std::string_view, int> name_counts_;
};

}  // namespace mutrace
