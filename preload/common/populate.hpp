#pragma once

// To touch a page of a file for which its volume has no room is SIGBUS, even to read it. So whoever
// advances Header::used, the recorder or the sampler, first has the kernel supply the pages: all
// that lies below `used`, rounded up to a stride, may be touched.

#include <linux/futex.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace mutrace::layout {

/// A multiple of every page size.
inline constexpr std::uint64_t kStride = 64 << 10;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// Supplies one stride, and returns whether there was room. The two functions make those system
/// calls, and return minus errno.
bool populate(const std::byte* stride, auto madvise, auto futex) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, Linux 5.14
  constexpr std::uint64_t kPage = 4096;
  long result = madvise(stride, kStride, kPopulateWrite);
  // Where that is unknown or forbidden, the kernel will still add zero to a word of each page.
  const bool is_refused = result != 0 && result != -ENOMEM && result != -EFAULT;
  for (std::uint64_t at = 0; is_refused && at < kStride && result != -EFAULT; at += kPage) {
    const std::uint32_t nobodys = 0;
    result = futex(&nobodys, FUTEX_WAKE_OP_PRIVATE, 0, 0, stride + at,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1));
  }
  return result != -ENOMEM && result != -EFAULT;
}

}  // namespace mutrace::layout
