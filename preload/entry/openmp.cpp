// OpenMP's critical sections and locks, in GCC's runtime and in LLVM's. Both spin for a long time
// before they sleep, so only the length of the call shows the wait.

#include <utility>

#include "preload/base/late.hpp"
#include "preload/entry/calls.hpp"

namespace mutrace {
namespace {

/// None of these functions has more arguments, or any that is not passed as a word.
using RuntimeFunction = int(void*, void*, void*, void*);

enum class Nests : bool { no, yes };

/// One call into the runtime.
struct RuntimeCall {
  RuntimeFunction* function;
  std::array<void*, 4> arguments;
  const void* lock;
  std::uintptr_t caller;
  Nests nests;

  /// LLVM's runtime builds GCC's functions on its own, and those calls are not the program's.
  static inline constinit thread_local bool is_under_way [[gnu::tls_model("initial-exec")]] = false;

  [[nodiscard]] int make() const {
    if (function == nullptr) return 0;
    const bool was_under_way = std::exchange(is_under_way, true);
    const int result = function(arguments[0], arguments[1], arguments[2], arguments[3]);
    is_under_way = was_under_way;
    return result;
  }

  [[nodiscard]] Call record(Act act) const {
    const auto describe = [&] {
      const int rules = LockView::kMayNotBeTried | LockView::kShowsNothing |
                        (nests == Nests::yes ? LockView::kRetakable : 0) |
                        (is_under_way || function == nullptr ? LockView::kIsInvalid : 0);
      return LockView{
          reinterpret_cast<std::uintptr_t>(lock), {Kind::openmp}, static_cast<std::uint8_t>(rules)};
    };
    return {this_thread, admit_thread, act, describe, caller};
  }

  [[nodiscard]] auto without_result() const {
    return [this] { return make() & 0; };
  }

  int set() const {
    Call call = record(Act::acquire);
    return acquire(call, {Mode::exclusive, Patience::endless, without_result(), without_result()});
  }
  [[nodiscard]] int test() const {
    int depth = 0;
    const auto attempt = [&] { return (depth = make()) != 0 ? 0 : EBUSY; };
    Call call = record(Act::acquire);
    acquire(call, {Mode::exclusive, Patience::none, attempt, attempt});
    return depth;
  }
  int unset() const {
    Call call = record(Act::release);
    return release(call, without_result());
  }
  int init() const {
    without_result()();
    Call call = record(Act::create);
    record_init(call);
    return 0;
  }
  int destroy() const {
    Call call = record(Act::destroy);
    return mutrace::destroy(call, without_result());
  }
};

/// A lock that is private to the runtime goes by the address of the function that takes it.
constinit LateSymbol critical_start("GOMP_critical_start");
constinit LateSymbol atomic_start("GOMP_atomic_start");

}  // namespace

/// `lock` is in terms of the arguments `a` to `d`, and of `caller`.
#define MUTRACE_OPENMP(name, action, lock, nests)                                    \
  MUTRACE_EXPORT int name(void* a, void* b, void* c, void* d) {                      \
    static constinit LateSymbol real(#name);                                         \
    const void* const caller = __builtin_return_address(0);                          \
    return RuntimeCall{reinterpret_cast<RuntimeFunction*>(real.address_for(caller)), \
                       {a, b, c, d},                                                 \
                       lock,                                                         \
                       MUTRACE_CALLER(),                                             \
                       Nests::nests}                                                 \
        .action();                                                                   \
  }

// NOLINTBEGIN(bugprone-reserved-identifier): the runtimes' names
MUTRACE_OPENMP(GOMP_critical_start, set, critical_start.address_for(caller), no)
MUTRACE_OPENMP(GOMP_critical_end, unset, critical_start.address_for(caller), no)
MUTRACE_OPENMP(GOMP_atomic_start, set, atomic_start.address_for(caller), no)
MUTRACE_OPENMP(GOMP_atomic_end, unset, atomic_start.address_for(caller), no)
MUTRACE_OPENMP(GOMP_critical_name_start, set, a, no)
MUTRACE_OPENMP(GOMP_critical_name_end, unset, a, no)
MUTRACE_OPENMP(__kmpc_critical, set, c, no)
MUTRACE_OPENMP(__kmpc_critical_with_hint, set, c, no)
MUTRACE_OPENMP(__kmpc_end_critical, unset, c, no)
// NOLINTEND(bugprone-reserved-identifier)

/// Fortran's have an underscore at the end.
#define MUTRACE_OPENMP_LOCK(type, nests)                \
  MUTRACE_OPENMP(omp_init_##type, init, a, nests)       \
  MUTRACE_OPENMP(omp_destroy_##type, destroy, a, nests) \
  MUTRACE_OPENMP(omp_set_##type, set, a, nests)         \
  MUTRACE_OPENMP(omp_test_##type, test, a, nests)       \
  MUTRACE_OPENMP(omp_unset_##type, unset, a, nests)
MUTRACE_OPENMP_LOCK(lock, no)
MUTRACE_OPENMP_LOCK(lock_, no)
MUTRACE_OPENMP_LOCK(nest_lock, yes)
MUTRACE_OPENMP_LOCK(nest_lock_, yes)

}  // namespace mutrace
