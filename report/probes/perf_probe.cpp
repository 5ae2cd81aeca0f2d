#include "report/probes/perf_probe.hpp"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <bit>
#include <cerrno>

#include "report/base/descriptor.hpp"
#include "report/probes/filtered_calls.hpp"

namespace mutrace {
namespace {

/// A sample has its registers in the order of perf's numbers. These are DWARF's for the same.
#if defined(__x86_64__)
constexpr std::uint64_t kRegisters = ((1ULL << (PERF_REG_X86_IP + 1)) - 1) | 0xffULL
                                                                                 << PERF_REG_X86_R8;
constexpr std::array<std::size_t, 17> kOrder{0, 3, 2,  1,  4,  5,  6,  7, 16,
                                             8, 9, 10, 11, 12, 13, 14, 15};
#else
constexpr std::uint64_t kRegisters = 0xfULL << PERF_REG_ARM64_X29;
constexpr std::array<std::size_t, 4> kOrder{29, 30, 31, 32};
#endif

/// The words of a sample. The stack's are followed by the number of its bytes that are valid.
enum Word { kHeader, kAbi, kFirstRegister, kStackSize = kFirstRegister + kOrder.size(), kStack };
constexpr std::size_t kCopiedBytes = 16 << 10;

Descriptor open_event(pid_t tid, bool with_kernel) {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  event.sample_period = 20'000;
  event.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = kRegisters;
  event.sample_stack_user = kCopiedBytes;
  event.disabled = 1;
  event.exclude_kernel = with_kernel ? 0 : 1;
  event.wakeup_events = 1;
  return Descriptor(
      static_cast<int>(syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace

class PerfProbe::Event {
 public:
  explicit Event(Descriptor file)
      : file_(std::move(file)),
        page_(sysconf(_SC_PAGESIZE)),
        size_(page_ + std::max(page_, 2 * kCopiedBytes)),
        ring_(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0)) {}
  ~Event() {
    if (ring_ != MAP_FAILED) munmap(ring_, size_);
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  /// Leaves `record` empty if there was no sample.
  void fire(std::vector<std::uint64_t>& record) {
    record.clear();
    if (ring_ == MAP_FAILED) return;
    auto& control = *static_cast<perf_event_mmap_page*>(ring_);
    // A shot that was not used is still there.
    ioctl(file_.get(), has_shot_ ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_REFRESH,
          has_shot_ ? 0 : 1);
    pollfd ready{file_.get(), POLLIN, 0};
    const timespec patience{0, 150'000};
    ppoll(&ready, 1, &patience, nullptr);
    ioctl(file_.get(), PERF_EVENT_IOC_DISABLE, 0);

    const std::span words(static_cast<const std::uint64_t*>(ring_) + page_ / kWord,
                          (size_ - page_) / kWord);
    const std::uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
    for (std::uint64_t at = control.data_tail; at < head && record.empty();) {
      const auto header = std::bit_cast<perf_event_header>(words[at / kWord % words.size()]);
      for (std::size_t i = 0; header.type == PERF_RECORD_SAMPLE && i < header.size / kWord; ++i)
        record.push_back(words[(at / kWord + i) % words.size()]);
      at += std::max<std::size_t>(header.size, kWord);
    }
    __atomic_store_n(&control.data_tail, head, __ATOMIC_RELEASE);
    has_shot_ = record.empty();
  }

 private:
  Descriptor file_;
  std::size_t page_;
  std::size_t size_;
  void* ring_;
  bool has_shot_ = false;
};

PerfProbe::PerfProbe(bool may_try) : right_(may_try ? Right::untried : Right::none) {}
PerfProbe::~PerfProbe() = default;

PerfProbe::Event* PerfProbe::event_for(pid_t tid) {
  // Their rings count against the memory that the user may lock.
  constexpr std::size_t kMostEvents = 12;
  if (const auto known = events_.find(tid); known != events_.end()) return known->second.get();
  if (right_ == Right::untried)
    right_ = survives_call(SYS_perf_event_open) ? Right::with_kernel : Right::none;
  while (right_ != Right::none) {
    if (Descriptor file = open_event(tid, right_ == Right::with_kernel)) {
      if (events_.size() == kMostEvents) events_.erase(events_.begin());
      return (events_[tid] = std::make_unique<Event>(std::move(file))).get();
    }
    if (errno == ESRCH || errno == EMFILE) break;
    right_ = right_ == Right::with_kernel ? Right::user_only : Right::none;
  }
  return nullptr;
}

std::optional<PerfProbe::Catch> PerfProbe::catch_running(pid_t tid) {
  Event* const event = event_for(tid);
  if (event == nullptr) return std::nullopt;
  event->fire(record_);
  if (record_.size() <= kStack || record_[kAbi] != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  const std::size_t valid = std::min(record_.back() / kWord, record_.size() - kStack - 1);
  Catch caught{.stack = std::span(record_).subspan(kStack, valid)};
  FrameRegisters& registers = caught.registers;
  for (std::size_t i = 0; i < kOrder.size(); ++i) {
    const std::uint64_t value = record_[kFirstRegister + i];
    if (kOrder[i] == FrameRegisters::kInstruction) registers.address = value;
    if (kOrder[i] == FrameRegisters::kStackPointer) registers.stack_pointer = value;
    if (kOrder[i] < registers.others.size()) registers.others[kOrder[i]] = value;
  }
  return caught;
}

}  // namespace mutrace
