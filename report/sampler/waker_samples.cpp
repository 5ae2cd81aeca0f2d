#include "report/sampler/waker_samples.hpp"

#include <algorithm>

namespace mutrace {

using layout::WakeLog;

void WakerSamples::expect(layout::Thread& thread, Ticks now) {
  wakers_.try_emplace(&thread);
  thread.sampling.sampled_at.store(now);
}

void WakerSamples::add(const layout::Thread& thread, Ticks at, Ticks length, Inside what) {
  constexpr std::size_t kMostSamples = 2048;
  std::vector<Sample>& samples = wakers_[&thread].samples;
  if (samples.size() == kMostSamples) {
    // Of three in a row, one stays. An odd step favours neither of two kinds that alternate.
    std::vector<Sample> fewer;
    for (std::size_t i = 0; i < samples.size(); i += 3)
      fewer.push_back({samples[i].at, samples[i].length * 3, samples[i].what});
    samples = std::move(fewer);
  }
  samples.push_back({at, length, what});
}

void WakerSamples::settle(Ticks oldest_sleep, const Credit& credit) {
  for (auto& [thread, waker] : wakers_) {
    const WakeLog* const log = peek(arena_, thread->sampling.wakes.acquire());
    const std::uint32_t written = log != nullptr ? log->written.acquire() : waker.read;
    // The oldest entry is the one that the thread may be writing.
    waker.read = written - std::min(written - waker.read, WakeLog::kCapacity - 1);
    for (; waker.read != written; ++waker.read) {
      const WakeLog::Entry entry = log->entries[waker.read % WakeLog::kCapacity];
      if (!entry.group) {
        add(*thread, entry.end, elapsed(entry.start, entry.end),
            {.stack = entry.stack, .activity = Activity::running});
        continue;
      }
      for (auto [at, length, what] : waker.samples) {
        if (at < entry.start || at > entry.end) continue;
        if (at < entry.slept_until && !what.waits_for) what.waits_for = entry.slept_on;
        credit(entry.group, what, length * entry.sleepers);
      }
    }
    std::erase_if(waker.samples, [&](const Sample& sample) { return sample.at < oldest_sleep; });
  }
}

}  // namespace mutrace
