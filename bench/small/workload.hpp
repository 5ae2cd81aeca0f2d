#pragma once

// The small workloads. run.py runs each with and without a preload, and compares.

#include <benchmark/benchmark.h>

#include <cstdint>

using State = benchmark::State;

/// WORKLOAD_ITERATIONS overrides `iterations`, for counting instructions.
benchmark::internal::Benchmark* add(const char* name, void (*workload)(State&),
                                    std::int64_t iterations);

void add_uncontended();
void add_contended();

template <typename Body>
[[gnu::always_inline]] inline void repeat(State& state, Body body) {
  for ([[maybe_unused]] auto iteration : state) body();
}
