// The locks of other libraries. The build says which one.

#include "tests/programs/long_hold.hpp"

#ifdef WITH_ABSEIL
#include <absl/base/call_once.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

absl::Mutex abseil_lock;
LONG_HOLD_OF(abseil, abseil_lock.Lock(), abseil_lock.Unlock())
LONG_HOLD(abseil_reader, abseil_lock.Lock(), abseil_lock.ReaderLock(), abseil_lock.Unlock(),
          abseil_lock.ReaderUnlock())

SCENARIO(abseil_idle) {
  absl::Notification done;
  absl::CondVar changed;
  bool is_ready = false;
  std::thread notified([&] { done.WaitForNotification(); });
  std::thread signalled([&] {
    const absl::MutexLock lock(&abseil_lock);
    while (!is_ready) changed.Wait(&abseil_lock);
  });
  std::thread awaiting([&] {
    const absl::MutexLock lock(&abseil_lock);
    abseil_lock.Await(absl::Condition(&is_ready));
  });
  pause_for(400ms);
  abseil_lock.Lock();
  is_ready = true;
  abseil_lock.Unlock();
  changed.Signal();
  done.Notify();
  for (std::thread* thread : {&notified, &signalled, &awaiting}) thread->join();
}
#endif

#ifdef WITH_TBB
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/rw_mutex.h>

tbb::mutex tbb_lock;
tbb::rw_mutex tbb_rw_lock;
LONG_HOLD_OF(tbb_mutex, tbb_lock.lock(), tbb_lock.unlock())
LONG_HOLD(tbb_reader, tbb_rw_lock.lock(), tbb_rw_lock.lock_shared(), tbb_rw_lock.unlock(),
          tbb_rw_lock.unlock_shared())

SCENARIO(tbb_idle) {
  for (int round = 0; round < 2; ++round) {
    tbb::parallel_for(0, 8, [](int /*part*/) { busy_for(2ms); });
    pause_for(200ms);
  }
}
#endif

#ifdef _OPENMP
#include <omp.h>

omp_lock_t plain_lock;
omp_nest_lock_t nest_lock;
static const bool are_initialized =
    (omp_init_lock(&plain_lock), omp_init_nest_lock(&nest_lock), true);
LONG_HOLD_OF(omp_lock, omp_set_lock(&plain_lock), omp_unset_lock(&plain_lock))
LONG_HOLD_OF(omp_nested, (omp_set_nest_lock(&nest_lock), omp_set_nest_lock(&nest_lock)),
             (omp_unset_nest_lock(&nest_lock), omp_unset_nest_lock(&nest_lock)))

FRAME static void critical_holder() {
#pragma omp critical
  keep_others_waiting();
  no_tail_call();
}
FRAME static void critical_waiter() {
#pragma omp critical
  no_tail_call();
  no_tail_call();
}
SCENARIO(critical) { long_hold(critical_holder, critical_waiter); }

FRAME static void named_holder() {
#pragma omp critical(tally)
  keep_others_waiting();
  no_tail_call();
}
FRAME static void named_waiter() {
#pragma omp critical(tally)
  no_tail_call();
  no_tail_call();
}
SCENARIO(named) { long_hold(named_holder, named_waiter); }

SCENARIO(omp_both_orders) {
  std::atomic<int> turn = 0;
#pragma omp parallel num_threads(2)
  {
    while (turn != omp_get_thread_num()) pause_for(100us);
    if (turn == 0) omp_set_lock(&plain_lock);
#pragma omp critical(tally)
    {
      if (turn == 1) omp_set_lock(&plain_lock);
      omp_unset_lock(&plain_lock);
    }
    ++turn;
  }
}

SCENARIO(omp_idle) {
  for (int round = 0; round < 2; ++round) {
#pragma omp parallel num_threads(3)
    {
      if (omp_get_thread_num() == 0) pause_for(300ms);
#pragma omp barrier
    }
    pause_for(300ms);
  }
}
#endif
