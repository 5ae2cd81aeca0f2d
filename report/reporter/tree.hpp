#pragma once

#include <memory>
#include <optional>
#include <string>

#include "report/reporter/delivery.hpp"
#include "report/rows/merge_processes.hpp"

namespace mutrace {

/// The one report of --tree. Each process is added up as it ends, and the sum is delivered when the
/// first has ended and no other is left. All outputs are those of the process that came first.
class Tree {
 public:
  Tree(const settings::Values& settings, const layout::Process& first, std::string its_directory,
       std::shared_ptr<Stream> its_stream, FileLanes& files, const Lane& making);

  const pid_t root;
  const std::string directory;
  const std::shared_ptr<Stream> stream;
  Delivery delivery;

  // For the lane that makes profiles.

  /// Of a process that has ended. One that has not `locked` only tells how the root ended.
  void add(Report part, bool has_locked);
  void add_to_draft(Report part);

  // For the main thread. None of it blocks.

  /// A report on the figures so far.
  enum class Draft : std::uint8_t { none, to_files, to_all };
  void ask_for(Draft draft) { wanted_ = std::max(wanted_, draft); }
  /// If one is wanted, `ask_running` must have each running process added to it.
  void make_draft(const std::function<void()>& ask_running);

  void note_end(pid_t pid, const layout::Handshake& handshake);
  /// So many processes are `running`. Returns whether others may yet join.
  bool update(std::size_t running);
  /// When all have been posted to the lane.
  void deliver();

  /// The root waits for the report, unless other processes outlive it.
  [[nodiscard]] bool lets_root_go() const;
  [[nodiscard]] bool is_done();

 private:
  struct Sum {
    Merger merger;
    /// The earliest process that has locked gives its name.
    std::optional<Run> head;

    void add(Report part);
  };
  Report report_on(Sum sum, Ending ending) const;

  const settings::Values& settings_;
  Sum ended_;
  Sum draft_;
  Run root_run_;

  Draft wanted_ = Draft::none;
  std::optional<Lane::Clock::time_point> root_ended_;
  Lane::Clock::time_point children_due_;
  bool keeps_stream_ = false;
  bool is_outlived_ = false;
  bool is_delivered_ = false;
  Lane lane_;
};

}  // namespace mutrace
