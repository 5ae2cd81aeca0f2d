#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "preload/common/layout.hpp"
#include "preload/common/settings/values.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {

class Kernel;
class Rounds;

/// Looks at a process's threads from outside, on a thread of its own, for the waits that no
/// interposed call shows, and for what holders do. What it finds, and how well it could look, goes
/// into the arena.
class Sampler {
 public:
  Sampler(std::span<std::byte> arena, const layout::Process& process,
          const settings::Values& settings, ModuleFiles& files);
  /// Takes a last look.
  ~Sampler();
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;

  /// No thread runs, and none is in a wait that only we can time.
  [[nodiscard]] bool is_idle() const { return is_idle_; }
  /// It takes no look while the caller sees to it that no thread runs.
  void set_dozing(bool dozes);

 private:
  void run(std::uint64_t rate);

  std::unique_ptr<Kernel> kernel_;
  std::unique_ptr<Rounds> rounds_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_stopped_ = false;
  bool is_dozing_ = false;
  std::atomic<bool> is_idle_ = false;
  std::thread thread_;
};

}  // namespace mutrace
