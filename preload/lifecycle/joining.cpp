#include "preload/lifecycle/joining.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "preload/base/proc_files.hpp"
#include "preload/lifecycle/adoption.hpp"
#include "preload/lifecycle/image.hpp"
#include "preload/lifecycle/spawn.hpp"

namespace mutrace {
namespace {

/// By its number in proc(5).
std::uint64_t stat_field(int pid, int number) {
  std::array<char, 512> buffer{};
  std::string_view rest = read_process_file(pid, "stat", buffer);
  // The second is a name that may hold anything.
  rest.remove_prefix(rest.rfind(')') + 1);
  for (int i = 2; i < number; ++i) take_until(rest, ' ');
  return number_in(rest);
}

int try_calls(void* /*unused*/) {
  const rlimit no_core{};
  sys::call(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, nullptr);
  for (const long number : sys::kTriedCalls) sys::call_for_program(number, -1);
  sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET, 0);
  sys::call(sys::kPidfdOpen, -1, 0);
  return 0;
}

/// A service's filter may kill for any use of a socket.
bool may_use_sockets() {
  return !filters.any() && (sys::call(SYS_prctl, PR_GET_SECCOMP) <= 0 || survives(try_calls));
}

struct Address {
  sockaddr_un name{AF_UNIX};
  std::size_t size;

  Address() {
    TextBuffer<sizeof name.sun_path> text;
    text << "mutrace/" << image.family.view() << "/";
    text.number(sys::FileIdentity::of("/proc/thread-self/ns/pid").inode, 0, 16);
    if (image.tree_root == 0) {
      for (const std::uint64_t part :
           {static_cast<std::uint64_t>(sys::call(SYS_geteuid)),
            static_cast<std::uint64_t>(sys::call(SYS_getegid)), sys::FileIdentity::of("/").inode})
        (text << ".").number(part, 0, 16);
    }
    std::ranges::copy(text.view(), name.sun_path + 1);
    size = offsetof(sockaddr_un, sun_path) + 1 + text.view().size();
  }
};

bool send_descriptors(int socket, const std::array<int, layout::kDoorDescriptor>& descriptors) {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof descriptors)> control{};
  auto* const header = reinterpret_cast<cmsghdr*>(control.data());
  layout::Greeting greeting = 0;
  std::size_t size = 0;
  for (std::size_t i = 0; i < descriptors.size(); ++i) {
    if (descriptors[i] < 0) continue;
    greeting |= 1U << i;
    std::memcpy(CMSG_DATA(header) + size, &descriptors[i], sizeof(int));
    size += sizeof(int);
  }
  header->cmsg_len = CMSG_LEN(size);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  iovec data{&greeting, sizeof greeting};
  const msghdr message{.msg_iov = &data,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = CMSG_SPACE(size)};
  return sys::call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) > 0;
}

bool is_answered(int socket) {
  pollfd answer{socket, POLLIN, 0};
  timespec patience = sys::milliseconds(2000);
  layout::Greeting greeting = 0;
  return sys::call(SYS_ppoll, &answer, 1, &patience, nullptr, 8) == 0 ||
         sys::call(SYS_read, socket, &greeting, sizeof greeting) > 0;
}

/// Its `pid` is zero if it is not known.
ucred peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  sys::call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

/// Anybody can take a name, so it matters who has.
int greet(int socket, const ucred& reporter, int arena_file, int destination) {
  const bool is_own = reporter.uid == sys::call(SYS_geteuid);
  if (reporter.pid <= 0 || (!is_own && (image.tree_root == 0 || reporter.uid != 0))) return 0;
  const auto process = static_cast<int>(sys::call(sys::kPidfdOpen, recording.pid, 0));
  const bool is_sent = send_descriptors(socket, {arena_file, destination, process});
  if (process >= 0) sys::call(SYS_close, process);
  // Root's reporter has to see that we are of its tree, and so we must not end before that.
  return is_sent && (is_own || is_answered(socket)) ? reporter.pid : 0;
}

}  // namespace

void find_family() {
  if (!image.settings.enabled(settings::Id::tree)) {
    (image.family.number(image.pid) << ".").number(image.started_realtime_ns, 0, 16);
    return;
  }
  image.family << saved_variable(settings::kTreeVariable);
  if (number_in(image.family.view()) == 0) {
    constexpr int kParent = 4;
    constexpr int kStarted = 22;
    int root = image.pid;
    for (int parent = image.parent;
         environment_has(parent, "MUTRACE_TREE=") && environment_has(parent, "libmutrace");
         parent = static_cast<int>(stat_field(parent, kParent)))
      root = parent;
    (image.family.resize(0).number(root) << ".").number(stat_field(root, kStarted));
  }
  image.tree_root = static_cast<std::int32_t>(number_in(image.family.view()));
}

void Door::close() {
  if (socket_ >= 0) sys::call(SYS_close, std::exchange(socket_, -1));
}

int Door::join(int arena_file, int destination) {
  if (!may_use_sockets()) return 0;
  const Address address;
  int reporter = 0;
  // Between these two, another process is about to start the reporter, or that is about to end.
  constexpr int kPatienceMs = 500;
  for (int i = 0; i < kPatienceMs; ++i, sys::sleep_ms(1)) {
    close();
    socket_ = static_cast<int>(std::max(
        sys::call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), -1L));
    if (socket_ < 0) break;
    const long result = sys::call(SYS_connect, socket_, &address.name, address.size);
    if (result == 0) {
      const ucred peer = peer_of(socket_);
      // Ours has been killed, and keeps its door until the last of its threads has gone.
      if (peer.pid != 0 && peer.pid == recording.reporter_pid) continue;
      // One that adopts orphans may wait until it has no child, and another's reporter would be
      // one.
      if (!adopts_orphans()) reporter = greet(socket_, peer, arena_file, destination);
    }
    if (result != -ECONNREFUSED && result != -EAGAIN) break;
    const long bound = sys::call(SYS_bind, socket_, &address.name, address.size);
    if (bound == 0) return 0;
    if (bound != -EADDRINUSE) break;
  }
  close();
  return reporter;
}

}  // namespace mutrace
