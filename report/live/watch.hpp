#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "report/live/watched_process.hpp"
#include "report/rows/merge_processes.hpp"
#include "report/sampler/sampler_thread.hpp"

namespace mutrace {

/// What `attach`, `top` and `report --pid` look at: one process, or with --tree its descendants
/// too.
class Watch {
 public:
  enum class Means { recordings, samples, either };

  /// Throws std::runtime_error, which says why the process cannot be watched.
  Watch(pid_t pid, Means means, const settings::Values& settings);

  [[nodiscard]] pid_t pid() const { return root_; }
  /// Takes in new descendants, and the figures of those that have ended.
  bool has_ended();
  /// Returns early if all have ended, or once `is_enough` holds.
  void wait(Nanoseconds length, const std::function<bool()>& is_enough = {});

  /// From now on, a reading has the figures since the one before. Returns whether they have a
  /// timeline.
  bool begin_intervals();
  /// With `is_last` it stops sampling.
  void read(bool is_last);
  /// Of the latest reading.
  Report profile(const settings::Values& settings, std::optional<Defaults> only_for,
                 Progress* progress = nullptr);

  /// What it leaves out, a sentence each.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Member {
    std::unique_ptr<WatchedProcess> process;
    Reading latest = {};
  };

  void add(std::unique_ptr<WatchedProcess> process);
  void add_descendants();
  Snapshot snapshot_of(Member& member) const;
  void add_to_sum(Member& member);

  pid_t root_;
  Means means_;
  settings::Values settings_;
  bool is_tree_;
  bool has_intervals_ = false;
  std::shared_ptr<SamplerThread> sampler_ = std::make_shared<SamplerThread>();
  std::shared_ptr<OpenModules> modules_ = std::make_shared<OpenModules>();
  std::map<pid_t, Member> members_;
  /// With the reason.
  std::map<pid_t, std::string> refused_;
  std::chrono::steady_clock::time_point search_due_;
  std::chrono::steady_clock::time_point read_at_;

  /// The latest reading: of one process, or of a tree.
  Snapshot snapshot_;
  Parts parts_;
  /// For the next.
  std::optional<Merger> sum_;
  Run head_;
};

}  // namespace mutrace
