#include <cstddef>
#include <cstdint>

#include "tests/fuzz/use_profile.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  mutrace::test::use_profile({reinterpret_cast<const char*>(data), size});
  return 0;
}
