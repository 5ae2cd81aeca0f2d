#pragma once

#include <cstdint>

namespace mutrace {

/// How to get from a frame at one address to its caller: what is left of the DWARF unwind program
/// once it has been run for that address.
struct Rule {
  /// `caller_sp` is the DWARF's canonical frame address. `link` is that register itself.
  enum class Base : std::uint8_t { none, sp, fp, caller_sp, link };
  struct Location {
    Base base;
    std::int32_t offset;
  };

  /// The caller's stack pointer is this location itself, or what it holds if `sp_is_saved`, as in
  /// signal frames and realigned ones. `none` ends the stack.
  Location sp;
  Location saved_pc;
  /// `none` if the function leaves the frame pointer alone.
  Location saved_fp;
  bool sp_is_saved;
  /// The caller was interrupted: its pc is no return address, and it may be on another stack.
  bool is_signal_frame;
};

/// Has libunwind interpret the unwind tables for `address`, which takes some microseconds. Returns
/// false if that cannot be done just now. An address without usable tables gets a rule that ends
/// the stack. Async-signal-safe, and needs little of the caller's stack.
bool read_rule(std::uintptr_t address, Rule& rule);

/// Whether that is in libunwind's code or data. The program may be using it too.
bool is_in_libunwind(std::uintptr_t address);

/// To be called in a forked child, where a thread that was inside libunwind no longer exists.
void reset_rule_reader();

}  // namespace mutrace
