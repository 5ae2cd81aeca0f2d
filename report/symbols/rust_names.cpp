#include "report/symbols/dies.hpp"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares one that differs from glibc's.
#include <libiberty/demangle.h>

#include <cstdlib>
#include <memory>

namespace mutrace {
namespace {

/// `<Type as Trait>::method` and `<Type>::method`. A type without a path, such as `&T`, says less
/// than its trait does.
std::string without_qualifier(const std::string& name) {
  if (!name.starts_with('<')) return name;
  std::size_t as = std::string::npos;
  int depth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '<') ++depth;
    if (depth == 1 && name.compare(i, 4, " as ") == 0) as = i;
    if (name[i] != '>' || name[i - 1] == '-' || --depth > 0) continue;
    std::string owner = name.substr(1, std::min(as, i) - 1);
    if (as != std::string::npos &&
        (owner.find("::") == std::string::npos || owner.find_first_of("&*([ ") < owner.find("::")))
      owner = name.substr(as + 4, i - as - 4);
    return without_qualifier(owner) + name.substr(i + 1);
  }
  return name;
}

}  // namespace

std::optional<std::string> demangle_rust(std::string_view symbol) {
  if (!symbol.starts_with("_ZN") && !symbol.starts_with("_R")) return std::nullopt;
  const std::string whole(symbol.substr(0, symbol.find(".llvm.")));
  const std::unique_ptr<char, decltype(&std::free)> readable(rust_demangle(whole.c_str(), 0),
                                                             std::free);
  if (!readable) return std::nullopt;
  std::string name = without_qualifier(readable.get());
  for (std::size_t at = 0; (at = name.find("::<", at)) != std::string::npos; ++at) {
    if (name.compare(at, 8, "::<impl ") != 0) name.erase(at, 2);
  }
  return name;
}

}  // namespace mutrace
