#pragma once

#include <map>
#include <unordered_map>

#include "report/capture/snapshot.hpp"

namespace mutrace {

/// From a reading's terms to those of the snapshot that is being made of it.
struct Translation {
  ArenaView& arena;
  const Reading& reading;
  double tick_ns;
  Snapshot snapshot;
  std::map<Reading::GroupRef, LockId> locks;
  std::map<std::uint32_t, ThreadId> threads;
  std::unordered_map<std::uint32_t, StackId> stacks;
  /// The number that stands for a module, and how far its addresses move.
  std::map<std::uint32_t, std::pair<std::uint32_t, std::uint64_t>> same_modules;

  [[nodiscard]] layout::Frame frame(layout::Frame own) const {
    const auto same = same_modules.find(own.module());
    return same != same_modules.end()
               ? layout::Frame::of(same->second.first, own.address() + same->second.second)
               : own;
  }

  [[nodiscard]] Nanoseconds time(Ticks length) const {
    return length > Ticks{} ? scaled(Nanoseconds(length.bits()), tick_ns) : Nanoseconds{};
  }

  StackId stack(layout::Ref<layout::Stack> ref) {
    const auto [known, is_new] = stacks.try_emplace(ref.granules, StackId::unknown);
    const bool is_shortened = (ref.granules & Thinning::kShortened) != 0;
    ref.granules &= ~Thinning::kShortened;
    const auto record = is_new ? arena.read(ref) : std::nullopt;
    if (record && record->depth > 0 && arena.check(record->depth <= layout::kMostFrames)) {
      auto frames = arena.read_array<layout::Frame>(
          ref.offset() + sizeof *record, is_shortened ? Thinning::kShortDepth : record->depth);
      if (frames.empty()) return StackId::unknown;
      for (layout::Frame& each : frames) each = frame(each);
      known->second = static_cast<StackId>(snapshot.addresses.size());
      snapshot.addresses.push_back(std::move(frames));
    }
    return known->second;
  }

  Group& row(Reading::GroupRef ref) { return snapshot.rows[position(locks.at(ref))]; }
};

/// The steps that fill in a snapshot once it has its locks and threads.
void add_figures(Translation& to);
void add_call_times(Translation& to);
void add_nestings(Translation& to);
void add_timeline(Translation& to, ClockReading now);

}  // namespace mutrace
