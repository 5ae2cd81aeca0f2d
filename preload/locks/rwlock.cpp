#include "preload/locks/rwlock.hpp"

#include <cstring>

namespace mutrace {

MUTRACE_REAL(pthread_rwlock_rdlock);
MUTRACE_REAL(pthread_rwlock_wrlock);
MUTRACE_REAL(pthread_rwlock_tryrdlock);
MUTRACE_REAL(pthread_rwlock_trywrlock);
MUTRACE_REAL(pthread_rwlock_unlock);

Occupancy Rwlock::inspect(std::uintptr_t address) {
  const auto* const object = reinterpret_cast<const Object*>(address);
  const auto& data = object->__data;
  const std::int32_t writer = as_thread(peek(data.__cur_writer));
  const std::uint32_t readers = peek(data.__readers) / kOneReader;
  return Occupancy{writer == 0 && readers == 0, writer, readers, false, is_awaited(object)};
}

LockView Rwlock::describe(Object* rwlock) {
  return {reinterpret_cast<std::uintptr_t>(rwlock), type_of(rwlock), 0,
          has_notes(rwlock) ? notes_in(rwlock) : Notes{}, inspect};
}

bool LoneReader::is_glibcs() {
  return real_pthread_rwlock_rdlock.is_glibcs() && real_pthread_rwlock_unlock.is_glibcs();
}

bool LoneReader::passes_self_test() {
  Object theirs{.__size = {}};
  Object ours{.__size = {}};
  const auto same = [&] { return std::memcmp(theirs.__size, ours.__size, sizeof ours) == 0; };
  return Reader::try_lock(&theirs) == 0 && try_lock(&ours) == 0 && same() &&
         Reader::unlock(&theirs) == 0 && unlock(&ours) == 0 && same();
}

}  // namespace mutrace
