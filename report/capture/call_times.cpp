// The CPU time in lock calls: the mean of a site's timed calls, times its exact count.

#include <array>
#include <map>

#include "report/capture/translation.hpp"
#include "report/model/adding.hpp"

namespace mutrace {
namespace {

namespace measure = layout::measure;

/// Of an acquisition and its release. Empty if too few were timed to tell.
std::optional<double> mean_ticks(const Reading& reading, Reading::GroupRef group,
                                 layout::Ref<layout::Stack> call) {
  constexpr std::uint64_t kFewest = 8;
  double ticks = 0;
  for (const auto end : {measure::CallTime::End::acquire, measure::CallTime::End::release}) {
    const auto sum = reading.sums.find(layout::Sum::Key::of(group, measure::CallTime{call, end}));
    if (sum == reading.sums.end() || sum->second.count < kFewest) return std::nullopt;
    ticks += static_cast<double>(sum->second.total.count) / static_cast<double>(sum->second.count);
  }
  return ticks;
}

/// A site is a bare call, often in a wrapper. The sampled holds that began there have its callers.
std::vector<Caller> callers_of(const Snapshot& snapshot, const Group& lock, Caller site) {
  std::vector<Caller> callers;
  for (const auto& [stack, holds] : lock.holds_from) {
    const auto& frames = snapshot.at(stack);
    if (frames.size() > 1 && site.stack != StackId::unknown &&
        frames[0] == snapshot.at(site.stack)[0])
      callers.push_back({stack, holds.count, Nanoseconds(holds.count)});
  }
  if (callers.empty()) return {site};
  apportion(callers, &Caller::count, site.count);
  apportion(callers, &Caller::cpu, site.cpu);
  return callers;
}

}  // namespace

void add_call_times(Translation& to) {
  Nanoseconds total{};
  for (const auto& [key, site] : to.reading.sites) {
    const auto [group, mode, call] = key;
    Group& lock = to.row(group);
    const std::optional<double> mean = mean_ticks(to.reading, group, call);
    if (!mean || !lock.is_lock()) continue;
    // Two atomic operations. A call that is as quick as that overlaps with the clock's reading.
    constexpr double kLeastNs = 8;
    const Nanoseconds cpu =
        scaled(Nanoseconds(site.acquisitions), std::max(*mean * to.tick_ns, kLeastNs));
    add(lock.callers, callers_of(to.snapshot, lock, {to.stack(call), site.acquisitions, cpu}));
    lock.calling_threads = std::max(lock.calling_threads, site.users);
    total += cpu;
  }
  // In a tight loop, a call that is timed loses the lock's line more often than the rest.
  const Nanoseconds most = to.snapshot.clocks.value_or(Clocks{}).on_cpu;
  for (Group& lock : to.snapshot.rows) {
    if (lock.callers.empty()) continue;
    if (total > most)
      apportion(lock.callers, &Caller::cpu, scaled(lock.call_cpu(), share_of(most, total)));
    combine_lists(lock);
  }
}

}  // namespace mutrace
