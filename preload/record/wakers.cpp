#include "preload/record/wakers.hpp"

namespace mutrace {
namespace {

using layout::WakeLog;

/// Null if that is not worth sampling.
Group* note_use(Call& call, const Gate& gate, StackRef stack) {
  Group& group = arena[gate.group.load()];
  if (!image.samples || !layout::may_be_held_by_wakers(group)) return nullptr;
  call->sampling.stack_pointer.store(call.stack_pointer);
  call->sampling.stack.store(stack);
  call->sampling.mutex_word.store(gate.is_like_mutex.load() != 0 ? call.lock.address : 0);
  return &group;
}

void log_wake(Ledger& ledger, const WakeLog::Entry& entry) {
  if (!ledger.sampling.wakes.load()) ledger.sampling.wakes.release(ledger.slab.make<WakeLog>().ref);
  if (!ledger.sampling.wakes.load()) return;
  WakeLog& log = arena[ledger.sampling.wakes.load()];
  log.entries[log.written.load() % WakeLog::kCapacity] = entry;
  log.written.release(log.written.load() + 1);
}

}  // namespace

void note_sleep_for_sampler(Call& call, const Gate& gate, StackRef stack, Ticks at) {
  if (Group* const group = note_use(call, gate, stack)) group->turns.note_sleep(at);
}

void note_wake_for_sampler(Call& call, const Gate& gate, StackRef stack, std::uint32_t sleepers,
                           Ticks previous, Ticks start, Ticks end) {
  Group* const group = note_use(call, gate, stack);
  if (group == nullptr) return;
  Ledger& ledger = *call;
  layout::HolderSampling& sampling = ledger.sampling;
  sampling.woke_at.store(end);
  // An idle pool that it wakes in between must not hide a lock.
  if (!sampling.woke.load() || !is_known_lock(arena[sampling.woke.load()]))
    sampling.woke.store(group->self);
  const Ticks held_since = group->turns.note_wake(end, ledger.slept_until);
  // Only a mutex's word tells what a sample from before `start` was of.
  if (gate.is_like_mutex.load() == 0) previous = start;
  if (sampling.sampled_at.load() <= previous) return;
  log_wake(ledger, {previous, start, held_since, end, ledger.slept_until, ledger.slept[0].group,
                    group->self, sleepers, call.lock.address});
}

}  // namespace mutrace
