#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <functional>

#include "report/capture/cgroups.hpp"
#include "report/capture/snapshot.hpp"

namespace mutrace {
namespace {

/// An arena with one thread in one wait. Each record has a page, so that the test can have the
/// program move on at the instant when the reader first touches that record.
class LiveArena : public ::testing::TestWithParam<std::size_t> {
 protected:
  enum Page : std::size_t { kHeader, kThread, kGroup, kSum, kPages };
  static constexpr std::size_t kPageSize = 64 << 10;

  template <typename T>
  static T& at(Page page) {
    return *reinterpret_cast<T*>(bytes + page * kPageSize);
  }
  template <typename T>
  static layout::Ref<T> ref(Page page) {
    return layout::Ref<T>::at(page * kPageSize);
  }

  void SetUp() override {
    bytes = static_cast<std::byte*>(mmap(nullptr, kPages * kPageSize, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    at<layout::Header>(kHeader).used.store(kPages * kPageSize);
    at<layout::Header>(kHeader).threads.store(ref<layout::Thread>(kThread));
    at<layout::Group>(kGroup).self = ref<layout::Group>(kGroup);
    at<layout::Sum>(kSum) = {
        .key = layout::Sum::Key::of(ref<layout::Group>(kGroup), layout::measure::Waits{}),
        .self = ref<layout::Sum>(kSum)};
    auto& thread = at<layout::Thread>(kThread);
    thread.sums.store(ref<layout::Sum>(kSum));
    thread.waits[0].group.store(ref<layout::Group>(kGroup));
    thread.waits[0].start.store({100});
    thread.waits[0].phase.store(layout::Wait::Phase::waiting);
  }
  void TearDown() override { munmap(bytes, kPages * kPageSize); }

  static void settle(int /*signal*/) {
    mprotect(bytes, kPages * kPageSize, PROT_READ | PROT_WRITE);
    at<layout::Thread>(kThread).waits[0].phase.store(layout::Wait::Phase::none);
    at<layout::Thread>(kThread).journal.length.store(0);
    at<layout::Sum>(kSum).count.store(1);
  }

  static Reading read() {
    ArenaView view({bytes, kPages * kPageSize});
    Reading reading = read_arena(view, {1000}, std::make_shared<const Thinning>());
    EXPECT_EQ(view.damage(), 0);
    return reading;
  }

  static Reading read_while_settling() {
    const struct sigaction moving_on {
      { settle }
    };
    struct sigaction before {};
    sigaction(SIGSEGV, &moving_on, &before);
    mprotect(bytes + GetParam() * kPageSize, kPageSize, PROT_NONE);
    Reading reading = read();
    sigaction(SIGSEGV, &before, nullptr);
    EXPECT_EQ(at<layout::Sum>(kSum).count.load(), 1);
    return reading;
  }

  static std::uint64_t count_in(const Reading& reading) {
    return reading.sums.begin()->second.count;
  }

  static inline std::byte* bytes = nullptr;
};

TEST_P(LiveArena, AWaitThatEndsDuringTheReadingCountsOnce) {
  const Reading reading = read_while_settling();
  ASSERT_EQ(reading.sums.size(), 1);
  EXPECT_EQ(reading.open_waits.size() + count_in(reading), 1);
}

TEST_P(LiveArena, AJournalThatIsAddedUpDuringTheReadingCountsOnce) {
  auto& thread = at<layout::Thread>(kThread);
  thread.waits[0] = {};
  thread.journal.entries[0] = {at<layout::Sum>(kSum).key, 1};
  thread.journal.length.store(1);
  EXPECT_EQ(count_in(read()), 1);
  EXPECT_EQ(count_in(read_while_settling()), 1);
}
INSTANTIATE_TEST_SUITE_P(AtEachRecord, LiveArena, ::testing::Values(1, 2, 3));

TEST(NegativeBlame, IsSetOffAgainstTheSameHolderAndThenAgainstTheLargest) {
  struct alignas(layout::kGranule) OneFrame {
    layout::Stack stack;
    layout::Frame frame;
  };
  struct Arena {
    layout::Header header;
    layout::Group group;
    std::array<OneFrame, 3> stacks;
    std::array<layout::Sum, 4> sums;
  };
  const auto arena = std::make_unique<Arena>();
  const auto ref = [&]<typename T>(T& record) {
    return layout::Ref<T>::at(reinterpret_cast<char*>(&record) -
                              reinterpret_cast<char*>(arena.get()));
  };
  arena->header.used.store(sizeof(Arena));
  arena->group.self = ref(arena->group);
  for (std::uint64_t i = 0; i < 3; ++i) arena->stacks[i] = {{.depth = 1}, {i + 1}};
  std::size_t used = 0;
  const auto charge = [&](std::size_t holder, std::size_t release, std::int64_t ticks) {
    layout::Sum& sum = arena->sums.at(used++);
    const layout::measure::Blame blame{ref(arena->stacks[holder].stack),
                                       ref(arena->stacks[release].stack)};
    sum = {.key = layout::Sum::Key::of(arena->group.self, blame),
           .self = ref(sum),
           .next = arena->header.sampling.sums.load()};
    sum.add(1, {ticks}, {});
    arena->header.sampling.sums.store(sum.self);
  };
  charge(0, 0, -30);
  charge(0, 1, 20);
  charge(1, 1, 100);
  charge(2, 2, 50);

  const Snapshot snapshot = take_snapshot(std::as_bytes(std::span(arena.get(), 1)), {{1000}});
  std::map<std::uint64_t, std::uint64_t> ticks_by_holder;
  for (const auto& [stacks, blame] : snapshot.rows.at(0).blame)
    ticks_by_holder[snapshot.at(stacks.first).at(0).bits - 1] += blame.total.count() / kPlainTickNs;
  EXPECT_EQ(ticks_by_holder, (std::map<std::uint64_t, std::uint64_t>{{0, 0}, {1, 90}, {2, 50}}));
}

class CpuQuota : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }
  void write(const std::string& file, const std::string& text) const {
    create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }

  const std::filesystem::path root = ::testing::TempDir() + "cgroups-" + std::to_string(getpid());
};

TEST_F(CpuQuota, IsTheTightestAlongThePath) {
  write("pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota("0::/pod/app\n", root), std::nullopt);
  write("pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(cpu_quota("0::/pod/app\n", root), 1.5);
  write("pod/app/cpu.max", "25000 50000\n");
  EXPECT_EQ(cpu_quota("0::/pod/app\n", root), 0.5);
}

TEST_F(CpuQuota, ItsThrottlingIsReadInBothVersionsWhereThereIsAQuota) {
  write("pod/cpu.max", "50000 100000\n");
  write("pod/cpu.stat", "usage_usec 900\nnr_throttled 3\nthrottled_usec 7\n");
  write("pod/app/cpu.stat", "throttled_usec 100\n");
  const Throttling throttling("0::/pod/app\n", root);
  EXPECT_EQ(throttling.so_far().count(), 7000);
  write("pod/cpu.stat", "throttled_usec 8\n");
  EXPECT_EQ(throttling.so_far().count(), 8000);

  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/cpu.cfs_quota_us", "50000\n");
  write("cpu/cpu.stat", "nr_periods 9\nthrottled_time 42\nburst_time 1\n");
  EXPECT_EQ(Throttling("1:cpu:/\n", root).so_far().count(), 42);
}

TEST_F(CpuQuota, IsFoundInVersionOneAndAtAContainersRoot) {
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  const std::string membership = "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n";
  EXPECT_EQ(cpu_quota(membership, root), std::nullopt);
  write("cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cpu_quota(membership, root), 2);
}

}  // namespace
}  // namespace mutrace
