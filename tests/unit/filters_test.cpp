#include "preload/base/filters.hpp"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>
#include <thread>
#include <vector>

namespace mutrace {
namespace {

constexpr sock_filter step(unsigned code, std::uint32_t k = 0, unsigned yes = 0, unsigned no = 0) {
  return {static_cast<std::uint16_t>(code), static_cast<std::uint8_t>(yes),
          static_cast<std::uint8_t>(no), k};
}

/// It allows all but getppid(), which fails with an errno that is computed from the arguments.
std::vector<sock_filter> random_filter(std::mt19937& random) {
  constexpr unsigned kSteps = 30;
  std::vector program{step(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                      step(BPF_JMP | BPF_JEQ, SYS_getppid, 1),
                      step(BPF_RET, SECCOMP_RET_ALLOW),
                      step(BPF_ST, 0),
                      step(BPF_ST, 1),
                      step(BPF_LDX | BPF_W | BPF_LEN)};
  const auto one_of = [&](std::initializer_list<unsigned> all) {
    return all.begin()[random() % all.size()];
  };
  for (unsigned left = kSteps; left > 0; --left) {
    const unsigned source = one_of({BPF_K, BPF_X});
    const std::uint32_t number = random() >> random() % 32;
    const std::array choices{
        step(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args) + random() % 12 * 4),
        step(one_of({BPF_LD, BPF_LDX}) | BPF_IMM, number),
        step(one_of({BPF_LD | BPF_MEM, BPF_LDX | BPF_MEM, BPF_ST, BPF_STX}), random() % 2),
        step(BPF_ALU | one_of({BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR}) | source,
             number),
        step(BPF_ALU | one_of({BPF_LSH, BPF_RSH, BPF_DIV, BPF_NEG}), 1 + random() % 31),
        step(BPF_MISC | one_of({BPF_TAX, BPF_TXA})),
        step(BPF_JMP | BPF_JA, random() % std::min(left, 2U)),
        step(BPF_JMP | one_of({BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET}) | source, number,
             random() % std::min(left, 3U), random() % std::min(left, 3U))};
    program.push_back(choices[random() % choices.size()]);
  }
  program.insert(program.end(),
                 {step(BPF_ALU | BPF_AND, 0x3ff), step(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO | 0x400),
                  step(BPF_RET | BPF_A)});
  return program;
}

TEST(Filters, ReturnWhatTheKernelFinds) {
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr) != 0 && errno != EFAULT)
    GTEST_SKIP() << "there is no seccomp here";
  std::mt19937 random(1);
  for (int round = 0; round < 200 && !HasFailure(); ++round) {
    // A filter ends with its thread.
    std::thread([&] {
      std::vector<sock_filter> filter = random_filter(random);
      const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0) << round;
      for (int i = 0; i < 10; ++i) {
        seccomp_data call{SYS_getppid};
        auto& a = call.args;
        for (auto& word : a) word = std::uint64_t{random()} << random() % 33;
        syscall(SYS_getppid, a[0], a[1], a[2], a[3], a[4], a[5]);
        ASSERT_EQ(run_filter(filter, call), SECCOMP_RET_ERRNO | errno) << round;
      }
    }).join();
  }
}

TEST(Filters, AreHarmlessOnlyIfEachAllowsTheCallOrFailsIt) {
  static Filters known;
  const auto add = [](long number, std::uint32_t result) {
    return known.add(std::array{step(BPF_LD | BPF_W | BPF_ABS),
                                step(BPF_JMP | BPF_JEQ, number, 0, 1), step(BPF_RET, result),
                                step(BPF_RET, SECCOMP_RET_ALLOW)});
  };
  add(1, SECCOMP_RET_ERRNO | EPERM);
  add(2, SECCOMP_RET_ERRNO);
  add(3, SECCOMP_RET_TRAP);
  known.withdraw(add(4, SECCOMP_RET_KILL_PROCESS));
  for (int thread = 0; thread < 1000; ++thread) add(5, SECCOMP_RET_KILL_THREAD);
  std::vector<bool> harmless;
  harmless.reserve(6);
  for (long number = 0; number < 6; ++number) harmless.push_back(known.are_harmless_to(number, {}));
  EXPECT_EQ(harmless, (std::vector{true, true, false, false, true, false}));
  for (long number = 6; number < 300; ++number) add(number, SECCOMP_RET_ALLOW);
  EXPECT_FALSE(known.are_harmless_to(0, {})) << "some did not fit";
}

TEST(Filters, ACallIsAlwaysHarmlessOnlyIfNoArgumentLeadsToHarm) {
  const auto above_eight = [](std::uint32_t result) {
    return std::array{step(BPF_LD | BPF_W | BPF_ABS),
                      step(BPF_JMP | BPF_JEQ, SYS_getppid, 5),
                      step(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 3),
                      step(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                      step(BPF_JMP | BPF_JGT, 8, 0, 1),
                      step(BPF_RET, result),
                      step(BPF_RET, SECCOMP_RET_ALLOW),
                      step(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
  };
  EXPECT_FALSE(is_always_harmless(above_eight(SECCOMP_RET_TRAP), SYS_madvise));
  EXPECT_TRUE(is_always_harmless(above_eight(SECCOMP_RET_TRAP), SYS_futex));
  EXPECT_TRUE(is_always_harmless(above_eight(SECCOMP_RET_ERRNO | EPERM), SYS_madvise));
  EXPECT_FALSE(is_always_harmless(above_eight(SECCOMP_RET_ERRNO | EPERM), SYS_getppid));
}

}  // namespace
}  // namespace mutrace
