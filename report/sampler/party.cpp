#include "report/sampler/party.hpp"

#include <algorithm>
#include <cstring>

#include "report/capture/snapshot.hpp"
#include "report/sampler/obstacles.hpp"

namespace mutrace {

using layout::Sum;
using layout::measure::Across;

Party::Party(std::shared_ptr<MappedArena> arena, bool is_ours)
    : arena_(std::move(arena)),
      process_(arena_->header().process),
      name_(ArenaView(arena_->bytes).read_text(process_.name)) {
  if (is_ours) writer_.emplace(arena_->bytes, ArenaWriter::kFirstSerial / 2 * 3);
}

void Party::for_each_thread(const auto& visit) const {
  // A list that has been scribbled on may go round.
  std::size_t left = arena_->header().used.load() / sizeof(layout::Thread);
  left = std::min(left, arena_->bytes.size() / sizeof(layout::Thread));
  for (const layout::Thread* thread = peek(arena_->bytes, arena_->header().threads.acquire());
       thread != nullptr && left-- > 0; thread = peek(arena_->bytes, thread->next))
    visit(*thread);
}

void Party::read_mappings() {
  const auto latest = arena_->header().shared_memory.acquire();
  if (std::exchange(latest_mapping_, latest) == latest) return;
  mappings_.clear();
  ArenaView(arena_->bytes).for_each(latest, [&](auto, layout::SharedMemory memory) {
    // One user is told nothing of another's code.
    if (memory.key != 0) memory.key += std::uint64_t{arena_->user} * 0x9e37'79b9'7f4a'7c15;
    if (mappings_.size() < layout::SharedMemory::kMost) mappings_.push_back(memory);
  });
}

std::optional<Crossing> Party::crossing_of(Event event, bool may_be_private) {
  const auto memory =
      std::ranges::find_if(mappings_, [&](const auto& each) { return each.has(event.address); });
  std::uint64_t key = memory != mappings_.end() ? memory->key_of(event.address) : 0;
  if (key == 0 && may_be_private) key = event.address ^ static_cast<std::uint64_t>(pid()) << 41;
  if (key == 0 || group(event.group) == nullptr) return std::nullopt;
  const layout::Window& window = arena_->header().window;
  event.start = window.real_time_of(event.start);
  event.end = window.real_time_of(event.end);
  return Crossing{event, shared_from_this(), key};
}

std::uint64_t Party::address_of(std::uint64_t key) const {
  for (const layout::SharedMemory& memory : mappings_) {
    if (memory.key != 0 && key - memory.key < memory.end - memory.start)
      return memory.start + (key - memory.key);
  }
  return key;
}

const layout::Group* Party::group(GroupRef ref) const { return peek(arena_->bytes, ref); }

void Party::read_log(std::vector<Crossing>& waits, std::vector<Crossing>& releases) {
  for_each_thread([&](const layout::Thread& thread) {
    const auto ref = thread.crossings.acquire();
    const layout::Ring* const ring = peek(arena_->bytes, ref);
    const std::uint64_t slots = ring != nullptr ? std::min<std::uint64_t>(ring->slots, 1 << 16) : 0;
    const Event* const events =
        peek(arena_->bytes, layout::Ref<Event>::at(ref.offset() + sizeof *ring), slots);
    if (slots == 0 || events == nullptr) return;
    const std::uint64_t end = ring->written.acquire();
    const std::uint64_t first = std::max(std::exchange(read_up_to_[ref], end), less(end, slots));
    if (first < end) read_mappings();
    for (std::uint64_t i = first; i < end; ++i) {
      const Event event = events[i % slots];
      std::atomic_thread_fence(std::memory_order_acquire);
      // The thread may have come round to it while we copied.
      if (ring->written.load() - i >= slots) continue;
      if (std::optional<Crossing> crossing = crossing_of(event, false))
        (event.has(Event::kHold) ? releases : waits).push_back(std::move(*crossing));
    }
  });
}

void Party::read_open(Ticks now, std::vector<Crossing>& waits, std::vector<Crossing>& holds) {
  read_mappings();
  const Ticks until = ended() ? std::min(now, ended()) : now;
  for_each_thread([&](const layout::Thread& thread) {
    const auto add = [&](std::vector<Crossing>& list, Event event, bool has_deadline) {
      event.tid = thread.life.tid;
      event.traits |= Event::kOpen;
      std::optional<Crossing> crossing = crossing_of(event, true);
      if (!crossing) return;
      crossing->end = until;
      crossing->has_deadline = has_deadline;
      list.push_back(std::move(*crossing));
    };
    for (const layout::Wait& wait : thread.waits) {
      if (wait.phase.acquire() == layout::Wait::Phase::waiting &&
          wait.role.load() != layout::Wait::Role::nested)
        add(waits, Event::of(wait, {}), wait.has_deadline != 0);
    }
    const auto add_hold = [&](const layout::Hold& slot, bool is_claim) {
      const layout::Hold hold = slot;
      const layout::Site* const site = hold.is_open() ? peek(arena_->bytes, hold.site) : nullptr;
      const layout::Group* const lock = site != nullptr ? group(site->key.group()) : nullptr;
      if (lock == nullptr || recovered_.contains(hold.address.load()) ||
          (is_claim && lock->standing.load() != layout::Standing::lock))
        return;
      const Ticks start = hold.start ? hold.start : Ticks::wrap(hold.first_beat());
      add(holds, Event::of(hold, site->key, std::max(start, process_.started.ticks), {}), false);
    };
    for (const layout::Hold& hold : thread.holds) add_hold(hold, false);
    for (const layout::Hold& claim : thread.claims) add_hold(claim, true);
  });
}

std::vector<layout::Frame> Party::frames_of(StackRef stack) const {
  ArenaView view(arena_->bytes);
  const auto record = view.read(stack);
  if (!record || record->depth > layout::kMostFrames) return {};
  return view.read_array<layout::Frame>(stack.offset() + sizeof *record, record->depth);
}

std::string Party::name_of_thread(pid_t tid) const {
  std::string name = name_;
  for_each_thread([&](const layout::Thread& thread) {
    const auto own = thread.life.name;
    if (thread.life.tid == tid && own[0] != '\0')
      name.assign(own.data(), strnlen(own.data(), own.size()));
  });
  return name;
}

Party::StackRef Party::copy_of(const Party& other, StackRef stack) {
  if (&other == this || !stack) return stack;
  // A server's workers come and go.
  constexpr std::size_t kMostCopies = 1 << 14;
  if (copies_.size() == kMostCopies) copies_.clear();
  const auto [known, is_new] = copies_.try_emplace({other.arena_->inode, stack});
  if (!is_new) return known->second;
  ArenaView view(other.arena_->bytes);
  LoadedModules modules = read_modules(view);
  std::vector<layout::Frame> frames = other.frames_of(stack);
  for (layout::Frame& frame : frames) {
    const auto module = modules.find(frame.module());
    const auto next =
        static_cast<std::uint32_t>(layout::Sampling::kFirstForeignModule + modules_.size());
    if (module == modules.end() || next > UINT16_MAX) {
      frame = layout::Frame::of(0, frame.address());
      continue;
    }
    // Each process may have it at another address, and here it has one for all.
    constexpr std::uint64_t kBias = std::uint64_t{1} << 32;
    LoadedModule loaded = module->second;
    const std::uint64_t offset = frame.address() - std::exchange(loaded.bias, kBias);
    loaded.is_program = false;
    const std::uint32_t number =
        modules_.try_emplace({loaded.path, loaded.file.inode}, next).first->second;
    writer_->add_module(number, loaded);
    frame = layout::Frame::of(number, kBias + offset);
  }
  return known->second = writer_->stack_of(frames);
}

std::uint32_t Party::serial_for(pid_t tid, const auto& name) {
  const auto [known, is_new] = serials_.try_emplace(tid);
  if (is_new) known->second = writer_->add_life(tid, 0, name(), process_.started.ticks);
  return known->second;
}

void Party::tell_of_holder(const Crossing& wait, const Crossing& hold, Ticks length) {
  namespace measure = layout::measure;
  const Party& holder = *hold.party;
  const auto add = [&](auto what, Ticks amount) {
    writer_->add_to_sum(Sum::Key::of(wait.group, what), amount);
  };
  const Kind kind = group(wait.group)->type.kind;
  const bool was_held = holder.group(hold.group)->type.kind == kind;
  const StackRef released_at = copy_of(holder, hold.released_at);
  if (is_lock(kind) || kind == Kind::held_semaphore) {
    const StackRef acquired_at = was_held ? copy_of(holder, hold.stack) : StackRef{};
    add(Across{acquired_at, released_at, Across::Role::held}, length);
    // One that was not timed is known to within a beat.
    const bool has_length = !hold.has(Event::kStartUnknown) ||
                            hold.end - hold.start > Ticks::about_microseconds(10'000);
    if (&holder != this && acquired_at && has_length && !hold.has(Event::kOpen))
      add(measure::HoldsFrom{acquired_at}, hold.end - hold.start);
    if (!is_lock(kind) && was_held) add(measure::Releases{}, {});
  } else {
    add(Across{wait.stack, released_at, Across::Role::woke}, length);
    const auto is_alike = [&] {
      return std::ranges::equal(frames_of(wait.stack), holder.frames_of(hold.stack), {},
                                &layout::Frame::address, &layout::Frame::address);
    };
    if (&holder != this && was_held && hold.stack) {
      add(measure::Woken{wait.stack, is_alike() ? wait.stack : copy_of(holder, hold.stack),
                         static_cast<measure::ThreadTag>(wait.serial)},
          length);
    }
  }
  if (&holder == this) return;
  const std::uint32_t serial = serial_for(-holder.pid(), [&] { return holder.name_; });
  add(measure::HeldBy{static_cast<measure::ThreadTag>(serial)}, length);
}

void Party::tell_of_no_lock(const Crossing& wait) {
  writer_->add_to_sum(Sum::Key::of(wait.group, layout::measure::OddSleeps{}), {});
}

void Party::tell_of_waiter(const Crossing& hold, Ticks length) {
  const Kind kind = group(hold.group)->type.kind;
  const StackRef acquired_at =
      is_lock(kind) || kind == Kind::held_semaphore ? hold.stack : StackRef{};
  writer_->add_to_sum(
      Sum::Key::of(hold.group, Across{acquired_at, hold.released_at, Across::Role::kept}), length);
}

Party::Event Party::in_own_terms(const Crossing& crossing,
                                 const std::vector<const Crossing*>& own) {
  const Party& other = *crossing.party;
  Event event = crossing;
  const layout::Window& window = arena_->header().window;
  event.end = window.time_at(crossing.end);
  event.start = event.end - (crossing.end - crossing.start);
  if (&other == this) return event;
  event.address = address_of(crossing.key);
  event.stack = copy_of(other, crossing.stack);
  event.serial = serial_for(crossing.tid, [&] { return other.name_of_thread(crossing.tid); });
  const auto same = std::ranges::find(own, crossing.key, &Crossing::key);
  GroupRef& made = groups_[crossing.key];
  if (same == own.end() && !made && (made = writer_->make<layout::Group>())) {
    const layout::Group& model = *other.group(crossing.group);
    writer_->at(made) = {.first_member = layout::Frame::of(0, crossing.address),
                         .self = made,
                         .origin = copy_of(other, model.origin),
                         .type = model.type,
                         .initialized = model.initialized};
  }
  event.group = same != own.end() ? (*same)->group : made;
  return event;
}

void Party::show(const std::vector<Step>& steps, const std::vector<const Crossing*>& own,
                 Ticks now) {
  std::set<pid_t> gone = std::exchange(shown_, {});
  for (const auto& [wait, hold, is_abandoned] : steps) {
    const auto process_of = [&](const Crossing& each) {
      return each.party.get() != this ? each.party->pid() : 0;
    };
    layout::SampledWait open{.wait = in_own_terms(*wait, own),
                             .has_deadline = wait->has_deadline ? 1U : 0U,
                             .is_recorded = process_of(*wait) == 0 ? 1U : 0U,
                             .waiting_process = process_of(*wait),
                             .holding_process = process_of(*hold)};
    if (open.holding_process != 0) {
      Crossing held = *hold;
      if (is_abandoned) held.start = std::exchange(held.end, now);
      if (is_abandoned) held.traits |= Event::kAbandoned;
      open.hold = in_own_terms(held, own);
      open.hold.group = open.wait.group;
      // A semaphore is a lock if any process has posted it after taking it.
      if (wait->party.get() == this && !is_lock(group(wait->group)->type.kind))
        writer_->add_to_sum(Sum::Key::of(wait->group, layout::measure::Releases{}), {});
    }
    writer_->show(open);
    shown_.insert(wait->tid);
    gone.erase(wait->tid);
  }
  for (const pid_t tid : gone) writer_->hide(tid);
}

}  // namespace mutrace
