#pragma once

// The kinds of thing that threads wait for, and what each is called outside.

#include <array>
#include <cstdint>
#include <string_view>

namespace mutrace {

/// Locks come first. Nobody holds the others, and a thread that waits for one is said to sleep.
enum class Kind : std::uint8_t { mutex, rwlock, spinlock, custom, condition, semaphore, barrier };

struct KindNames {
  std::string_view in_profiles;
  std::string_view in_reports;
  /// For the exclusive mode. The next number stands for the shared one.
  std::uint8_t in_probes;
};

inline constexpr std::array kKinds{
    KindNames{"mutex", "mutex", 0},
    KindNames{"rwlock", "rwlock", 1},
    KindNames{"spinlock", "spinlock", 3},
    KindNames{"custom", "annotated lock", 4},
    KindNames{"condition", "condition variable"},
    KindNames{"semaphore", "semaphore"},
    KindNames{"barrier", "barrier"},
};

constexpr const KindNames& names_of(Kind kind) { return kKinds[static_cast<std::size_t>(kind)]; }
constexpr bool is_lock(Kind kind) { return kind < Kind::condition; }

enum class Mode : std::uint8_t { exclusive, shared };

enum class MisuseKind : std::uint32_t { unlock_of_free, unlock_by_other, destroy_of_held };

}  // namespace mutrace
