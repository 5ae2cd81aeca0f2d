#pragma once

// Reading call instructions. A stack does not show a function that ended in a jump to another, nor
// which of the words on it are return addresses; the instruction before such an address does.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

namespace mutrace {

/// Fills the bytes from an address on, or says that it cannot.
using ReadBytes = std::function<bool(std::uint64_t, std::span<std::uint8_t>)>;

struct CallTarget {
  /// A `slot` holds the function's address once the loader has put it there.
  enum class Kind { unknown, function, slot };
  Kind kind{};
  std::uint64_t address = 0;

  friend bool operator==(CallTarget, CallTarget) = default;
};

enum class Machine { x86_64, aarch64 };
#if defined(__x86_64__)
inline constexpr Machine kThisMachine = Machine::x86_64;
#else
inline constexpr Machine kThisMachine = Machine::aarch64;
#endif

/// Empty if no call ends at `return_address`. The linker's stubs are seen through.
std::optional<CallTarget> call_before(std::uint64_t return_address, const ReadBytes& read,
                                      Machine machine = kThisMachine);

/// The same for a jump that begins at `address`. Any byte may be taken for the start of one, so
/// this is only good for comparing with a known target.
std::optional<CallTarget> jump_at(std::uint64_t address, const ReadBytes& read,
                                  Machine machine = kThisMachine);

}  // namespace mutrace
