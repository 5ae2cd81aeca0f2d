#pragma once

// All that the sampler knows of glibc's insides.

#include <map>
#include <optional>
#include <span>

#include "preload/common/layout.hpp"
#include "report/probes/remote_stack.hpp"

namespace mutrace {

/// A system call that sleeps on a futex.
struct FutexCall {
  /// Zero for a wait on several.
  std::uint64_t address = 0;
  std::uint32_t expected = 0;
  /// It has the form that glibc's mutexes and its own locks use.
  bool is_plain = false;
  bool inherits = false;
  bool is_private = false;
  bool has_deadline = false;

  static std::optional<FutexCall> of(const Stance& stance);
};

/// The object that a futex is a part of.
struct SleptOn {
  std::uint64_t address = 0;
  layout::LockType type{Kind::sampled_futex};

  [[nodiscard]] layout::Futex seen_as() const { return type.seen_as; }
};

class GlibcLocks {
 public:
  static bool is_outside(const WalkedFrame& frame) {
    return frame.module == nullptr || !frame.module->is_glibc;
  }

  using Futex = layout::Futex;

  /// `has_thread` tells whether an id, as the process knows it, is one of its threads'.
  GlibcLocks(const layout::Process& process, AddressSpace& space,
             std::function<bool(pid_t)> has_thread);

  /// Empty for the wait of pthread_join(). `frames` must be sure, but may be as few as one.
  std::optional<SleptOn> awaited_by(const FutexCall& call, std::span<const WalkedFrame> frames);

  /// Stands for the id of a thread that has ended, where the lock no longer tells it.
  static constexpr pid_t kEnded = -1;
  /// By the process's own ids. Zero if the lock names nobody.
  pid_t owner_of(const SleptOn& lock);
  /// Whether nobody holds it. Readers hold without a name.
  bool is_free(const SleptOn& lock);
  std::uint32_t readers_of(const SleptOn& rwlock);

 private:
  struct Names {
    struct Function {
      std::uint64_t size;
      /// Empty for a join.
      std::optional<Futex> sleeps_for;
    };
    /// By their start in the process.
    std::map<std::uint64_t, Function> functions;
    /// The word of a condition variable that threads sleep on has moved.
    bool is_from_2_41 = false;
  };

  const Names& names_in(const AddressSpace::Module& module);
  const Names::Function* function_at(std::uint64_t address);
  const Names::Function* function_among(std::span<const WalkedFrame> frames);
  std::optional<SleptOn> without_recorder(const FutexCall& call,
                                          std::span<const WalkedFrame> frames);
  bool is_direct_call(std::span<const WalkedFrame> frames);
  Futex by_memory(const FutexCall& call);
  Futex class_of_own_lock(std::uint64_t address);
  SleptOn described(const FutexCall& call, Futex seen_as, const Names& names);

  bool is_attached_;
  std::array<std::uint64_t, 3> stream_locks_;
  AddressSpace& space_;
  std::function<bool(pid_t)> has_thread_;
  std::map<const AddressSpace::Module*, Names> names_;
};

}  // namespace mutrace
