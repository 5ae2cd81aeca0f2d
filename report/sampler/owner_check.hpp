#pragma once

#include <pthread.h>

#include "report/sampler/futex_waits.hpp"
#include "report/sampler/obstacles.hpp"

namespace mutrace {

/// Compares the recorder's holds with what the locks themselves say. The two differ where code
/// reaches glibc past the library, or where a lock's memory is mapped anew.
class OwnerCheck {
 public:
  OwnerCheck(std::span<std::byte> arena, const layout::Process& process, Roster& roster,
             AddressSpace& space, FutexWaits& waits)
      : arena_(arena), process_(process), roster_(roster), space_(space), waits_(waits) {}

  /// Marks the holds that have ended unseen.
  void void_ended_holds() {
    if (process_.locks_name_owners == 0) return;
    for (layout::Thread* const thread : roster_.records()) {
      for (layout::Hold& hold : thread->holds) {
        if (!hold.is_open()) continue;
        // A hold is recorded only while the lock is held. So if it is the same one before and
        // after, and no call has taken the lock anew, what we read in between is of that hold.
        const std::uint64_t address = hold.address.load();
        const std::uint32_t mark = hold.mark();
        const std::optional<Grip> before = hold_on(arena_, *thread, address);
        const auto is_over = [&] {
          return has_ended(hold, thread->life.tid) && hold_on(arena_, *thread, address) == before &&
                 hold.mark() == mark;
        };
        if (before && is_over() && is_over()) hold.void_mark.store(mark);
      }
    }
  }

  /// For a lock that has waiters and no recorded hold: the thread that it names all the same.
  WatchedThread* unrecorded_holder(std::uint64_t address, layout::LockType type) {
    if (process_.locks_name_owners == 0 || (type.kind != Kind::mutex && type.kind != Kind::rwlock))
      return nullptr;
    type.seen_as = type.kind == Kind::mutex ? layout::Futex::mutex : layout::Futex::rwlock_writer;
    WatchedThread* const holder = waits_.holder_of({address, type});
    const layout::Thread* const record = holder != nullptr ? holder->own_record() : nullptr;
    // A waiter that has just got the lock is still recorded as waiting.
    if (record != nullptr &&
        (open_wait_of(*record) != nullptr || hold_on(arena_, *record, address)))
      return nullptr;
    return holder;
  }

  /// Counts a look at such a lock. One that seems held may only be about to be recorded, or have
  /// just been; so it takes several such looks to mark the group.
  void count_look(layout::Ref<layout::Group> group, bool seems_held) {
    constexpr std::uint64_t kEnough = 3;
    constexpr std::uint64_t kAtLeastOneIn = 10;
    Looks& looks = looks_[group];
    ++looks.all;
    if (seems_held && ++looks.held >= kEnough && looks.held * kAtLeastOneIn > looks.all)
      reinterpret_cast<layout::Group*>(arena_.data() + group.offset())->has_unseen_holds.store(1);
  }

 private:
  bool has_ended(const layout::Hold& hold, pid_t tid) {
    const layout::Site* const site = peek(arena_, hold.site);
    const layout::Group* const group = site != nullptr ? peek(arena_, site->key.group()) : nullptr;
    if (group == nullptr || (group->type.kind != Kind::mutex && group->type.kind != Kind::rwlock))
      return false;
    // All of a process's memory goes when it ends, and we may not be allowed to read it at all.
    const auto is_readable = [&] { return space_.read<char>(process_.library).has_value(); };
    if (group->type.kind == Kind::mutex) {
      const auto mutex = space_.read<pthread_mutex_t>(hold.address.load());
      // The heir of a dead owner leaves no id until it has made the mutex consistent.
      return mutex ? mutex->__data.__owner != tid && mutex->__data.__owner <= FUTEX_TID_MASK
                   : is_readable();
    }
    constexpr unsigned kOneReader = 8;
    const auto rwlock = space_.read<pthread_rwlock_t>(hold.address.load());
    if (!rwlock) return is_readable();
    return site->key.mode() == Mode::shared ? rwlock->__data.__readers < kOneReader
                                            : rwlock->__data.__cur_writer != tid;
  }

  struct Looks {
    std::uint64_t all = 0;
    std::uint64_t held = 0;
  };

  std::span<std::byte> arena_;
  const layout::Process& process_;
  Roster& roster_;
  AddressSpace& space_;
  FutexWaits& waits_;
  std::map<layout::Ref<layout::Group>, Looks> looks_;
};

}  // namespace mutrace
