// `sandboxed kill|ERRNO NUMBER...` locks under a seccomp filter that the library knows nothing of,
// as if it had come from a service manager. The listed system calls kill it, or fail if
// libmutrace.so makes them.

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

void confine(int argc, char** argv, char** /*environment*/) {
  dl_find_object library{};
  _dl_find_object(dlsym(RTLD_DEFAULT, "pthread_mutex_lock"), &library);
  const auto start = reinterpret_cast<std::uintptr_t>(library.dlfo_map_start);
  const auto size =
      static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(library.dlfo_map_end) - start);
  const auto error = static_cast<unsigned>(std::atoi(argv[1]));

  std::array<sock_filter, 128> filter{};
  unsigned short length = 0;
  if (error != 0) {
    // The low half of the address is enough, as nothing else here lies a multiple of 4 GiB away.
    filter[length++] =
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, instruction_pointer));
    filter[length++] = BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, static_cast<unsigned>(start));
    filter[length++] = BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, size, 0, 1);
    filter[length++] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }
  filter[length++] = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr));
  for (int i = 2; i < argc; ++i) {
    filter[length++] =
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(std::atoi(argv[i])), 0, 1);
    filter[length++] = BPF_STMT(BPF_RET | BPF_K,
                                error != 0 ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_KILL_PROCESS);
  }
  filter[length++] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{length, filter.data()};
  auto* const glibcs_prctl = reinterpret_cast<decltype(&prctl)>(
      dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "prctl"));
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      glibcs_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    std::abort();
  }
}

[[gnu::used, gnu::section(".preinit_array")]] void (*const kFirst)(int, char**, char**) = confine;

/// Spinlocks, because each needs memory of the recorder's, and so makes the arena grow.
std::array<pthread_spinlock_t, 10'000> spinlocks;
pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
long count = 0;

void* work(void* /*unused*/) {
  errno = EDOM;
  for (pthread_spinlock_t& spinlock : spinlocks) {
    pthread_mutex_lock(&the_mutex);
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    count += errno == EDOM ? 1 : 0;
    pthread_mutex_unlock(&the_mutex);
  }
  return nullptr;
}

}  // namespace

int main() {
  std::array<pthread_t, 2> threads{};
  for (pthread_t& thread : threads) pthread_create(&thread, nullptr, work, nullptr);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  std::printf("count %ld\n", count);
  return 3;
}
