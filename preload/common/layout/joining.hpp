#pragma once

// How a process gets to its reporter: it starts that with these descriptors, or sends the first
// three to one that is running.

#include <csignal>
#include <cstdint>

namespace mutrace::layout {

inline constexpr int kArenaDescriptor = 0;
inline constexpr int kDestinationDescriptor = 1;
/// A pidfd, where the kernel has them.
inline constexpr int kProcessDescriptor = 2;
/// The socket at which other processes join, unless there is none.
inline constexpr int kDoorDescriptor = 3;

inline constexpr const char* kReporterArgument = "--be-reporter";

/// The message that carries them. It has a bit for each that is there.
using Greeting = std::uint8_t;

/// A reporter can sleep on only one futex. Its other processes wake it with this, which does
/// nothing to one that has yet to load.
inline constexpr int kDoorbell = SIGURG;

}  // namespace mutrace::layout
