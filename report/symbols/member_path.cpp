
#include <fmt/format.h>

#include <cctype>
#include <vector>

#include "preload/common/settings/values.hpp"
#include "report/symbols/dies.hpp"

namespace mutrace {
namespace {

struct Path {
  /// In rising order of merit, for choosing among the members of a union.
  enum class End { heap, unknown, scalar, lock };
  End end;
  std::string text;
};

Path unknown_at(std::uint64_t offset) {
  return {Path::End::unknown, offset == 0 ? "" : fmt::format("+{:#x}", offset)};
}

bool is_lock_type(std::string_view name) {
  return position_in(
             "pthread_mutex_t pthread_rwlock_t pthread_spinlock_t pthread_cond_t pthread_barrier_t "
             "mtx_t cnd_t sem_t pthread_once_t once_flag omp_lock_t omp_nest_lock_t",
             name)
      .has_value();
}

/// The standard library's own members, such as the `_M_mutex` in a std::mutex.
bool is_reserved(std::string_view name) {
  return name.empty() || name.starts_with("_M_") || name.starts_with("__");
}

/// Such as `SpinLock`, `rw_latch_t` or `guard_`, but not `lock_word` or `Block`.
bool says_lock(std::string_view name) {
  name = name.substr(0, name.find('<'));
  if (name.ends_with("_t")) name.remove_suffix(1);
  if (name.ends_with('_')) name.remove_suffix(1);
  const std::size_t start = name.find_last_of("_ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  std::string word(
      start == std::string_view::npos ? name : name.substr(start + (name[start] == '_' ? 1 : 0)));
  if (!word.empty()) word[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(word[0])));
  return position_in("lock spinlock rwlock seqlock mutex mtx mu latch guard", word).has_value();
}

struct Search {
  bool is_custom;
  int depth;

  [[nodiscard]] Search deeper() const { return {is_custom, depth + 1}; }
};

Path descend(Dwarf_Die type, std::uint64_t offset, Search search);

Path into_array(Dwarf_Die array, std::uint64_t offset, Search search) {
  const auto element = reference_in(array, DW_AT_type);
  const std::uint64_t element_size = element ? size_of(*element) : 0;
  if (!element || element_size == 0) return unknown_at(offset);
  if (element_size == 1) {
    constexpr std::uint64_t kLargestObject = 4096;
    return size_of(array) > kLargestObject ? Path{Path::End::heap, ""} : unknown_at(offset);
  }
  std::vector<std::uint64_t> extents = extents_of(array);
  Path path = descend(*element, offset % element_size, search.deeper());
  std::uint64_t position = offset / element_size;
  for (; extents.size() > 1 && extents.back() != 0; extents.pop_back()) {
    path.text.insert(0, fmt::format("[{}]", position % extents.back()));
    position /= extents.back();
  }
  path.text.insert(0, fmt::format("[{}]", position));
  return path;
}

Path into_structure(Dwarf_Die structure, std::uint64_t offset, Search search) {
  // A lock of the program's own shares its address with its first member, and may share it with
  // the structure around it. The outermost is never a wrong name, so only a name that says "lock"
  // leads further in.
  const bool may_be_the_lock = search.is_custom && offset == 0;
  std::optional<Path> best;
  for_each_child(structure, [&](Dwarf_Die member) {
    const int tag = dwarf_tag(&member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(&member, DW_AT_declaration) != 0 ||
        dwarf_hasattr(&member, DW_AT_virtuality) != 0) {
      return;
    }
    const auto type = reference_in(member, DW_AT_type);
    const std::uint64_t start = number_in(member, DW_AT_data_member_location).value_or(0);
    if (!type || offset < start) return;
    const std::uint64_t size = size_of(*type);
    // Clang leaves out the definition of a class that another unit will have.
    if (offset - start >= size && !(size == 0 && offset == start)) return;

    Path path = descend(*type, offset - start, search.deeper());
    const std::string_view name = text_in(member, DW_AT_name);
    if (may_be_the_lock && says_lock(name)) path.end = Path::End::lock;
    if (may_be_the_lock && path.end != Path::End::lock) return;
    // A lock of the program's own is the outermost thing that is nothing but its word.
    const bool is_whole_custom_lock =
        path.end == Path::End::scalar && path.text.empty() && size == size_of(structure);
    if (!is_reserved(name) && !is_whole_custom_lock) path.text.insert(0, fmt::format(".{}", name));
    if (!best || path.end > best->end ||
        (path.end == best->end && path.text.size() > best->text.size())) {
      best = path;
    }
  });
  return best.value_or(unknown_at(offset));
}

Path descend(Dwarf_Die type, std::uint64_t offset, Search search) {
  constexpr int kDeepestType = 64;
  if (search.depth > kDeepestType) return unknown_at(offset);
  if (const std::string_view name = text_in(type, DW_AT_name);
      offset == 0 &&
      (search.is_custom ? says_lock(name) && !is_lock_type(name) : is_lock_type(name))) {
    return {Path::End::lock, ""};
  }
  if (const auto definition = reference_in(type, DW_AT_signature)) {
    return descend(*definition, offset, search.deeper());
  }
  switch (dwarf_tag(&type)) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_atomic_type: {
      const auto inner = reference_in(type, DW_AT_type);
      return inner ? descend(*inner, offset, search.deeper()) : unknown_at(offset);
    }
    case DW_TAG_array_type:
      return into_array(type, offset, search);
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
      return into_structure(type, offset, search);
    default:
      return offset == 0 ? Path{Path::End::scalar, ""} : unknown_at(offset);
  }
}

}  // namespace

std::optional<std::string> member_path(Dwarf_Die type, std::uint64_t offset, Kind kind) {
  Path path = descend(type, offset,
                      {kind == Kind::custom || kind == Kind::futex_lock || kind == Kind::futex, 0});
  if (path.end == Path::End::heap) return std::nullopt;
  return std::move(path.text);
}

}  // namespace mutrace
