#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

#include "report/capture/recordings.hpp"

namespace mutrace {

/// Keeps our id in an arena's handshake, and has the kernel mark that when we die. It is for the
/// main thread.
class Presence {
 public:
  /// The kernel finds each word at the same distance from its entry. The entries must be where no
  /// program can write.
  explicit Presence(const MappedArena& arena)
      : entry_(*(reinterpret_cast<robust_list*>(arena.bytes.data()) - 1)),
        word_(arena.header().handshake.reporter) {
    entry_.next = head().list.next;
    head().list.next = &entry_;
    word_.release(getpid());
  }
  ~Presence() {
    word_.replace_if(getpid(), FUTEX_OWNER_DIED);
    robust_list* before = &head().list;
    while (before->next != &entry_) before = before->next;
    before->next = entry_.next;
  }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;

 private:
  static robust_list_head& head() {
    static robust_list_head head{
        {&head.list}, sizeof(robust_list) + offsetof(layout::Header, handshake.reporter), nullptr};
    [[maybe_unused]] static const long kResult = syscall(SYS_set_robust_list, &head, sizeof head);
    return head;
  }

  robust_list& entry_;
  Shared<std::uint32_t>& word_;
};

}  // namespace mutrace
