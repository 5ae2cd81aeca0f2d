#include <cstdlib>
#include <thread>

#include "bench/small/workload.hpp"

benchmark::internal::Benchmark* add(const char* name, void (*workload)(State&),
                                    std::int64_t iterations) {
  const char* const fixed = std::getenv("WORKLOAD_ITERATIONS");
  // For a count of instructions. The first thread's tables hold whatever its start has left there.
  const auto run = [=](State& state) {
    fixed != nullptr ? std::thread(workload, std::ref(state)).join() : workload(state);
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it
  return benchmark::RegisterBenchmark(name, run)
      ->Iterations(fixed != nullptr ? std::strtoll(fixed, nullptr, 10) : iterations)
      ->UseRealTime();
}

int main(int argc, char** argv) {
  // glibc skips its atomic instructions until a process has started a thread.
  std::thread([] {}).join();
  add_uncontended();
  add_contended();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
