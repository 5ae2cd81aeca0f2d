// Locks that are taken inside each other. None of these can hang: their threads take turns by a
// means that mutrace does not see.

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "preload/include/mutrace.h"
#include "tests/programs/scenario.hpp"

std::mutex stock_lock;
std::mutex order_lock;
std::mutex audit_lock;
std::shared_mutex index_lock;
std::shared_mutex cache_lock;

namespace {

using Work = std::function<void()>;

/// Each in a thread of its own. All of those are alive from before the first until after the last.
void take_turns(const std::vector<Work>& works) {
  std::atomic<std::size_t> turn = 0;
  std::vector<std::thread> threads;
  threads.reserve(works.size());
  for (std::size_t i = 1; i <= works.size(); ++i) {
    threads.emplace_back([&, i] {
      while (turn != i) pause_for(100us);
      works[i - 1]();
      for (++turn; turn <= works.size();) pause_for(100us);
    });
  }
  turn = 1;
  for (std::thread& thread : threads) thread.join();
}

FRAME void restock() {
  const std::lock_guard outer(stock_lock);
  const std::lock_guard inner(order_lock);
}

FRAME void cancel_order() {
  const std::lock_guard outer(order_lock);
  const std::lock_guard inner(stock_lock);
}

template <template <typename> typename Outer = std::unique_lock,
          template <typename> typename Inner = std::unique_lock, typename A, typename B>
FRAME void nest(A& first, B& second) {
  const Outer<A> outer(first);
  const Inner<B> inner(second);
}

struct Account {
  std::mutex lock;
};

FRAME void transfer(Account& from, Account& to) {
  const std::lock_guard outer(from.lock);
  const std::lock_guard inner(to.lock);
}

struct OwnLock {
  void lock() { mutrace_acquired(this, MUTRACE_EXCLUSIVE); }
  void try_lock() { mutrace_acquired(this, MUTRACE_EXCLUSIVE | MUTRACE_TRIED); }
  void unlock() { mutrace_releasing(this); }
};

struct Pair {
  Pair() {
    pthread_mutex_init(&parent, nullptr);
    pthread_mutex_init(&child, nullptr);
    no_tail_call();
  }
  pthread_mutex_t parent{};
  pthread_mutex_t child{};
};

FRAME void go_down(Pair& pair) {
  pthread_mutex_lock(&pair.parent);
  lock_times(pair.child, 1);
  pthread_mutex_unlock(&pair.parent);
}

FRAME void go_up(Pair& pair) {
  pthread_mutex_lock(&pair.child);
  lock_times(pair.parent, 1);
  pthread_mutex_unlock(&pair.child);
}

}  // namespace

OwnLock own_lock;

SCENARIO(two_locks) {
  const auto often = [](void (*work)()) {
    return [=] {
      for (int i = 0; i < 1000; ++i) work();
    };
  };
  take_turns({often(restock), often(cancel_order), often(restock)});
}

SCENARIO(three_locks) {
  take_turns({restock, [] { nest(order_lock, audit_lock); }, [] { nest(audit_lock, stock_lock); }});
}

SCENARIO(with_a_lock_between) {
  take_turns({[] {
                const std::lock_guard outer(stock_lock);
                nest(audit_lock, order_lock);
              },
              cancel_order});
}

SCENARIO(reader_and_writer) {
  take_turns({[] { nest<std::shared_lock>(index_lock, stock_lock); },
              [] { nest(stock_lock, index_lock); }});
}

/// Each takes them in the same order, but the wait takes the outer one again.
SCENARIO(condition_wait) {
  take_turns({restock, [] {
                std::condition_variable never;
                std::unique_lock outer(stock_lock);
                const std::lock_guard inner(order_lock);
                never.wait_for(outer, 1ms);
              }});
}

SCENARIO(spinlock) {
  static pthread_spinlock_t spinlock;
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  struct {
    static void lock() { pthread_spin_lock(&spinlock); }
    static void unlock() { pthread_spin_unlock(&spinlock); }
  } spin;
  take_turns({[&] { nest(spin, stock_lock); }, [&] { nest(stock_lock, spin); }});
}

SCENARIO(annotated) {
  take_turns({[] { nest(own_lock, stock_lock); }, [] { nest(stock_lock, own_lock); }});
}

SCENARIO(accounts) {
  std::vector<Account> all(2);
  take_turns({[&] { transfer(all[0], all[1]); }, [&] { transfer(all[1], all[0]); }});
}

/// A guard that readers share keeps nobody out.
SCENARIO(shared_guard) {
  const auto guarded = [](void (*work)()) {
    return [=] {
      const std::shared_lock guard(index_lock);
      work();
    };
  };
  take_turns({guarded(restock), guarded(cancel_order)});
}

/// The guard is forgotten once, long after the same calls have become usual.
SCENARIO(guard_forgotten_once) {
  const auto guarded = [](void (*work)()) {
    for (int i = 0; i < 100'000; ++i) {
      const std::lock_guard guard(audit_lock);
      work();
    }
  };
  take_turns({[&] { guarded(restock); },
              [&] {
                guarded(cancel_order);
                cancel_order();
              }});
}

/// The first thread has taken them before it started the other, and then again.
SCENARIO(before_and_after_a_start) {
  restock();
  std::atomic<int> turn = 0;
  std::thread other([&] {
    cancel_order();
    for (turn = 1; turn != 2;) pause_for(100us);
  });
  while (turn != 1) pause_for(100us);
  restock();
  turn = 2;
  other.join();
}

SCENARIO(one_thread) {
  restock();
  cancel_order();
}

SCENARIO(one_after_the_other) {
  std::thread(restock).join();
  std::thread(cancel_order).join();
}

SCENARIO(before_a_start) {
  restock();
  std::thread(cancel_order).join();
}

SCENARIO(after_a_join) {
  std::thread(cancel_order).join();
  restock();
}

SCENARIO(other_instances) {
  // One line makes both, at two addresses, as in a loop that the compiler has unrolled.
  const std::array pairs{std::make_unique<Pair>(), std::make_unique<Pair>()};
  take_turns({[&] { go_down(*pairs[0]); }, [&] { go_up(*pairs[1]); }});
}

SCENARIO(guarded) {
  const auto guarded = [](void (*work)()) {
    return [=] {
      const std::lock_guard guard(audit_lock);
      work();
    };
  };
  take_turns({guarded(restock), guarded(cancel_order)});
}

SCENARIO(scoped_lock) {
  take_turns({[] { const std::scoped_lock both(stock_lock, order_lock); },
              [] { const std::scoped_lock both(order_lock, stock_lock); }});
}

SCENARIO(with_a_deadline) {
  take_turns({restock, [] {
                const std::lock_guard outer(order_lock);
                const timespec deadline = deadline_in(1s);
                pthread_mutex_timedlock(stock_lock.native_handle(), &deadline);
                stock_lock.unlock();
              }});
}

SCENARIO(annotated_try) {
  take_turns({[] { nest(own_lock, stock_lock); },
              [] {
                const std::lock_guard outer(stock_lock);
                own_lock.try_lock();
                own_lock.unlock();
              }});
}

SCENARIO(readers) {
  take_turns({[] { nest<std::shared_lock, std::shared_lock>(index_lock, cache_lock); },
              [] { nest<std::shared_lock, std::shared_lock>(cache_lock, index_lock); }});
}

/// By a rank that has nothing to do with their addresses.
SCENARIO(ranked_accounts) {
  constexpr int kCount = 23;
  std::vector<Account> all(kCount);
  const auto all_pairs = [&] {
    for (int low = 0; low < kCount; ++low) {
      for (int high = low + 1; high < kCount; ++high)
        transfer(all[low * 7 % kCount], all[high * 7 % kCount]);
    }
  };
  take_turns({all_pairs, all_pairs});
}

SCENARIO(new_locks_at_old_addresses) {
  std::array<Account, 2> all;
  take_turns({[&] { transfer(all[0], all[1]); },
              [&] {
                for (Account& account : all) new (&account) Account;
                transfer(all[1], all[0]);
              }});
}

/// The same for locks that come and go all the time, with init and destroy calls.
SCENARIO(initialized_at_old_addresses) {
  std::array<pthread_mutex_t, 2> all{};
  const auto use = [&](std::size_t first) {
    for (int i = 0; i < 1000; ++i) {
      for (pthread_mutex_t& mutex : all) pthread_mutex_init(&mutex, nullptr);
      pthread_mutex_lock(&all.at(first));
      lock_times(all.at(1 - first), 1);
      pthread_mutex_unlock(&all.at(first));
      for (pthread_mutex_t& mutex : all) pthread_mutex_destroy(&mutex);
    }
  };
  take_turns({[&] { use(0); }, [&] { use(1); }});
}

SCENARIO(recursive) {
  static std::recursive_mutex outer;
  const auto twice = [] {
    const std::lock_guard first(outer);
    nest(stock_lock, outer);
  };
  take_turns({twice, twice});
}

SCENARIO(hand_over_hand) {
  std::vector<Account> all(50);
  const auto walk = [&] {
    all[0].lock.lock();
    for (std::size_t i = 1; i < all.size(); ++i) {
      all[i].lock.lock();
      all[i - 1].lock.unlock();
    }
    all.back().lock.unlock();
  };
  take_turns({walk, walk});
}

/// After so many pairs in one order, two other locks are taken in both.
SCENARIO(among_many) {
  std::vector<Account> all(number_argument(0));
  const auto all_pairs = [&] {
    for (std::size_t i = 1; i < all.size(); ++i) transfer(all[i - 1], all[i]);
  };
  take_turns({all_pairs, all_pairs, restock, cancel_order});
}
