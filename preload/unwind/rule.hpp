#pragma once

#include <cstdint>
#include <span>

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
  /// Added to a stack pointer that is saved.
  std::int16_t sp_addend;
  bool sp_is_saved;
  /// The caller was interrupted: its pc is no return address, and it may be on another stack.
  bool is_signal_frame;
  /// No table describes the address. V8's built-in functions are such code.
  bool lacks_tables;
};

/// The rule for `address`, from the library whose .eh_frame_hdr is at `index`. Nothing outside of
/// `library` is read. An address without usable tables gets a rule that ends the stack.
/// Async-signal-safe, and needs little stack.
Rule read_rule(std::uintptr_t address, const std::uint8_t* index,
               std::span<const std::uint8_t> library);

}  // namespace mutrace
