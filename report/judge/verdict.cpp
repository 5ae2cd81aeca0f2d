// A run is clear only if all of its threads' time is explained, and nothing can hide a lock.

#include <algorithm>
#include <chrono>
#include <map>

#include "report/base/glibc_files.hpp"
#include "report/judge/report.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

bool uses_tokio(const Report& report) {
  const auto is_its_thread = [](const ThreadSleeps& part) {
    return part.name.starts_with("tokio-r");
  };
  const auto is_its_frame = [&](FrameId frame) {
    return bare_name(report[frame].function).starts_with("tokio::");
  };
  return std::ranges::any_of(report.sleeps, [&](const Sleep& row) {
    return std::ranges::any_of(row.sleeps_by_thread, is_its_thread) ||
           std::ranges::any_of(row.waiters, [&](const Waiter& waiter) {
             return std::ranges::any_of(report[waiter.stack], is_its_frame);
           });
  });
}

/// Whether much sleep at such stacks was ended by other threads, and is taken for idle time.
bool has_woken_sleep(const Report& report, const auto& is_there) {
  Nanoseconds time{};
  for (const Sleep& row : report.sleeps) {
    std::map<StackId, double> unranked;
    for (const Waiter& waiter : row.waiters) {
      if (is_there(row, waiter.stack))
        unranked[waiter.stack] = share_of(waiter.unranked(), waiter.wait);
    }
    std::map<std::int32_t, ThreadSleeps> by_thread;
    for (const ThreadSleeps& part : row.sleeps_by_thread) {
      const double share = unranked[part.stack];
      by_thread[part.tid].woken += share > 0 ? part.woken : 0;
      by_thread[part.tid].wait += scaled(part.wait, share);
    }
    // A pool at rest is woken once, at its end.
    for (const auto& [tid, sum] : by_thread) time += sum.woken > 1 ? sum.wait : Nanoseconds{};
  }
  return could_matter(time, report);
}

std::optional<Gap> gap_in_sampling(const Report& report) {
  const Sampling& sampling = report.sampling;
  if (report.thread_count < 2 && !report.is_attached) return std::nullopt;
  if (sampling.state != Sampling::State::working) return Gap::no_sampler;
  if (sampling.missed > std::max<Nanoseconds>(300ms, report.runtime / 20))
    return Gap::sampler_held_up;
  if (sampling.slowest_sweep > std::max<Nanoseconds>(1s, report.runtime / 4))
    return Gap::sampler_slow;
  return std::nullopt;
}

Nanoseconds wait_for_connections(const Report& report) {
  Nanoseconds total{};
  for (const Lock& lock : report.locks)
    total += is_accept_mutex(report, lock) ? lock.wait().length() : Nanoseconds{};
  return total;
}

std::vector<Gap> gaps_in(const Report& report, bool seems_clear) {
  std::vector<Gap> gaps;
  if (std::ranges::any_of(report.modules, &Module::is_go)) gaps.push_back(Gap::go);
  if (report.program == "postgres") gaps.push_back(Gap::postgres);
  if (could_matter(wait_for_connections(report), report)) gaps.push_back(Gap::apache);
  if (uses_tokio(report)) gaps.push_back(Gap::tokio);
  if (const std::optional<Gap> gap = gap_in_sampling(report)) gaps.push_back(*gap);
  if (report.is_attached) gaps.push_back(Gap::attached);
  if (report.lone_poller) gaps.push_back(Gap::lone_poller);
  // The rest only stand in the way of an all-clear.
  if (!seems_clear || !gaps.empty()) return gaps;
  const auto is_in_java = [&](const Sleep& /*row*/, StackId stack) {
    return std::ranges::any_of(report[stack], [&](FrameId frame) {
      return matches("Unsafe_Park,JVM_MonitorWait", report[frame]);
    });
  };
  const auto is_in_python = [&](const Sleep& row, StackId stack) {
    return judge_sleep(report, row, stack).purpose == Purpose::lock_or_event;
  };
  const auto is_nameless = [&](const Sleep& row, StackId stack) {
    const Stack frames = report.best_frames(stack);
    return row.kind != Kind::call && row.kind != Kind::barrier && !frames.empty() &&
           report[frames[0]].function.empty() &&
           judge_sleep(report, row, stack).purpose != Purpose::rendezvous;
  };
  if (has_woken_sleep(report, is_in_java)) gaps.push_back(Gap::java);
  if (has_woken_sleep(report, is_in_python)) gaps.push_back(Gap::python);
  if (gaps.empty() && has_woken_sleep(report, is_nameless)) gaps.push_back(Gap::nameless);
  if (std::ranges::count(report.findings, "spinning_tries", &Finding::kind) > 0)
    gaps.push_back(Gap::spinning_tries);
  if (!report.clocks && report.thread_count > 1) gaps.push_back(Gap::no_clocks);
  return gaps;
}

}  // namespace

bool is_accept_mutex(const Profile& profile, const Lock& lock) {
  if (lock.shared_id.empty() && !lock.is_the_kernels()) return false;
  for (const FrameId id : profile[lock.waiters.empty() ? lock.origin : lock.waiters[0].stack]) {
    const Frame& frame = profile[id];
    if (const std::string_view module = file_name(frame.module);
        !module.starts_with("libapr-") && !is_file_of_glibc(module))
      return module.starts_with("mod_mpm_") || frame.function == "accept_mutex_on";
  }
  return false;
}

void give_verdict(Report& report) {
  using Verdict = Run::Verdict;
  const bool is_hung = report.hang.has_value();
  const bool is_contended =
      could_matter(
          std::min<Nanoseconds>(report.wall, less(report.wait(), wait_for_connections(report))),
          report) ||
      std::ranges::any_of(report.findings, [](const Finding& finding) {
        return finding.kind == "costly_calls" || finding.kind == "kept_others_waiting";
      });
  report.gaps = gaps_in(report, !is_hung && !is_contended && report.queues.empty());
  const bool is_whole =
      report.narrowed_to.empty() && !report.losses.may_hide_waiting() && report.runtime > 0ns;
  report.verdict = is_hung                                                    ? Verdict::hung
                   : is_contended                                             ? Verdict::contended
                   : is_whole && report.gaps.empty() && report.queues.empty() ? Verdict::clear
                                                                              : Verdict::unsure;
}

}  // namespace mutrace
