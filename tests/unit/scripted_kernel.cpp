#include "tests/unit/scripted_kernel.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>

// A frame with one word in it. At the first instruction of any other function, there is none.
extern "C" void scripted_lock_helper();
asm(".text\n.type scripted_lock_helper, %function\nscripted_lock_helper:\n.cfi_startproc\n"
    ".cfi_def_cfa_offset 16\nnop\nnop\n.cfi_endproc\n.size scripted_lock_helper, . - "
    "scripted_lock_helper");

namespace mutrace::test {

ScriptedKernel::Thread::Thread(ScriptedKernel& kernel, pid_t its_tid, std::string name)
    : tid(its_tid), kernel_(kernel), name_(std::move(name)), since_(kernel.time_) {
  ++kernel_.runners_;
}

void ScriptedKernel::Thread::become(State state) {
  if (state == state_) return;
  if (state_ == State::ready) delay_ += kernel_.time_ - since_;
  if (state_ == State::running) ++(state == State::ready ? preemptions_ : sleeps_);
  kernel_.runners_ += (state == State::running ? 1 : 0) - (state_ == State::running ? 1 : 0);
  if (state == State::running) {
    ++runs_;
    ++kernel_.cpu_;
  }
  state_ = state;
  since_ = kernel_.time_;
}

void ScriptedKernel::Thread::sleep(const char* function, long call,
                                   std::array<std::uint64_t, 2> arguments,
                                   std::initializer_list<Code> callers) {
  run();
  static void* const libc = dlopen("libc.so.6", RTLD_NOW);
  const auto just_inside = [](auto code) { return reinterpret_cast<std::uint64_t>(code) + 1; };
  stack_ = {just_inside(scripted_lock_helper), spills_argument ? arguments[0] : 0};
  std::ranges::transform(callers, stack_.begin() + 2, just_inside);
  call_ = fmt::format("{} {:#x} {:#x} 0x2 0x0 0x0 0x0 {} {:#x}\n", call, arguments[0], arguments[1],
                      fmt::ptr(stack_.data()), just_inside(dlsym(libc, function)));
  become(State::asleep);
}

void ScriptedKernel::Thread::wake() { become(State::ready); }
void ScriptedKernel::Thread::lose_cpu() { become(State::ready); }

void ScriptedKernel::Thread::run() {
  stack_ = {};
  become(State::running);
}

void ScriptedKernel::Thread::end() {
  become(State::gone);
  kernel_.living_.erase(tid);
}

std::string ScriptedKernel::Thread::file(std::string_view name) const {
  const char state = state_ == State::asleep ? 'S' : 'R';
  if (name == "syscall") return state_ == State::asleep ? call_ : "running\n";
  if (name == "schedstat") return fmt::format("0 {} {}\n", delay_.count(), runs_);
  if (name == "comm") return name_ + "\n";
  if (name == "stat") return fmt::format("{} ({}) {} 1 1 1 0 0 0\n", tid, name_, state);
  if (name == "statm") return "100 10\n";
  if (name == "sched") {
    const std::int64_t left =
        (kUptime + (state_ == State::running ? kernel_.time_ : since_)).count();
    return fmt::format("{}\nse.exec_start : {}.{:06}\n", name_, left / 1'000'000, left % 1'000'000);
  }
  return fmt::format(
      "Name:\t{}\nState:\t{}\nNSpid:\t{}\nvoluntary_ctxt_switches:\t{}\nnonvoluntary_ctxt_switches:"
      "\t{}\n",
      name_, state, tid, sleeps_, preemptions_);
}

ScriptedKernel::ScriptedKernel() : Kernel(1000) { start("main").sleep("pause", SYS_ppoll, {}, {}); }

ScriptedKernel::Thread& ScriptedKernel::start(const std::string& name) {
  Thread& thread = threads_.emplace_back(*this, pid + static_cast<pid_t>(threads_.size()), name);
  return *(living_[thread.tid] = &thread);
}

void ScriptedKernel::at(Length time, std::function<void()> event) {
  events_.emplace(time, std::move(event));
}

void ScriptedKernel::every(Length period, Length first, const std::function<void()>& event) {
  at(first, [=, this] {
    event();
    every(period, first + period, event);
  });
}

void ScriptedKernel::freeze(Length length) {
  frozen_until_ = time_ + length;
  at(frozen_until_, [=, this] { throttled_ += length; });
}

void ScriptedKernel::advance_to(Length time) {
  cpu_ += (time - time_) * runners_;
  time_ = time;
}

void ScriptedKernel::sleep_for(Length length) {
  on_resting();
  const Length end = time_ + length;
  while (!events_.empty() && events_.begin()->first <= std::max(end, frozen_until_)) {
    auto event = events_.extract(events_.begin());
    advance_to(std::max(time_, event.key()));
    event.mapped()();
  }
  advance_to(std::max(end, frozen_until_));
  on_waking();
}

ClockReading ScriptedKernel::read_clocks() {
  const std::int64_t nanoseconds = (kUptime + time_).count();
  return {{nanoseconds / kPlainTickNs}, nanoseconds};
}

int ScriptedKernel::count_threads(std::size_t& count) {
  count = living_.size();
  return 0;
}

std::vector<pid_t> ScriptedKernel::list_threads(std::size_t skipped, std::size_t most) {
  std::vector<pid_t> tids;
  for (const auto& [tid, thread] : living_) tids.push_back(tid);
  tids.erase(tids.begin(), tids.begin() + std::min(skipped, tids.size()));
  tids.resize(std::min(most, tids.size()));
  own_cpu_ += kCost * (1 + tids.size() / 4);
  return tids;
}

std::optional<std::string_view> ScriptedKernel::read(pid_t tid, const char* name,
                                                     Descriptor& /*file*/, std::span<char> buffer) {
  std::string text;
  if (tid == kOwnThread) {
    Thread own(*this, tid, "sampler");
    text = own.file(name);
    own.become(Thread::State::gone);
  } else {
    text = read_whole(tid, name);
  }
  errno = text.empty() ? ESRCH : name == std::string_view("syscall") ? refusal : 0;
  if (errno != 0) return std::nullopt;
  return std::string_view(buffer.data(), text.copy(buffer.data(), buffer.size()));
}

std::string ScriptedKernel::read_whole(pid_t tid, const char* name) {
  own_cpu_ += kCost;
  if (name == std::string_view("maps")) return real_.read_whole(real_.pid, name);
  return living_.contains(tid) ? living_[tid]->file(name) : "";
}

std::uint64_t ScriptedKernel::robust_list(pid_t tid) {
  return reinterpret_cast<std::uint64_t>(&threads_.at(tid - pid).stack_ + 1);
}

bool ScriptedKernel::read_memory(std::uint64_t address, std::span<std::byte> bytes) {
  return real_.read_memory(address, bytes);
}

}  // namespace mutrace::test
