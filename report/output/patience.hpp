#pragma once

#include <atomic>
#include <chrono>

namespace mutrace {

/// How long a writer has been kept waiting by a pipe, socket or terminal, and whether it should go
/// on. Any thread may ask is_stalled(); the rest is for the writer.
class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  /// The writer is at work while this lives.
  class Spell {
   public:
    explicit Spell(Patience& patience) : patience_(patience) {
      patience_.has_reader_ = false;
      patience_.note_progress(false);
    }
    ~Spell() { patience_.progress_ = Clock::time_point::max(); }
    Spell(const Spell&) = delete;
    Spell& operator=(const Spell&) = delete;

   private:
    Patience& patience_;
  };

  /// `is_read` once there is proof that somebody reads, if only as slowly as a pager.
  void note_progress(bool is_read) {
    progress_ = Clock::now();
    has_reader_ = has_reader_ || is_read;
  }

  /// Whoever waits for the writer should stop now: the reader may be waiting for them.
  [[nodiscard]] bool is_stalled() const { return has_waited(std::chrono::milliseconds(250)); }

  [[nodiscard]] bool is_spent() const {
    return has_waited(has_reader_ ? std::chrono::minutes(10) : std::chrono::seconds(5));
  }

 private:
  [[nodiscard]] bool has_waited(Clock::duration length) const {
    return progress_.load() < Clock::now() - length;
  }

  std::atomic<Clock::time_point> progress_{Clock::time_point::max()};
  bool has_reader_ = false;
};

}  // namespace mutrace
