#pragma once

// Events for tracers: static probes, and LTTng's tracepoints if that module is loaded. A caller
// asks is_on() first, so that nothing is computed while nobody listens.

#include <array>
#include <cstdint>

#include "preload/state/process.hpp"
#include "preload/trace/events.h"

// A tracer that attaches to a probe raises its semaphore, which sys/sdt.h finds by this name.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MUTRACE_SEMAPHORE(name) \
  extern "C" volatile unsigned short mutrace_##name##_semaphore [[gnu::visibility("hidden")]];
MUTRACE_EACH_PROBE(MUTRACE_SEMAPHORE)
#undef MUTRACE_SEMAPHORE

namespace mutrace::trace {

#define MUTRACE_ENUMERATOR(name) name,
enum class Probe : std::uint8_t { MUTRACE_EACH_PROBE(MUTRACE_ENUMERATOR) };
#undef MUTRACE_ENUMERATOR

#define MUTRACE_ADDRESS(name) &mutrace_##name##_semaphore,
inline constexpr std::array kSemaphores{MUTRACE_EACH_PROBE(MUTRACE_ADDRESS)};
#undef MUTRACE_ADDRESS

static_assert(kSemaphores.size() <= this_process.lttng_states.size());

[[gnu::always_inline]] inline bool is_on_in_lttng(Probe probe) {
  const int* const state = this_process.lttng_states[static_cast<std::size_t>(probe)].acquire();
  return state != nullptr && __atomic_load_n(state, __ATOMIC_RELAXED) != 0;
}

[[gnu::always_inline]] inline bool is_on(Probe probe) {
  return __builtin_expect(static_cast<long>(*kSemaphores[static_cast<std::size_t>(probe)] != 0 ||
                                            is_on_in_lttng(probe)),
                          0) != 0;
}

[[gnu::always_inline]] inline bool is_watching_waits() {
  return is_on(Probe::wait_begin) || is_on(Probe::wait_end);
}

struct Arguments {
  Mode mode{};
  Ticks time{};
  std::int32_t holder = 0;
  std::uintptr_t caller = 0;
  std::uint32_t detail = 0;
};

/// To be called inside a Visit. Sleep and initializers have only the probes of a wait.
[[gnu::noinline]] void fire(Probe probe, std::uintptr_t address, Kind kind,
                            const Arguments& arguments);

}  // namespace mutrace::trace
