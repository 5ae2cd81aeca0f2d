#pragma once

#include <array>
#include <cstdint>

#include "preload/common/shared.hpp"
#include "preload/common/ticks.hpp"

namespace mutrace::layout {

/// Whether the process is recording, and the clock of all its figures, which stands still while it
/// is not. So a wait or hold that crosses a pause loses just that part, with no more ado.
///
/// The program's threads read it. The reporter, `mutrace pause` and `mutrace resume` change it, and
/// so does the program if it has a schedule but no reporter. A thread needs only one word.
class Window {
 public:
  /// From `at` on our clock, the real one was ahead by `lag`.
  struct Resumption {
    Ticks at;
    Ticks lag;
  };
  static constexpr std::uint32_t kRemembered = 64;

  /// On CLOCK_MONOTONIC. Zero is never.
  struct Schedule {
    Shared<std::int64_t> resume_ns;
    Shared<std::int64_t> pause_ns;
    /// A length: the pause is to be planned when someone resumes.
    Shared<std::int64_t> duration_ns;
  };

  [[nodiscard]] bool is_paused() const { return (state_.load() & kPaused) != 0; }
  [[nodiscard]] bool has_ever_paused() const { return (state_.load() & ~kDozing) != 0; }

  /// The program has been idle, and the reporter has stopped the beat. The next lock call must wake
  /// it. That is noted here because each call reads this word anyway.
  [[nodiscard]] bool is_dozing() const { return (state_.load() & kDozing) != 0; }
  [[nodiscard]] bool is_paused_or_dozing() const {
    return (state_.own() & (kPaused | kDozing)) != 0;
  }
  void set_dozing(bool dozes) {
    for (std::uint64_t state = state_.load();
         !state_.replace(state, dozes ? state | kDozing : state & ~kDozing);) {
    }
  }

  /// Our clock, for a reading of the real one that is not from before the latest change.
  [[nodiscard]] Ticks time_at(Ticks real) const {
    const std::uint64_t state = state_.load();
    return (state & kPaused) != 0 ? value_in(state) : real - value_in(state);
  }

  /// These return whether they changed anything.
  bool pause(Ticks real) {
    for (std::uint64_t state = state_.load(); (state & kPaused) == 0;) {
      paused_at_.store(real);
      if (state_.replace(state, with_value(state, real - value_in(state)) | kPaused)) return true;
    }
    return false;
  }
  bool resume(Ticks real) {
    for (std::uint64_t state = state_.load(); (state & kPaused) != 0;) {
      const Ticks lag = elapsed(value_in(state), real);
      resumptions_[count_.load() % kRemembered] = {value_in(state), lag};
      if (!state_.replace(state, with_value(state, lag))) continue;
      count_.fetch_add(1);
      return true;
    }
    return false;
  }

  /// Makes the changes that are due at `now_ns`. `real_time_of` gives the real clock for one of
  /// the schedule's times.
  template <typename RealTime>
  void follow_schedule(std::int64_t now_ns, RealTime real_time_of) {
    const auto take_if_due = [&](Shared<std::int64_t>& planned) {
      const std::int64_t due = planned.load();
      return due != 0 && due <= now_ns && planned.replace_if(due, 0) ? due : 0;
    };
    if (const std::int64_t due = take_if_due(schedule_.resume_ns)) resume(real_time_of(due));
    if (const std::int64_t due = take_if_due(schedule_.pause_ns)) pause(real_time_of(due));
  }

  /// For `mutrace resume`.
  void start_duration(std::int64_t now_ns) {
    if (const std::int64_t duration = schedule_.duration_ns.load()) {
      schedule_.pause_ns.store(now_ns + duration);
      schedule_.duration_ns.release(0);
    }
  }

  [[nodiscard]] bool has_changes_to_come() const {
    return schedule_.duration_ns.acquire() != 0 || next_change_ns() != 0;
  }

  /// The time of the next change, or zero.
  [[nodiscard]] std::int64_t next_change_ns() const {
    return schedule_.resume_ns.load() != 0 ? schedule_.resume_ns.load() : schedule_.pause_ns.load();
  }

  /// How long the present pause has lasted.
  [[nodiscard]] Ticks pause_length(Ticks real) const {
    return is_paused() ? elapsed(paused_at_.load(), real) : Ticks{};
  }

  /// The real clock at the last instant when ours showed `time`. Zero if that is forgotten.
  [[nodiscard]] Ticks real_time_of(Ticks time) const {
    const std::uint32_t count = count_.load();
    for (std::uint32_t age = 1; age <= count && age <= kRemembered; ++age) {
      const Resumption& resumption = resumptions_[(count - age) % kRemembered];
      if (resumption.at <= time) return time + resumption.lag;
    }
    return count <= kRemembered ? time : Ticks{};
  }

  Schedule& schedule() { return schedule_; }

 private:
  static constexpr std::uint64_t kPaused = 1;
  static constexpr std::uint64_t kDozing = 2;

  static Ticks value_in(std::uint64_t state) { return Ticks::wrap(state >> 2); }
  static std::uint64_t with_value(std::uint64_t state, Ticks value) {
    return value.bits() << 2 | (state & kDozing);
  }

  /// Above the two flags is the time where our clock stands, or else its lag.
  Shared<std::uint64_t> state_;
  Schedule schedule_;
  Shared<Ticks> paused_at_;
  Shared<std::uint32_t> count_;
  std::array<Resumption, kRemembered> resumptions_;
};

}  // namespace mutrace::layout
