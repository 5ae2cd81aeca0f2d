#pragma once

// What keeps the sampler within its share of a CPU, whatever the size of the process.

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "report/probes/kernel.hpp"

namespace mutrace {

class Pace {
 public:
  using Length = Kernel::Length;

  static constexpr double kUsualRate = 200;

  /// A higher rate than the usual one is allowed to cost more.
  explicit Pace(std::uint64_t rate)
      : period_(Length(std::chrono::seconds(1)) / rate),
        whole_share_(kUsualShare * std::max(1.0, static_cast<double>(rate) / kUsualRate)) {}

  /// Among so many processes, each gets this part of what one would get alone.
  static double part_among(std::size_t processes) {
    constexpr double kMostShares = 2;
    return std::min(1.0, kMostShares / static_cast<double>(processes));
  }
  void share_among(std::size_t processes) { part_ = part_among(processes); }

  /// The rest after a round, given the time and the CPU time since the previous call. It varies, so
  /// that the rounds do not fall into step with anything periodic in the program.
  Length rest_after(Length passed, Length cost, bool is_idle) {
    constexpr double kIdleShare = 0.002;
    constexpr double kRoundsToRepay = 8;
    const double own_share = whole_share_ * part_;
    const double share = is_idle ? kIdleShare * part_ : own_share;
    // A debt is repaid slowly, as one long rest would be a gap in what we see.
    credit_ns_ =
        std::min(kMostCreditNs, credit_ns_ + static_cast<double>(passed.count()) * own_share -
                                    static_cast<double>(cost.count()));
    const double repaying = std::max(0.0, -credit_ns_) / own_share / kRoundsToRepay;
    // The reserves of many would add up, so they are spent slowly.
    const auto alone = static_cast<double>(period_.count());
    const double usual = std::clamp(alone / part_ / 2, alone, std::max(alone, kLongestPeriodNs));
    const double rest = is_idle ? std::clamp(static_cast<double>(cost.count()) / share, 2 * usual,
                                             std::max(2 * usual, kLongestIdleRestNs))
                                : usual * jitter_(random_);
    return Length(static_cast<std::int64_t>(rest + repaying));
  }

 private:
  static constexpr double kUsualShare = 0.014;
  static constexpr double kMostCreditNs = 10e6;
  static constexpr double kLongestIdleRestNs = 500e6;
  static constexpr double kLongestPeriodNs = 120e6;

  Length period_;
  double whole_share_;
  double part_ = 1;
  double credit_ns_ = kMostCreditNs;
  std::minstd_rand random_;
  std::uniform_real_distribution<> jitter_{0.5, 1.5};
};

/// How often to look at holders. While a reserve lasts, a look stands for the same amount of
/// waiting however many threads wait, so that a short run gets enough of them; but not while the
/// program would have a use for the CPU. The rate follows only what changes slowly: if it followed
/// the latest look, some parts of a hold would get more than others.
class HolderPace {
 public:
  using Length = Pace::Length;

  explicit HolderPace(std::uint64_t rate)
      : share_(kUsualShare * std::max(1.0, static_cast<double>(rate) / Pace::kUsualRate)) {}

  void share_among(std::size_t processes) { part_ = Pace::part_among(processes); }

  /// Into how many parts to cut the rest between two rounds, with a look after each.
  [[nodiscard]] int parts_of(Length rest, bool may_spend) const {
    constexpr std::chrono::microseconds kShortest{600};
    // A reserve that ran out early would leave the rest of a short run to few samples.
    const double left = may_spend ? (credit_ns_ - kLowCreditNs) / kMostCreditNs * part_ : 0;
    return std::clamp(1 + static_cast<int>(waiters_ * left), 1,
                      static_cast<int>(std::clamp<std::int64_t>(rest / kShortest, 1, 16)));
  }

  /// Whether to look now, `passed` after the last look.
  bool is_due(Length passed) {
    // Where nobody waits, a look is only a search through all threads.
    constexpr int kIdleRest = 2000;
    if (!is_needed()) return passed >= latest_cost_ * kIdleRest;
    // Even gaps make the best estimate, and the rounds are irregular already.
    turn_ += std::clamp((credit_ns_ + nanoseconds(passed) * share_) / kLowCreditNs, 0.0, 1.0);
    if (turn_ < 1) return false;
    turn_ -= 1;
    return true;
  }

  void note_look(Length passed, Length cost, double waiters) {
    constexpr double kMemoryNs = 100e6;
    credit_ns_ = std::min(kMostCreditNs,
                          credit_ns_ + nanoseconds(passed) * share_ - nanoseconds(cost) / part_);
    waiters_ += (waiters - waiters_) * std::min(0.25, nanoseconds(passed) / kMemoryNs);
    since_waiter_ = waiters > 0 ? Length{} : since_waiter_ + passed;
    latest_cost_ = std::min(cost, latest_cost_ * 2 + Length(1000));
  }

  /// Whether a thread has waited lately.
  [[nodiscard]] bool is_needed() const { return since_waiter_ < std::chrono::seconds(1); }

 private:
  static constexpr double kUsualShare = 0.005;
  static constexpr double kMostCreditNs = 80e6;
  static constexpr double kLowCreditNs = 10e6;

  static double nanoseconds(Length length) { return static_cast<double>(length.count()); }

  double share_;
  double part_ = 1;
  double credit_ns_ = kMostCreditNs;
  double waiters_ = 0;
  Length since_waiter_{};
  Length latest_cost_{};
  double turn_ = 0;
};

/// Work whose cost grows with the process, such as listing its threads.
class Chore {
 public:
  bool do_if_affordable(Kernel& kernel, auto work) {
    constexpr int kRest = 250;
    constexpr std::chrono::milliseconds kAhead{500};
    const auto now = kernel.now();
    if (paid_until_ > now + kAhead) return false;
    const auto before = kernel.own_cpu_time();
    work();
    paid_until_ = std::max(paid_until_, now) + (kernel.own_cpu_time() - before) * kRest;
    return true;
  }

 private:
  Kernel::Instant paid_until_;
};

/// Whether the process has lately left some of its CPUs' time unused.
class SpareCpu {
 public:
  explicit SpareCpu(std::uint32_t cpus) : cpus_(cpus) {}

  bool is_there(Kernel& kernel) {
    // The kernel adds to a running thread's CPU time only on its tick.
    constexpr std::chrono::milliseconds kLately{100};
    constexpr double kSpare = 0.3;
    const auto now = kernel.now();
    if (now - read_at_ < kLately) return is_there_;
    reading_.do_if_affordable(kernel, [&] {
      const Kernel::Length before = std::exchange(used_, kernel.cpu_time());
      is_there_ = 1.0 * (used_ - before) / (now - std::exchange(read_at_, now)) < cpus_ - kSpare;
    });
    return is_there_;
  }

 private:
  std::uint32_t cpus_;
  Chore reading_;
  Kernel::Instant read_at_;
  Kernel::Length used_{};
  bool is_there_ = true;
};

}  // namespace mutrace
