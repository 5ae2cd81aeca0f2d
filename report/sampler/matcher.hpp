#pragma once

#include <atomic>
#include <deque>
#include <unordered_map>

#include "report/sampler/party.hpp"
#include "report/sampler/sampler_thread.hpp"

namespace mutrace {

/// Finds the other side of process-shared locks. Each instant of a wait is the doing of the hold
/// that ends next, in whichever process that is. Both sides are told, in their own arenas.
class Matcher {
 public:
  explicit Matcher(SamplerThread& thread) : thread_(thread) {}

  /// For one of our processes, once it has used shared memory. It does not block.
  void add(std::shared_ptr<MappedArena> arena);
  /// When that has ended, and before its report.
  void finish(const MappedArena& arena);
  /// While all of them are idle.
  void set_dozing(bool dozes) { is_dozing_ = dozes; }

 private:
  struct Open {
    std::vector<Crossing> waits;
    std::multimap<std::uint64_t, Crossing> holds;
  };

  /// Returns whether anything was logged.
  bool pass(bool is_last);
  void read_logs();
  bool find_others(bool at_once);
  const Open& open();
  [[nodiscard]] const Crossing* hold_behind(const Crossing& wait);
  void settle_ended(const std::vector<Crossing>& waits);
  /// Returns up to when the wait has been charged.
  Ticks charge(const Crossing& wait, Ticks from, double weight);
  void look_at_open_waits();
  void show_cycles(Party& party);
  void forget_the_past();

  SamplerThread& thread_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<MappedArena>> arrivals_;
  std::atomic<bool> is_dozing_ = false;

  // All else belongs to whoever has the sampler's turn.
  std::vector<std::shared_ptr<Party>> parties_;
  /// The semaphores that some process has posted without having taken them.
  std::set<std::uint64_t> no_locks_;
  /// By key, in the order of their ends.
  std::unordered_map<std::uint64_t, std::deque<Crossing>> releases_;
  std::vector<Crossing> ended_waits_;
  /// Of the waits that were seen open, by thread, group and start.
  std::map<std::tuple<pid_t, Party::GroupRef, Ticks>, Ticks> charged_until_;
  Ticks now_{};
  std::optional<Open> open_;
  Ticks open_waits_due_{};
  /// A wait has had no holder, or a release no waiter.
  bool misses_a_side_ = true;
  std::chrono::steady_clock::time_point search_due_;
  std::optional<SamplerThread::Job> job_;
};

}  // namespace mutrace
