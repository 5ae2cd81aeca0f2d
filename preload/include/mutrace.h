/* Lets a program name its locks, and have locks of its own (a spinlock, a futex) ranked and blamed
 * like the rest. It needs no library. Without the profiler, each call tests one pointer and does
 * nothing else; with MUTRACE_DISABLE defined, not even that.
 *
 *     void my_lock(struct my_lock* lock) {
 *       if (!try_once(lock)) {
 *         mutrace_wait_begin(lock, MUTRACE_EXCLUSIVE);
 *         take_it_somehow(lock);
 *       }
 *       mutrace_acquired(lock, MUTRACE_EXCLUSIVE);
 *     }
 *
 *     void my_unlock(struct my_lock* lock) {
 *       mutrace_releasing(lock);
 *       let_it_go(lock);
 *     }
 *
 * A lock is known by its address. All calls are async-signal-safe and leave errno alone. */

#ifndef MUTRACE_H
#define MUTRACE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Add MUTRACE_TRIED to the mode of mutrace_acquired if the call would have given up. It can then be
 * in no deadlock, and its order does not count. */
enum { MUTRACE_EXCLUSIVE = 0, MUTRACE_SHARED = 1, MUTRACE_TRIED = 2 };

/* The events of mutrace_annotate. Their numbers do not change. */
enum {
  MUTRACE_EVENT_NAME = 1,
  MUTRACE_EVENT_CREATED = 2,
  MUTRACE_EVENT_DESTROYED = 3,
  MUTRACE_EVENT_WAIT_BEGIN = 4,
  MUTRACE_EVENT_WAIT_ABANDONED = 5,
  MUTRACE_EVENT_ACQUIRED = 6,
  MUTRACE_EVENT_TRY_FAILED = 7,
  MUTRACE_EVENT_RELEASING = 8
};

/* libmutrace.so defines this. Call it through the macros below. */
void mutrace_annotate(int event, const volatile void* lock, int mode, const char* name)
    __attribute__((weak, visibility("default")));

#ifdef __cplusplus
}
#endif

/* In code that is not position-independent, the linker would settle on "absent" for good. Going
 * through the global offset table leaves the question to the loader. */
static __inline__ __attribute__((always_inline, unused)) void mutrace_send(
    int event, const volatile void* lock, int mode, const char* name) {
  void (*annotate)(int, const volatile void*, int, const char*);
#if defined(MUTRACE_DISABLE)
  annotate = 0;
#elif defined(__x86_64__) && !defined(__PIC__)
  __asm__(".weak mutrace_annotate\n movq mutrace_annotate@GOTPCREL(%%rip), %0" : "=r"(annotate));
#else
  annotate = mutrace_annotate;
#endif
  if (annotate) annotate(event, lock, mode, name);
}

/* Names any lock, condition variable, semaphore or barrier. Call it after the lock's init and
 * before its first use. The name is copied. Locks of one name and origin share a row. */
#define mutrace_name(lock, name) mutrace_send(MUTRACE_EVENT_NAME, (lock), 0, (name))

/* Optional: where a lock of your own begins and ends, so that a reused address is a new lock. */
#define mutrace_created(lock) mutrace_send(MUTRACE_EVENT_CREATED, (lock), 0, 0)
#define mutrace_destroyed(lock) mutrace_send(MUTRACE_EVENT_DESTROYED, (lock), 0, 0)

/* The lock was found taken. Follow with mutrace_acquired or mutrace_wait_abandoned. */
#define mutrace_wait_begin(lock, mode) mutrace_send(MUTRACE_EVENT_WAIT_BEGIN, (lock), (mode), 0)
#define mutrace_wait_abandoned(lock, mode) \
  mutrace_send(MUTRACE_EVENT_WAIT_ABANDONED, (lock), (mode), 0)

/* Just after taking the lock, or failing to without waiting; and just before letting it go. */
#define mutrace_acquired(lock, mode) mutrace_send(MUTRACE_EVENT_ACQUIRED, (lock), (mode), 0)
#define mutrace_try_failed(lock, mode) mutrace_send(MUTRACE_EVENT_TRY_FAILED, (lock), (mode), 0)
#define mutrace_releasing(lock) mutrace_send(MUTRACE_EVENT_RELEASING, (lock), 0, 0)

#endif
