#include "report/symbols/lock_calls.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "report/symbols/calls.hpp"

namespace mutrace {
namespace {

constexpr std::uint64_t kLargestWrapper = 320;

/// Adds what the function calls, and what the small ones among those call. False unless a small one
/// starts there.
bool add_lock_calls(ElfImage& image, const UnwindTables& tables, std::uint64_t start, int depth,
                    std::set<LockCall>& found) {
  const std::optional<UnwindTables::Function> function = tables.function_at(start);
  if (!function || function->start != start || function->end - start > kLargestWrapper)
    return false;
  const ReadBytes read = [&](std::uint64_t at, auto bytes) { return image.read(at, bytes); };
  for (std::uint64_t at = start; at < function->end; ++at) {
    for (const std::optional<CallTarget>& target : {call_before(at + 1, read), jump_at(at, read)}) {
      if (target && target->kind == CallTarget::Kind::slot)
        found.insert(lock_call_named(image.import_at(target->address)));
      if (target && target->kind == CallTarget::Kind::function && depth > 0 &&
          target->address != start)
        add_lock_calls(image, tables, target->address, depth - 1, found);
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
  std::set<LockCall> found;
  if (!add_lock_calls(image, tables, start, kLevels, found)) return false;
  found.erase(LockCall::none);
  return found.size() == 1 && !found.contains(LockCall::other);
}

}  // namespace mutrace
