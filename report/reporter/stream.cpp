#include "report/reporter/stream.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "report/capture/process_files.hpp"
#include "report/output/write.hpp"

namespace mutrace {
namespace {

/// The reporters of a run share one stream, and take turns at it. A POSIX lock is the kind that
/// belongs to a process and not to the open file. False if another process has it.
bool set_turn(int stream, short type) {
  struct flock last_byte {
    .l_type = type, .l_whence = SEEK_SET, .l_start = INT64_MAX - 1, .l_len = 1
  };
  return fcntl(stream, F_SETLK, &last_byte) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool write_in_turn(int stream, std::string_view text, Patience& patience) {
  const Patience::Spell spell(patience);
  // The lock may be the program's own, so in the end we try without.
  while (!set_turn(stream, F_WRLCK) && !patience.is_spent())
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  bool is_written = true;
  try {
    write_all(stream, text, &patience);
  } catch (const std::system_error&) {
    is_written = false;
  }
  set_turn(stream, F_UNLCK);
  return is_written;
}

bool is_pipe_or_socket(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/// A program that has changed its user hides its descriptors from us. So we let go of the pipe for
/// an instant, see whether that was its end, and if not take it up again.
Descriptor unless_last_writer(Descriptor pipe) {
  const auto reopen = [](const Descriptor& file, int mode) {
    return Descriptor(
        open(fmt::format("/proc/self/fd/{}", file.get()).c_str(), mode | O_NONBLOCK | O_CLOEXEC));
  };
  const Descriptor reader = reopen(pipe, O_RDONLY);
  if (!reader || !reopen(reader, O_WRONLY)) return pipe;
  pipe = {};
  pollfd state{reader.get(), 0, 0};
  return poll(&state, 1, 0) == 1 ? Descriptor() : reopen(reader, O_WRONLY);
}

}  // namespace

Stream::Stream(Descriptor copy, pid_t pid, int number)
    : copy_(std::move(copy)),
      users_{{pid, number}},
      identity_(copy_.identity()),
      terminal_(isatty(copy_.get()) != 0 ? copy_.get() : -1),
      has_reader_(is_pipe_or_socket(copy_.get())) {}

void Stream::add_user(Descriptor copy, pid_t pid, int number) {
  if (!copy || copy.identity() != identity_) return;
  // To close any copy would end our turn at the stream, so that too is for the lane.
  lane_.post([this, pid, number, given = copy.release()] {
    if (Descriptor own(given); !copy_) copy_ = std::move(own);
    users_.emplace(pid, number);
  });
}

void Stream::remove_user(pid_t pid) {
  lane_.post([this, pid] {
    if (const auto user = users_.find(pid); user != users_.end()) users_.erase(user);
    close_if_unused();
  });
}

void Stream::set_kept(bool is_kept) {
  lane_.post([this, is_kept] {
    is_kept_ = is_kept;
    close_if_unused();
  });
}

void Stream::close_if_unused() {
  if (has_reader_ && users_.empty() && !is_kept_) copy_ = {};
}

void Stream::say(std::string text, std::function<void()> on_failure) {
  lane_.post([this, text = std::move(text), on_failure = std::move(on_failure)] {
    if (!write_in_turn(copy_.get(), text, patience_) && on_failure) on_failure();
  });
}

void Stream::follow_users() {
  const auto now = Lane::Clock::now();
  if (!has_reader_ || now < follow_due_ || !lane_.is_idle()) return;
  follow_due_ = now + std::chrono::milliseconds(100);
  lane_.post([this] { let_go_if_users_have(); });
}

void Stream::let_go_if_users_have() {
  // A program that closes stderr on its way out is given time to finish.
  constexpr std::chrono::milliseconds kGrace{700};
  if (!copy_) return;
  const auto now = Lane::Clock::now();
  std::optional<bool> has_it = false;
  for (auto user = users_.begin(); user != users_.end() && has_it != true; ++user) {
    if (const auto own = still_has_descriptor(user->first, user->second, copy_.get()); own != false)
      has_it = own;
  }
  if (has_it == true) {
    moved_on_.reset();
  } else if (!moved_on_) {
    moved_on_ = now;
  } else if (now - *moved_on_ > kGrace) {
    copy_ = has_it.has_value() ? Descriptor() : unless_last_writer(std::move(copy_));
    moved_on_.reset();
  }
}

}  // namespace mutrace
