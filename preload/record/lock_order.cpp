#include "preload/record/lock_order.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace mutrace {

using layout::Nesting;

/// The nestings that have the same groups and call.
struct NestingClass {
  std::uint64_t hash;
  Shared<std::uint32_t> members;
};

namespace {

constexpr auto kAny = [](const auto& /*record*/) { return true; };

std::span<Nesting::Lock> held_in(Nesting& nesting) {
  return {reinterpret_cast<Nesting::Lock*>(&nesting + 1), nesting.held};
}

/// What a thread holds.
class Chain {
 public:
  explicit Chain(Ledger& ledger) : ledger_(ledger) {
    for (const Hold& hold : ledger.holds) add(hold);
    const std::span<Hold> more = ledger.held.overflow();
    is_whole_ = is_whole_ && more.size() <= 8 * Nesting::kMostHeld;
    for (const Hold& hold : is_whole_ ? more : more.first(0)) add(hold);
    is_whole_ = is_whole_ && size_ > 0;
    for (const Hold& claim : ledger.claims) {
      // A semaphore that counts work is taken, and never posted.
      if (claim.address.own() != 0 && size_ < locks_.size() &&
          (!claim.site || is_known_lock(arena[arena[claim.site].key.group()])))
        locks_[size_++] = {claim.address.own()};
    }
  }

  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] std::span<const Nesting::Lock> locks() const { return {locks_.data(), size_}; }

  [[nodiscard]] Nesting::Lock lock_at(std::uintptr_t address, Site::Key site,
                                      StackRef stack) const {
    const AddressRecord* const record = ledger_.records.if_any(address);
    return {address, record != nullptr ? record->generation.load() : 0, site.group(), stack,
            site.mode()};
  }

 private:
  void add(const Hold& hold) {
    if (hold.address.own() == 0 || !hold.site || (hold.void_mark.own() != 0 && !hold.is_open()))
      return;
    is_whole_ = is_whole_ && size_ < locks_.size();
    if (is_whole_)
      locks_[size_++] = lock_at(hold.address.own(), arena[hold.site].key, hold.acquired_at);
  }

  Ledger& ledger_;
  std::array<Nesting::Lock, Nesting::kMostHeld> locks_;
  std::size_t size_ = 0;
  bool is_whole_ = true;
};

/// A hold outlasts a lock that is freed without an unlock, and another may lie there now.
bool is_still_held(const Nesting::Lock& lock, std::int32_t tid) {
  if (!lock.group || arena[lock.group].type.kind > Kind::rwlock) return true;
  const auto inspect = image.inspectors[static_cast<std::size_t>(arena[lock.group].type.kind)];
  if (inspect == nullptr) return true;
  if (!sys::is_readable(lock.address & ~std::uintptr_t{7})) return false;
  const Occupancy occupancy = inspect(lock.address);
  return !occupancy.is_free && !occupancy.is_anothers(tid);
}

/// Each class gets a few, and the early ones get many. That is 20 MiB at most.
bool has_room(const Chain& chain, const Site& site, Slab& slab) {
  const std::uint32_t all = recording.nesting_count.load();
  if (all >= 49'152) return false;
  std::uint64_t hash = scramble(site.key.group_and_mode << 32 | site.call.granules);
  for (const Nesting::Lock& lock : chain.locks()) hash += scramble(lock.group.granules);
  const auto kin =
      recording.nesting_classes.intern(hash, slab, kAny, [&] { return slab.make<NestingClass>(); });
  if (!kin || kin->members.load() >= (all < 8192 ? 2048U : 16U)) return false;
  kin->members.fetch_add(1);
  recording.nesting_count.fetch_add(1);
  return true;
}

Placed<Nesting> make_nesting(Call& call, const Site& site, const Chain& chain, StackRef stack) {
  Ledger& ledger = *call;
  // With a record, the next lock at that address gets another generation.
  const auto is_kept_apart = [&](std::uintptr_t address) {
    return ledger.records.at(address, ledger.slab) != nullptr;
  };
  const auto is_sound = [&](const Nesting::Lock& lock) {
    return is_still_held(lock, call.thread.tid) && is_kept_apart(lock.address);
  };
  if (!has_room(chain, site, ledger.slab) || !is_kept_apart(call.lock.address) ||
      !std::ranges::all_of(chain.locks(), is_sound))
    return {};
  const auto nesting = ledger.slab.make<Nesting>(sizeof(Nesting) + chain.locks().size_bytes());
  if (!nesting) return {};
  if (!stack) stack = call.stack();
  nesting->taken = chain.lock_at(call.lock.address, site.key, stack ? stack : site.call);
  nesting->held = chain.locks().size();
  std::ranges::copy(chain.locks(), held_in(*nesting.pointer).begin());
  return nesting;
}

void bear_witness(Call& call, Nesting& nesting) {
  using Witness = Nesting::Witness;
  Ledger& ledger = *call;
  const std::uint64_t serial = call.thread.serial;
  for (Witness& witness : nesting.witnesses) {
    if (witness.serial.load() != serial) continue;
    witness.latest = now();
    return;
  }
  // A free one, or else that of the thread that has ended first.
  Witness* chosen = nullptr;
  std::uint64_t its_serial = 0;
  for (Witness& witness : nesting.witnesses) {
    const std::uint64_t former = witness.serial.acquire();
    const Ticks ended = witness.ended.acquire();
    if (former != 0 && (!ended || &witness == nesting.witnesses.data() ||
                        (chosen != nullptr && chosen->ended.load() < ended)))
      continue;
    std::tie(chosen, its_serial) = std::pair(&witness, former);
    if (former == 0) break;
  }
  if (chosen == nullptr) return;
  // Its end is what gives a witness away, so that has to go first.
  if (const Ticks ended = chosen->ended.load();
      (its_serial != 0 && !(ended && chosen->ended.replace_if(ended, {}))) ||
      !chosen->serial.replace_if(its_serial, serial))
    return;
  chosen->tid = call.thread.tid;
  chosen->depth = ledger.descent.depth;
  chosen->born = ledger.descent.born;
  chosen->joined = ledger.descent.joined;
  chosen->latest = now();
  chosen->earlier = std::exchange(ledger.latest_witness, chosen);
}

}  // namespace

void note_nesting(Call& call, Site& site, StackRef stack) {
  Ledger& ledger = *call;
  const std::uintptr_t address = call.lock.address;
  ledger.held.recount();
  if (call.is_in_pause || ledger.held.empty() || ledger.held.find(address) != nullptr) return;
  if (!ledger.nestings.has(ledger.hash_of_nesting(address, site))) {
    const Sum* const known = ledger.tally(site.key.group(), measure::Nestings{site.self});
    if (known == nullptr || known->count.own() > ledger.nestings.share_of_a_call())
      site.has_many_nestings = true;
    ledger.nestings.add(ledger.hash_of_nesting(address, site), ledger.slab);
  } else if (!stack) {
    return;
  }

  const Chain chain(ledger);
  if (!chain.is_whole()) return;
  const auto hash_of = [](const Nesting::Lock& lock) {
    return scramble(scramble(lock.address) + 2 * std::uint64_t{lock.generation} +
                    static_cast<std::uint64_t>(lock.mode));
  };
  std::uint64_t hash = scramble(hash_of(chain.lock_at(address, site.key, {})) + site.call.granules);
  for (const Nesting::Lock& lock : chain.locks()) hash += hash_of(lock);
  Placed<Nesting> made{};
  const Placed<Nesting> nesting = recording.nestings.intern(
      hash, ledger.slab, kAny, [&] { return made = make_nesting(call, site, chain, stack); });
  if (!nesting) return;
  bear_witness(call, *nesting.pointer);
  if (nesting.ref == made.ref) publish(arena.header().nestings, made.ref, *made.pointer);
}

void end_nestings(Ledger& ledger) {
  ledger.nestings.clear();
  while (Nesting::Witness* const witness = ledger.latest_witness) {
    ledger.latest_witness = witness->earlier;
    witness->ended.release(ledger.life.ended);
  }
}

/// Each group is ranked above those that were held around it. Only in a cycle does that never end.
bool may_have_order_cycle() {
  constexpr int kRounds = 32;
  bool has_risen = true;
  for (int round = 0; round < kRounds && std::exchange(has_risen, false); ++round) {
    for (auto ref = arena.header().nestings.acquire(); ref; ref = arena[ref].next) {
      const Nesting::Lock& taken = arena[ref].taken;
      Group& inner = arena[taken.group];
      for (const Nesting::Lock& held : held_in(arena[ref])) {
        if (held.group == taken.group) {
          inner.order_directions |= held.address < taken.address ? 1 : 2;
          if (inner.order_directions == 3) return true;
        } else if (held.group && inner.order_rank <= arena[held.group].order_rank) {
          inner.order_rank = arena[held.group].order_rank + 1;
          if (inner.order_rank == UINT8_MAX) return true;
          has_risen = true;
        }
      }
    }
  }
  return has_risen;
}

}  // namespace mutrace
