#include "report/sampler/roster.hpp"

#include <algorithm>

#include "report/capture/arena_view.hpp"
#include "report/model/units.hpp"

namespace mutrace {

bool WatchedThread::is_in_recorded_wait(Ticks since) const {
  const layout::Thread* const own = own_record();
  return own != nullptr && std::ranges::any_of(own->waits, [&](const layout::Wait& wait) {
           return wait.phase.load() == layout::Wait::Phase::waiting && wait.start.load() < since;
         });
}

Roster::Roster(Kernel& its_kernel, std::span<std::byte> arena, const layout::Process& process,
               Ticks since)
    : kernel(its_kernel),
      arena_(arena),
      header_(*reinterpret_cast<layout::Header*>(arena.data())),
      is_attached_(process.is_attached != 0),
      has_own_ids_(is_attached_ && Task(kernel, kernel.pid).own_id()),
      listed_at_(since),
      spare_files_(std::min<std::size_t>(descriptor_limit() / 10, 512)) {}

int Roster::refresh(Ticks now) {
  std::size_t count = 0;
  if (const int error = kernel.count_threads(count)) return error;
  const std::uint64_t starts = header_.threads_started.load();
  // Without the recorder's count of starts, a thread that replaces another would go unnoticed.
  constexpr std::size_t kQuickToSkip = 512;
  const bool is_whole =
      is_attached_ ? (count > kQuickToSkip || list_newest(now, count)) : starts == listed_starts_;
  if ((is_whole && count <= threads_.size()) ||
      listing_.do_if_affordable(kernel, [&] { list(now); })) {
    listed_at_ = now;
    listed_starts_ = starts;
  }
  return 0;
}

bool Roster::add(pid_t tid, Ticks now) {
  // After an exec, it is the next program's.
  if (threads_.contains(tid) || (is_attached_ && kernel.has_ended())) return false;
  WatchedThread& thread =
      threads_.emplace(tid, WatchedThread{Task(kernel, tid), listed_at_}).first->second;
  // Of a large pool that has just started, most will never stir.
  constexpr std::size_t kManyLively = 64;
  if (lively_.size() < kManyLively) thread.stirred_at = now;
  (thread.stirred_at ? lively_ : still_).push_back(&thread);
  if (has_own_ids_) tids_by_own_id_[thread.own_id = thread.task.own_id().value_or(0)] = tid;
  if (is_attached_) header_.threads_started.add(1);
  return true;
}

void Roster::list(Ticks now) {
  for (const pid_t tid : kernel.list_threads(0, SIZE_MAX)) add(tid, now);
  find_records();
}

/// Returns whether that found all new ones.
bool Roster::list_newest(Ticks now, std::size_t count) {
  for (const std::size_t newest : {1, 8, 64}) {
    const std::vector<pid_t> tids = kernel.list_threads(less(count, newest), newest);
    const WatchedThread* const first = tids.empty() ? nullptr : find(tids[0]);
    const bool begins_with_old = first != nullptr && first->listed_at < listed_at_;
    for (const pid_t tid : tids) add(tid, now);
    if (begins_with_old || newest >= count) return true;
  }
  return false;
}

WatchedThread* Roster::find_by_own_id(pid_t id) {
  if (!has_own_ids_) return find(id);
  const auto tid = tids_by_own_id_.find(id);
  return id > 0 && tid != tids_by_own_id_.end() ? find(tid->second) : nullptr;
}

bool Roster::has_ended(pid_t id) {
  if (!has_own_ids_) {
    const Stance::Kind kind = Task(kernel, id).stance().kind;
    return kind == Stance::Kind::gone || kind == Stance::Kind::zombie;
  }
  if (const WatchedThread* const thread = find_by_own_id(id)) return thread->is_zombie;
  if (id == known_ended_) return true;
  // A listing can skip a thread when another ends meanwhile.
  const bool is_listed = listing_.do_if_affordable(kernel, [this] {
    list(listed_at_);
    list(listed_at_);
  });
  if (is_listed && find_by_own_id(id) == nullptr) known_ended_ = id;
  return id == known_ended_;
}

void Roster::sort_by_stirring() {
  turn_.clear();
  lively_.clear();
  still_.clear();
  for (auto& [tid, thread] : threads_) (thread.stirred_at ? lively_ : still_).push_back(&thread);
}

const std::vector<layout::Thread*>& Roster::records() {
  const auto newest = header_.threads.acquire();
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
    if (!thread->has_life) thread->serial = static_cast<std::uint32_t>(record->life.serial);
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
      tids_by_own_id_.erase(thread->own_id);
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
