#pragma once

// The seccomp filters that the program has put on itself. We run them on each system call of ours
// before the kernel does, and leave out any call that they would punish. They count for all
// threads, whichever one installed them, and forked children inherit them with our memory.

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <array>
#include <cstdint>
#include <span>

#include "preload/common/shared.hpp"

namespace mutrace {

enum class CallArguments : bool { as_given, any };

/// What a filter returns for a call. A program that the kernel would refuse kills the process.
std::uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& call,
                         CallArguments arguments = CallArguments::as_given);

/// Whether it allows that call, or only makes it fail, whatever its arguments.
bool is_always_harmless(std::span<const sock_filter> program, long number);

/// Any thread may add one, and a signal handler may ask meanwhile.
class Filters {
 public:
  using Arguments = std::array<long, 6>;

  [[nodiscard]] bool any() const { return count_.load() != 0; }

  /// Whether each of them allows the call, or only makes it fail.
  [[nodiscard]] bool are_harmless_to(long number, const Arguments& arguments) const;

  /// Called before the kernel gets `program`, so that there is no moment in which we do not know.
  /// The result is for withdraw(), in case the kernel refuses it.
  std::uint32_t add(std::span<const sock_filter> program);
  void withdraw(std::uint32_t number);

  /// The process's id, for when it may no longer ask.
  std::int32_t pid;

 private:
  /// What add() returns for one that has no entry of its own.
  static constexpr std::uint32_t kKnown = ~0U;
  static constexpr std::uint32_t kUnknown = ~1U;

  struct Filter {
    std::uint32_t start;
    /// Zero until the program is there, and after it has been withdrawn.
    Shared<std::uint32_t> length;
  };

  Shared<std::uint32_t> count_;
  Shared<std::uint32_t> used_;
  /// Some did not fit, and so any call may be forbidden.
  Shared<std::uint32_t> unknown_;
  std::array<Filter, 256> filters_;
  /// As many as the kernel allows a thread.
  std::array<sock_filter, 32 << 10> instructions_;
};

extern constinit Filters filters;

}  // namespace mutrace
