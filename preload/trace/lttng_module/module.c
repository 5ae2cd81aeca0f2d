/* libmutrace-lttng.so: all of mutrace that knows LTTng. The library loads it only when asked to. */

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include <lttng/ust-thread.h>

#include "preload/trace/lttng_module/tracepoints.h"

#define NUMBER(name) number_of_##name,
enum { MUTRACE_EACH_PROBE(NUMBER) };

static const int* state_of(int probe) {
#define STATE(name) &lttng_ust_tracepoint_mutrace___##name.state,
  const int* const states[] = {MUTRACE_EACH_PROBE(STATE)};
  return states[probe];
}

static void emit(int probe, const struct mutrace_event* event) {
#define EMIT(name) \
  if (probe == number_of_##name) lttng_ust_tracepoint(mutrace, name, event);
  MUTRACE_EACH_PROBE(EMIT)
}

static void prepare_thread(void) {
  lttng_ust_init_thread();
  /* The first read lock registers the thread. */
  if (LTTNG_UST_TP_RCU_LINK_TEST()) {
    lttng_ust_tp_rcu_read_lock();
    lttng_ust_tp_rcu_read_unlock();
  }
}

__attribute__((visibility("default")))
const struct mutrace_lttng_module mutrace_lttng_module_1 = {state_of, emit, prepare_thread};
