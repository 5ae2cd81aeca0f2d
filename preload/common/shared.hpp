#pragma once

#include <type_traits>

namespace mutrace {

/// A word that another thread, a signal handler or the reporter may read while it is written.
/// Unlike std::atomic it is trivially copyable and valid as zero bytes, so it can live in the arena
/// and inside the program's locks. Operations are relaxed unless their name says otherwise.
template <typename T>
class alignas(sizeof(T)) Shared {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= 8);

 public:
  [[nodiscard]] T load() const { return read<__ATOMIC_RELAXED>(); }
  /// A plain read, which the compiler may fold into another instruction. For the one thread that
  /// writes the word, or for the first read in a call into the library.
  [[nodiscard]] T own() const { return value_; }
  [[nodiscard]] T acquire() const { return read<__ATOMIC_ACQUIRE>(); }
  void store(T value) { __atomic_store(&value_, &value, __ATOMIC_RELAXED); }
  void release(T value) { __atomic_store(&value_, &value, __ATOMIC_RELEASE); }

  /// Compare-and-swap, acquire and release. A failure leaves the current value in `expected`.
  bool replace(T& expected, T desired) {
    return __atomic_compare_exchange(&value_, &expected, &desired, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
  }
  bool replace_if(T expected, T desired) { return replace(expected, desired); }
  T fetch_add(T amount) { return __atomic_fetch_add(&value_, amount, __ATOMIC_ACQ_REL); }

  /// For a word with a single writing thread: no bus lock.
  void add(T amount) { store(load() + amount); }
  void raise_to(T value) {
    if (load() < value) store(value);
  }

  /// Like add(1), but one instruction where there is one, so a signal handler cannot split it.
  void increment() {
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    static_assert(sizeof(T) == 8);
    asm volatile("addq $1, %0" : "+m"(value_));
#else
    add(1);
#endif
  }

 private:
  template <int Order>
  [[nodiscard]] T read() const {
    T value;
    __atomic_load(&value_, &value, Order);
    return value;
  }

  T value_;
};

/// Keeps the compiler from moving memory accesses across this point, as a signal handler needs.
inline void signal_fence() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

}  // namespace mutrace
