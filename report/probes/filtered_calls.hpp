#pragma once

// We have the seccomp filter that the program was started under, and cannot read it. Docker's makes
// some calls fail, and systemd's kills for them.

namespace mutrace {

/// Whether we would outlive that system call. Under a filter a child makes it first, with zeros for
/// arguments, which must have no effect. If that child is killed, the kernel logs a line.
bool survives_call(long number);

}  // namespace mutrace
