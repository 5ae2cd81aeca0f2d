#include "report/sampler/matcher.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <system_error>

namespace mutrace {
namespace {

/// Open waits are looked at so often. A holder that has been dead for less may have been killed
/// together with its waiters.
constexpr Ticks kOpenPeriod = Ticks::about_microseconds(100'000);

auto identity_of(const Crossing& wait) { return std::tuple(wait.tid, wait.group, wait.start); }

Kind kind_of(const Crossing& crossing) { return crossing.party->group(crossing.group)->type.kind; }

bool is_for_lock(const Crossing& wait) {
  return is_lock(kind_of(wait)) || kind_of(wait) == Kind::held_semaphore;
}

void tell_both(const Crossing& wait, const Crossing& hold, Ticks length) {
  if (length <= Ticks{}) return;
  if (wait.party->is_told()) wait.party->tell_of_holder(wait, hold, length);
  // The wait for a semaphore may be logged twice: as sleep, and as one for a lock.
  if (hold.party != wait.party && hold.party->is_told() && kind_of(wait) != Kind::held_semaphore)
    hold.party->tell_of_waiter(hold, length);
}

}  // namespace

void Matcher::add(std::shared_ptr<MappedArena> arena) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(arena));
  if (job_) return;
  try {
    job_.emplace(thread_, [this](std::size_t /*processes*/, SamplerThread::Length& paid_up_to) {
      using namespace std::chrono_literals;
      constexpr int kRest = 50;
      const SamplerThread::Length least = pass(false) ? 4ms : is_dozing_ ? 200ms : 10ms;
      const auto before = std::exchange(
          paid_up_to, SamplerThread::Length(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID)));
      return std::clamp<SamplerThread::Length>((paid_up_to - before) * kRest, least,
                                               std::max<SamplerThread::Length>(least, 20ms));
    });
  } catch (const std::system_error&) {
    return;  // What is still in the logs at the end is matched then.
  }
}

void Matcher::finish(const MappedArena& arena) {
  const auto turn = thread_.hold();
  pass(true);
  for (const auto& party : parties_) {
    if (&party->arena() == &arena) party->stop_telling();
  }
}

bool Matcher::pass(bool is_last) {
  {
    const std::lock_guard lock(mutex_);
    for (auto& arena : std::exchange(arrivals_, {})) {
      // It may have had another reporter.
      std::erase_if(parties_,
                    [&](const auto& each) { return each->arena().inode == arena->inode; });
      parties_.push_back(std::make_shared<Party>(std::move(arena), true));
    }
  }
  if (parties_.empty()) return false;
  now_ = read_clock(parties_[0]->clock());
  open_.reset();
  read_logs();
  const bool has_news = !ended_waits_.empty();
  // A release is logged before the waits that it ends, so all that matter to these have been read.
  const auto later = std::partition(ended_waits_.begin(), ended_waits_.end(),
                                    [&](const Crossing& wait) { return wait.end <= now_; });
  for (auto wait = ended_waits_.begin(); wait != later && !misses_a_side_; ++wait)
    misses_a_side_ = is_for_lock(*wait)
                         ? !releases_.contains(wait->key)
                         : !releases_.contains(wait->key) && !wait->has(Crossing::kTimedOut);
  // The process that has ended a wait may only just have joined us.
  const auto deferred = std::partition(ended_waits_.begin(), later, [&](const Crossing& wait) {
    return is_last || releases_.contains(wait.key) || wait.has(Crossing::kTimedOut) ||
           now_ - wait.end > kOpenPeriod;
  });
  std::vector<Crossing> waits(ended_waits_.begin(), deferred);
  ended_waits_.erase(ended_waits_.begin(), deferred);
  std::erase_if(ended_waits_, [&](const Crossing& wait) { return wait.end > now_ + kOpenPeriod; });
  if (misses_a_side_ && find_others(is_last)) {
    read_logs();
    if (is_last) std::ranges::move(std::exchange(ended_waits_, {}), std::back_inserter(waits));
  }
  settle_ended(waits);
  if (is_last || now_ >= open_waits_due_) {
    open_waits_due_ = now_ + kOpenPeriod;
    look_at_open_waits();
    forget_the_past();
  }
  return has_news;
}

void Matcher::read_logs() {
  std::vector<Crossing> releases;
  for (const auto& party : parties_) party->read_log(ended_waits_, releases);
  std::ranges::sort(releases, {}, &Crossing::end);
  for (Crossing& release : releases) {
    std::deque<Crossing>& list = releases_[release.key];
    const auto may_have_waited = [&](const auto& party) {
      return party != release.party && party->shares(release.key);
    };
    // Its waiter's reporter may not have been there yet at the first search.
    misses_a_side_ =
        misses_a_side_ || list.empty() || std::ranges::none_of(parties_, may_have_waited);
    constexpr std::size_t kMostKeys = 1 << 16;
    if (kind_of(release) == Kind::semaphore && no_locks_.size() < kMostKeys)
      no_locks_.insert(release.key);
    const bool is_latest = list.empty() || list.back().end <= release.end;
    list.insert(
        is_latest ? list.end() : std::ranges::upper_bound(list, release.end, {}, &Crossing::end),
        std::move(release));
  }
}

/// Programs that were started apart, or by an exec, have reporters of their own.
bool Matcher::find_others(bool at_once) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRest = 250;
  constexpr std::chrono::milliseconds kAhead{5000};
  const auto now = Clock::now();
  // A last pass may be one of hundreds.
  if (search_due_ > now + (at_once ? 2 * kAhead : kAhead)) return false;
  const std::int64_t before = read_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  misses_a_side_ = false;
  const std::size_t known = parties_.size();
  for (const RecordingPlace& place : find_recordings()) {
    if (std::ranges::any_of(parties_,
                            [&](const auto& each) { return each->arena().inode == place.inode; }))
      continue;
    const Descriptor file = place.open(O_RDONLY);
    // A file that its owner cuts short would kill us.
    const int seals = fcntl(file.get(), F_GET_SEALS);
    const auto arena = MappedArena::of(file, MappedArena::Access::read);
    if (arena && (arena->user == geteuid() || (seals > 0 && (seals & F_SEAL_SHRINK) != 0)) &&
        std::ranges::any_of(parties_,
                            [&](const auto& each) { return each->arena().user == arena->user; }) &&
        arena->header().tag.is_ours() && arena->header().shared_memory.load() &&
        arena->header().process.clock == parties_[0]->clock())
      parties_.push_back(std::make_shared<Party>(arena, false));
  }
  search_due_ =
      std::max(search_due_, now) +
      std::chrono::nanoseconds(read_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before) * kRest;
  open_.reset();
  return parties_.size() > known;
}

const Matcher::Open& Matcher::open() {
  if (open_) return *open_;
  std::vector<Crossing> holds;
  open_.emplace();
  for (const auto& party : parties_) party->read_open(now_, open_->waits, holds);
  for (Crossing& hold : holds) open_->holds.emplace(hold.key, std::move(hold));
  return *open_;
}

/// The oldest. A dead one counts only if there is no other.
const Crossing* Matcher::hold_behind(const Crossing& wait) {
  const Crossing* found = nullptr;
  const auto rank = [&](const Crossing& hold) {
    return std::pair(static_cast<bool>(hold.party->ended()) != wait.has(Crossing::kAbandoned),
                     hold.start);
  };
  for (auto [at, end] = open().holds.equal_range(wait.key); at != end; ++at) {
    const Crossing& hold = at->second;
    if (hold.tid != wait.tid && hold.start < wait.end &&
        !(hold.has(Crossing::kShared) && wait.has(Crossing::kShared)) &&
        (found == nullptr || rank(hold) < rank(*found)))
      found = &hold;
  }
  return found;
}

/// Where they are many, it takes a sample in which each stands for the same amount of waiting.
void Matcher::settle_ended(const std::vector<Crossing>& waits) {
  constexpr std::int64_t kMostWaits = 256;
  const auto start_of = [&](const Crossing& wait) {
    const auto known = charged_until_.find(identity_of(wait));
    return known != charged_until_.end() ? known->second : wait.start;
  };
  Ticks total{};
  for (const Crossing& wait : waits) total = total + elapsed(start_of(wait), wait.end);
  const Ticks step = std::ssize(waits) > kMostWaits ? total / kMostWaits : Ticks{};
  std::map<const Party*, Ticks> owed;
  for (const Crossing& wait : waits) {
    const Ticks from = start_of(wait);
    const Ticks length = wait.end - from;
    charged_until_.erase(identity_of(wait));
    Ticks& debt = owed.try_emplace(wait.party.get(), step / 2).first->second;
    if (length >= step) {
      charge(wait, from, 1);
    } else if (length > Ticks{} && (debt = debt + length) >= step) {
      debt = debt - step;
      charge(wait, from, static_cast<double>(step.count) / static_cast<double>(length.count));
    }
  }
}

Ticks Matcher::charge(const Crossing& wait, Ticks from, double weight) {
  if (kind_of(wait) == Kind::held_semaphore && no_locks_.contains(wait.key)) {
    if (wait.party->is_told()) wait.party->tell_of_no_lock(wait);
    return wait.end;
  }
  static const std::deque<Crossing> kNone;
  const auto known = releases_.find(wait.key);
  const std::deque<Crossing>& all = known != releases_.end() ? known->second : kNone;
  const auto first = std::ranges::upper_bound(all, from, {}, &Crossing::end);
  const auto last = std::ranges::upper_bound(all, wait.end, {}, &Crossing::end);
  // Any other has ended because its holder let go.
  const bool outlasts =
      wait.has(Crossing::kOpen) || wait.has(Crossing::kTimedOut) || wait.has(Crossing::kAbandoned);
  const Crossing* still_held = outlasts && is_for_lock(wait) ? hold_behind(wait) : nullptr;
  if (wait.has(Crossing::kAbandoned) && still_held != nullptr)
    still_held->party->note_recovery(still_held->address);
  if (still_held == nullptr && wait.has(Crossing::kTimedOut) && last != all.end() &&
      is_for_lock(wait) && last->start < wait.end)
    still_held = &*last;
  // A part of it may have been charged after that release, while its thread was waking.
  const bool was_ended = !outlasts && last != all.begin() && (last - 1)->end >= wait.start;
  if (first >= last && still_held == nullptr && !was_ended) return from;

  const Ticks until = still_held != nullptr || !outlasts ? wait.end : (last - 1)->end;
  constexpr std::int64_t kMostParts = 8;
  boost::container::small_vector<Ticks, kMostParts + 2> bounds{from};
  if (last - first <= kMostParts) {
    for (auto release = first; release < last; ++release) bounds.push_back(release->end);
  } else {
    for (std::int64_t i = 1; i < kMostParts; ++i)
      bounds.push_back(from + (until - from) * i / kMostParts);
  }
  bounds.push_back(until);
  for (std::size_t i = 1; i < bounds.size(); ++i) {
    const Ticks length = bounds[i] - bounds[i - 1];
    const Ticks middle = bounds[i - 1] + length / 2;
    const auto next = std::ranges::lower_bound(first, last, middle, {}, &Crossing::end);
    // After the last release, the waiter was waking.
    const Crossing* hold = next < last ? &*next : still_held != nullptr ? still_held : &*(last - 1);
    // A brief reader beside a long one keeps nobody waiting.
    if (hold->has(Crossing::kShared) && hold->start > middle) {
      constexpr std::ptrdiff_t kMostReaders = 1024;
      const auto end = next + std::min(last - next, kMostReaders);
      const auto longer =
          std::find_if(next, end, [&](const Crossing& each) { return each.start <= middle; });
      hold = longer != end ? &*longer : still_held != nullptr ? still_held : hold;
    }
    tell_both(wait, *hold, {static_cast<std::int64_t>(static_cast<double>(length.count) * weight)});
  }
  return until;
}

void Matcher::look_at_open_waits() {
  decltype(charged_until_) charged;
  // These have ended since the logs were read.
  for (const Crossing& wait : ended_waits_)
    charged.insert(charged_until_.extract(identity_of(wait)));
  for (auto& [wait, until] : charged_until_) {
    if (now_ - until < kOpenPeriod * 3) charged.emplace(wait, until);
  }
  for (const Crossing& wait : open().waits) {
    if (!wait.party->shares(wait.key)) continue;
    const auto known = charged_until_.find(identity_of(wait));
    const Ticks from = known != charged_until_.end() ? known->second : wait.start;
    const Ticks until = charged[identity_of(wait)] = from < wait.end ? charge(wait, from, 1) : from;
    misses_a_side_ = misses_a_side_ || (is_for_lock(wait) && wait.end - until > kOpenPeriod / 10);
  }
  charged_until_ = std::move(charged);
  for (const auto& party : parties_) {
    if (party->is_told()) show_cycles(*party);
  }
}

void Matcher::show_cycles(Party& party) {
  std::vector<const Crossing*> own;
  std::vector<const Crossing*> pending;
  for (const Crossing& wait : open().waits) {
    if (wait.party.get() == &party && is_for_lock(wait)) pending.push_back(own.emplace_back(&wait));
  }
  for (auto hold = open().holds.begin(); !pending.empty() && hold != open().holds.end(); ++hold) {
    if (hold->second.party.get() == &party) own.push_back(&hold->second);
  }
  std::vector<Party::Step> steps;
  for (std::set<pid_t> seen; !pending.empty();) {
    const Crossing& wait = *pending.back();
    pending.pop_back();
    const Crossing* const hold =
        seen.insert(wait.tid).second && wait.end - wait.start > kOpenPeriod / 10 ? hold_behind(wait)
                                                                                 : nullptr;
    if (hold == nullptr || (hold->party.get() == &party && wait.party.get() == &party)) continue;
    const Ticks ended = hold->party->ended();
    const bool is_dead = ended && now_ - ended > kOpenPeriod;
    // The kernel passes a robust one on.
    if (is_dead && (hold->party->group(hold->group)->type.traits & layout::LockType::kRobust) != 0)
      continue;
    steps.push_back({&wait, hold, is_dead});
    for (const Crossing& next : open().waits) {
      if (next.tid == hold->tid && !is_dead && is_for_lock(next)) pending.push_back(&next);
    }
  }
  party.show(steps, own, now_);
}

void Matcher::forget_the_past() {
  const Ticks horizon = now_ - kOpenPeriod * 5;
  std::erase_if(releases_, [&](const auto& entry) {
    return entry.second.back().end < horizon - kOpenPeriod * 50;
  });
  for (auto& [key, list] : releases_) {
    // One stays, to say that this lock's holders are known.
    list.erase(list.begin(),
               std::ranges::lower_bound(list.begin(), list.end() - 1, horizon, {}, &Crossing::end));
  }
  constexpr std::size_t kMostDeadHolders = 16;
  std::set<const Party*> holders;
  for (const auto& [key, hold] : open().holds) {
    const auto later = releases_.find(key);
    const Ticks ended = hold.party->ended();
    if (!ended || !hold.party->shares(key)) continue;
    if (later != releases_.end() && later->second.back().end > ended) {
      hold.party->note_recovery(hold.address);
    } else if (holders.size() < kMostDeadHolders) {
      holders.insert(hold.party.get());
    }
  }
  std::erase_if(parties_, [&](const auto& party) {
    return party->ended() && party->ended() < horizon && !party->is_told() &&
           !holders.contains(party.get());
  });
  open_.reset();
}

}  // namespace mutrace
