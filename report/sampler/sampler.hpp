#pragma once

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

 private:
  void run(std::uint64_t rate);

  std::unique_ptr<Rounds> rounds_;
  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace mutrace
