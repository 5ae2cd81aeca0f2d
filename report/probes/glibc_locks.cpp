#include "report/probes/glibc_locks.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdio>

#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

using layout::Futex;
using layout::LockType;

/// stdio's lock, as _IO_lock_t.
struct StreamLock {
  std::int32_t futex;
  std::int32_t depth;
  std::uint64_t owner;
};

/// In a mutex's kind.
constexpr int kType = 3;
constexpr int kRobust = 0x10;
constexpr int kInherits = 0x20;
constexpr int kProtects = 0x40;
constexpr int kProcessShared = 0x80;
constexpr int kElision = 0x300;

/// The value of a lock that is taken and has sleepers.
constexpr std::uint32_t kContended = 2;

/// Where a pthread_t points to the kernel's id. That has not moved in many releases, and the id is
/// checked against the process's threads anyway.
std::optional<std::uint64_t> find_tid_offset() {
  constexpr std::size_t kSearched = 256;
  const std::span words(reinterpret_cast<const pid_t*>(pthread_self()), kSearched);
  const auto found = std::ranges::find(words, own_thread_id());
  return found != words.end() ? std::optional((found - words.begin()) * sizeof(pid_t))
                              : std::nullopt;
}

/// By how their names begin, less any underscores. The first that fits counts.
constexpr std::array<std::pair<std::string_view, std::optional<Futex>>, 28> kFunctions{{
    {"lll_lock_wait_private", Futex::glibc_lock},
    {"pthread_mutex_", Futex::mutex},
    {"mtx_lock", Futex::mutex},
    {"mtx_timedlock", Futex::mutex},
    {"pthread_rwlock_rdlock", Futex::rwlock_reader},
    {"pthread_rwlock_timedrdlock", Futex::rwlock_reader},
    {"pthread_rwlock_clockrdlock", Futex::rwlock_reader},
    {"pthread_rwlock_", Futex::rwlock_writer},
    {"pthread_cond_wait", Futex::condition},
    {"pthread_cond_timedwait", Futex::condition},
    {"pthread_cond_clockwait", Futex::condition},
    {"cnd_wait", Futex::condition},
    {"cnd_timedwait", Futex::condition},
    // These wait a moment for sleepers to leave.
    {"pthread_cond_", std::nullopt},
    {"sem_wait", Futex::semaphore},
    {"sem_timedwait", Futex::semaphore},
    {"sem_clockwait", Futex::semaphore},
    {"new_sem_wait", Futex::semaphore},
    {"pthread_barrier_", Futex::barrier},
    {"pthread_once", Futex::once},
    {"call_once", Futex::once},
    {"pthread_join", std::nullopt},
    {"pthread_timedjoin", std::nullopt},
    {"pthread_clockjoin", std::nullopt},
    {"thrd_join", std::nullopt},
    // Other people's futexes.
    {"syscall", Futex::outside_glibc},
    {"runtime.futex", Futex::outside_glibc},
    {"timedwait", Futex::outside_glibc},
}};

bool waits_as_mutex(const FutexCall& call) {
  return call.inherits || call.expected == kContended || (call.expected & FUTEX_WAITERS) != 0;
}

/// A writer queues behind writers on one word, and behind readers on another.
std::uint64_t start_of_rwlock(const FutexCall& call, bool is_reader) {
  constexpr std::uint64_t kPhase = offsetof(pthread_rwlock_t, __data.__wrphase_futex);
  constexpr std::uint64_t kWriters = offsetof(pthread_rwlock_t, __data.__writers_futex);
  constexpr std::uint32_t kWritersPhase = 3;
  if (call.address % alignof(pthread_rwlock_t) != 0) return call.address - kWriters;
  return is_reader && call.expected != kWritersPhase ? call.address : call.address - kPhase;
}

}  // namespace

std::optional<FutexCall> FutexCall::of(const Stance& stance) {
  // Not in every kernel's headers.
  constexpr long kFutexWaitv = 449;
  constexpr int kFutexLockPi2 = 13;
  const auto& [address, operation, expected, deadline, second, mask] = stance.arguments;
  const bool has_deadline = deadline != 0;
  if (stance.number == kFutexWaitv) return FutexCall{.has_deadline = has_deadline};
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  const bool is_private = (operation & FUTEX_PRIVATE_FLAG) != 0;
  // A timed wait goes on under that number after its process was stopped. So does a sleep or a
  // poll.
  const bool goes_on = stance.number == SYS_restart_syscall && is_private && has_deadline &&
                       address > 1 << 16 && operation < 1 << 16 &&
                       (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
  const bool inherits = command == FUTEX_LOCK_PI || command == kFutexLockPi2;
  if ((stance.number != SYS_futex && !goes_on) ||
      (!inherits && command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET))
    return std::nullopt;
  return FutexCall{address,
                   static_cast<std::uint32_t>(expected),
                   command != FUTEX_WAIT_BITSET,
                   inherits,
                   is_private,
                   has_deadline};
}

GlibcLocks::GlibcLocks(const layout::Process& process, AddressSpace& space,
                       std::function<bool(pid_t)> has_thread)
    : is_attached_(process.is_attached != 0),
      stream_locks_(process.stream_locks),
      space_(space),
      has_thread_(std::move(has_thread)) {}

const GlibcLocks::Names& GlibcLocks::names_in(const AddressSpace::Module& module) {
  const auto [known, is_new] = names_.try_emplace(&module);
  Names& names = known->second;
  if (!is_new) return names;
  constexpr std::array<std::string_view, 3> kStreams{"_IO_2_1_stdin_", "_IO_2_1_stdout_",
                                                     "_IO_2_1_stderr_"};
  module.image.for_each_symbol([&](std::string_view name, std::uint64_t start, std::uint64_t size) {
    start += module.loaded.bias;
    if (const auto* const stream = std::ranges::find(kStreams, name); stream != kStreams.end())
      stream_locks_[stream - kStreams.begin()] =
          space_.read<std::uint64_t>(start + offsetof(FILE, _lock)).value_or(0);
    names.is_from_2_41 = names.is_from_2_41 || name == "sched_setattr";
    name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
    // From glibc 2.41 on, every wait that can be cancelled sleeps in these.
    if (name.starts_with("syscall_cancel")) return;
    const auto* const function = std::ranges::find_if(
        kFunctions, [&](const auto& each) { return name.starts_with(each.first); });
    if (function != kFunctions.end()) names.functions[start] = {size, function->second};
  });
  return names;
}

const GlibcLocks::Names::Function* GlibcLocks::function_at(std::uint64_t address) {
  const AddressSpace::Module* const module = space_.module_at(address);
  if (module == nullptr || (!module->is_glibc && !module->is_static)) return nullptr;
  const auto& functions = names_in(*module).functions;
  const auto after = functions.upper_bound(address);
  if (after == functions.begin()) return nullptr;
  const auto& [start, function] = *std::prev(after);
  return address - start < function.size ? &function : nullptr;
}

/// The function that was called is on no stack if it has jumped on to one without a name.
const GlibcLocks::Names::Function* GlibcLocks::function_among(std::span<const WalkedFrame> frames) {
  constexpr std::size_t kDeepest = 8;
  for (std::size_t i = 0; i < std::min(frames.size(), kDeepest); ++i) {
    const auto call = i > 0 ? space_.call_before(frames[i].address + 1) : std::nullopt;
    const Names::Function* function = call ? function_at(call->address) : nullptr;
    if (function == nullptr) function = function_at(frames[i].address);
    if (function != nullptr || frames[i].module != frames[0].module) return function;
  }
  return nullptr;
}

pid_t GlibcLocks::owner_of(const SleptOn& lock) {
  if (lock.seen_as() >= Futex::stream) {
    static const std::optional<std::uint64_t> tid_offset = find_tid_offset();
    const auto stream = space_.read<StreamLock>(lock.address);
    const auto tid = stream && stream->owner != 0 && tid_offset
                         ? space_.read<pid_t>(stream->owner + *tid_offset)
                         : std::nullopt;
    // The kernel clears the id when its thread ends.
    return !tid ? 0 : *tid > 0 ? *tid : kEnded;
  }
  if (kind_of(lock.seen_as()) == Kind::rwlock) {
    const auto rwlock = space_.read<pthread_rwlock_t>(lock.address);
    return rwlock ? std::max(rwlock->__data.__cur_writer, 0) : 0;
  }
  // The loader's lock is a mutex too, and the others inside glibc are one word.
  const auto mutex = lock.seen_as() >= Futex::glibc_lock && lock.seen_as() != Futex::once
                         ? space_.read<pthread_mutex_t>(lock.address)
                         : std::nullopt;
  if (!mutex || mutex->__data.__lock == 0 || mutex->__data.__nusers == 0) return 0;
  const pid_t owner = mutex->__data.__owner;
  return owner > 0 && (lock.seen_as() != Futex::glibc_lock || has_thread_(owner)) ? owner : 0;
}

bool GlibcLocks::is_free(const SleptOn& lock) {
  if (kind_of(lock.seen_as()) == Kind::rwlock) return readers_of(lock) == 0;
  const std::uint32_t word = space_.read<std::uint32_t>(lock.address).value_or(UINT32_MAX);
  return (lock.type.traits & LockType::kProtects) != 0 ? word % 4 == 0 : word == 0;
}

std::uint32_t GlibcLocks::readers_of(const SleptOn& rwlock) {
  const std::uint32_t word = space_.read<std::uint32_t>(rwlock.address).value_or(UINT32_MAX);
  // The lowest bit says that it is the writers' turn, and a count of readers begins at the fourth.
  return (word & 1) != 0 ? 0 : word >> 3;
}

GlibcLocks::Futex GlibcLocks::class_of_own_lock(std::uint64_t address) {
  if (const auto* const standard = std::ranges::find(stream_locks_, address);
      standard != stream_locks_.end())
    return static_cast<Futex>(static_cast<int>(Futex::standard_input) +
                              (standard - stream_locks_.begin()));
  if (const AddressSpace::Module* const module = space_.module_at(address);
      module != nullptr && module->is_loader)
    return Futex::loader;
  return has_thread_(owner_of({address, {.seen_as = Futex::stream}})) ? Futex::stream
                                                                      : Futex::glibc_lock;
}

/// For a program without symbols, or one that reached glibc by a jump. A thread's id in the right
/// place is strong evidence, and nothing less is taken.
GlibcLocks::Futex GlibcLocks::by_memory(const FutexCall& call) {
  const auto mutex =
      waits_as_mutex(call) ? space_.read<pthread_mutex_t>(call.address) : std::nullopt;
  constexpr int kAllBits = kType | kRobust | kInherits | kProtects | kProcessShared | kElision;
  constexpr pid_t kLargestId = 1 << 22;
  if (mutex && (mutex->__data.__kind & ~kAllBits) == 0 && mutex->__data.__nusers - 1 < kLargestId) {
    const pid_t owner = mutex->__data.__owner;
    // One whose owner has ended must be like a mutex in all else.
    if (has_thread_(owner) ||
        (owner > 1 && owner < kLargestId && mutex->__data.__nusers == 1 &&
         mutex->__data.__count <= 1 && mutex->__data.__list.__next == nullptr && call.is_plain))
      return Futex::mutex;
  }
  if (call.is_plain)
    return call.expected == kContended && class_of_own_lock(call.address) != Futex::glibc_lock
               ? Futex::glibc_lock
               : Futex::glibc_sleep;
  const bool is_reader =
      call.address % alignof(pthread_rwlock_t) == 0 && call.expected != kContended;
  const SleptOn rwlock{start_of_rwlock(call, is_reader),
                       {.seen_as = is_reader ? Futex::rwlock_reader : Futex::rwlock_writer}};
  return call.expected != 0 && has_thread_(owner_of(rwlock)) ? rwlock.seen_as()
                                                             : Futex::glibc_sleep;
}

SleptOn GlibcLocks::described(const FutexCall& call, Futex seen_as, const Names& names) {
  SleptOn awaited{call.address, {.kind = Kind::sampled_futex, .seen_as = seen_as}};
  LockType& type = awaited.type;
  const std::uint64_t pair = call.address - call.address % sizeof(std::uint64_t);
  if (seen_as == Futex::barrier) awaited.address = pair;
  if (seen_as == Futex::condition) {
    // Distributions have taken the new layout back into older versions. In the old one a sleeper
    // expects zero, and is counted in `__g_refs`, above one bit.
    constexpr std::uint64_t kToCount = 24;
    const bool is_old = !names.is_from_2_41 && call.expected == 0 &&
                        space_.read<std::uint32_t>(call.address - kToCount).value_or(0) > 1;
    awaited.address = pair - (is_old ? 40 : 32);
  }
  if (seen_as == Futex::mutex) {
    const int kind =
        space_.read<pthread_mutex_t>(call.address).value_or(pthread_mutex_t{}).__data.__kind;
    type.variety = kind & kType;
    // glibc marks every robust mutex as shared, so that mark says nothing of one.
    type.traits = ((kind & kInherits) != 0 ? LockType::kInherits : 0) |
                  ((kind & kProtects) != 0 ? LockType::kProtects : 0) |
                  ((kind & kRobust) != 0          ? LockType::kRobust
                   : (kind & kProcessShared) != 0 ? LockType::kProcessShared
                                                  : 0);
  }
  if (kind_of(seen_as) == Kind::rwlock) {
    awaited.address = start_of_rwlock(call, seen_as == Futex::rwlock_reader);
    type.variety =
        space_.read<pthread_rwlock_t>(awaited.address).value_or(pthread_rwlock_t{}).__data.__flags;
    type.traits = call.is_private ? 0 : LockType::kProcessShared;
  }
  return awaited;
}

std::optional<SleptOn> GlibcLocks::without_recorder(const FutexCall& call,
                                                    std::span<const WalkedFrame> frames) {
  const AddressSpace::Module& module = *frames[0].module;
  const Names& names = names_in(module);
  const Names::Function* const function = function_among(frames);
  if (function != nullptr && !function->sleeps_for) return std::nullopt;
  Futex seen_as = function != nullptr ? *function->sleeps_for : by_memory(call);
  if (seen_as == Futex::glibc_sleep) {
    // A join sleeps on the thread's id.
    if (!call.is_private && has_thread_(static_cast<pid_t>(call.expected))) return std::nullopt;
    if (module.is_glibc && call.is_plain && call.expected == kContended)
      seen_as = Futex::glibc_lock;
  }
  // The end of a condition wait takes the mutex.
  if (seen_as == Futex::condition && call.is_plain && waits_as_mutex(call)) seen_as = Futex::mutex;
  if (seen_as == Futex::glibc_lock || seen_as == Futex::mutex) {
    const Futex own = class_of_own_lock(call.address);
    if (seen_as == Futex::glibc_lock || own == Futex::loader) seen_as = own;
  }
  return described(call, seen_as, names);
}

/// Whether code outside glibc has called one of pthread's functions there. A plugin does so past
/// the library if it was opened with RTLD_DEEPBIND, or in another namespace.
bool GlibcLocks::is_direct_call(std::span<const WalkedFrame> frames) {
  const auto caller = std::ranges::find_if(frames, is_outside);
  if (caller == frames.begin() || caller == frames.end()) return false;
  const auto call = space_.call_before(caller->address + 1);
  const Names::Function* function = call ? function_at(call->address) : nullptr;
  if (function == nullptr) function = function_at(std::prev(caller)->address);
  return function != nullptr && function->sleeps_for >= Futex::condition &&
         function->sleeps_for != Futex::glibc_lock;
}

std::optional<SleptOn> GlibcLocks::awaited_by(const FutexCall& call,
                                              std::span<const WalkedFrame> frames) {
  const AddressSpace::Module* const module = call.address != 0 ? frames[0].module : nullptr;
  // The library sleeps on a plain mutex by itself.
  if (is_attached_ && module != nullptr && module->is_recorder && waits_as_mutex(call))
    return described(call, Futex::mutex, {});
  if (module == nullptr || (!module->is_glibc && !module->is_static)) return SleptOn{call.address};
  if (is_attached_ || is_direct_call(frames)) return without_recorder(call, frames);
  // A join. All of glibc's own locks are private.
  if (!call.is_private) return std::nullopt;
  return described(call, call.is_plain ? class_of_own_lock(call.address) : Futex::glibc_sleep, {});
}

}  // namespace mutrace
