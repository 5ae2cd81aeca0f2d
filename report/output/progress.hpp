#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace mutrace {

/// Once work has taken a second, keeps a line on a terminal that says what it is, and erases that
/// at the end. It has its own thread, as one call into libdw can take all that time.
class Progress {
 public:
  /// Does nothing unless `descriptor` is a terminal that can erase a line.
  Progress(int descriptor, std::string activity);

  void set(std::string activity);
  void set_module(const std::string& path);

 private:
  void show(const std::stop_token& stop);

  int descriptor_;
  std::mutex mutex_;
  std::string activity_;
  std::jthread thread_;
};

/// Whether `descriptor` is a terminal that understands escapes, and whether it may have colour too.
bool is_smart_terminal(int descriptor);
bool wants_colour(int descriptor);

}  // namespace mutrace
