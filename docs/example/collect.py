"""Now and then, a garbage collection falls into a critical section. See docs/tracing.md.

The mutex stands for one inside a C extension. The argument is the number of rounds.
"""

import ctypes
import gc
import sys
import threading
import time

libc = ctypes.CDLL(None)
mutex = ctypes.create_string_buffer(64)
cache = [[number] for number in range(1_000_000)]


def refresh_cache() -> None:
    libc.pthread_mutex_lock(mutex)
    time.sleep(0.002)
    gc.collect()
    libc.pthread_mutex_unlock(mutex)


def serve() -> None:
    while True:
        libc.pthread_mutex_lock(mutex)
        libc.pthread_mutex_unlock(mutex)
        time.sleep(0.0005)


threading.Thread(target=serve, daemon=True).start()
print("serving", flush=True)
for _ in range(int(sys.argv[1])):
    time.sleep(0.3)
    refresh_cache()
