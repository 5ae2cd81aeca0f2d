#include <fmt/format.h>

#include <set>

#include "report/model/merging.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/names/namer.hpp"

namespace mutrace {
namespace {

using layout::Futex;

// These two are of a saved profile that is classed anew.
bool is_known_by_its_ways(const Lock& lock) {
  return lock.kind == Kind::futex_lock && lock.implementation.empty();
}
bool has_ranked_sleep(const Lock& lock) {
  return std::ranges::any_of(lock.waiters,
                             [](const Waiter& waiter) { return waiter.ranked > Nanoseconds{}; });
}

class Classifier {
 public:
  explicit Classifier(Namer& namer)
      : namer_(namer), snapshot_(namer.snapshot), rows_(snapshot_.rows) {}

  void classify() {
    std::vector<std::size_t> futexes;
    std::vector<Group*> semaphores;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Group& row = rows_[i];
      if ((row.kind < Kind::futex && !is_known_by_its_ways(row)) || has_ranked_sleep(row) ||
          (row.wait() == Nanoseconds{} && row.blame.empty() && row.kept_waiting.empty()))
        continue;
      row.kind == Kind::held_semaphore ? semaphores.push_back(&row) : futexes.push_back(i);
    }
    if (!semaphores.empty()) classify_semaphores(semaphores);
    const auto sets = sets_by_keys(futexes, [&](std::size_t i) {
      if (rows_[i].kind == Kind::call) return classify_call(rows_[i]);
      const Kind kind = kind_of(rows_[i].seen_as);
      return kind == Kind::futex || kind == Kind::glibc_lock
                 ? classify_futex(rows_[i])
                 : classify_pthread_object(rows_[i], kind);
    });
    std::set<std::size_t> lone(futexes.begin(), futexes.end());
    for (const std::size_t i : futexes) note_hottest(rows_[i]);
    for (const std::vector<std::size_t>& set : sets) {
      make_alike(set);
      for (const std::size_t i : set) lone.erase(i);
    }
    for (const std::size_t i : lone) make_alike({i});
  }

 private:
  /// Before each call comes what it called, as a frame without a module.
  std::vector<Frame> frames_of(StackId stack) {
    std::vector<Frame> frames;
    auto address = snapshot_.at(stack).begin();
    bool begins_call = true;
    for (const FrameId id : namer_.frames_of(stack)) {
      const Frame& frame = namer_.code[id];
      if (frame.is_tail_call) continue;
      std::string callee = begins_call && address != snapshot_.at(stack).end()
                               ? namer_.names.callee_at(*address++)
                               : "";
      if (!callee.empty() &&
          (frames.empty() || bare_name(frames.back().function) != bare_name(callee)))
        frames.push_back({.function = std::move(callee)});
      frames.push_back(frame);
      begins_call = !frame.inlined;
    }
    return frames;
  }

  bool passes_through(StackId stack, std::string_view function) {
    return std::ranges::any_of(
        frames_of(stack), [&](const Frame& frame) { return frame.function.starts_with(function); });
  }

  /// A Python thread holds a lock all its life, and join() waits for the interpreter to release it.
  /// Several joiners then hand it to each other, which takes a moment.
  bool is_python_join(const Group& lock) {
    if (!passes_through(lock.origin, "PyThread_allocate_lock")) return false;
    Nanoseconds behind_code{};
    Nanoseconds behind_ends{};
    for (const auto& [stacks, blame] : lock.blame)
      (passes_through(stacks.second, "_PyEval_EvalFrame") ? behind_code : behind_ends) +=
          blame.total;
    return behind_code <= behind_ends;
  }

  /// PostgreSQL posts its own semaphore where it has taken a wake that was meant for another wait.
  bool is_per_thread(const Group& lock) {
    return std::ranges::any_of(lock.waiters, [&](const Waiter& waiter) {
      return judge_sleep(frames_of(waiter.stack), false).is_per_thread;
    });
  }

  void classify_semaphores(const std::vector<Group*>& held) {
    const auto identity = [](const Group& row) {
      return std::tuple(row.origin, row.place, row.name);
    };
    std::map<decltype(identity(rows_[0])), Group*> originals;
    for (Group& row : rows_) {
      if (row.kind == Kind::semaphore) originals[identity(row)] = &row;
    }
    for (Group* const each : held) {
      Group& lock = *each;
      if ((lock.releases == 0 && lock.kept_waiting.empty()) || lock.odd_sleeps > 0 ||
          is_python_join(lock) || is_per_thread(lock))
        continue;
      lock.kind = Kind::semaphore_lock;
      const auto original = originals.find(identity(lock));
      if (original == originals.end()) continue;
      for (const Waiter& waiter : lock.waiters) {
        std::vector<Waiter>& sleepers = original->second->waiters;
        const auto same = std::ranges::find(sleepers, waiter.stack, &Waiter::stack);
        if (same != sleepers.end()) same->ranked = std::min(same->wait, waiter.wait);
      }
    }
  }

  static Judgement judge_glibc(Futex seen_as, const std::vector<Frame>& frames) {
    switch (seen_as) {
      case Futex::loader:
        return {Purpose::lock, implementation::kLoader, "the dynamic loader"};
      case Futex::stream:
        return {Purpose::lock, implementation::kStdio, "stdio streams"};
      case Futex::standard_input:
        return {Purpose::lock, implementation::kStdio, "stdin (stdio)"};
      case Futex::standard_output:
        return {Purpose::lock, implementation::kStdio, "stdout (stdio)"};
      case Futex::standard_error:
        return {Purpose::lock, implementation::kStdio, "stderr (stdio)"};
      case Futex::glibc_sleep:
        if (std::ranges::none_of(frames, [](const Frame& frame) {
              return frame.function.find("pthread_rwlock_") != std::string::npos;
            }))
          return {Purpose::rendezvous};
        [[fallthrough]];
      default:
        return judge_glibc_lock(frames);
    }
  }

  /// Retries go by their lines, and all else by its name.
  Keys classify_call(Group& row) {
    using layout::Blocked;
    if (!row.implementation.empty()) return {};
    if (row.blocked == Blocked::file_lock || row.blocked == Blocked::sysv_lock) {
      row.kind = row.blocked == Blocked::file_lock ? Kind::file_lock : Kind::sysv_lock;
    } else {
      row.implementation = row.blocked == Blocked::timer            ? implementation::kTimer
                           : row.blocked == Blocked::yield          ? implementation::kYield
                           : row.blocked == Blocked::sysv_semaphore ? implementation::kSysvSemaphore
                                                                    : implementation::kKernel;
    }
    row.address = 0;
    row.slept_on.clear();
    if (row.blocked != Blocked::timer && row.blocked != Blocked::yield)
      return {fmt::format("{} {}", position(row.kind), row.name)};
    row.name.clear();
    row.naming = Lock::Naming::origin;
    if (!row.is_sampled()) row.wall = estimated(std::min(row.wait().length(), snapshot_.runtime));
    if (row.blocked != Blocked::yield ||
        judge_sleep(frames_of(row.origin), false).implementation != implementation::kErlang)
      return {};
    // These locks yield many times in one wait before they sleep, so the waits cannot be counted.
    row.waiting = Certainty::estimated;
    return classify_futex(row);
  }

  /// Nothing shows where it was made, so those on the heap go by where they are waited for.
  Keys classify_pthread_object(Group& lock, Kind kind) {
    lock.kind = kind;
    if (lock.seen_as == Futex::rwlock_reader) std::swap(lock.shared, lock.exclusive);
    Keys keys;
    if (lock.address != 0) {
      waiting_by_place_[lock.first_member] += lock.wait();
      keys.push_back(fmt::format("{} at {}", position(kind), lock.first_member.bits));
    }
    // A shorter stack is that of a wait too brief to walk, and the same for all locks.
    if (lock.place.bits == 0 && snapshot_.at(lock.origin).size() > 2)
      keys.push_back(fmt::format("{} in {}", position(kind), position(lock.origin)));
    return keys;
  }

  void note_hottest(Group& lock) {
    const auto waiting = waiting_by_place_.find(lock.first_member);
    if (waiting == waiting_by_place_.end()) return;
    lock.members.clear();
    snapshot_.add_member(lock, lock.first_member, waiting->second, 0);
  }

  /// Returns what it has in common with the other groups of its lock.
  Keys classify_futex(Group& lock) {
    const std::vector<Frame> frames = frames_of(lock.origin);
    // Without the recorder, sleep that we do not know may be that of any lock.
    const bool is_unknown = lock.seen_as == Futex::glibc_sleep && !snapshot_.knows_lock_calls();
    const bool is_glibcs = lock.kind == Kind::sampled_futex && !is_unknown &&
                           lock.seen_as != Futex::outside_glibc &&
                           (frames.empty() || frames[0].function != "syscall");
    const Judgement judgement =
        is_glibcs ? judge_glibc(lock.seen_as, frames) : judge_sleep(frames, true);
    if ((is_glibcs || lock.is_lock()) && judgement.purpose != Purpose::lock) return {};

    lock.kind = is_glibcs                            ? Kind::glibc_lock
                : judgement.purpose == Purpose::lock ? Kind::futex_lock
                                                     : Kind::futex;
    lock.is_unclear = judgement.purpose == Purpose::unclear;
    lock.implementation = judgement.implementation;
    if (!judgement.name.empty() || lock.naming == Lock::Naming::origin) lock.name = judgement.name;
    if (judgement.is_per_thread || is_glibcs) lock.place = {};
    if (judgement.is_second_word) {
      const auto step_back = [](std::uint64_t& address) {
        address = less(address, sizeof(std::uint32_t));
      };
      std::ranges::for_each(lock.slept_on, step_back);
      step_back(lock.address);
      step_back(lock.place.bits);
    }
    if (judgement.is_per_thread) {
      lock.slept_on.clear();
      lock.address = 0;
      lock.members.clear();
      lock.instances = 0;
    }

    Keys keys;
    const auto join_by = [&](const auto& what) {
      keys.push_back(fmt::format("{} {} {}", position(judgement.purpose), is_glibcs, what));
    };
    const auto join_by_line = [&](const Frame* frame) {
      if (frame != nullptr && !frame->module.empty())
        join_by(lock.implementation + frame->file + label_of(*frame));
    };
    for (const std::uint64_t address : lock.slept_on) {
      // Another library may have had that address.
      if (address != 0) join_by(lock.place.bits != 0 ? lock.place.bits : address);
    }
    if (!lock.name.empty()) join_by(lock.name);
    if (lock.kind != Kind::futex_lock || lock.place.bits != 0) return keys;
    join_by_line(judgement.caller);
    if (!judgement.is_per_thread) return keys;
    for (const auto& [stacks, blame] : lock.blame) {
      const std::vector<Frame> waker = frames_of(stacks.second);
      join_by_line(judge_sleep(waker, false).caller);
    }
    return keys;
  }

  void make_alike(const std::vector<std::size_t>& members) {
    Group model = rows_[std::ranges::max(members, {}, [&](std::size_t i) {
      return std::tuple(!rows_[i].name.empty(), snapshot_.at(rows_[i].origin).size() > 1,
                        rows_[i].wait());
    })];
    // Sleepers that only ever expect a mutex's "taken, with sleepers", and wake the next in turn.
    const auto any_has = [&](std::uint64_t Group::*count) {
      return std::ranges::any_of(members, [&](std::size_t i) { return rows_[i].*count > 0; });
    };
    if (model.is_unclear && any_has(&Group::releases) && !any_has(&Group::odd_sleeps)) {
      model.kind = Kind::futex_lock;
      model.is_unclear = false;
    }
    for (const std::size_t i : members) {
      Group& lock = rows_[i];
      lock.kind = model.kind;
      lock.is_unclear = model.is_unclear;
      lock.implementation = model.implementation;
      lock.origin = model.origin;
      lock.name = model.name;
      if (!lock.name.empty())
        lock.naming = model.naming == Lock::Naming::origin ? Lock::Naming::given : model.naming;
    }
  }

  Namer& namer_;
  Snapshot& snapshot_;
  std::vector<Group>& rows_;
  std::map<layout::Frame, Nanoseconds> waiting_by_place_;
};

}  // namespace

void classify_sleep(Namer& namer) { Classifier(namer).classify(); }

}  // namespace mutrace
