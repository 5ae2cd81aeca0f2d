#include "report/output/progress.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <system_error>

#include "preload/common/text.hpp"
#include "report/base/printable.hpp"
#include "report/base/variable.hpp"

namespace mutrace {

using namespace std::chrono_literals;

bool is_smart_terminal(int descriptor) {
  return isatty(descriptor) != 0 && variable("TERM") != "dumb";
}

bool wants_colour(int descriptor) {
  return is_smart_terminal(descriptor) && variable("NO_COLOR").empty();
}

Progress::Progress(int descriptor, std::string activity)
    : descriptor_(descriptor), activity_(std::move(activity)) {
  try {
    if (is_smart_terminal(descriptor))
      thread_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
  } catch (const std::system_error&) {
    return;  // The work matters more.
  }
}

void Progress::set(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
}

void Progress::set_module(const std::string& path) {
  if (thread_.joinable()) set(fmt::format("reading the symbols of {}", file_name(path)));
}

void Progress::show(const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  const auto put = [&](const std::string& line) {
    // A terminal that has been stopped must not hold up the work.
    pollfd terminal{descriptor_, POLLOUT, 0};
    return poll(&terminal, 1, 0) > 0 && write(descriptor_, line.data(), line.size()) > 0;
  };
  bool has_shown = false;
  std::unique_lock lock(mutex_);
  while (!std::condition_variable_any().wait_for(lock, stop, has_shown ? 250ms : 1000ms,
                                                 [&] { return stop.stop_requested(); })) {
    const std::string line = fmt::format(
        "mutrace: {} s, {}", (std::chrono::steady_clock::now() - start) / 1s, printable(activity_));
    // A line that wraps could not be erased.
    winsize size{};
    ioctl(descriptor_, TIOCGWINSZ, &size);
    has_shown = put(fmt::format("\r{:.{}}\x1b[K", line, size.ws_col > 1 ? size.ws_col - 1 : 79));
  }
  if (has_shown) put("\r\x1b[K");
}

}  // namespace mutrace
