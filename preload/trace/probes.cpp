#include "preload/trace/probes.hpp"

#include "preload/process/clock.hpp"
#include "preload/trace/lttng.hpp"

// Registers only: tracers cannot all read the other operands that an optimizer may choose.
#define STAP_SDT_ARG_CONSTRAINT r
#define _SDT_HAS_SEMAPHORES 1  // NOLINT(bugprone-reserved-identifier): sys/sdt.h's own name
#include <sys/sdt.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MUTRACE_SEMAPHORE(name) \
  [[gnu::section(".probes"), gnu::used]] volatile unsigned short mutrace_##name##_semaphore = 0;
MUTRACE_EACH_PROBE(MUTRACE_SEMAPHORE)

namespace mutrace::trace {

constinit std::array<Shared<const int*>, kSemaphores.size()> lttng_states{};

void fire(Probe probe, const Lock& lock, const Arguments& arguments) {
  // In the order of layout::Primitive. The next number stands for the shared mode.
  constexpr std::array<std::uint64_t, 4> kKinds{0, 1, 3, 4};
  const auto primitive = static_cast<std::size_t>(lock.type.primitive);
  if (primitive >= kKinds.size()) return;
  const mutrace_event event{lock.address,
                            kKinds[primitive] + (arguments.mode == layout::Mode::shared ? 1 : 0),
                            arguments.time ? nanoseconds_in(arguments.time) : 0,
                            static_cast<std::uint64_t>(arguments.holder),
                            arguments.caller,
                            arguments.detail};
  // Each probe has this one site, so that to perf it is one event.
#define MUTRACE_CASE(name)                                                                        \
  case Probe::name:                                                                               \
    STAP_PROBE6(mutrace, name, event.lock, event.kind, event.time_ns, event.holder, event.caller, \
                event.detail);                                                                    \
    break;
  switch (probe) { MUTRACE_EACH_PROBE(MUTRACE_CASE) }
  if (is_on_in_lttng(probe)) emit_to_lttng(static_cast<int>(probe), event);
}

}  // namespace mutrace::trace
