#include "report/analysis/classify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>

#include "report/analysis/function_names.hpp"
#include "report/analysis/known_frames.hpp"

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
  Classifier(Snapshot& snapshot, CodeNames& symbolizer)
      : snapshot_(snapshot),
        locks_(snapshot.profile.locks),
        symbolizer_(symbolizer),
        sets_(locks_.size()) {}

  void classify() {
    std::vector<std::size_t> futexes;
    std::vector<std::size_t> semaphores;
    for (std::size_t i = 0; i < locks_.size(); ++i) {
      const Lock& lock = locks_[i];
      if ((lock.kind < Kind::futex && !is_known_by_its_ways(lock)) || has_ranked_sleep(lock) ||
          (lock.wait() == Nanoseconds{} && snapshot_.groups[i].blame.empty()))
        continue;
      (lock.kind == Kind::held_semaphore ? semaphores : futexes).push_back(i);
    }
    if (!semaphores.empty()) classify_semaphores(semaphores);
    std::map<std::size_t, std::vector<std::size_t>> rows;
    for (const std::size_t i : futexes) {
      const Kind kind = kind_of(snapshot_.groups[i].seen_as);
      kind == Kind::futex || kind == Kind::glibc_lock ? classify_futex(i)
                                                      : classify_pthread_object(i, kind);
    }
    for (const std::size_t i : futexes) note_hottest(i);
    for (const std::size_t i : futexes) rows[sets_.find_set(i)].push_back(i);
    for (const auto& [head, members] : rows) make_alike(members);
  }

 private:
  /// Before each call comes what it called, as a frame without a module.
  std::vector<Frame> frames_of(StackId stack) {
    std::vector<Frame> frames;
    for (const layout::Frame address : snapshot_.addresses(stack)) {
      std::string callee = symbolizer_.callee_at(address);
      if (!callee.empty() &&
          (frames.empty() || bare_name(frames.back().function) != bare_name(callee)))
        frames.push_back({.function = std::move(callee)});
      std::ranges::copy(symbolizer_.frames_at(address), std::back_inserter(frames));
    }
    return frames;
  }

  bool passes_through(StackId stack, std::string_view function) {
    return std::ranges::any_of(
        frames_of(stack), [&](const Frame& frame) { return frame.function.starts_with(function); });
  }

  /// A Python thread holds a lock all its life, and join() waits for the interpreter to release it.
  bool is_python_join(std::size_t i) {
    return passes_through(locks_[i].origin, "PyThread_allocate_lock") &&
           std::ranges::none_of(snapshot_.groups[i].blame, [&](const auto& blame) {
             return passes_through(blame.first.second, "_PyEval_EvalFrame");
           });
  }

  void classify_semaphores(const std::vector<std::size_t>& held) {
    const auto identity = [&](std::size_t i) {
      return std::tuple(locks_[i].origin, snapshot_.groups[i].place, locks_[i].name);
    };
    std::map<decltype(identity(0)), Lock*> originals;
    for (std::size_t i = 0; i < locks_.size(); ++i) {
      if (locks_[i].kind == Kind::semaphore) originals[identity(i)] = &locks_[i];
    }
    for (const std::size_t i : held) {
      if (snapshot_.groups[i].releases == 0 || is_python_join(i)) continue;
      Lock& lock = locks_[i];
      lock.kind = Kind::semaphore_lock;
      const auto original = originals.find(identity(i));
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

  /// Nothing shows where it was made, so those on the heap go by where they are waited for.
  void classify_pthread_object(std::size_t i, Kind kind) {
    Lock& lock = locks_[i];
    const Snapshot::Group& group = snapshot_.groups[i];
    lock.kind = kind;
    if (group.seen_as == Futex::rwlock_reader) std::swap(lock.shared, lock.exclusive);
    if (lock.address != 0) {
      waiting_by_address_[lock.address] += lock.wait();
      join(i, fmt::format("{} at {}", position(kind), lock.address));
    }
    // A shorter stack is that of a wait too brief to walk, and the same for all locks.
    if (group.place.bits == 0 && snapshot_.addresses(lock.origin).size() > 2)
      join(i, fmt::format("{} in {}", position(kind), position(lock.origin)));
  }

  void note_hottest(std::size_t i) {
    const auto waiting = waiting_by_address_.find(locks_[i].address);
    if (waiting == waiting_by_address_.end()) return;
    locks_[i].members.clear();
    snapshot_.add_member(locks_[i], snapshot_.groups[i].first_member, waiting->second, 0);
  }

  void join(std::size_t i, const std::string& key) {
    sets_.union_set(i, first_with_.try_emplace(key, i).first->second);
  }

  void classify_futex(std::size_t i) {
    Lock& lock = locks_[i];
    Snapshot::Group& group = snapshot_.groups[i];
    const std::vector<Frame> frames = frames_of(lock.origin);
    // Without the recorder, sleep that we do not know may be that of any lock.
    const bool is_unknown = group.seen_as == Futex::glibc_sleep && snapshot_.profile.is_attached;
    const bool is_glibcs = lock.kind == Kind::sampled_futex && !is_unknown &&
                           group.seen_as != Futex::outside_glibc &&
                           (frames.empty() || frames[0].function != "syscall");
    const Judgement judgement =
        is_glibcs ? judge_glibc(group.seen_as, frames) : judge_sleep(frames, true);
    if ((is_glibcs || lock.is_lock()) && judgement.purpose != Purpose::lock) return;

    lock.kind = is_glibcs                            ? Kind::glibc_lock
                : judgement.purpose == Purpose::lock ? Kind::futex_lock
                                                     : Kind::futex;
    lock.is_unclear = judgement.purpose == Purpose::unclear;
    lock.implementation = judgement.implementation;
    if (!judgement.name.empty() || lock.naming == Lock::Naming::origin) lock.name = judgement.name;
    if (judgement.is_per_thread || is_glibcs) group.place = {};
    if (judgement.is_second_word) {
      const auto step_back = [](std::uint64_t& address) {
        address = less(address, sizeof(std::uint32_t));
      };
      std::ranges::for_each(group.addresses, step_back);
      step_back(lock.address);
      step_back(group.place.bits);
    }
    if (judgement.is_per_thread) {
      group.addresses.clear();
      lock.address = 0;
      lock.members.clear();
      lock.instances = 0;
    }

    const auto join_by = [&](const auto& what) {
      join(i, fmt::format("{} {} {}", position(judgement.purpose), is_glibcs, what));
    };
    const auto join_by_line = [&](const Frame* frame) {
      if (frame != nullptr && !frame->module.empty())
        join_by(lock.implementation + frame->file + label_of(*frame));
    };
    for (const std::uint64_t address : group.addresses) {
      if (address != 0) join_by(address);
    }
    if (!lock.name.empty()) join_by(lock.name);
    if (lock.kind != Kind::futex_lock || group.place.bits != 0) return;
    join_by_line(judgement.caller);
    if (!judgement.is_per_thread) return;
    for (const auto& [stacks, blame] : group.blame) {
      const std::vector<Frame> waker = frames_of(stacks.second);
      join_by_line(judge_sleep(waker, false).caller);
    }
  }

  void make_alike(const std::vector<std::size_t>& members) {
    Lock model = locks_[std::ranges::max(members, {}, [&](std::size_t i) {
      return std::tuple(!locks_[i].name.empty(), snapshot_.addresses(locks_[i].origin).size() > 1,
                        locks_[i].wait());
    })];
    // Sleepers that only ever expect a mutex's "taken, with sleepers", and wake the next in turn.
    const auto any_has = [&](std::uint64_t Snapshot::Group::*count) {
      return std::ranges::any_of(members,
                                 [&](std::size_t i) { return snapshot_.groups[i].*count > 0; });
    };
    if (model.is_unclear && any_has(&Snapshot::Group::releases) &&
        !any_has(&Snapshot::Group::odd_sleeps)) {
      model.kind = Kind::futex_lock;
      model.is_unclear = false;
    }
    for (const std::size_t i : members) {
      Lock& lock = locks_[i];
      lock.kind = model.kind;
      lock.is_unclear = model.is_unclear;
      lock.implementation = model.implementation;
      lock.origin = model.origin;
      lock.name = model.name;
      if (!lock.name.empty())
        lock.naming = model.naming == Lock::Naming::origin ? Lock::Naming::given : model.naming;
    }
  }

  Snapshot& snapshot_;
  std::vector<Lock>& locks_;
  CodeNames& symbolizer_;
  boost::disjoint_sets_with_storage<> sets_;
  std::map<std::string, std::size_t> first_with_;
  std::map<std::uint64_t, Nanoseconds> waiting_by_address_;
};

}  // namespace

void classify_sleep(Snapshot& snapshot, CodeNames& symbolizer) {
  Classifier(snapshot, symbolizer).classify();
}

}  // namespace mutrace
