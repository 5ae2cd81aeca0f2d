#include "report/sampler/waker_samples.hpp"

#include <algorithm>

namespace mutrace {

using layout::WakeLog;

namespace {

/// The waker may have let go, done other work, and taken the lock again before the thread that it
/// had woken got there. So a sample is inside the hold only if something shows that.
WakerSamples::Inside within_hold(const WakerSamples::Sample& sample, const WakeLog::Entry& wake) {
  WakerSamples::Inside what = sample.what;
  if (sample.at < wake.slept_until && !what.waits_for) what.waits_for = wake.slept_on;
  if (sample.word.address == wake.address)
    return sample.word.value != 0 ? what : WakerSamples::Inside{.activity = Activity::handover};
  return sample.at >= wake.held_since ? what : WakerSamples::Inside{.waits_for = what.waits_for};
}

}  // namespace

void WakerSamples::expect(layout::Thread& thread, Ticks now) {
  wakers_.try_emplace(&thread);
  thread.sampling.sampled_at.store(now);
}

void WakerSamples::add(const layout::Thread& thread, const Sample& sample) {
  constexpr std::size_t kMostSamples = 2048;
  std::vector<Sample>& samples = wakers_[&thread].samples;
  if (samples.size() == kMostSamples) {
    // Of three in a row, one stays. An odd step favours neither of two kinds that alternate.
    std::vector<Sample> fewer;
    for (std::size_t i = 0; i < samples.size(); i += 3)
      fewer.emplace_back(samples[i]).length = samples[i].length * 3;
    samples = std::move(fewer);
  }
  samples.push_back(sample);
}

void WakerSamples::account_for(const Sample& sample, const WakeLog::Entry& wake,
                               const Credit& credit) {
  const Word& word = sample.word;
  if (word.address != wake.address) {
    if (sample.at >= wake.start)
      credit(wake.group, within_hold(sample, wake), sample.length * wake.sleepers);
    return;
  }
  if (word.sleepers == 0) return;
  // While the thread that was woken before is on its way, any other can take the lock and let it go
  // unseen. One that retakes it at once begins all its holds then, so to leave those samples out
  // would favour their later calls.
  Inside what = within_hold(sample, wake);
  if (sample.at >= wake.start || word.value == layout::kTakenWithSleepers) {
    if (what.stack) seen_inside_.emplace(wake.group, what.stack);
  } else if (word.value != 0 && !word.is_alone &&
             !seen_inside_.contains({wake.group, what.stack})) {
    what = {.waits_for = what.waits_for};
  }
  credit(wake.group, what, sample.length * word.sleepers);
}

void WakerSamples::settle(Ticks oldest_sleep, const Credit& credit) {
  for (auto& [thread, waker] : wakers_) {
    const WakeLog* const log = peek(arena_, thread->sampling.wakes.acquire());
    const std::uint32_t written = log != nullptr ? log->written.acquire() : waker.read;
    // The oldest entry is the one that the thread may be writing.
    waker.read = written - std::min(written - waker.read, WakeLog::kCapacity - 1);
    for (; waker.read != written; ++waker.read) {
      const WakeLog::Entry entry = log->entries[waker.read % WakeLog::kCapacity];
      for (const Sample& sample : waker.samples) {
        if (sample.at >= entry.previous && sample.at <= entry.end)
          account_for(sample, entry, credit);
      }
    }
    std::erase_if(waker.samples, [&](const Sample& sample) { return sample.at < oldest_sleep; });
  }
}

}  // namespace mutrace
