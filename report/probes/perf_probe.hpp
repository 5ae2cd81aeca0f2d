#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "report/symbols/unwinder.hpp"

namespace mutrace {

/// Has the kernel copy the registers and stack of a running thread, by a perf event that fires
/// once. The thread notices nothing. Most systems refuse this to ordinary users, and the others do
/// not let it fire while the thread is in the kernel.
class PerfProbe {
 public:
  explicit PerfProbe(bool may_try);
  ~PerfProbe();
  PerfProbe(const PerfProbe&) = delete;
  PerfProbe& operator=(const PerfProbe&) = delete;

  struct Catch {
    FrameRegisters registers;
    /// From the stack pointer up. Valid until the next call.
    std::span<const std::uint64_t> stack;
  };
  /// Of a moment within the next 200 us, if the thread runs then.
  std::optional<Catch> catch_running(pid_t tid);

  [[nodiscard]] bool is_refused() const { return right_ == Right::none; }

 private:
  class Event;
  Event* event_for(pid_t tid);

  enum class Right { untried, with_kernel, user_only, none };
  Right right_;
  std::map<pid_t, std::unique_ptr<Event>> events_;
  std::vector<std::uint64_t> record_;
};

}  // namespace mutrace
