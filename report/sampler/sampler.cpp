#include "report/sampler/sampler.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "report/probes/filtered_calls.hpp"
#include "report/probes/real_kernel.hpp"
#include "report/sampler/rounds.hpp"

namespace mutrace {
namespace {

/// A look must fall on any moment alike. With slack on its timer, the kernel would wake this thread
/// together with a sleeper of the program's; and with the usual time slice, only when one of the
/// program's threads blocks. Linux grants a shorter slice from 6.12 on.
void wake_on_time() {
  prctl(PR_SET_TIMERSLACK, 1);
  if (sched_getscheduler(0) != SCHED_OTHER || !survives_call(SYS_sched_setattr)) return;
  const struct {
    std::uint32_t size = 48;
    std::uint32_t policy = SCHED_OTHER;
    std::uint64_t flags = 0;
    std::int32_t nice = getpriority(PRIO_PROCESS, 0);
    std::uint32_t priority = 0;
    std::array<std::uint64_t, 3> slice_deadline_period_ns{100'000};
  } attributes{};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Sampler::Sampler(std::span<std::byte> arena, const layout::Process& process,
                 const settings::Values& settings, ModuleFiles& files)
    : kernel_(std::make_unique<RealKernel>(process.pid, process.clock)),
      rounds_(std::make_unique<Rounds>(*kernel_, arena, process, settings, files)) {
  auto& header = *reinterpret_cast<layout::Header*>(arena.data());
  if (process.is_attached != 0) rounds_->take_census();
  try {
    thread_ = std::thread([this, rate = settings.number(settings::Id::sample_rate)] { run(rate); });
  } catch (const std::system_error& error) {
    header.sampling.error.store(error.code().value());
    header.sampling.state.store(layout::Sampling::State::refused);
  }
}

Sampler::~Sampler() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Sampler::set_dozing(bool dozes) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_dozing_, dozes) && !dozes) changed_.notify_one();
}

void Sampler::run(std::uint64_t rate) {
  pthread_setname_np(pthread_self(), "sampler");
  wake_on_time();
  keep_looking(*kernel_, *rounds_, rate, [this](Kernel::Length length, bool is_idle) {
    is_idle_ = is_idle;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, length, [this] { return is_stopped_; });
    changed_.wait(lock, [this] { return is_stopped_ || !is_dozing_; });
    return !is_stopped_;
  });
}

}  // namespace mutrace
