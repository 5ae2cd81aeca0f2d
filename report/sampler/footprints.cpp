#include "report/sampler/footprints.hpp"

#include <algorithm>

namespace mutrace {
namespace {

/// We read this much of a stack at most.
constexpr std::uint64_t kReach = 16 << 10;

/// Empty if they cannot be read.
std::vector<std::uint64_t> words_between(AddressSpace& space, std::uint64_t first,
                                         std::uint64_t last) {
  std::vector<std::uint64_t> words((last - first) / kWord + 1);
  if (!space.read(first, std::as_writable_bytes(std::span(words)))) words.clear();
  return words;
}

}  // namespace

void Footprints::add(AddressSpace& space, std::uint64_t stack_pointer,
                     std::span<const WalkedFrame> frames, const Place& place) {
  constexpr std::size_t kMostPlaces = 16;
  Print print{place};
  for (const WalkedFrame& frame : frames) {
    if (frame.slot - stack_pointer < kReach / 2)
      print.return_addresses.emplace_back(frame.slot, frame.address + 1);
  }
  // With only one, a lock that was free would have left the same.
  if (print.return_addresses.size() < 2) return;
  const auto known = std::ranges::find(prints_, print.return_addresses, &Print::return_addresses);
  if (known != prints_.end()) print.lock_slot = known->lock_slot;
  if (print.lock_slot == 0) {
    const std::uint64_t first = print.return_addresses[0].first;
    const auto words = words_between(space, first, print.return_addresses[1].first);
    if (const auto found = std::ranges::find(words, place.lock.address); found != words.end())
      print.lock_slot = first + (found - words.begin()) * kWord;
  }
  if (known != prints_.end()) prints_.erase(known);
  // A thread that runs fibers has many stacks.
  std::erase_if(prints_, [&](const Print& each) {
    return each.return_addresses[0].first + kReach - stack_pointer > 2 * kReach;
  });
  if (prints_.size() == kMostPlaces) prints_.erase(prints_.begin());
  prints_.push_back(std::move(print));
}

std::optional<Footprints::Place> Footprints::find(AddressSpace& space) const {
  if (prints_.empty()) return std::nullopt;
  std::uint64_t first = UINT64_MAX;
  std::uint64_t last = 0;
  for (const Print& print : prints_) {
    first = std::min(first, print.return_addresses.front().first);
    last = std::max(last, print.return_addresses.back().first);
  }
  const std::vector<std::uint64_t> words = words_between(space, first, last);
  const auto word_at = [&](std::uint64_t slot) {
    const std::uint64_t index = (slot - first) / kWord;
    return index < words.size() ? words[index] : 0;
  };
  for (const Print& print : prints_) {
    if (!std::ranges::all_of(print.return_addresses,
                             [&](const auto& each) { return word_at(each.first) == each.second; }))
      continue;
    Place place = print.place;
    if (print.lock_slot != 0) place.lock.address = word_at(print.lock_slot);
    return place;
  }
  return std::nullopt;
}

}  // namespace mutrace
