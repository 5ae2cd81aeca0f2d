#include "report/symbols/dies.hpp"

#include <cxxabi.h>

#include <boost/algorithm/string/erase.hpp>
#include <cstdlib>
#include <memory>

namespace mutrace {
namespace {

/// The entry that lies inside the scopes of the source.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int hop = 0; hop < kDeepestNesting; ++hop) {
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if ((dwarf_attr(&die, DW_AT_abstract_origin, &attribute) == nullptr &&
         dwarf_attr(&die, DW_AT_specification, &attribute) == nullptr) ||
        dwarf_formref_die(&attribute, &target) == nullptr) {
      break;
    }
    die = target;
  }
  return die;
}

/// Entries are stored in order, so each level's last one before `die` contains it.
std::vector<Dwarf_Die> ancestors_of(Dwarf_Die die) {
  std::vector<Dwarf_Die> ancestors;
  Dwarf_Die scope;
  if (dwarf_diecu(&die, &scope, nullptr, nullptr) == nullptr) return ancestors;
  const Dwarf_Off target = dwarf_dieoffset(&die);
  while (ancestors.size() < kDeepestNesting && dwarf_child(&scope, &scope) == 0) {
    for (Dwarf_Die next; dwarf_siblingof(&scope, &next) == 0 && dwarf_dieoffset(&next) <= target;) {
      scope = next;
    }
    if (dwarf_dieoffset(&scope) >= target) break;
    ancestors.push_back(scope);
  }
  return ancestors;
}

std::string qualify(Dwarf_Die die, int depth) {
  die = declaration_of(die);
  std::string name;
  for (Dwarf_Die scope : ancestors_of(die)) {
    const std::string_view own =
        text_in(reference_in(scope, DW_AT_signature).value_or(scope), DW_AT_name);
    switch (dwarf_tag(&scope)) {
      case DW_TAG_subprogram:
        // A definition lies outside the class that declares it.
        name = (depth < 4 ? qualify(scope, depth + 1) : std::string(own)) + "::";
        break;
      case DW_TAG_namespace:
        if (!own.empty()) name.append(own).append("::");
        break;
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
        name.append(own.empty() ? "{lambda}" : own).append("::");
        break;
      default:
        break;
    }
  }
  return name.append(text_in(die, DW_AT_name));
}

}  // namespace

std::optional<Dwarf_Word> number_in(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&die, attribute, &found), &value) != 0)
    return std::nullopt;
  return value;
}

std::optional<Dwarf_Die> reference_in(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, attribute, &found), &target) == nullptr) {
    return std::nullopt;
  }
  return target;
}

std::string_view text_in(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  const char* const text = dwarf_formstring(dwarf_attr_integrate(&die, attribute, &found));
  return text != nullptr ? text : "";
}

std::string demangle(std::string_view symbol) {
  symbol = symbol.substr(0, symbol.find('@'));
  if (const std::optional<std::string> name = demangle_rust(symbol)) return *name;
  const bool is_mangled = symbol.starts_with("_Z");
  for (const std::string_view suffix :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"}) {
    symbol = symbol.substr(0, symbol.find(suffix));
  }
  std::string name(is_mangled ? symbol.substr(0, symbol.find('.')) : symbol);
  if (!is_mangled) return name;
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : name;
}

std::string without_anonymous_namespaces(std::string name) {
  boost::algorithm::erase_all(name, "(anonymous namespace)::");
  return name;
}

bool is_same_function(const std::string& symbol, const std::string& described) {
  return !described.empty() &&
         (symbol == described || without_anonymous_namespaces(symbol).starts_with(described + "("));
}

std::vector<std::uint64_t> extents_of(Dwarf_Die array) {
  std::vector<std::uint64_t> extents;
  for_each_child(array, [&](Dwarf_Die dimension) {
    extents.push_back(number_in(dimension, DW_AT_count)
                          .value_or(number_in(dimension, DW_AT_upper_bound).value_or(-1) + 1));
  });
  return extents;
}

std::uint64_t size_of(Dwarf_Die type) {
  std::uint64_t count = 1;
  for (int depth = 0; depth < kDeepestNesting; ++depth) {
    if (const auto size = number_in(type, DW_AT_byte_size)) return count * *size;
    const int tag = dwarf_tag(&type);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
        tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_ptr_to_member_type)
      return count * sizeof(void*);
    if (tag == DW_TAG_array_type) {
      for (const std::uint64_t extent : extents_of(type)) count *= extent;
    }
    auto next = reference_in(type, DW_AT_signature);
    if (!next) next = reference_in(type, DW_AT_type);
    if (!next) break;
    type = *next;
  }
  return 0;
}

std::string_view linkage_name_of(Dwarf_Die die) {
  const std::string_view name = text_in(die, DW_AT_linkage_name);
  return name.empty() ? text_in(die, DW_AT_MIPS_linkage_name) : name;
}

std::string qualified_name_of(Dwarf_Die die) { return qualify(die, 0); }

}  // namespace mutrace
