#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace mutrace {

/// The one thread that looks at processes, however many there are.
class SamplerThread {
 public:
  using Length = std::chrono::nanoseconds;

  /// Work that comes round again for as long as this lives.
  class Job {
   public:
    /// It returns the rest until its next turn, and gets what Looks::step() does.
    using Step = std::function<Length(std::size_t processes, Length& paid_up_to)>;

    /// Throws std::system_error if there can be no thread.
    Job(SamplerThread& thread, Step step);
    /// Waits for the end of a turn that is under way.
    ~Job();
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;

    void set_dozing(bool dozes);

   private:
    friend SamplerThread;

    SamplerThread& thread_;
    Step step_;
    std::chrono::steady_clock::time_point due_;
    bool is_dozing_ = false;
  };

  /// No job has a turn while this is held. The jobs write to arenas as one.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(turn_); }

 private:
  void work(const std::stop_token& stop);

  std::mutex turn_;
  /// Held only for a moment.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Job*> jobs_;
  bool has_changed_ = false;
  std::jthread thread_;
};

}  // namespace mutrace
