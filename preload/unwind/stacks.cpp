#include "preload/unwind/stacks.hpp"

#include <algorithm>
#include <utility>

#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"
#include "preload/unwind/heritage.hpp"
#include "preload/unwind/modules.hpp"
#include "preload/unwind/walk.hpp"

namespace mutrace {

/// What is known of one code address. Immutable.
struct KnownCode {
  std::uint64_t hash;
  std::uintptr_t address;
  const KnownModule* module;
  Rule rule;
};

namespace {

using layout::Frame;

const KnownCode* code_at(std::uintptr_t address, Slab& slab) {
  const std::uint64_t hash = scramble(address);
  const auto matches = [&](const KnownCode& code) {
    return code.address == address &&
           (code.module->seen_in.load() == this_process.code_epoch.load() ||
            code.module == module_at(address, slab));
  };
  const auto learn = [&]() -> Placed<KnownCode> {
    const KnownModule* const module = module_at(address, slab);
    if (module == nullptr) return {};
    const auto code = slab.make<KnownCode>();
    if (!code) {
      arena.header().losses.stacks.fetch_add(1);
      return {};
    }
    const Library library = find_library(address);
    code->rule = read_rule(address, library.unwind_index, library.memory);
    code->address = address;
    code->module = module;
    return code;
  };
  return recording.code.intern(hash, slab, matches, learn).pointer;
}

[[gnu::always_inline]] inline bool is_for(const Trail& trail, Registers start) {
  return trail.sp == start.sp && (trail.fp == 0 || trail.fp == start.fp) &&
         trail.code_epoch == this_process.code_epoch.load();
}

/// The first of a trail's words that has changed, as it is now; or zero. On a stack whose end is
/// not known it goes in the order of the walk, and so reads nothing that a walk would not.
[[gnu::always_inline]] inline std::uint64_t first_change(Trail& trail, StackBounds bounds) {
  const auto change_in = [&](std::uint64_t word) {
    return load_word(trail.sp + (word >> 48) * 8) ^ word;
  };
  const std::uint64_t* word = words_of(trail);
  const std::uint64_t* const end = word + trail.length;
  if (trail.sp >= bounds.low && trail.sp + trail.reach < bounds.high) {
    for (; end - word >= 4; word += 4) {
      if (plain_address(change_in(word[0]) | change_in(word[1]) | change_in(word[2]) |
                        change_in(word[3])) != 0)
        break;
    }
  }
  for (; word != end; ++word) {
    if (const std::uint64_t change = plain_address(change_in(*word)))
      return (*word ^ change) | 1ULL << 47;
  }
  return 0;
}

constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t word) {
  return (std::rotl(key, 29) ^ word) * 0x9e37'79b9'7f4a'7c15;
}

/// Returns the part of `frames` that it has filled.
std::span<const Frame> fill(Frame* frames, Walk& walk, Slab& slab) {
  constexpr std::uint32_t kMostOwnFrames = 32;
  const std::uint64_t losses = arena.header().losses.stacks.load();
  FrameBudget budget(image.most_frames);
  std::size_t depth = 0;
  for (std::size_t steps = 0; steps < depth + kMostOwnFrames; ++steps) {
    const KnownCode* const code = code_at(walk.address(), slab);
    if ((code == nullptr || code->module->is_vdso) && walk.step_if_signal_frame()) continue;
    const bool lacks_tables = code == nullptr || code->rule.lacks_tables;
    if (code == nullptr && losses != arena.header().losses.stacks.load()) {
      if (depth > 0) frames[depth++] = place_of(walk.address(), slab);
      break;
    }
    if (lacks_tables && walk.is_astray()) break;
    if (code == nullptr || (!code->module->is_recorder && !code->module->is_vdso)) {
      frames[depth++] = Frame::of(code != nullptr ? code->module->number : 0, walk.address());
      if (code == nullptr && arena.header().generated.was_met.load() == 0)
        arena.header().generated.was_met.store(1);
      if (!budget.spend(lacks_tables)) break;
    }
    if (!(lacks_tables ? walk.step_without_tables() : walk.step(code->rule))) break;
  }
  return {frames, depth};
}

std::uint64_t hash_of(std::span<const Frame> frames) {
  std::uint64_t hash = 0;
  for (const Frame frame : frames) hash = std::rotl(hash, 23) * 5 + frame.bits;
  return scramble(hash);
}

auto has_frames(std::span<const Frame> frames) {
  return [frames](const layout::Stack& stack) {
    return std::ranges::equal(frames,
                              std::span(reinterpret_cast<const Frame*>(&stack + 1), stack.depth));
  };
}

}  // namespace

std::span<const Frame> frames_of(StackRef stack) {
  if (!stack) return {};
  return {reinterpret_cast<const Frame*>(&arena[stack] + 1), arena[stack].depth};
}

StackRef intern_stack(std::span<const Frame> frames, Slab& slab) {
  const auto make = [&] {
    const auto stack = slab.make<layout::Stack>(sizeof(layout::Stack) + frames.size_bytes());
    if (stack) {
      stack->depth = frames.size();
      std::ranges::copy(frames, reinterpret_cast<Frame*>(stack.pointer + 1));
      bequeath_stack(stack.ref, frames);
    }
    return stack;
  };
  const StackRef stack =
      recording.stacks.intern(hash_of(frames), slab, has_frames(frames), make).ref;
  if (!stack) arena.header().losses.stacks.fetch_add(1);
  return stack;
}

bool has_interrupted_library(StackBounds bounds) {
  constexpr int kMostFrames = 256;
  const link_map* const own = library_at(&this_process);
  const std::array<const link_map*, 3> callees{library_at(glibc_clock_gettime.address),
                                               library_at(glibc_pthread_key_create.address),
                                               find_library(glibc_getauxval(AT_SYSINFO_EHDR)).map};
  Walk walk(current_registers(), bounds, nullptr);
  bool was_signal_frame = false;
  bool may_be_our_call = false;
  for (int i = 0; i < kMostFrames; ++i) {
    const Library library = find_library(walk.address());
    if ((library.map == nullptr || library.map == callees.back()) && walk.step_if_signal_frame()) {
      was_signal_frame = true;
      continue;
    }
    if (library.map == nullptr) break;
    if (library.map == own && (was_signal_frame || may_be_our_call)) return true;
    may_be_our_call = std::ranges::count(callees, library.map) > 0 &&
                      (was_signal_frame ? !is_at_system_call(walk.address()) : may_be_our_call);
    const Rule rule = read_rule(walk.address(), library.unwind_index, library.memory);
    was_signal_frame = rule.is_signal_frame;
    if (!walk.step(rule)) break;
  }
  return false;
}

Trail* StackTaker::find(std::uint64_t key) {
  for (const Slot& slot : set_for(key)) {
    if (slot.key == key) return slot.trail;
  }
  return nullptr;
}

StackRef StackTaker::take(std::uintptr_t return_address, StackBounds bounds, Slab& slab) {
  const Registers start = current_registers();
  const std::uint64_t key = mix(start.sp, return_address);
  // A place mostly has one stack.
  Trail* const trail = find(key);
  if (trail != nullptr && is_for(*trail, start) && first_change(*trail, bounds) == 0) [[likely]] {
    return trail->stack;
  }
  const StackRef stack = search_or_walk(start.pc, start.sp, start.fp, bounds, key, slab);
  signal_fence();  // The walk starts in this frame, so that must be no tail call.
  return stack;
}

/// Beyond 128 trails, only while they can crowd out no figure.
void StackTaker::grow(Slab& slab) {
  constexpr std::uint32_t kAlwaysAllowed = 32;
  constexpr std::uint32_t kMostSets = 512;
  const std::span old(sets_, mask_ + 1);
  const std::uint32_t size = old.size() * 4;
  const bool has_room = arena.header().used.load() < arena.header().capacity / 32;
  if (size > (has_room ? kMostSets : kAlwaysAllowed)) return;
  Set* const sets = slab.make<Set>(size * sizeof(Set)).pointer;
  if (sets == nullptr) return;
  sets_ = sets;
  mask_ = size - 1;
  for (const Set& set : old) {
    for (const Slot& slot : set) {
      if (slot.trail != nullptr)
        *std::ranges::find(set_for(slot.key), nullptr, &Slot::trail) = slot;
    }
  }
}

Trail* StackTaker::make_room(std::uint64_t key, Slab& slab) {
  auto* slot = std::ranges::find(set_for(key), key, &Slot::key);
  if (slot == set_for(key).end() || slot->trail == nullptr) {
    if (set_for(key).back().trail != nullptr && ++evictions_ % (mask_ + 1) == 0) grow(slab);
    Set& set = set_for(key);
    slot = set.back().trail != nullptr ? &set[scramble(evictions_) % set.size()]
                                       : std::ranges::find(set, nullptr, &Slot::trail);
  }
  // Room for a return address and a frame pointer in each frame, the recorder's own included.
  const auto words = static_cast<std::uint16_t>(2 * (std::max(image.most_frames, deepest_) + 6));
  if (slot->trail == nullptr || slot->trail->capacity < words) {
    Trail* const trail = slab.make<Trail>(sizeof(Trail) + words * sizeof(std::uint64_t)).pointer;
    if (trail == nullptr) return nullptr;
    trail->capacity = words;
    slot->trail = trail;
  }
  slot->key = key;
  return slot->trail;
}

StackRef StackTaker::search_or_walk(std::uintptr_t pc, std::uintptr_t sp, std::uintptr_t fp,
                                    StackBounds bounds, std::uint64_t key, Slab& slab) {
  constexpr int kMostTrails = 24;
  const Registers start{pc, sp, fp};
  for (int tried = 1; Trail* const trail = find(key); ++tried) {
    if (!is_for(*trail, start)) break;
    const std::uint64_t change = first_change(*trail, bounds);
    if (change == 0) return trail->stack;
    if (tried == kMostTrails) break;
    key = mix(key, change);
  }
  if (frames_ == nullptr)
    frames_ = slab.make<Frame>(FrameBudget::room_for(image.most_frames) * sizeof(Frame)).pointer;
  if (frames_ == nullptr) {
    arena.header().losses.stacks.fetch_add(1);
    return {};
  }
  const std::uint32_t epoch = this_process.code_epoch.acquire();
  const std::uint64_t losses = arena.header().losses.stacks.load();
  Walk walk(start, bounds, make_room(key, slab));
  const std::span<const Frame> frames = fill(frames_, walk, slab);
  if (frames.size() > image.most_frames) deepest_ = FrameBudget::room_for(image.most_frames);
  const StackRef stack = intern_stack(frames, slab);
  // A walk that was cut short may get further next time.
  if (losses == arena.header().losses.stacks.load()) walk.finish(stack, epoch);
  return stack;
}

}  // namespace mutrace
