#include "report/reporter/entrance.hpp"

#include <fmt/format.h>
#include <linux/futex.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "report/reporter/doorbell.hpp"

namespace mutrace {

std::optional<Guest> Guest::of(Descriptor arena_file, Descriptor stream, Descriptor pidfd,
                               bool is_kept) {
  // The descriptor that we were given shares the program's flock. One that we open does not. But on
  // overlayfs a mapping keeps no lock alive, so that of a kept recording has to be ours.
  Descriptor own(is_kept ? -1
                         : open(fmt::format("/proc/self/fd/{}", arena_file.get()).c_str(),
                                O_RDWR | O_CLOEXEC));
  const bool has_own_open = static_cast<bool>(own);
  if (has_own_open) arena_file = std::move(own);
  // If it were cut short, we would die, and others would lose their reports.
  fcntl(arena_file.get(), F_ADD_SEALS, F_SEAL_SHRINK);
  const auto arena = MappedArena::of(arena_file, MappedArena::Access::write);
  if (!arena) return std::nullopt;
  // Another build's handshake may lie elsewhere. The library prints what it can.
  if (layout::Tag& tag = arena->header().tag; tag.is_of_another_build()) {
    if (tag.magic == layout::Tag::kMagic) tag.was_refused = 1;
    return std::nullopt;
  }
  return Guest{std::move(arena_file),   has_own_open,      arena,
               arena->header().process, std::move(stream), std::move(pidfd)};
}

Entrance::Entrance(Descriptor door, bool is_kept, Test may_serve)
    : door_(std::move(door)), is_kept_(is_kept), may_serve_(std::move(may_serve)) {
  if (door_) ring_for(door_);
}

void Entrance::shut() {
  if (door_ && !std::exchange(is_shut_, true)) shutdown(door_.get(), SHUT_RDWR);
}

bool Entrance::accept_one() {
  if (!door_) return false;
  Caller caller{Descriptor(accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                {},
                std::chrono::steady_clock::now()};
  if (!caller.socket) {
    if (is_shut_) door_ = {};
    return false;
  }
  socklen_t size = sizeof caller.who;
  if (getsockopt(caller.socket.get(), SOL_SOCKET, SO_PEERCRED, &caller.who, &size) == 0 &&
      (caller.who.uid == geteuid() || may_serve_(caller.who.pid))) {
    ring_for(caller.socket);
    callers_.push_back(std::move(caller));
  }
  return true;
}

std::optional<Guest> Entrance::hear(Caller& caller) const {
  constexpr std::chrono::seconds kPatience{5};
  std::array<Descriptor, layout::kDoorDescriptor> given;
  layout::Greeting greeting = 0;
  iovec data{&greeting, sizeof greeting};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(given.size() * sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  const ssize_t size = recvmsg(caller.socket.get(), &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN && std::chrono::steady_clock::now() - caller.came < kPatience)
    return std::nullopt;
  const Descriptor socket = std::move(caller.socket);
  const cmsghdr* const header = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return std::nullopt;
  for (std::size_t at = 0, i = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int), ++i) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
    while (i < given.size() && (greeting >> i & 1) == 0) ++i;
    if (Descriptor file(number); i < given.size()) given.at(i) = std::move(file);
  }

  // Another user's must be memory that nobody can cut short, and so no kept recording.
  const bool is_stranger = caller.who.uid != geteuid();
  if (is_stranger && fcntl(given[layout::kArenaDescriptor].get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
    return std::nullopt;
  std::optional<Guest> guest = Guest::of(std::move(given[layout::kArenaDescriptor]),
                                         std::move(given[layout::kDestinationDescriptor]),
                                         std::move(given[layout::kProcessDescriptor]), is_kept_);
  if (!guest || !is_stranger) return guest;
  // We look into no other process on its word.
  guest->process.pid = caller.who.pid;
  return write(socket.get(), &greeting, sizeof greeting) > 0 ? std::move(guest) : std::nullopt;
}

std::optional<Guest> Entrance::next() {
  // Nobody can keep us from the beat by knocking.
  constexpr int kMostAtOnce = 16;
  for (int i = 0; i < kMostAtOnce && callers_.size() < kMostAtOnce && accept_one(); ++i) {
  }
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    std::optional<Guest> guest = hear(*caller);
    caller = caller->socket ? std::next(caller) : callers_.erase(caller);
    if (guest) return guest;
  }
  return std::nullopt;
}

}  // namespace mutrace
