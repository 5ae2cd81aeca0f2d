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

enum class Use : std::uint8_t { init, destroy, set, test, unset };

/// A program that looks for OpenMP's locks, by dlsym or a weak reference, finds ours even where
/// there is no runtime. So they have to work. This fits in the lock of any runtime's header.
struct OwnLock {
  static constexpr std::uint32_t kAwaited = 1U << 31;
  Shared<std::uint32_t> owner;
  /// Only a lock that nests has room for it.
  std::uint32_t depth;

  int use(Use use, Nests nests) {
    const auto self = static_cast<std::uint32_t>(sys::thread_id());
    const bool is_own = nests == Nests::yes && (owner.load() & ~kAwaited) == self;
    if (use == Use::init) owner.store(0);
    if (use == Use::unset && !(is_own && --depth > 0)) release();
    if (use != Use::set && use != Use::test) return 0;
    if (is_own) return static_cast<int>(++depth);
    if (!owner.replace_if(0, self)) {
      if (use == Use::test) return 0;
      await(self);
    }
    if (nests == Nests::yes) depth = 1;
    return 1;
  }

  void await(std::uint32_t self) {
    for (std::uint32_t seen = 0; !owner.replace(seen, self | kAwaited); seen = 0) {
      if (owner.replace_if(seen, seen | kAwaited))
        sys::call(SYS_futex, &owner, FUTEX_WAIT_PRIVATE, seen | kAwaited, nullptr);
    }
  }

  void release() {
    std::uint32_t seen = owner.load();
    while (!owner.replace(seen, 0)) {
    }
    if ((seen & kAwaited) != 0) sys::call(SYS_futex, &owner, FUTEX_WAKE_PRIVATE, 1);
  }
};

/// One call into the runtime.
struct RuntimeCall {
  RuntimeFunction* function;
  std::array<void*, 4> arguments;
  const void* lock;
  std::uintptr_t caller;
  Nests nests;
  Use use;

  /// LLVM's runtime builds GCC's functions on its own, and those calls are not the program's.
  static inline constinit thread_local bool is_under_way [[gnu::tls_model("initial-exec")]] = false;

  [[nodiscard]] int make() const {
    if (function == nullptr) return static_cast<OwnLock*>(const_cast<void*>(lock))->use(use, nests);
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
    return acquire(call, Mode::exclusive, Patience::endless, without_result(), without_result());
  }
  [[nodiscard]] int test() const {
    int depth = 0;
    const auto attempt = [&] { return (depth = make()) != 0 ? 0 : EBUSY; };
    Call call = record(Act::acquire);
    acquire(call, Mode::exclusive, Patience::none, attempt, attempt);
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

void* address_of(LateSymbol& symbol, const char* name, const void* caller) {
  return symbol.address_for(name, caller, this_process.code_epoch.load() == 0);
}

/// A lock that is private to the runtime goes by the address of the function that takes it.
struct PrivateLock {
  LateSymbol start;
  OwnLock without_runtime{};

  const void* address_for(const char* name, const void* caller) {
    const void* const function = address_of(start, name, caller);
    return function != nullptr ? function : &without_runtime;
  }
};
constinit PrivateLock critical;
constinit PrivateLock atomic;

}  // namespace

/// `lock` is in terms of the arguments `a` to `d`, and of `caller`.
#define MUTRACE_OPENMP(name, action, lock, nests)                                           \
  MUTRACE_EXPORT int name(void* a, void* b, void* c, void* d) {                             \
    static constinit LateSymbol real;                                                       \
    const void* const caller = __builtin_return_address(0);                                 \
    return RuntimeCall{reinterpret_cast<RuntimeFunction*>(address_of(real, #name, caller)), \
                       {a, b, c, d},                                                        \
                       lock,                                                                \
                       MUTRACE_CALLER(),                                                    \
                       Nests::nests,                                                        \
                       Use::action}                                                         \
        .action();                                                                          \
  }

// NOLINTBEGIN(bugprone-reserved-identifier): the runtimes' names
MUTRACE_OPENMP(GOMP_critical_start, set, critical.address_for("GOMP_critical_start", caller), no)
MUTRACE_OPENMP(GOMP_critical_end, unset, critical.address_for("GOMP_critical_start", caller), no)
MUTRACE_OPENMP(GOMP_atomic_start, set, atomic.address_for("GOMP_atomic_start", caller), no)
MUTRACE_OPENMP(GOMP_atomic_end, unset, atomic.address_for("GOMP_atomic_start", caller), no)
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
