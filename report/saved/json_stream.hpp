#pragma once

// Parses a large JSON object without ever holding it as one tree.

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "report/saved/json_tree.hpp"

namespace mutrace {

/// A profile nests 5 deep.
inline constexpr std::size_t kDeepestNesting = 32;
/// In one item of a top-level list, or in all else together. A tree takes 40 bytes for each.
inline constexpr std::size_t kMostValuesInItem = 10'000'000;

using ItemReader = std::function<void(const std::string& list, std::size_t index, JsonValue item)>;

/// Hands each item of each top-level list for which `is_long` holds to `read_item`, and returns the
/// rest of the object, in which those lists are empty. Throws BadProfile.
JsonTree parse_in_items(std::string_view text,
                        const std::function<bool(const std::string&)>& is_long,
                        const ItemReader& read_item);

}  // namespace mutrace
