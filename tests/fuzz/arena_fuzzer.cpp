#include <cstddef>
#include <cstdint>

#include "tests/fuzz/report_on_arena.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  mutrace::test::report_on_arena(std::as_bytes(std::span(data, size)));
  return 0;
}
