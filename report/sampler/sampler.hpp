#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "preload/common/layout.hpp"
#include "preload/common/settings/values.hpp"
#include "report/sampler/sampler_thread.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

class Kernel;
class Looks;
class Rounds;

/// Looks at a process's threads from outside, for the waits that no interposed call shows, and for
/// what holders do. What it finds, and how well it could look, goes into the arena.
class Sampler {
 public:
  Sampler(SamplerThread& thread, std::span<std::byte> arena, const layout::Process& process,
          const settings::Values& settings, ModuleFiles& files);
  /// Takes a last look.
  ~Sampler();
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;

  /// See Looks::may_doze().
  [[nodiscard]] bool is_idle() const { return is_idle_; }
  /// It takes no look while the caller sees to it that no thread runs.
  void set_dozing(bool dozes) {
    if (job_) job_->set_dozing(dozes);
  }

 private:
  SamplerThread& thread_;
  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Rounds> rounds_;
  std::unique_ptr<Looks> looks_;
  std::atomic<bool> is_idle_ = false;
  std::optional<SamplerThread::Job> job_;
};

}  // namespace mutrace
