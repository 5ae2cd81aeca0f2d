#include "report/sampler/roster.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "report/capture/arena_view.hpp"
#include "report/capture/process_files.hpp"

namespace mutrace {

bool WatchedThread::is_in_recorded_wait() const {
  const layout::Thread* const own = own_record();
  return own != nullptr && std::ranges::any_of(own->waits, [](const layout::Wait& wait) {
           return wait.phase.load() == layout::Wait::Phase::waiting;
         });
}

Roster::Roster(std::span<std::byte> arena, pid_t pid, Ticks since)
    : arena_(arena),
      pid_(pid),
      listed_at_(since),
      spare_files_(std::min<std::size_t>(descriptor_limit() / 10, 512)) {}

int Roster::refresh(Ticks now) {
  if (!directory_) {
    // In the /proc of another pid namespace, our process's number is a stranger's.
    std::error_code error;
    if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid()))
      return ENOENT;
    directory_ = Descriptor(
        open(fmt::format("/proc/{}/task", pid_).c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    if (!directory_) return errno;
  }
  // A directory has two links, and one for each directory in it.
  struct stat status {};
  const std::uint64_t starts =
      reinterpret_cast<const layout::Header*>(arena_.data())->threads_started.load();
  if (fstat(directory_.get(), &status) != 0) return errno;
  if ((status.st_nlink <= threads_.size() + 2 && starts == listed_starts_) ||
      listing_.do_if_affordable([&] { list(now); })) {
    listed_at_ = now;
    listed_starts_ = starts;
  }
  return 0;
}

void Roster::list(Ticks now) {
  for (const pid_t tid : numbers_in(fmt::format("/proc/{}/task", pid_))) {
    if (threads_.contains(tid)) continue;
    WatchedThread& thread =
        threads_.emplace(tid, WatchedThread{Task(pid_, tid), listed_at_}).first->second;
    // Of a large pool that has just started, most will never stir.
    constexpr std::size_t kManyLively = 64;
    if (lively_.size() < kManyLively) thread.stirred_at = now;
    (thread.stirred_at ? lively_ : still_).push_back(&thread);
  }
  find_records();
}

const std::vector<layout::Thread*>& Roster::records() {
  const auto newest = reinterpret_cast<const layout::Header*>(arena_.data())->threads.acquire();
  // A damaged list must not fill our memory.
  if (newest != newest_record_ && records_.size() < arena_.size() / sizeof(layout::Thread)) {
    const auto add = [&](layout::Ref<layout::Thread> ref, const layout::Thread&) {
      records_.push_back(reinterpret_cast<layout::Thread*>(arena_.data() + ref.offset()));
    };
    ArenaView(arena_).for_each(newest, add, std::exchange(newest_record_, newest));
  }
  return records_;
}

void Roster::find_records() {
  for (layout::Thread* const record : records()) {
    WatchedThread* const thread = record->life.serial != 0 ? find(record->life.tid) : nullptr;
    if (thread == nullptr || thread->own_record() != nullptr) continue;
    thread->record = record;
    if (!thread->has_waited) thread->serial = static_cast<std::uint32_t>(record->life.serial);
  }
}

WatchedThread* Roster::find(pid_t tid) {
  const auto found = threads_.find(tid);
  return found != threads_.end() ? &found->second : nullptr;
}

const std::vector<WatchedThread*>& Roster::next_turn(Ticks now) {
  for (WatchedThread* const thread : turn_) {
    const bool is_lively = thread->stirred_at && now - thread->stirred_at < kLately;
    constexpr std::size_t kReservedForLively = 32;
    bool& keeps_files = thread->task.keeps_files;
    const bool should_keep = !thread->is_gone && spare_files_ + (keeps_files ? 1 : 0) >
                                                     (is_lively ? 0 : kReservedForLively);
    if (keeps_files != should_keep) should_keep ? --spare_files_ : ++spare_files_;
    keeps_files = should_keep;
    if (thread->is_gone) {
      threads_.erase(thread->task.tid());
    } else {
      (is_lively ? lively_ : still_).push_back(thread);
    }
  }
  turn_.clear();

  // A look at a thread in a recorded wait takes no system call.
  constexpr int kLook = 16;
  for (auto [queue, effort] : {std::pair{&lively_, 64 * kLook}, {&still_, 8 * kLook}}) {
    while (effort > 0 && !queue->empty()) {
      effort -= queue->front()->is_in_recorded_wait() ? 1 : kLook;
      turn_.push_back(queue->front());
      queue->pop_front();
    }
  }
  return turn_;
}

}  // namespace mutrace
