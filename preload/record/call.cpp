#include "preload/record/call.hpp"

#include "preload/record/groups.hpp"
#include "preload/record/waits.hpp"
#include "preload/trace/lttng.hpp"

namespace mutrace {

void Visit::return_borrowed_ledger(ThreadState& thread, std::size_t level) {
  const Ledger& ledger = *thread.ledgers[level];
  if (ledger.held.empty() && ledger.open_waits == 0) retire_ledger(thread, level);
}

void Call::decide(Act act) {
  if (!image.may_stamp) lock.notes = {};
  if (lock.has(LockView::kIsInvalid) || trace::is_lttng_code(caller)) return leave();
  if (!is_paused() && arena.header().window.is_dozing()) watch_reporter(now());
  // Only we are left to end a pause if the reporter has died.
  if (is_paused() &&
      (recording.has_no_beat.load() != 0 || arena.header().handshake.has_dead_reporter()))
    watch_reporter(now());
  is_in_pause = is_paused();
  if (is_in_pause && !matters_in_pause(act)) leave();
}

/// A lock that does not name its owner has a note of its holder, unless that came in the pause.
bool Call::may_end_anothers_hold() {
  return lock.inspect != nullptr ? lock.occupancy().is_anothers(thread.tid)
                                 : find_existing_notes(lock) && lock.notes.holder->load();
}

bool Call::matters_in_pause(Act act) {
  const bool is_held = (*this)->held.find(lock.address) != nullptr;
  switch (act) {
    case Act::acquire:
      // An announced wait from before the pause ends as any other.
      is_in_pause = open_wait_for(**this, lock.address) == nullptr;
      if (is_held || !is_in_pause) return true;
      break;
    case Act::release:
      if (is_held || may_end_anothers_hold()) return true;
      break;
    case Act::signal:
      return false;
    case Act::create:
      if (thread.inits_while_paused < kMostInitsWhilePaused)
        return ++thread.inits_while_paused != 0;
      forget_identity(*this);
      return false;
    case Act::destroy:
    case Act::name:
      return true;
  }
  // A program that locks only in a pause is told that nothing was recorded. Each of the children
  // that it forks need not be.
  if (recording.pid == image.pid) note_first_lock();
  return false;
}

}  // namespace mutrace
