#include "report/sampler/futex_waits.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>

namespace mutrace {
namespace {

/// Not in every kernel's headers.
constexpr long kFutexWaitv = 449;
constexpr int kFutexLockPi2 = 13;

/// stdio's lock, as _IO_lock_t.
struct StreamLock {
  std::int32_t futex;
  std::int32_t depth;
  std::uint64_t owner;
};

/// Where a pthread_t points to the kernel's id. The program has the same glibc as we do, and the id
/// is checked against its threads anyway.
std::optional<std::uint64_t> find_tid_offset() {
  constexpr std::size_t kSearched = 256;
  const std::span words(reinterpret_cast<const pid_t*>(pthread_self()), kSearched);
  const auto found = std::ranges::find(words, gettid());
  return found != words.end() ? std::optional((found - words.begin()) * sizeof(pid_t))
                              : std::nullopt;
}

}  // namespace

FutexWaits::FutexWaits(const layout::Process& process, std::size_t most_frames, Roster& roster,
                       StackReader& stacks, SampleLog& log)
    : process_(process),
      most_frames_(most_frames),
      roster_(roster),
      log_(log),
      stacks_(stacks),
      space_(stacks.space) {}

WatchedThread* FutexWaits::owner_of_stream(std::uint64_t address) {
  static const std::optional<std::uint64_t> tid_offset = find_tid_offset();
  const auto lock = space_.read<StreamLock>(address);
  if (!lock || lock->owner == 0 || !tid_offset) return nullptr;
  return roster_.find(space_.read<pid_t>(lock->owner + *tid_offset).value_or(0));
}

WatchedThread* FutexWaits::owner_of_mutex(std::uint64_t address) {
  const auto mutex = space_.read<pthread_mutex_t>(address);
  return mutex && mutex->__data.__nusers > 0 ? roster_.find(mutex->__data.__owner) : nullptr;
}

FutexWaits::Futex FutexWaits::class_of_lock(std::uint64_t address) {
  const auto& streams = process_.stream_locks;
  if (const auto* const standard = std::ranges::find(streams, address); standard != streams.end())
    return static_cast<Futex>(static_cast<int>(Futex::standard_input) +
                              (standard - streams.begin()));
  if (const AddressSpace::Module* const module = space_.module_at(address);
      module != nullptr && module->is_loader)
    return Futex::loader;
  // Between two holders, a stream's lock has no owner to tell it by.
  const auto known = known_.find(address);
  return (known != known_.end() && known->second == Futex::stream) ||
                 owner_of_stream(address) != nullptr
             ? Futex::stream
             : Futex::glibc_lock;
}

std::optional<SeenWait> FutexWaits::identify(WatchedThread& thread, const Stance& stance) {
  const bool is_futex = stance.number == SYS_futex;
  const auto operation = static_cast<int>(stance.arguments[1]);
  const int command = operation & FUTEX_CMD_MASK;
  const bool locks = command == FUTEX_WAIT || command == FUTEX_LOCK_PI || command == kFutexLockPi2;
  if (is_futex ? !locks && command != FUTEX_WAIT_BITSET : stance.number != kFutexWaitv)
    return std::nullopt;
  const AddressSpace::Module* const module = space_.module_of_code(stance.instruction - 1);
  const bool is_glibcs = is_futex && module != nullptr && module->is_glibc;
  // This is how pthread_join() sleeps.
  if (is_glibcs && !locks && (operation & FUTEX_PRIVATE_FLAG) == 0) return std::nullopt;

  // glibc's own frames come on top of those that the user asked for.
  constexpr std::size_t kGlibcFrames = 4;
  const std::vector<WalkedFrame> walked =
      stacks_.walk(Standpoint::of(stance), most_frames_ + kGlibcFrames);
  SeenWait seen{
      .has_deadline = stance.arguments[3] != 0, .stance = stance, .runs = thread.task.runs()};
  const bool has_stayed = thread.task.stance() == stance;
  if (walked.empty() || thread.is_in_recorded_wait()) return std::nullopt;
  const std::uint64_t address = is_futex ? stance.arguments[0] : 0;
  std::vector<layout::Frame> frames = stacks_.programs_part(walked);
  if (has_stayed) {
    seen.seen_as = !is_glibcs ? Futex::outside_glibc
                   : locks    ? class_of_lock(address)
                              : Futex::glibc_sleep;
    // What the library calls is recorded, or is its own business, except for these two.
    const auto caller = std::ranges::find_if(walked, [](const WalkedFrame& frame) {
      return frame.module == nullptr || !frame.module->is_glibc;
    });
    if (caller != walked.end() && stacks_.is_ours(*caller) && seen.seen_as < Futex::loader) {
      known_.erase(address);
      return std::nullopt;
    }
    constexpr std::size_t kMostKnown = 1 << 16;
    if (known_.size() == kMostKnown) known_.clear();
    known_[address] = seen.seen_as;
  } else {
    // To drop every wait that is shorter than our look at it would hide a busy lock.
    const auto known = known_.find(address);
    if (known == known_.end()) return std::nullopt;
    seen.seen_as = known->second;
    seen.runs = 0;
    if (!log_.find_group(frames, address)) frames.resize(std::min<std::size_t>(frames.size(), 1));
  }
  seen.wait = {.address = address, .stack = log_.stack_of(frames), .tid = thread.task.tid()};
  seen.wait.group = log_.group_of(
      seen.wait.stack, stacks_.frame_at(address, space_.module_at(address)), seen.seen_as);
  return seen.wait.group ? std::optional(seen) : std::nullopt;
}

WatchedThread* FutexWaits::holder_behind(const SeenWait& seen) {
  if (seen.seen_as < Futex::glibc_lock) return nullptr;
  WatchedThread* const owner = seen.seen_as >= Futex::stream ? owner_of_stream(seen.wait.address)
                                                             : owner_of_mutex(seen.wait.address);
  return owner != nullptr && owner->task.tid() != seen.wait.tid ? owner : nullptr;
}

layout::Ring::Event FutexWaits::hold_behind(const SeenWait& seen) {
  using Event = layout::Ring::Event;
  WatchedThread* const owner = holder_behind(seen);
  if (owner == nullptr) return {};
  const std::uint64_t address = seen.wait.address;
  Event hold{.address = address,
             .group = seen.wait.group,
             .serial = owner->serial,
             .tid = owner->task.tid(),
             .traits = Event::kHold};
  if (const layout::Thread* const record = owner->own_record()) {
    for (const layout::Claim claim : record->claims) {
      if (claim.address.load() != seen.claim() || (hold.start && hold.start < claim.since))
        continue;
      hold.start = claim.since;
      hold.stack = claim.stack;
    }
  }
  if (hold.stack) return hold;
  hold.traits |= Event::kStartUnknown;
  if (const Stance stance = owner->task.stance(); stance.kind == Stance::Kind::blocked) {
    const std::vector<WalkedFrame> walked = stacks_.walk(Standpoint::of(stance), most_frames_);
    if (owner->task.stance() == stance && holder_behind(seen) == owner)
      hold.stack = log_.stack_of(stacks_.programs_part(walked));
  }
  return hold;
}

}  // namespace mutrace
