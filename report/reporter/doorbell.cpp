#include "report/reporter/doorbell.hpp"

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include <atomic>
#include <system_error>
#include <thread>

namespace mutrace {
namespace {

/// A timespec. The handler sets it to zero, so that no signal is lost just before a nap.
struct {
  std::atomic<time_t> seconds;
  std::atomic<long> nanoseconds;
} nap_length;
static_assert(sizeof nap_length == sizeof(timespec));

std::atomic<bool> has_rung = false;
std::atomic<bool> has_sentry = false;

}  // namespace

void hang_doorbell() {
  std::signal(layout::kDoorbell, [](int) {
    has_rung = true;
    nap_length.nanoseconds = 0;
  });
}

void nap(std::chrono::nanoseconds length, const Shared<layout::Handshake::Stage>* word) {
  static const Shared<layout::Handshake::Stage> kNobodys{};
  nap_length.nanoseconds = std::min<long>(length.count(), 999'999'999);
  if (!has_rung)
    syscall(SYS_futex, word != nullptr ? word : &kNobodys, FUTEX_WAIT,
            layout::Handshake::Stage::running, &nap_length);
  has_rung = false;
}

void ring_for(const Descriptor& socket) {
  const f_owner_ex main_thread{F_OWNER_TID, getpid()};
  fcntl(socket.get(), F_SETOWN_EX, &main_thread);
  fcntl(socket.get(), F_SETSIG, layout::kDoorbell);
  fcntl(socket.get(), F_SETFL, O_ASYNC | O_NONBLOCK);
}

void ring_at_end_of(const std::vector<int>& pidfds) {
  if (has_sentry.exchange(true)) return;
  // It needs nothing that ends before we do.
  std::vector<Descriptor> copies;
  copies.reserve(pidfds.size());
  for (const int pidfd : pidfds) copies.emplace_back(fcntl(pidfd, F_DUPFD_CLOEXEC, 0));
  try {
    std::thread([own = std::move(copies)] {
      std::vector<pollfd> processes;
      processes.reserve(own.size());
      for (const Descriptor& pidfd : own) processes.push_back({pidfd.get(), POLLIN, 0});
      poll(processes.data(), processes.size(), -1);
      has_sentry = false;
      syscall(SYS_tgkill, getpid(), getpid(), layout::kDoorbell);
    }).detach();
  } catch (const std::system_error&) {
    return;  // We then notice after the nap.
  }
}

}  // namespace mutrace
