#pragma once

#include "report/live/watched_process.hpp"
#include "report/sampler/sampler.hpp"

namespace mutrace {

/// Any process that we may read. The sampler fills an arena of our own, and nothing else does.
class AttachedProcess : public WatchedProcess {
 public:
  /// The watch begins here. Throws std::runtime_error, which says why it cannot.
  AttachedProcess(pid_t pid, const settings::Values& settings);
  ~AttachedProcess() override { settle(); }
  AttachedProcess(const AttachedProcess&) = delete;
  AttachedProcess& operator=(const AttachedProcess&) = delete;

  /// An exec ends it too.
  [[nodiscard]] bool has_ended() const override;

  /// Ends the watch, with a last look at every thread.
  void settle() final;

  [[nodiscard]] const layout::Process& process() const { return header().process; }

 private:
  Descriptor memory_;
  std::optional<Sampler> sampler_;
};

}  // namespace mutrace
