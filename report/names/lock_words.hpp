#pragma once

// What the words in a function's name say of its part in locking. Names are bare.

#include <string>

namespace mutrace {

enum class WrapperSign { none, suggestive, conclusive };

WrapperSign wrapper_sign_in(const std::string& name);

/// `futex_wait`, `sys_futex`.
bool only_calls_futex(const std::string& name);

/// `Mutex::lock_slow`, `spinlock_acquire`, but not `Semaphore::acquire` or `cond_wait`.
bool takes_a_lock(const std::string& name);

}  // namespace mutrace
