#pragma once

#include <string>
#include <string_view>

#include "preload/common/text.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

/// A demangled name without return type, parameters or template arguments: `Cache::find`.
std::string bare_name(std::string_view function);

/// The same for reading: short template arguments stay, and long ones become `<...>`. Both
/// are cut after 1,000 bytes.
std::string short_name(std::string_view function);

/// `cache.cpp:41`, or `libcache.so+0x1f20` where there is no line. Generated code has a file at
/// most.
std::string place_of(const Frame& frame);

/// The short name, if there is one, and the place.
std::string label_of(const Frame& frame);

/// The same for all frames of one function, and for no other's.
std::string identity_of(const Frame& frame);

/// The same for all frames of one line, and for no other's.
std::string line_key(const Frame& frame);

/// The same for locks that could be one.
std::string attributes_of(const Lock& lock);

/// The label of the first frame. Empty if there is none.
inline std::string line_of(const Code& code, const Stack& frames) {
  return frames.empty() ? "" : label_of(code[frames[0]]);
}

/// `shards[*].guard` for `shards[2].guard`.
std::string without_indices(std::string name);

/// Whether one of the user's `patterns`, which commas separate, fits a name or its last parts.
bool matches(std::string_view patterns, const std::string& name);

/// The same for any of the ways in which a report gives a frame.
bool matches(std::string_view patterns, const Frame& frame);

/// Takes the first of such patterns.
std::string_view take_pattern(std::string_view& patterns);

// What the words in a function's name say of its part in locking. Names are bare.

enum class WrapperSign { none, suggestive, conclusive };

WrapperSign wrapper_sign_in(const std::string& name);

/// `futex_wait`, `sys_futex`.
bool only_calls_futex(const std::string& name);

/// `Mutex::lock_slow`, `spinlock_acquire`, but not `Semaphore::acquire` or `cond_wait`.
bool takes_a_lock(const std::string& name);

/// `rb_mutex_unlock`, `Lock::release`, but not `Semaphore::release`.
bool releases_a_lock(const std::string& name);

}  // namespace mutrace
