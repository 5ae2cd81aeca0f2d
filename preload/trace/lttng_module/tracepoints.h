/* LTTng includes this several times, to make something else of it each time. */

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER mutrace
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "preload/trace/lttng_module/tracepoints.h"

#if !defined(MUTRACE_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define MUTRACE_TRACEPOINTS_H

#include <lttng/tracepoint.h>

#include "preload/trace/events.h"

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT_CLASS(
    mutrace, lock_event, LTTNG_UST_TP_ARGS(const struct mutrace_event*, event),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer_hex(uint64_t, lock, event->lock)
        lttng_ust_field_integer(uint8_t, kind, event->kind)
        lttng_ust_field_integer(uint64_t, time_ns, event->time_ns)
        lttng_ust_field_integer(int32_t, holder, event->holder)
        lttng_ust_field_integer_hex(uint64_t, caller, event->caller)
        lttng_ust_field_integer(uint32_t, detail, event->detail)))

#define MUTRACE_TRACEPOINT(name)                                     \
  LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(mutrace, lock_event, mutrace, name, \
                                      LTTNG_UST_TP_ARGS(const struct mutrace_event*, event))
MUTRACE_EACH_PROBE(MUTRACE_TRACEPOINT)
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
