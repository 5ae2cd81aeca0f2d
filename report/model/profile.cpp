#include "report/model/profile.hpp"

namespace mutrace {

Nanoseconds Profile::wait() const {
  Nanoseconds total{};
  for (const Lock& lock : locks) {
    if (lock.is_lock()) total += lock.wait();
  }
  return total;
}

bool Profile::is_wait_estimated() const {
  constexpr double kNegligible = 0.005;
  Nanoseconds sampled{};
  for (const Lock& lock : locks) {
    if (lock.is_lock() && lock.wait_estimated) sampled += lock.wait();
  }
  return share_of(sampled, wait()) > kNegligible;
}

}  // namespace mutrace
