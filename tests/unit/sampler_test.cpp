// The parts of the sampler that read text and machine code, and its pace.

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <filesystem>
#include <random>
#include <sstream>
#include <thread>

#include "report/capture/process_files.hpp"
#include "report/live/admission.hpp"
#include "report/probes/glibc_locks.hpp"
#include "report/probes/other_calls.hpp"
#include "report/probes/pace.hpp"
#include "report/probes/real_kernel.hpp"
#include "report/probes/task.hpp"
#include "report/sampler/sample_log.hpp"
#include "report/sampler/waker_samples.hpp"
#include "report/symbols/calls.hpp"
#include "report/symbols/debug_files.hpp"
#include "report/symbols/dies.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace::test {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<std::uint8_t>;

TEST(FileLocks, TheHolderIsTheOneAboveAWaiterAmongAnyOthers) {
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    const pid_t holder = 1 + static_cast<pid_t>(random() % 4'000'000);
    std::vector<std::string> entries{
        fmt::format("7: POSIX  ADVISORY  WRITE {} 08:01:77 0 9\n"
                    "7: -> POSIX  ADVISORY  WRITE 5 08:01:77 0 9\n",
                    holder)};
    for (auto others = random() % 8; others > 0; --others) {
      entries.push_back(fmt::format("2: FLOCK  ADVISORY  READ {} 08:01:{} 0 EOF\n", random() % 999,
                                    others % 2 == 0 ? 77 : 177));
    }
    std::ranges::shuffle(entries, random);
    const std::string text = fmt::format("{}", fmt::join(entries, ""));
    EXPECT_EQ(file_holder_in(text, 77), holder) << text;
    EXPECT_EQ(file_holder_in(text, 7), 0) << text;
    EXPECT_GE(file_holder_in(text.substr(random() % text.size(), random() % 99), 77), 0);
  }
  EXPECT_EQ(file_holder_in("1: OFDLCK ADVISORY  WRITE -1 08:01:77 0 EOF\n", 77), 0);
}

TEST(IdleCpus, AreSummedOverThoseThatAreAllowed) {
  std::mt19937 random(1);
  for (int i = 0; i < 200; ++i) {
    std::stringstream text;
    text << "cpu  1 2 3 4000 5000 6 7 8 9 10\n";
    cpu_set_t allowed{};
    std::optional<std::chrono::nanoseconds> expected;
    for (std::size_t cpu = 0; cpu < 12; ++cpu) {
      const auto idle = random() % 1'000'000;
      text << fmt::format("cpu{} 1 2 3 {} 50 6 7 8 9 10\n", cpu, idle);
      if (random() % 4 != 0) continue;
      CPU_SET(cpu, &allowed);
      expected = expected.value_or(0ns) +
                 (idle + 50) * std::chrono::nanoseconds(1s) / sysconf(_SC_CLK_TCK);
    }
    text << "intr 1 2 3 4 5 6\n";
    EXPECT_EQ(idle_time_in(text, allowed), expected);
  }
}

TEST(Stances, AnyThatTheKernelWritesIsReadBackAndNoPartOfOneIsBlocked) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    Stance stance{Stance::Kind::blocked, static_cast<long>(random() % 500) - 1};
    std::string text = std::to_string(stance.number);
    const auto add = [&](std::uint64_t& word) {
      text += fmt::format(" {:#x}", word = random() >> random() % 64);
    };
    if (stance.number >= 0) std::ranges::for_each(stance.arguments, add);
    add(stance.stack_pointer);
    const std::size_t without_last = text.size();
    add(stance.instruction);
    EXPECT_EQ(Stance::parse(text + "\n"), stance) << text;
    EXPECT_EQ(Stance::parse(text.substr(0, random() % without_last)), Stance{}) << text;
  }
  EXPECT_EQ(Stance::parse("running\n").kind, Stance::Kind::running);
}

/// A page of no-ops at address 0, with `call` ending at `end`.
std::optional<CallTarget> decode(const Bytes& call, std::size_t end, Machine machine,
                                 const Bytes& at_start = {}) {
  Bytes page(4096, 0x90);
  std::ranges::copy(at_start, page.begin());
  std::ranges::copy(call, &page[end - call.size()]);
  return call_before(
      end,
      [&](std::uint64_t at, std::span<std::uint8_t> bytes) {
        if (at > page.size() - bytes.size()) return false;
        std::copy_n(&page[at], bytes.size(), bytes.begin());
        return true;
      },
      machine);
}

Bytes with_word(Bytes bytes, std::uint64_t word) {
  for (int i = 0; i < 4; ++i) bytes.push_back(static_cast<std::uint8_t>(word >> 8 * i));
  return bytes;
}

TEST(Calls, AnyDirectCallGivesItsTarget) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 2000; ++i) {
    const std::uint64_t end = 2048 + random() % 500 * 4;
    const std::uint64_t target = random() % 500 * 4;
    const CallTarget function{CallTarget::Kind::function, target};
    EXPECT_EQ(decode(with_word({0xe8}, target - end), end, Machine::x86_64), function);
    EXPECT_EQ(decode(with_word({0xff, 0x15}, target - end), end, Machine::x86_64),
              (CallTarget{CallTarget::Kind::slot, target}));
    EXPECT_EQ(decode(with_word({}, 0x94000000 | ((target - end + 4) / 4 & 0x3ffffff)), end,
                     Machine::aarch64),
              function);
  }
}

TEST(Calls, AnyDirectJumpGivesItsTarget) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 2000; ++i) {
    const std::uint64_t from = 2048 + random() % 400 * 4;
    const std::uint64_t target = random() % 500 * 4;
    const auto target_of = [&](const Bytes& jump, Machine machine) {
      const auto read = [&](std::uint64_t at, std::span<std::uint8_t> bytes) {
        std::ranges::fill(bytes, 0);
        if (at == from)
          std::copy_n(jump.begin(), std::min(jump.size(), bytes.size()), bytes.begin());
        return true;
      };
      return jump_at(from, read, machine).value_or(CallTarget{.address = 1}).address;
    };
    EXPECT_EQ(target_of(with_word({0xe9}, target - from - 5), Machine::x86_64), target);
    EXPECT_EQ(target_of(with_word({0x0f, 0x85}, target - from - 6), Machine::x86_64), target);
    EXPECT_EQ(target_of(with_word({0xff, 0x25}, target - from - 6), Machine::x86_64), target);
    EXPECT_EQ(target_of(with_word({0xe8}, target - from - 5), Machine::x86_64), 1);
    EXPECT_EQ(
        target_of(with_word({}, 0x14000000 | ((target - from) / 4 & 0x3ffffff)), Machine::aarch64),
        target);
  }
}

TEST(Calls, StubsAreSeenThroughAndOnlyCallsCount) {
  constexpr std::uint64_t kEnd = 2048;
  const CallTarget slot{CallTarget::Kind::slot, 0x3010};
  EXPECT_EQ(
      decode(with_word({0xe8}, -kEnd), kEnd, Machine::x86_64, with_word({0xff, 0x25}, 0x3010 - 6)),
      slot);
  EXPECT_EQ(decode(with_word({}, 0x97fffe01), kEnd, Machine::aarch64,
                   with_word(with_word({}, 0xf0000010), 0xf9400a11)),
            slot);
  for (const Bytes& call : {Bytes{0xff, 0xd0},
                            {0x41, 0xff, 0xd4},
                            {0xff, 0x50, 0x10},
                            {0xff, 0x14, 0xc8},
                            {0xff, 0x94, 0x24, 0, 1, 0, 0}})
    EXPECT_EQ(decode(call, kEnd, Machine::x86_64), CallTarget{});
  for (const Bytes& other : {Bytes{0xc3},
                             {0xff, 0xe0},
                             {0xff, 0xd0, 0x90},
                             with_word({0xe9}, -kEnd),
                             with_word({0xe8}, 1 << 20)})
    EXPECT_EQ(decode(other, kEnd, Machine::x86_64), std::nullopt);
}

TEST(RustNames, AnyPathLosesItsHashInBothManglings) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 500; ++i) {
    std::string path = "app";
    std::string legacy = "_ZN3app";
    std::string recent = "Cs1234_3app";
    for (std::uint64_t depth = 1 + random() % 4; depth > 0; --depth) {
      const std::string part(1 + random() % 20, static_cast<char>('a' + random() % 26));
      path += "::" + part;
      legacy += fmt::format("{}{}", part.size(), part);
      recent = fmt::format("Nv{}{}{}", recent, part.size(), part);
    }
    EXPECT_EQ(demangle_rust(legacy + "17h0123456789abcdefE.llvm.42"), path);
    EXPECT_EQ(demangle_rust("_R" + recent), path);
    EXPECT_EQ(demangle_rust(legacy + "Ev"), std::nullopt) << "C++";
  }
  EXPECT_EQ(
      demangle_rust(
          "_ZN52_$LT$app..Cache$u20$as$u20$core..ops..drop..Drop$GT$4drop17h0123456789abcdefE"),
      "app::Cache::drop");
}

TEST(LastRun, IsReadWhateverTheThreadIsCalledAndWhereverTheFileEnds) {
  std::mt19937_64 random(5);
  for (int i = 0; i < 1000; ++i) {
    const std::uint64_t time = random() >> (2 + random() % 62);
    const std::string text = fmt::format(
        "{} (7, #threads: 2)\n-----\nse.exec_start      : {:14}.{:06}\nse.vruntime     :   "
        "5.000001\n",
        random() % 2 != 0 ? "worker" : "\nse.exec_start ", time / 1'000'000, time % 1'000'000);
    ASSERT_EQ(parse_last_run(text).count(), time);
    ASSERT_LE(parse_last_run(text.substr(0, random() % text.size())).count(), time);
  }
}

TEST(Readiness, IsReadWhateverTheThreadIsCalled) {
  std::mt19937_64 random(4);
  for (int i = 0; i < 1000; ++i) {
    const std::array<std::string, 3> names{"worker", "State:\tZ", "a\\nState:\tZ"};
    const char state = "RSDT"[random() % 4];
    const std::uint64_t left = random() >> (1 + random() % 63);
    const std::uint64_t taken = random() >> (1 + random() % 63);
    const Readiness read = Readiness::parse(
        fmt::format("Name:\t{}\nState:\t{} (word)\nPid:\t7\nvoluntary_ctxt_switches:\t{}\n"
                    "nonvoluntary_ctxt_switches:\t{}\n",
                    names[random() % names.size()], state, left, taken));
    ASSERT_EQ(read.state, state);
    ASSERT_EQ(read.switches, left + taken);
    ASSERT_EQ(read.sleeps, left);
  }
}

TEST(FutexCalls, ARestartedCallIsOneOnlyIfItsArgumentsAre) {
  const auto restarted = [](std::array<std::uint64_t, 6> arguments) {
    return FutexCall::of({Stance::Kind::blocked, SYS_restart_syscall, arguments}).has_value();
  };
  constexpr std::uint64_t kPointer = 0x7f00'0000'1000;
  EXPECT_TRUE(restarted({kPointer, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 2, kPointer}));
  EXPECT_TRUE(restarted({kPointer, FUTEX_WAIT_PRIVATE, 2, kPointer}));
  // clock_nanosleep(), nanosleep(), and poll() on 128 files.
  EXPECT_FALSE(restarted({CLOCK_MONOTONIC, 0, kPointer, kPointer}));
  EXPECT_FALSE(restarted({kPointer, kPointer + 0x80, 0, kPointer}));
  EXPECT_FALSE(restarted({kPointer, 1, 1000, kPointer}));
}

TEST(Refusals, EachCauseHasTheLeastThatWouldAllowIt) {
  for (const auto& [rights, words] : std::vector<std::pair<Rights, const char*>>{
           {{.other_user = "db"}, "another user, db: run mutrace as that user"},
           {{.other_user = "db", .yama_scope = 1}, "another user, db: run mutrace as root"},
           {{.other_user = "db", .is_dumpable = false}, "another user, db: run mutrace as root"},
           {{.other_user = "db", .is_dumpable = false, .we_are_root = true},
            "--cap-add=SYS_PTRACE"},
           {{.other_user = "db", .we_may_trace = true}, "needs CAP_DAC_READ_SEARCH"},
           {{.is_dumpable = false}, "is not dumpable"},
           {{.has_more_capabilities = true}, "has capabilities that we lack"},
           {{.yama_scope = 1}, "is 1 and we are not its ancestor.*CAP_SYS_PTRACE.*ptrace_scope=0"},
           {{.yama_scope = 2}, "is 2: run mutrace as root"},
           {{.yama_scope = 3, .we_are_root = true, .we_may_trace = true},
            "is 3, which only a reboot"},
           {{.we_are_root = true, .we_may_trace = true}, "security module"}})
    EXPECT_THAT(explain_refusal(rights), ::testing::ContainsRegex(words));
}

TEST(MemoryCopies, HaveTheNamesAndUnwindTablesAndSurviveAnyDamageToTheHeaders) {
  Dl_info library{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gzopen"), &library), 0);
  const auto base = reinterpret_cast<std::uint64_t>(library.dli_fbase);
  const std::uint64_t function = reinterpret_cast<std::uint64_t>(library.dli_saddr) - base;
  ModuleFiles files(getpid());
  RealKernel kernel(getpid());
  AddressSpace own(kernel, files);
  std::map<std::uint64_t, std::uint8_t> damage;
  const auto copy = [&] {
    return copy_from_memory(base, [&](std::uint64_t address, std::span<std::uint8_t> bytes) {
      const bool is_read = own.read(address, std::as_writable_bytes(bytes));
      for (const auto& [offset, byte] : damage) {
        if (base + offset - address < bytes.size()) bytes[base + offset - address] = byte;
      }
      return is_read;
    });
  };
  const auto has_name = [&](const AddressSpace::Module& module) {
    bool is_found = false;
    module.image.for_each_symbol([&](std::string_view name, std::uint64_t start, std::uint64_t) {
      is_found = is_found || (name == library.dli_sname && start == function);
    });
    return is_found;
  };
  const AddressSpace::Module whole(copy());
  EXPECT_TRUE(has_name(whole));
  EXPECT_TRUE(whole.tables.starts_function(function));
  EXPECT_EQ(build_id_of(whole.elf.get()),
            build_id_of(open_elf(open_regular_file(library.dli_fname)).get()));

  std::mt19937 random(1);
  int survivors = 0;
  for (int i = 0; i < 200; ++i) {
    damage = {{random() % 600, random()}, {random() % 600, random()}};
    const AddressSpace::Module damaged(copy());
    survivors += has_name(damaged) && damaged.tables.starts_function(function) ? 1 : 0;
  }
  EXPECT_GT(survivors, 50);
  EXPECT_LT(survivors, 200);
}

TEST(RobustLists, LieEquallyFarAboveTheFramesOfThreadsThatRunTheSameCode) {
  RealKernel kernel(getpid());
  std::array<std::uint64_t, 2> depths{};
  const auto measure = [&](std::size_t own) {
    depths.at(own) = kernel.robust_list(own_thread_id()) -
                     reinterpret_cast<std::uint64_t>(__builtin_frame_address(0));
  };
  for (std::size_t i = 0; i < depths.size(); ++i) std::thread(measure, i).join();
  EXPECT_EQ(depths[0], depths[1]);
  EXPECT_LT(depths[0], 256 << 10);
}

TEST(AddressSpaces, AFileThatIsAlsoMappedForReadingJustBeforeIsFoundWhereItIsLoaded) {
  const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  const Descriptor file = open_regular_file(path);
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* const room =
      static_cast<char*>(mmap(nullptr, 4 * page, PROT_READ, MAP_PRIVATE, file.get(), 0));
  char* const loaded = room + 2 * page;
  for (const auto& [offset, access] : {std::pair(0UL, PROT_READ), {page, PROT_READ | PROT_EXEC}}) {
    ASSERT_NE(mmap(loaded + offset, page, access, MAP_PRIVATE | MAP_FIXED, file.get(),
                   static_cast<off_t>(offset)),
              MAP_FAILED);
  }
  ModuleFiles files(getpid());
  RealKernel kernel(getpid());
  AddressSpace space(kernel, files);
  const AddressSpace::Module* const module =
      space.module_of_code(reinterpret_cast<std::uint64_t>(loaded + page));
  munmap(room, 4 * page);
  ASSERT_NE(module, nullptr);
  EXPECT_EQ(module->loaded.bias + module->image.start(), reinterpret_cast<std::uint64_t>(loaded));
}

TEST(SampledStacks, AreCutAndThenNoLongerMadeOnceThereAreMany) {
  std::vector<layout::Header> room((4 << 20) / sizeof(layout::Header));
  room[0].used.store(sizeof(layout::Header));
  const std::span arena = std::as_writable_bytes(std::span(room));
  RealKernel kernel(getpid());
  SampleLog log(kernel, arena, {}, 0);
  std::map<std::uint64_t, std::uint32_t> by_depth;
  for (std::uint64_t i = 0; i < 3ULL * SampleLog::kManySamples; ++i) {
    const auto stack = log.sample_of({{1}, {i}, {2}});
    ++by_depth[stack ? reinterpret_cast<layout::Stack*>(&arena[stack.offset()])->depth : 0];
  }
  constexpr std::uint32_t kMany = SampleLog::kManySamples;
  EXPECT_EQ(by_depth, (std::map<std::uint64_t, std::uint32_t>{{3, kMany}, {2, kMany}, {0, kMany}}));
}

TEST(HolderPace, SpendsItsReserveOnManyWaitersAndThenKeepsItsShare) {
  for (const Pace::Length cost : {10us, 50us, 1000us}) {
    HolderPace pace(200);
    Pace::Length total{};
    Pace::Length since_look{};
    int looks = 0;
    int early_looks = 0;
    while (total < 100s) {
      const Pace::Length rest = Pace::Length(5ms) / pace.parts_of(5ms, true);
      total += rest;
      if (!pace.is_due(since_look += rest)) continue;
      pace.note_look(std::exchange(since_look, {}), cost, 8);
      ++looks;
      if (total < 600ms) ++early_looks;
    }
    EXPECT_LT(cost * looks, total / 160);
    EXPECT_GT(early_looks, cost < 100us ? 600 : 40);
  }
}

/// One thread's wake of three sleepers. The thread that was woken at 100 came at 150.
class WakersSamples : public ::testing::Test {
 protected:
  using Inside = WakerSamples::Inside;
  using Credits = std::vector<std::pair<Activity, std::int64_t>>;
  static constexpr std::uint64_t kFutex = 0x1000;

  Credits credits_for(Ticks at, WakerSamples::Word word) {
    arena_->header.used.store(sizeof(Arena));
    arena_->thread.sampling.wakes.store(layout::Ref<layout::WakeLog>::at(sizeof(layout::Header)));
    layout::WakeLog& log = arena_->log;
    log.entries.at(log.written.load()) = {.previous = {100},
                                          .start = {150},
                                          .held_since = {150},
                                          .end = {200},
                                          .sleepers = 3,
                                          .address = kFutex};
    log.written.store(log.written.load() + 1);
    const Inside running{.stack = layout::Ref<layout::Stack>::at(1 << 20),
                         .activity = Activity::running};
    samples_.add(arena_->thread, {at, Ticks{10}, running, word});
    Credits credits;
    samples_.settle(Ticks{200}, [&](auto /*group*/, Inside what, Ticks waiting) {
      credits.emplace_back(what.activity, waiting.count);
    });
    return credits;
  }

 private:
  struct Arena {
    layout::Header header;
    layout::WakeLog log;
    layout::Thread thread;
  };
  std::unique_ptr<Arena> arena_ = std::make_unique<Arena>();
  WakerSamples samples_{std::as_bytes(std::span(arena_.get(), 1))};
};

TEST_F(WakersSamples, BeforeTheWokenThreadCameAreInsideTheHoldOnlyOnEvidence) {
  EXPECT_EQ(credits_for({90}, {kFutex, 1, 2, true}), Credits{});
  EXPECT_EQ(credits_for({120}, {kFutex + 4, 1, 2, true}), Credits{});
  EXPECT_EQ(credits_for({120}, {kFutex, 1, 0, true}), Credits{});
  EXPECT_EQ(credits_for({120}, {kFutex, 0, 2, true}), (Credits{{Activity::handover, 20}}));
  EXPECT_EQ(credits_for({120}, {kFutex, 1, 2, true}), (Credits{{Activity::running, 20}}));
  EXPECT_EQ(credits_for({120}, {kFutex, 1, 2, false}), (Credits{{Activity::unsampled, 20}}));
  // From here on, that stack is known to be inside the hold.
  EXPECT_EQ(credits_for({160}, {kFutex, 1, 2, false}), (Credits{{Activity::running, 20}}));
  EXPECT_EQ(credits_for({120}, {kFutex, 1, 2, false}), (Credits{{Activity::running, 20}}));
}

TEST_F(WakersSamples, AreWeighedByTheSleepersOfTheirMomentWhereThoseAreKnown) {
  EXPECT_EQ(credits_for({120}, {kFutex, 2, 1, false}), (Credits{{Activity::running, 10}}));
  EXPECT_EQ(credits_for({190}, {kFutex, 2, 2, false}), (Credits{{Activity::running, 20}}));
  EXPECT_EQ(credits_for({190}, {}), (Credits{{Activity::running, 30}}));
}

TEST(Pace, KeepsItsRateWhileRoundsAreCheapAndItsShareWhenTheyAreNot) {
  for (const Pace::Length cost : {20us, 70us, 300us, 5000us}) {
    Pace pace(200);
    constexpr int kRounds = 20'000;
    Pace::Length total{};
    Pace::Length rest{};
    for (int i = 0; i < kRounds; ++i)
      total += cost + (rest = pace.rest_after(rest + cost, cost, false));
    EXPECT_LT(cost * kRounds, total / 60);
    EXPECT_LT(total / kRounds, std::max<Pace::Length>(5300us, cost * 80));
  }
}

}  // namespace
}  // namespace mutrace::test
