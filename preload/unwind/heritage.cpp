#include "preload/unwind/heritage.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

constexpr std::size_t kMostFrames = 6;

/// Each entry is a word with the Ref above the number of frames, and then those.
constinit std::array<std::uint64_t, 1 << 15> words{};
constinit Shared<std::uint32_t> used{};
constinit std::uint32_t parents_start = 0;
constinit std::uint32_t own_start = 0;

}  // namespace

void begin_heritage() { parents_start = std::exchange(own_start, used.load()); }

void bequeath_stack(StackRef stack, std::span<const layout::Frame> frames) {
  // Most holds are known only by their call, so those get the last of the room.
  const std::size_t room = frames.size() == 1 ? words.size() : words.size() / 2;
  frames = frames.first(std::min(frames.size(), kMostFrames));
  if (used.load() >= room) return;
  const std::uint32_t at = used.fetch_add(1 + frames.size());
  if (at + frames.size() >= words.size()) return;
  words[at] = std::uint64_t{stack.granules} << 32 | frames.size();
  std::ranges::transform(frames, &words[at + 1], &layout::Frame::address);
}

StackRef inherit_stack(StackRef parents, Slab& slab) {
  const std::size_t end = std::min<std::size_t>(own_start, words.size() - kMostFrames);
  for (std::size_t at = parents_start; parents && at < end; ++at) {
    const std::size_t depth = std::min<std::size_t>(words[at] & UINT32_MAX, kMostFrames);
    if (words[at] >> 32 == parents.granules) {
      std::array<layout::Frame, kMostFrames> frames{};
      for (std::size_t i = 0; i < depth; ++i) frames[i] = place_of(words[at + 1 + i], slab);
      return intern_stack({frames.data(), depth}, slab);
    }
    at += depth;
  }
  return {};
}

}  // namespace mutrace
