#include "report/symbols/lock_calls.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "report/symbols/calls.hpp"

namespace mutrace {
namespace {

constexpr std::uint64_t kLargestWrapper = 320;

bool add_imports(ElfImage& image, const UnwindTables& tables, std::uint64_t start, int depth,
                 std::set<std::string>& found);

void add_imports_of(ElfImage& image, const UnwindTables& tables, std::optional<CallTarget> target,
                    int depth, std::set<std::string>& found) {
  if (target && target->kind == CallTarget::Kind::slot)
    found.emplace(image.import_at(target->address));
  if (target && target->kind == CallTarget::Kind::function && depth > 0)
    add_imports(image, tables, target->address, depth - 1, found);
}

/// Adds what the function calls in other modules, and what the small ones of its own call there.
/// False unless a small one starts there.
bool add_imports(ElfImage& image, const UnwindTables& tables, std::uint64_t start, int depth,
                 std::set<std::string>& found) {
  const std::optional<UnwindTables::Function> function = tables.function_at(start);
  if (!function || function->start != start || function->end - start > kLargestWrapper)
    return false;
  const ReadBytes read = [&](std::uint64_t at, auto bytes) { return image.read(at, bytes); };
  for (std::uint64_t at = start; at < function->end; ++at) {
    for (const std::optional<CallTarget>& target : {call_before(at + 1, read), jump_at(at, read)}) {
      if (target != CallTarget{CallTarget::Kind::function, start})
        add_imports_of(image, tables, target, depth, found);
    }
  }
  return true;
}

}  // namespace

LockCall lock_call_named(std::string_view symbol) {
  constexpr std::array<std::string_view, 14> kFamilies{"pthread_mutex_",
                                                       "pthread_rwlock_",
                                                       "pthread_spin_",
                                                       "pthread_cond_",
                                                       "pthread_barrier_",
                                                       "pthread_once",
                                                       "mtx_",
                                                       "cnd_",
                                                       "call_once",
                                                       "sem_",
                                                       "omp_",
                                                       "GOMP_critical",
                                                       "__kmpc_",
                                                       "syscall"};
  if (std::ranges::none_of(kFamilies, [&](auto family) { return symbol.starts_with(family); }))
    return LockCall::none;
  return symbol.ends_with("_init")    ? LockCall::initializes
         : symbol.ends_with("unlock") ? LockCall::releases
         : symbol.ends_with("lock")   ? LockCall::takes
                                      : LockCall::other;
}

bool only_wraps_a_lock(ElfImage& image, const UnwindTables& tables, std::uint64_t start) {
  constexpr int kLevels = 2;
  std::set<std::string> imports;
  if (!add_imports(image, tables, start, kLevels, imports)) return false;
  std::set<LockCall> found;
  for (const std::string& name : imports) found.insert(lock_call_named(name));
  found.erase(LockCall::none);
  return found.size() == 1 && !found.contains(LockCall::other);
}

bool is_after_read_lock(ElfImage& image, const UnwindTables& tables, std::uint64_t address) {
  // std::shared_lock goes this deep where nothing is inlined.
  constexpr int kLevels = 5;
  constexpr std::uint64_t kMostSearched = 4096;
  const std::optional<UnwindTables::Function> function = tables.function_at(address);
  if (!function) return false;
  const ReadBytes read = [&](std::uint64_t at, auto bytes) { return image.read(at, bytes); };
  for (std::uint64_t at = address; at > function->start && address - at < kMostSearched; --at) {
    std::set<std::string> imports;
    add_imports_of(image, tables, call_before(at, read), kLevels, imports);
    const bool takes = std::ranges::any_of(imports, [](const std::string& name) {
      return name.starts_with("pthread_rwlock_") && name.ends_with("rdlock");
    });
    if (takes != imports.contains("pthread_rwlock_unlock")) return takes;
  }
  return false;
}

}  // namespace mutrace
