"""The rows of the tables of time. A target is the most that a row's time over native is meant to be."""

from typing import NamedTuple


class Row(NamedTuple):
    title: str
    # Its name in small/, or a method of Workloads.
    workload: str
    target: float | None = None


CALLS = [
    Row("mutex", "one_mutex"),
    Row("197,412 mutexes, at random", "many_mutexes"),
    Row("three mutexes, nested", "nested_mutexes"),
    Row("timed mutex", "timed_mutex"),
    Row("C11 mutex", "c11_mutex"),
    Row("recursive mutex, taken twice", "recursive_mutex", 2),
    Row("adaptive mutex", "adaptive_mutex"),
    Row("process-shared mutex", "shared_mutex", 2),
    Row("robust mutex", "robust_mutex"),
    Row("inheriting mutex", "inheriting_mutex"),
    Row("rwlock, reader", "rwlock_read"),
    Row("rwlock, writer", "rwlock_write", 1.4),
    Row("spinlock", "spinlock", 2),
    Row("10,000 spinlocks, at random", "many_spinlocks"),
    Row("annotated lock", "annotated"),
    Row("OpenMP critical section", "critical_section"),
    Row("flockfile", "stream"),
    Row("try that fails", "failed_try", 2),
    Row("wait that times out at once", "timed_out_wait"),
    Row("condition wait, the same", "timed_out_sleep"),
    Row("signal to nobody", "unheard_signal", 2),
    Row("broadcast to nobody", "unheard_broadcast", 2),
    Row("sem_post, sem_wait", "semaphore", 2),
    Row("sem_wait, sem_post", "semaphore_lock", 2),
    Row("sem_trywait, sem_post", "semaphore_try", 2),
    Row("sem_trywait that fails, twice", "semaphore_empty", 2),
    Row("barrier for one", "lone_barrier"),
    Row("futex wake of nobody", "futex_wake"),
    Row("futex wait that does not sleep", "futex_no_sleep"),
    Row("new mutex, init to destroy", "churn"),
    Row("new std::mutex, locked once", "new_std_mutex", 2),
    Row("new rwlock", "new_rwlock"),
    Row("new condition variable", "new_condition", 2),
    Row("new pthread_once", "new_once"),
    Row("pthread_once that is done", "finished_once"),
    Row("dl_iterate_phdr", "list_libraries"),
    Row("dlopen, dlclose", "open_library"),
    Row("syscall()", "system_call"),
    Row("prctl", "process_control"),
    Row("sched_yield", "yield"),
    Row("usleep(1)", "brief_sleep"),
    Row("flock, and its release", "file_lock"),
    Row("fcntl for no lock", "file_control"),
    Row("new thread", "new_thread"),
    Row("fork", "new_process"),
]

CONTENDED = [
    Row("mutex, 20 in, 100 out, in step", "in_step/20/100", 1.3),
    Row("mutex, 20 in, 100 out", "mutex/20/100", 1.3),
    Row("mutex, 50 in, 200 out", "mutex/50/200", 1.15),
    Row("mutex, 200 in, 1,000 out", "mutex/200/1000", 1.15),
    Row("mutex, 200 in, 10,000 out", "mutex/200/10000", 1.15),
    Row("mutex, from 256 stacks", "stacks/50/200", 1.15),
    Row("mutex, 8 threads", "crowd/50/200"),
    Row("bounded queue, 4 threads", "queue/1/100", 1.25),
    Row("recursive mutex", "recursive/50/200"),
    Row("a reader and a writer", "rwlock/50/200"),
    Row("spinlock", "spinlock/50/200"),
    Row("semaphore", "semaphore/50/200"),
    Row("mutex on a futex", "futex/50/200"),
    Row("barrier", "barrier/0/200"),
]

# Those with a target make the geometric mean.
PROGRAMS = [
    Row("memcached, sets of one key", "memcached_one_key", 1.05),
    Row("memcached, sets of 10,000 keys", "memcached_many_keys", 1.05),
    Row("OpenSSL digests", "digests", 1.04),
    Row("RocksDB, one cache shard", "rocksdb_shard", 1.04),
    Row("Erlang", "erlang", 1.04),
    Row("MariaDB", "mariadb"),
    Row("Apache", "apache"),
]
MEAN_TARGET = 1.04
