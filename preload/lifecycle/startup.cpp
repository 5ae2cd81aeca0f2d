// The library's constructor: the part of the start-up that may allocate, or that the program's own
// code must find done.

#include <pthread.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "preload/base/glibc.hpp"
#include "preload/lifecycle/ending.hpp"
#include "preload/lifecycle/forks.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/lifecycle/short_report.hpp"
#include "preload/trace/lttng.hpp"

namespace mutrace {
namespace {

void report_so_far(int /*signal*/) {
  if (!has_something_to_report()) return;
  on_occasion(Occasion::request);
  layout::Handshake& handshake = arena.header().handshake;
  if (reporter_state() == ReporterState::running && !reporter_has_died()) {
    handshake.interim_requests.fetch_add(1);
    wake_reporter();
  } else {
    print_short_report({"no reporter is running", 0});
  }
}

void listen_for_signal() {
  // In the order of the setting's choices.
  constexpr std::array kSignals{0, SIGUSR1, SIGUSR2, SIGHUP, SIGQUIT, SIGURG, SIGWINCH, SIGPWR};
  const int signal = kSignals[image.settings.number(settings::Id::signal)];
  if (signal == 0) return;
  struct sigaction action {};
  action.sa_handler = report_so_far;
  action.sa_flags = SA_RESTART;
  glibc_sigaction(signal, &action, nullptr);
}

void load_lttng() {
  const char* const failure = trace::load_lttng();
  if (failure == nullptr) return;
  static TextBuffer<1024> message;
  message << "mutrace: no events for LTTng: " << failure;
  say((message << ". The module is built where liblttng-ust-dev is installed.\n").view());
}

[[gnu::constructor]] void start_library() {
  const int saved_errno = errno;
  register_exit_handlers();
  if (prepare_image() && image.is_profiled) {
    pthread_atfork(prepare_for_fork, after_fork_in_parent, after_fork_in_child);
    listen_for_signal();
    if (image.uses_lttng) load_lttng();
    if (image.pid == image.tree_root) join_tree();
  }
  errno = saved_errno;
}

}  // namespace
}  // namespace mutrace
