#pragma once

// The keys of a saved profile, once for both directions. `io` is the writer's or the reader's:
//
//   io(key, value)                 always written; a file may lack it
//   io.required(key, value)        a file without it is no profile
//   io.if_set(key, value)          left out when it is empty, zero or false
//   io.derived(key, value)         written for other readers, and ignored by ours
//   io.sum(key, part, rest)        stands for `part + rest`; `rest` must have come before
//   io.larger(key, first, second)  the larger of the two; read into `first`

#include <array>
#include <concepts>
#include <string_view>
#include <type_traits>

#include "report/profile/profile.hpp"

namespace mutrace {

template <typename T, typename Plain>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Plain>;

/// As text: an address does not always fit in the doubles that many readers use.
template <typename Number>
struct Hex {
  Number& value;
};

template <typename Number>
Hex<Number> hex(Number& value) {
  return {value};
}

/// The lists that hold `Profile::locks`, in the order in which they are numbered.
inline constexpr std::array<std::pair<std::string_view, Lock::Kind>, 4> kLockLists{
    {{"locks", Lock::Kind::mutex},
     {"conditions", Lock::Kind::condition},
     {"semaphores", Lock::Kind::semaphore},
     {"barriers", Lock::Kind::barrier}}};

void fields(auto& io, MaybeConst<Frame> auto& frame) {
  io("function", frame.function);
  io("file", frame.file);
  io("line", frame.line);
  io("module", frame.module);
  io("offset", frame.offset);
  io("address", hex(frame.address));
  io("symbol_offset", frame.symbol_offset);
  io.if_set("inlined", frame.inlined);
  io.if_set("source", frame.source);
}

void fields(auto& io, MaybeConst<Histogram::Bin> auto& bin) {
  io.required("count", bin.count);
  io.required("total_ns", bin.total);
}

void fields(auto& io, MaybeConst<Waiter> auto& waiter) {
  io.required("stack", waiter.stack);
  io.required("count", waiter.count);
  io.required("wait_ns", waiter.wait);
}

void fields(auto& io, MaybeConst<ThreadWaits> auto& waits) {
  io.required("thread", waits.thread);
  io.required("stack", waits.stack);
  io.if_set("shared", waits.shared);
  io.required("count", waits.count);
  io("contended", waits.contended);
  io.if_set("timeouts", waits.timeouts);
  io.required("wait_ns", waits.wait);
  io("wait_max_ns", waits.wait_max);
}

void fields(auto& io, MaybeConst<Holder> auto& holder) {
  io.required("stack", holder.stack);
  io.required("acquired_at", holder.acquired_at);
  io.required("count", holder.count);
  io.required("wait_ns", holder.wait);
  io("mean_hold_ns", holder.mean_hold);
}

void fields(auto& io, MaybeConst<Trier> auto& trier) {
  io.required("stack", trier.stack);
  io("failed", trier.failed);
  io("succeeded", trier.succeeded);
}

void fields(auto& io, MaybeConst<Link> auto& link) {
  io.required("lock", link.lock);
  io("wait_ns", link.wait);
}

void fields(auto& io, MaybeConst<Misuse> auto& misuse) {
  io.required("kind", misuse.kind);
  io.required("stack", misuse.stack);
  io("count", misuse.count);
}

void fields(auto& io, MaybeConst<Lock::Member> auto& member) {
  io("name", member.name);
  io("address", hex(member.address));
  io("wait_ns", member.wait);
}

void sleeper_fields(auto& io, MaybeConst<Lock> auto& sleeper) {
  io("wait_ns", sleeper.exclusive.wait);
  io("wait_max_ns", sleeper.exclusive.wait_max);
  io("waits", sleeper.exclusive.acquired);
  io("woken", sleeper.exclusive.contended);
  io("signals", sleeper.wakes.signals);
  io("unheard_signals", sleeper.wakes.unheard);
  io("broadcasts", sleeper.wakes.broadcasts);
  io("crowded_waits", sleeper.wakes.crowded_waits);
  io("crowded_ns", sleeper.wakes.crowded);
  io("crowded_max_ns", sleeper.wakes.crowded_max);
}

void lock_fields(auto& io, MaybeConst<Lock> auto& lock) {
  io("variety", lock.variety);
  io("protocol", lock.protocol);
  io("robust", lock.robust);
  io("process_shared", lock.process_shared);
  io.required("locked", lock.exclusive.acquired);
  io("read_locked", lock.shared.acquired);
  io.required("contended", lock.exclusive.contended);
  io("read_contended", lock.shared.contended);
  io("owner_changes", lock.owner_changes);
  io("open_holds", lock.open_holds);
  io("read_wait_ns", lock.shared.wait);
  io.sum("wait_ns", lock.exclusive.wait, lock.shared.wait);
  io.larger("wait_max_ns", lock.exclusive.wait_max, lock.shared.wait_max);
  io("read_wait_max_ns", lock.shared.wait_max);
  io("write_wait_max_ns", lock.exclusive.wait_max);
  io("waited_wall_ns", lock.wall);
  io("waited_wall_estimated", lock.wall_estimated);
  io("read_hold_ns", lock.shared.hold);
  io.sum("hold_ns", lock.exclusive.hold, lock.shared.hold);
  io.larger("hold_max_ns", lock.exclusive.hold_max, lock.shared.hold_max);
  io("read_hold_max_ns", lock.shared.hold_max);
  io("write_hold_max_ns", lock.exclusive.hold_max);
  io("hold_estimated", lock.hold_estimated);
  io.derived("hold_median_ns", lock.holds.quantile(0.5));
  io.derived("hold_p99_ns", lock.holds.quantile(0.99));
  io("hold_histogram", lock.holds);
  io.required("holders", lock.holders);
  io("triers", lock.triers);
  io("holders_waited_for", lock.holders_waited_for);
  io("misuse", lock.misuse);
  io.if_set("hottest", lock.hottest);
  io.if_set("waits_by_thread", lock.waits_by_thread);
  io.if_set("over_time", lock.over_time);
}

void fields(auto& io, MaybeConst<Lock> auto& lock) {
  io("id", lock.id);
  io.required("name", lock.name);
  io("named_by", lock.naming);
  io.if_set("defined_in", lock.defined_in);
  io("kind", lock.kind);
  io("address", hex(lock.address));
  io.required("origin", lock.origin);
  io("origin_is_init", lock.origin_is_init);
  io.required("instances", lock.instances);
  io("destroyed", lock.destroyed);
  io("real_time_use", lock.real_time_use);
  io("normal_use", lock.normal_use);
  io("failed_tries", lock.failed_tries);
  io("timeouts", lock.timeouts);
  io("open_waits", lock.open_waits);
  if (lock.is_lock()) {
    lock_fields(io, lock);
  } else {
    sleeper_fields(io, lock);
  }
  io.derived("wait_median_ns", lock.waits.quantile(0.5));
  io.derived("wait_p99_ns", lock.waits.quantile(0.99));
  io("wait_histogram", lock.waits);
  io.required("waiters", lock.waiters);
}

void fields(auto& io, MaybeConst<Thread> auto& thread) {
  io("tid", thread.tid);
  io("name", thread.name);
  io("instances", thread.instances);
  io("life_ns", thread.life);
  io("wait_ns", thread.wait);
  io("waits", thread.waits);
}

void fields(auto& io, MaybeConst<Pending> auto& pending) {
  io("tid", pending.tid);
  io("thread_name", pending.thread_name);
  io.required("lock", pending.lock);
  io("address", hex(pending.address));
  io("shared", pending.shared);
  io("has_deadline", pending.has_deadline);
  io.required("stack", pending.stack);
  io("length_ns", pending.length);
}

void fields(auto& io, MaybeConst<Deadlock::Step> auto& step) {
  io.required("wait", step.wait);
  io.required("obstacle", step.obstacle);
  io("obstacle_is_wait", step.obstacle_is_wait);
}

void fields(auto& io, MaybeConst<Timeline> auto& timeline) {
  io("shortest_ns", timeline.shortest);
  io("overwritten", timeline.overwritten);
  io("lost", timeline.lost);
  io("complete_from_ns", timeline.complete_from);
}

void fields(auto& io, MaybeConst<Track> auto& track) {
  io("pid", track.pid);
  io("tid", track.tid);
  io("name", track.name);
}

void fields(auto& io, MaybeConst<Event> auto& event) {
  io.required("kind", event.kind);
  io.required("track", event.track);
  io.required("lock", event.lock);
  io("address", hex(event.address));
  io.required("start_ns", event.start);
  io.required("length_ns", event.length);
  io("stack", event.stack);
  io.if_set("released_at", event.released_at);
  io.if_set("shared", event.shared);
  io.if_set("start_unknown", event.start_unknown);
  io.if_set("timed_out", event.timed_out);
  io.if_set("open", event.open);
}

void fields(auto& io, MaybeConst<Module> auto& module) {
  io("path", module.path);
  io("build_id", module.build_id);
  io("symbols", module.symbols);
}

void fields(auto& io, MaybeConst<Ending> auto& ending) {
  io("kind", ending.kind);
  io("code", ending.code);
}

void fields(auto& io, MaybeConst<Losses> auto& losses) {
  io("calls", losses.calls);
  io("figures", losses.figures);
  io("stacks", losses.stacks);
  io("damaged_records", losses.damaged_records);
  io("memory_used", losses.memory_used);
  io("memory_cap", losses.memory_cap);
  io("system_error", losses.system_error);
  io("reporter_restarted", losses.reporter_restarted);
}

/// All of a profile but its version and its long lists.
void fields(auto& io, MaybeConst<Profile> auto& profile) {
  io("pid", profile.pid);
  io("program", profile.program);
  io("processes", profile.processes);
  io("ending", profile.ending);
  io("started_ms", profile.started_ms);
  io("runtime_ns", profile.runtime);
  io("left_out_ns", profile.left_out);
  io.if_set("paused", profile.is_paused);
  io("step_ns", profile.step);
  io("thread_count", profile.thread_count);
  io("cpus", profile.cpus);
  io("tracked_real_time", profile.tracked_real_time);
  io.if_set("wrappers", profile.wrappers);
  io.if_set("narrowed_to", profile.narrowed_to);
  io.derived("wait_ns", profile.wait());
  io("waited_wall_ns", profile.wall);
  io("waited_wall_estimated", profile.wall_estimated);
  io("losses", profile.losses);
  io.if_set("timeline", profile.timeline);
}

/// The long lists but those of locks and stacks. They are written and read an item at a time.
void long_lists(auto list, MaybeConst<Profile> auto& profile) {
  list("threads", profile.threads);
  list("open_waits", profile.open_waits);
  list("open_holds", profile.open_holds);
  list("cycles", profile.deadlocks);
  list("modules", profile.modules);
  list("tracks", profile.tracks);
  list("events", profile.events);
}

}  // namespace mutrace
