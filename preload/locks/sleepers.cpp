#include "preload/locks/sleepers.hpp"

namespace mutrace {

MUTRACE_REAL(pthread_cond_init);

std::uint8_t Condition::find_flags_word() {
  const pthread_condattr_t shared{.__align = kShared};
  Object trial{};
  if (!real_pthread_cond_init.is_glibcs() || real_pthread_cond_init(&trial, &shared) != 0) return 0;
  for (std::size_t word = 0; word < sizeof trial / sizeof(unsigned); ++word) {
    if (word_in(&trial, word) == kShared) return static_cast<std::uint8_t>(word);
  }
  return 0;
}

}  // namespace mutrace
