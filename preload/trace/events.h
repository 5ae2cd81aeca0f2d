#ifndef MUTRACE_TRACE_EVENTS_H
#define MUTRACE_TRACE_EVENTS_H

/* The events that tracers see, for the library and its LTTng module. docs/tracing.md describes
 * them, and their names and arguments may never change. */

#include <stdint.h>

#define MUTRACE_EACH_PROBE(X) \
  X(wait_begin) X(wait_end) X(contended_release) X(lock_create) X(lock_destroy) X(misuse)

struct mutrace_event {
  uint64_t lock;
  uint64_t kind;
  uint64_t time_ns;
  uint64_t holder;
  uint64_t caller;
  uint64_t detail;
};

/* What the module exports, under the name MUTRACE_LTTNG_MODULE. Probes are numbered as listed
 * above. */
struct mutrace_lttng_module {
  /* A word that is not zero while a session records the probe. */
  const int* (*state_of)(int probe);
  void (*emit)(int probe, const struct mutrace_event* event);
  /* Does for the calling thread all that LTTng would otherwise allocate at its first event. */
  void (*prepare_thread)(void);
};
#define MUTRACE_LTTNG_MODULE "mutrace_lttng_module_1"

#endif
