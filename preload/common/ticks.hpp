#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <ctime>

namespace mutrace {

/// An instant or a length on the recorder's clock. One tick is 2 to 8 ns on any machine, which is
/// close enough for the recorder's thresholds; the reporter measures the exact rate.
struct alignas(8) Ticks {
  std::int64_t count;

  static constexpr Ticks about_microseconds(std::int64_t n) { return {n * 300}; }

  explicit constexpr operator bool() const { return count != 0; }
  friend constexpr auto operator<=>(Ticks, Ticks) = default;
  // Wrapping, because the reporter does arithmetic on whatever a damaged arena holds.
  friend constexpr Ticks operator+(Ticks a, Ticks b) { return wrap(a.bits() + b.bits()); }
  friend constexpr Ticks operator-(Ticks a, Ticks b) { return wrap(a.bits() - b.bits()); }
  friend constexpr Ticks operator*(Ticks a, std::uint64_t n) { return wrap(a.bits() * n); }
  friend constexpr Ticks operator/(Ticks a, std::int64_t n) { return {a.count / n}; }

  [[nodiscard]] constexpr std::uint64_t bits() const { return static_cast<std::uint64_t>(count); }
  static constexpr Ticks wrap(std::uint64_t bits) { return {static_cast<std::int64_t>(bits)}; }
};

/// The time from `start` to `end`. Two CPUs' counters may disagree by a few cycles.
constexpr Ticks elapsed(Ticks start, Ticks end) { return end > start ? end - start : Ticks{}; }

/// As much of `amount` as `part` is of `whole`.
constexpr Ticks part_of(Ticks amount, Ticks part, Ticks whole) {
  if (part <= Ticks{} || amount <= Ticks{}) return {};
  if (part >= whole) return amount;
  const double share = static_cast<double>(part.count) / static_cast<double>(whole.count);
  return Ticks::wrap(static_cast<std::uint64_t>(share * static_cast<double>(amount.count)));
}

/// `set` is for tests, which say what time it is. `closed_counter` is the CPU's counter in a
/// process that has turned it off.
enum class ClockSource : std::uint8_t { monotonic, cpu_counter, set, closed_counter };

/// The recorder puts its own here, since a program may have a mock clock, or no counter.
struct ClockReaders {
  int (*get_time)(clockid_t, timespec*) = clock_gettime;
  Ticks (*closed_counter)() = nullptr;
};
inline constinit ClockReaders clock_readers;

/// The length of a tick, unless it comes from the CPU's counter.
inline constexpr std::int64_t kPlainTickNs = 4;

constexpr std::int64_t nanoseconds_in(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline std::int64_t read_nanoseconds(clockid_t clock) {
  timespec time{};
  clock_readers.get_time(clock, &time);
  return nanoseconds_in(time);
}

inline Ticks read_clock(ClockSource source) {
  if (source == ClockSource::cpu_counter) [[likely]] {
#if defined(__x86_64__)
    return Ticks::wrap(__builtin_ia32_rdtsc() >> 3);
#elif defined(__aarch64__)
    std::uint64_t counter;
    std::uint64_t hertz;
    asm volatile("mrs %0, cntvct_el0\n mrs %1, cntfrq_el0" : "=r"(counter), "=r"(hertz));
    const int shift = 29 - static_cast<int>(std::bit_width(hertz));
    return Ticks::wrap(shift >= 0 ? counter << shift : counter >> -shift);
#endif
  }
  if (source == ClockSource::closed_counter) return clock_readers.closed_counter();
  return {read_nanoseconds(CLOCK_MONOTONIC) / kPlainTickNs};
}

/// One instant on both clocks. Two of them give the length of a tick.
struct ClockReading {
  Ticks ticks;
  std::int64_t monotonic_ns;

  [[nodiscard]] double tick_ns_since(ClockReading start) const {
    return (static_cast<double>(monotonic_ns) - static_cast<double>(start.monotonic_ns) + 1) /
           static_cast<double>((ticks > start.ticks ? ticks - start.ticks : Ticks{1}).count);
  }

  /// The tightest of a few tries: a preemption between the two reads would skew the rate.
  static ClockReading take(ClockSource source) {
    ClockReading best{};
    Ticks best_spread{INT64_MAX};
    for (int i = 0; i < 3; ++i) {
      const Ticks before = read_clock(source);
      const std::int64_t nanoseconds = read_nanoseconds(CLOCK_MONOTONIC);
      const Ticks spread = read_clock(source) - before;
      if (spread < best_spread) {
        best_spread = spread;
        best = {before + spread / 2, nanoseconds};
      }
    }
    return best;
  }
};

/// An instant on the calendar too.
struct Sighting {
  ClockReading clock;
  std::int64_t realtime_ns;

  static Sighting take(ClockSource source) {
    return {ClockReading::take(source), read_nanoseconds(CLOCK_REALTIME)};
  }
};

/// The histogram bucket of a length: four to each doubling.
constexpr std::uint8_t bucket_of(Ticks length) {
  const std::uint64_t n = length.bits();
  if (n < 4) return static_cast<std::uint8_t>(n);
  const int shift = static_cast<int>(std::bit_width(n)) - 3;
  return static_cast<std::uint8_t>(4 * shift + static_cast<int>(n >> shift));
}

/// The shortest length in a bucket.
constexpr Ticks start_of_bucket(unsigned bucket) {
  return Ticks::wrap(bucket < 4 ? bucket : std::uint64_t{4 + bucket % 4} << (bucket / 4 - 1));
}

}  // namespace mutrace
