#include "report/probes/footprints.hpp"

#include <algorithm>

namespace mutrace {
namespace {

/// We read this much of a stack at most.
constexpr std::uint64_t kReach = 16 << 10;

/// Common prints are kept as if each stack had its top here.
constexpr std::uint64_t kUsualTop = 1ULL << 40;

/// Empty if they cannot be read.
std::vector<std::uint64_t> words_between(AddressSpace& space, std::uint64_t first,
                                         std::uint64_t last) {
  std::vector<std::uint64_t> words((last - first) / kWord + 1);
  if (!space.read(first, std::as_writable_bytes(std::span(words)))) words.clear();
  return words;
}

}  // namespace

std::optional<Footprints::Print> Footprints::Print::of(AddressSpace& space,
                                                       std::uint64_t stack_pointer,
                                                       std::span<const WalkedFrame> frames,
                                                       const Place& place) {
  Print print{place};
  for (const WalkedFrame& frame : frames) {
    if (frame.slot - stack_pointer < kReach / 2)
      print.return_addresses.emplace_back(frame.slot, frame.address + 1);
  }
  // With only one, a lock that was free would have left the same.
  if (print.return_addresses.size() < 2) return std::nullopt;
  const std::uint64_t first = print.return_addresses[0].first;
  const auto words = words_between(space, first, print.return_addresses[1].first);
  if (const auto found = std::ranges::find(words, place.lock.address); found != words.end())
    print.lock_slot = first + (found - words.begin()) * kWord;
  return print;
}

void Footprints::add(Print print) {
  constexpr std::size_t kMostPlaces = 64;
  std::erase_if(prints_, [&](const Print& each) {
    const bool is_same = each.return_addresses == print.return_addresses;
    if (is_same && each.lock_slot != 0) print.lock_slot = each.lock_slot;
    return is_same ||
           each.return_addresses[0].first + kReach - print.return_addresses[0].first > 2 * kReach;
  });
  if (prints_.size() == kMostPlaces) prints_.erase(prints_.begin());
  prints_.push_back(std::move(print));
}

void Footprints::forget(const ReturnAddresses& return_addresses) {
  std::erase_if(prints_,
                [&](const Print& each) { return each.return_addresses == return_addresses; });
}

std::optional<Footprints::Place> Footprints::find(AddressSpace& space, std::uint64_t shift) const {
  if (prints_.empty()) return std::nullopt;
  std::uint64_t first = UINT64_MAX;
  std::uint64_t last = 0;
  for (const Print& print : prints_) {
    first = std::min(first, print.return_addresses.front().first);
    last = std::max(last, print.return_addresses.back().first);
  }
  const std::vector<std::uint64_t> words = words_between(space, first + shift, last + shift);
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

/// Each thread may take a lock of its own at one place, so it takes two that agree, and none that
/// does not. Until one is caught there, the waits for another shard go to that of the first two.
bool CommonFootprints::is_for_one_lock(const Footprints::Print& print, std::uint64_t top) {
  constexpr std::size_t kMostWitnesses = 4096;
  if (witnesses_.size() == kMostWitnesses) witnesses_.clear();
  const std::uint64_t lock = print.place.lock.address;
  Witness& first = witnesses_.try_emplace(print.return_addresses, Witness{top, lock}).first->second;
  if (first.lock != lock) first.lock = 0;
  if (first.top != top) first.top = 0;
  return first.lock == lock && first.top == 0;
}

bool CommonFootprints::add(Footprints::Print print, std::uint64_t top) {
  // Each depth costs a read at every look at a running thread.
  constexpr std::size_t kMostDepths = 3;
  // The main thread's stack lies elsewhere, and so does a fiber's.
  constexpr std::uint64_t kDeepest = 256 << 10;
  const std::uint64_t depth = top - print.return_addresses[0].first;
  if (depth > kDeepest || (by_depth_.size() == kMostDepths && !by_depth_.contains(depth / kReach)))
    return false;
  for (auto& [slot, value] : print.return_addresses) slot += kUsualTop - top;
  if (print.lock_slot != 0) {
    print.lock_slot += kUsualTop - top;
  } else if (!is_for_one_lock(print, top)) {
    for (auto& [its_depth, prints] : by_depth_) prints.forget(print.return_addresses);
    return false;
  }
  by_depth_[depth / kReach].add(std::move(print));
  return true;
}

std::optional<Footprints::Place> CommonFootprints::find(AddressSpace& space, Task& task) const {
  const std::uint64_t top = by_depth_.empty() ? 0 : task.stack_top();
  for (const auto& [depth, prints] : by_depth_) {
    if (auto place = top != 0 ? prints.find(space, top - kUsualTop) : std::nullopt) return place;
  }
  return std::nullopt;
}

}  // namespace mutrace
