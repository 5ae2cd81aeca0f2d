#include "preload/record/addresses.hpp"

#include "preload/unwind/modules.hpp"

namespace mutrace {

Placed<AddressRecord> record_at(std::uintptr_t address, Slab& slab) {
  return recording.addresses.intern(hash_of_address(address), slab, any_record, [&] {
    const auto record = slab.make<AddressRecord>();
    if (record) record->place = place_of(address, slab);
    return record;
  });
}

}  // namespace mutrace
