#include "preload/trace/probes.hpp"

#include "preload/state/clock.hpp"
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

void fire(Probe probe, std::uintptr_t address, Kind kind, const Arguments& arguments) {
  const bool is_of_a_wait = probe <= Probe::contended_release;
  if ((!is_lock(kind) || kind == Kind::once) && !is_of_a_wait) return;
  const mutrace_event event{address,
                            names_of(kind).in_probes + (arguments.mode == Mode::shared ? 1U : 0U),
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
