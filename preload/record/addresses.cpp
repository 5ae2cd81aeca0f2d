#include "preload/record/addresses.hpp"

#include "preload/unwind/modules.hpp"

namespace mutrace {
namespace {

auto is_at(std::uintptr_t address) {
  return [address](const AddressRecord& record) { return record.place.address() == address; };
}

}  // namespace

Placed<AddressRecord> record_if_any(std::uintptr_t address) {
  return recording.addresses.find(scramble(address), is_at(address));
}

Placed<AddressRecord> record_at(std::uintptr_t address, Slab& slab) {
  return recording.addresses.intern(scramble(address), slab, is_at(address), [&] {
    const auto record = slab.make<AddressRecord>();
    if (record) record->place = place_of(address, slab);
    return record;
  });
}

}  // namespace mutrace
