#pragma once

#include <string>

#include "report/cli/options.hpp"
#include "report/live/watch.hpp"

namespace mutrace {

/// A running process, one interval at a time: what `mutrace top` shows, with or without a terminal.
class Intervals {
 public:
  /// The first interval starts here.
  Intervals(pid_t pid, const Options& options);

  /// Ends an interval and starts the next.
  void advance();

  /// Ranks the same interval again. `key` is one of the order setting's choices.
  void sort_by(std::string_view key, std::size_t rows);

  [[nodiscard]] Watch& process() { return watch_; }
  [[nodiscard]] Nanoseconds length() const { return length_; }
  [[nodiscard]] const Report& profile() const { return profile_; }
  [[nodiscard]] const settings::Values& settings() const { return settings_; }
  [[nodiscard]] bool has_ended() const {
    return count_ > 0 && profile_.ending.kind != Ending::Kind::running;
  }
  [[nodiscard]] bool has_begun() const { return count_ > 0; }

  /// Whether as many intervals as were asked for have passed.
  [[nodiscard]] bool is_complete() const { return count_ == wanted_; }

 private:
  void rebuild();

  Nanoseconds length_;
  int wanted_;
  int count_ = 0;
  Narrowing narrowing_;
  settings::Values settings_;
  std::string rows_;
  Watch watch_;
  std::vector<std::string> notes_;
  Report profile_;
};

/// The full-screen view. False, with nothing done, if ncurses does not know the terminal.
bool show_on_terminal(Intervals& intervals);

}  // namespace mutrace
