// Thread creation: the last moment at which the arena can move unseen, and the only way to learn
// when a thread began and how large its stack is without allocating. A join can be a step of a
// deadlock, and it sets what comes after it apart from what the thread has done.

#include <pthread.h>
#include <threads.h>

#include "preload/base/callback.hpp"
#include "preload/base/cancellation.hpp"
#include "preload/entry/export.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/trace/lttng.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(pthread_create);
MUTRACE_REAL(thrd_create);
MUTRACE_REAL(pthread_join);
MUTRACE_REAL(thrd_join);

/// The call is a tail call, so the thread's stack looks as it would have.
template <typename Result>
Result start_thread(void* argument) {
  Ledger& ledger = *static_cast<Ledger*>(argument);
  auto* const routine = reinterpret_cast<Result (*)(void*)>(ledger.start_routine);
  void* const routine_argument = ledger.start_argument;
  adopt(ledger);
  trace::prepare_thread_for_lttng();
  return routine(routine_argument);
}

/// LTTng's threads get no ledger, and must not touch the arena, which may yet have to move.
struct HiddenStart {
  Shared<void* (*)(void*)> routine;
  void* argument;
};
constinit std::array<HiddenStart, 8> hidden_starts{};

void* start_hidden_thread(void* argument) {
  this_thread.is_hidden = true;
  auto& start = *static_cast<HiddenStart*>(argument);
  auto* const routine = start.routine.acquire();
  void* const routine_argument = start.argument;
  start.routine.release(nullptr);
  return routine(routine_argument);
}

int create_hidden_thread(pthread_t* thread, const pthread_attr_t* attributes,
                         void* (*routine)(void*), void* argument) {
  for (HiddenStart& start : hidden_starts) {
    if (!start.routine.replace_if(nullptr, routine)) continue;
    start.argument = argument;
    const int result = real_pthread_create(thread, attributes, start_hidden_thread, &start);
    if (result != 0) start.routine.release(nullptr);
    return result;
  }
  return real_pthread_create(thread, attributes, routine, argument);
}

std::size_t stack_size_in(const pthread_attr_t* attributes) {
  // An attribute object that was given no size reports the default.
  pthread_attr_t defaults;
  glibc_pthread_attr_init(&defaults);
  std::size_t size = 0;
  glibc_pthread_attr_getstacksize(attributes != nullptr ? attributes : &defaults, &size);
  glibc_pthread_attr_destroy(&defaults);
  return size;
}

Ledger* prepare_for_thread(const pthread_attr_t* attributes) {
  note_second_thread();
  Ledger::Descent descent{};
  {
    const Visit visit(this_thread, admit_thread);
    if (!visit) return nullptr;
    on_occasion(Occasion::unseen_waits);
    descent = {visit->descent.depth + 1, now(), visit->descent.joined};
    // From now on they can meet the new thread's, which has to be noted.
    visit->nestings.clear();
  }
  Ledger* const ledger = claim_ledger();
  if (ledger == nullptr) return nullptr;
  ledger->stack_size = stack_size_in(attributes);
  ledger->descent = descent;
  return ledger;
}

template <typename Result, typename Create>
int create_thread(const pthread_attr_t* attributes, Result (*routine)(void*), void* argument,
                  Create create) {
  Ledger* const ledger = prepare_for_thread(attributes);
  if (ledger == nullptr) return create(routine, argument);
  ledger->start_routine = reinterpret_cast<void*>(routine);
  ledger->start_argument = argument;
  const int result = create(start_thread<Result>, ledger);
  if (result != 0) return_ledger(*ledger);
  return result;
}

/// The thread is in no visit meanwhile, as that would cost its signal handlers a level.
[[gnu::always_inline]] inline int join(pthread_t thread, std::uintptr_t caller,
                                       Callback real_call) {
  if (const Visit visit(this_thread); visit) {
    visit->join.start = now();
    visit->join.stack = visit.stack_from(caller);
    visit->refresh_name(visit->join.start);
    visit->join.joined.release(thread);
  }
  const auto end = [] {
    if (const Visit visit(this_thread); visit) {
      visit->join.joined.store(0);
      visit->descent.joined = now();
    }
  };
  const int result = unless_unwound(real_call, end);
  end();
  return result;
}

}  // namespace

MUTRACE_EXPORT int pthread_join(pthread_t thread, void** result) {
  return join(thread, MUTRACE_CALLER(), [&] { return real_pthread_join(thread, result); });
}

MUTRACE_EXPORT int thrd_join(thrd_t thread, int* result) {
  return join(thread, MUTRACE_CALLER(), [&] { return real_thrd_join(thread, result); });
}

MUTRACE_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                  void* (*routine)(void*), void* argument) noexcept {
  if (prepare_image() && trace::is_lttng_code(reinterpret_cast<std::uintptr_t>(routine))) {
    return create_hidden_thread(thread, attributes, routine, argument);
  }
  return create_thread(attributes, routine, argument,
                       [&](void* (*start)(void*), void* its_argument) {
                         return real_pthread_create(thread, attributes, start, its_argument);
                       });
}

MUTRACE_EXPORT int thrd_create(thrd_t* thread, thrd_start_t routine, void* argument) {
  static_assert(thrd_success == 0);
  return create_thread(nullptr, routine, argument, [&](thrd_start_t start, void* its_argument) {
    return real_thrd_create(thread, start, its_argument);
  });
}

}  // namespace mutrace
