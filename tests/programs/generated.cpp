// A small runtime, whose generated functions each call a native one.

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "tests/programs/scenario.hpp"

namespace {

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;

using Native = void (*)();
using Generated = void (*)(Native callee, std::uintptr_t frame_pointer);
using Instructions = std::array<std::uint32_t, 5>;

#if defined(__x86_64__)
// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
constexpr Instructions kKeepsFramePointer{0xe589'4855, 0xc35d'd7ff};
// push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret
constexpr Instructions kTakesFramePointer{0xf589'4855, 0xc35d'd7ff};
// sub $8, %rsp; call *%rdi; add $8, %rsp; ret
constexpr Instructions kLikePythons{0x08ec'8348, 0x8348'd7ff, 0x00c3'08c4};
#else
// stp x29, x30, [sp, #-16]!; mov x29, sp (or x1); blr x0; ldp x29, x30, [sp], #16; ret
constexpr Instructions kKeepsFramePointer{0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd,
                                          0xd65f03c0};
constexpr Instructions kTakesFramePointer{0xa9bf7bfd, 0xaa0103fd, 0xd63f0000, 0xa8c17bfd,
                                          0xd65f03c0};
constexpr Instructions kLikePythons = kKeepsFramePointer;
#endif

char* new_page(int protection) {
  return static_cast<char*>(mmap(nullptr, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

/// Its line of a perf map goes into the file `map`.
Generated generate(const char* name, const Instructions& code, const std::string& map = "lines") {
  char* const page = new_page(PROT_READ | PROT_WRITE);
  std::memcpy(page, code.data(), sizeof code);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(page, page + sizeof code);
  std::ofstream(map, std::ios::app)
      << std::hex << reinterpret_cast<std::uintptr_t>(page) << " 20 " << name << "\n";
  return reinterpret_cast<Generated>(page);
}

Generated restock;
Generated check_out;
Generated serve;

FRAME void take_turn() { lock_times(the_mutex, 1); }
FRAME void dispatch() {
  check_out(take_turn, 0);
  no_tail_call();
}
FRAME void customer() {
  serve(dispatch, 0);
  no_tail_call();
}

FRAME void keep_customer_out() {
  pthread_mutex_lock(&the_mutex);
  std::thread waiter = blocked_on(the_mutex, customer);
  pause_for(50ms);
  step();
  pthread_mutex_unlock(&the_mutex);
  waiter.join();
}

/// A mutex's origin is a whole stack.
FRAME void make_a_mutex() {
  pthread_mutex_t mutex;
  errno = EDOM;
  pthread_mutex_init(&mutex, nullptr);
  if (errno != EDOM) std::abort();
  pthread_mutex_destroy(&mutex);
}

}  // namespace

SCENARIO(shop) {
  restock = generate("Shop.restock", kKeepsFramePointer);
  check_out = generate("Shop.checkOut", kLikePythons);
  serve = generate("Shop.serve", kKeepsFramePointer);
  restock(keep_customer_out, 0);
  no_tail_call();
}

/// It goes on until a frame has been seen that is outside of the thread's stack, as Erlang's are.
SCENARIO(wild_frame_pointers) {
  const std::string map = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  unlink(map.c_str());
  const Generated wild = generate("wild", kTakesFramePointer, map);
  const auto number = [](auto pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const std::uintptr_t outer = number(generate("on_the_heap", kKeepsFramePointer, map)) + 8;
  std::vector<std::uintptr_t> on_the_heap{0, outer, 0, 0};
  on_the_heap[0] = number(&on_the_heap[2]);
  std::array<std::uintptr_t, 2> circle{number(&circle), outer};
  static std::array<std::uintptr_t, 2> far_circle{number(&far_circle), number(wild) + 8};
  const int empty = open("empty", O_CREAT | O_RDWR, 0600);
  void* const past_its_file = mmap(nullptr, 4096, PROT_READ, MAP_SHARED, empty, 0);

  char* const flickering = new_page(PROT_READ);
  std::atomic<bool> is_done = false;
  std::thread flicker([&] {
    for (bool is_on = false; !is_done; is_on = !is_on)
      mprotect(flickering, 4096, is_on ? PROT_READ : PROT_NONE);
  });
  for (int rounds_left = 2000; rounds_left > 0; rounds_left -= is_kept_in() ? 0 : 1) {
    for (const std::uintptr_t value :
         {0UL, 8UL, 4096UL, number(&circle) + 1, number(&circle), number(&far_circle),
          number(past_its_file), number(flickering), 1UL << 62, ~7UL})
      wild(make_a_mutex, value);
    if (is_kept_in()) wild([] { contend(the_mutex); }, number(on_the_heap.data()));
  }
  is_done = true;
  flicker.join();
  tell("survived", 1);
}
