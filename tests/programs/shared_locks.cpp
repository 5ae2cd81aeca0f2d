// Processes that keep each other waiting for locks in shared memory. Each maps that by itself, and
// at another address.

#include <poll.h>
#include <semaphore.h>

#include "tests/programs/processes.hpp"

namespace {

constexpr int kRounds = 6;

struct Locks {
  pthread_mutex_t mutex;
  pthread_mutex_t other_mutex;
  pthread_rwlock_t rwlock;
  sem_t semaphore;
  pthread_cond_t condition;
  int posted;
  std::atomic<int> held;
  std::atomic<int> served;
  std::atomic<pid_t> victim;
};

Locks& map_locks(std::size_t place) {
  const int file = open("locks", O_RDWR | O_CREAT, S_IRWXU);
  ftruncate(file, sizeof(Locks));
  void* const memory = mmap(reinterpret_cast<void*>((place + 1) << 32), sizeof(Locks),
                            PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return *static_cast<Locks*>(memory);
}

void make_locks(int robustness = PTHREAD_MUTEX_STALLED) {
  unlink("locks");
  Locks& locks = map_locks(0);
  for (pthread_mutex_t* const mutex : {&locks.mutex, &locks.other_mutex})
    init_mutex(*mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, robustness, PTHREAD_PROCESS_SHARED);
  pthread_rwlockattr_t for_rwlock;
  pthread_rwlockattr_init(&for_rwlock);
  pthread_rwlockattr_setpshared(&for_rwlock, PTHREAD_PROCESS_SHARED);
  pthread_rwlock_init(&locks.rwlock, &for_rwlock);
  pthread_condattr_t for_condition;
  pthread_condattr_init(&for_condition);
  pthread_condattr_setpshared(&for_condition, PTHREAD_PROCESS_SHARED);
  pthread_cond_init(&locks.condition, &for_condition);
  sem_init(&locks.semaphore, 1, 1);
  munmap(&locks, sizeof locks);
}

/// Its other pauses are in select.
void await_sleep_of(pid_t pid) {
  for (std::string place; place.find("futex") == std::string::npos; poll(nullptr, 0, 1))
    std::ifstream("/proc/" + std::to_string(pid) + "/wchan") >> place;
}

/// It has the lock when it calls this.
void keep_victim_waiting(Locks& locks) {
  ++locks.held;
  await_value(locks.victim, 1);
  await_sleep_of(locks.victim);
  poll(nullptr, 0, 40);
}

FRAME void expunge(Locks& locks, const std::string& kind) {
  if (kind == "mutex") {
    pthread_mutex_lock(&locks.mutex);
    keep_victim_waiting(locks);
    pthread_mutex_unlock(&locks.mutex);
  } else if (kind == "writer" || kind == "reader") {
    kind == "writer" ? pthread_rwlock_wrlock(&locks.rwlock) : pthread_rwlock_rdlock(&locks.rwlock);
    keep_victim_waiting(locks);
    pthread_rwlock_unlock(&locks.rwlock);
  } else if (kind == "semaphore") {
    sem_wait(&locks.semaphore);
    keep_victim_waiting(locks);
    sem_post(&locks.semaphore);
  } else {
    keep_victim_waiting(locks);
    pthread_mutex_lock(&locks.mutex);
    ++locks.posted;
    pthread_mutex_unlock(&locks.mutex);
    pthread_cond_signal(&locks.condition);
  }
  no_tail_call();
}

FRAME void lookup(Locks& locks, const std::string& kind) {
  if (kind == "mutex") {
    lock_times(locks.mutex, 1);
  } else if (kind == "writer" || kind == "reader") {
    kind == "writer" ? pthread_rwlock_rdlock(&locks.rwlock) : pthread_rwlock_wrlock(&locks.rwlock);
    pthread_rwlock_unlock(&locks.rwlock);
  } else if (kind == "semaphore") {
    sem_wait(&locks.semaphore);
    sem_post(&locks.semaphore);
  } else {
    pthread_mutex_lock(&locks.mutex);
    while (locks.posted == locks.served) pthread_cond_wait(&locks.condition, &locks.mutex);
    pthread_mutex_unlock(&locks.mutex);
  }
  no_tail_call();
}

void be_culprit() {
  Locks& locks = map_locks(1);
  tell("culprit", getpid());
  for (int round = 1; round <= kRounds; ++round) {
    expunge(locks, arguments.at(0));
    await_value(locks.served, round);
  }
}

void be_victim() {
  Locks& locks = map_locks(2);
  tell("victim", locks.victim = getpid());
  std::int64_t waited = 0;
  for (int round = 1; round <= kRounds; ++round) {
    await_value(locks.held, round);
    const std::int64_t start = clock_ns();
    lookup(locks, arguments.at(0));
    waited += clock_ns() - start;
    ++locks.served;
  }
  tell("waited", waited);
}

FRAME void take_and_die(Locks& locks) {
  pthread_mutex_lock(&locks.mutex);
  keep_victim_waiting(locks);
  raise(SIGKILL);
  no_tail_call();
}

FRAME void take_both(Locks& locks, pthread_mutex_t& first, pthread_mutex_t& second) {
  pthread_mutex_lock(&first);
  ++locks.held;
  await_value(locks.held, 2);
  pthread_mutex_lock(&second);
  no_tail_call();
}

/// The test ends them once it has seen them stuck.
void kill_when_seen(const std::vector<pid_t>& children) {
  while (is_kept_in()) poll(nullptr, 0, 5);
  for (const pid_t child : children) kill(child, SIGKILL);
  await_children();
}

}  // namespace

/// The argument is `mutex`, `writer`, `reader`, `semaphore` or `condition`.
SCENARIO(forked) {
  make_locks();
  in_child(be_culprit);
  in_child(be_victim);
  await_children();
}

// The same for programs that are started apart.
SCENARIO(make) { make_locks(); }
SCENARIO(culprit) { be_culprit(); }
SCENARIO(victim) { be_victim(); }

/// With `robust`, the victim gets the lock. Otherwise it hangs.
SCENARIO(owner_dies) {
  const bool is_robust = arguments.at(0) == "robust";
  make_locks(is_robust ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
  tell("culprit", in_child([] { take_and_die(map_locks(1)); }));
  const pid_t victim = in_child([] {
    Locks& locks = map_locks(2);
    await_value(locks.held, 1);
    locks.victim = getpid();
    std::ofstream("victim") << getpid() << '\n';
    if (pthread_mutex_lock(&locks.mutex) == EOWNERDEAD) pthread_mutex_consistent(&locks.mutex);
    pthread_mutex_unlock(&locks.mutex);
  });
  tell("victim", victim);
  is_robust ? static_cast<void>(await_children()) : kill_when_seen({victim});
}

SCENARIO(deadlock) {
  make_locks();
  const pid_t first = in_child([] {
    Locks& locks = map_locks(1);
    take_both(locks, locks.mutex, locks.other_mutex);
  });
  const pid_t second = in_child([] {
    Locks& locks = map_locks(2);
    take_both(locks, locks.other_mutex, locks.mutex);
  });
  tell("culprit", first);
  tell("victim", second);
  std::ofstream("victim") << second << '\n';
  kill_when_seen({first, second});
}

SCENARIO(take_turns) {
  make_locks();
  for (std::size_t i = 1; i <= 3; ++i) {
    in_child([i] {
      for (Locks& locks = map_locks(i); is_kept_in(); poll(nullptr, 0, 1)) {
        pthread_mutex_lock(&locks.mutex);
        poll(nullptr, 0, 50);
        pthread_mutex_unlock(&locks.mutex);
      }
    });
  }
  std::ofstream("victim") << '\n';
  await_children();
}

/// As in nginx, where the lock is a word: whoever lets go of that posts, if anybody sleeps.
SCENARIO(wakes_only) {
  make_locks();
  sem_init(&map_locks(0).semaphore, 1, 0);
  auto& ids = in_shared_memory<std::array<std::atomic<pid_t>, 2>>();
  for (const int own : {0, 1}) {
    in_child([&] {
      Locks& locks = map_locks(own + 1);
      ids.at(own) = getpid();
      for (int round = 0; round < kRounds; ++round) {
        if (round % 2 == own) {
          sem_wait(&locks.semaphore);
          ++locks.served;
          continue;
        }
        await_value(ids.at(1 - own), 1);
        await_sleep_of(ids.at(1 - own));
        poll(nullptr, 0, 40);
        sem_post(&locks.semaphore);
        await_value(locks.served, round + 1);
      }
    });
  }
  await_children();
}
