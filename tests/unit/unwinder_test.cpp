// The recorder's own reader of unwind tables, against libunwind's.

#include "report/symbols/unwinder.hpp"

#include <gtest/gtest.h>
#include <link.h>

#include <random>

#include "preload/unwind/rule.hpp"
#include "report/base/descriptor.hpp"
#include "report/symbols/elf_image.hpp"
#include "report/symbols/module_files.hpp"

namespace mutrace {
namespace {

constexpr std::uint64_t kSp = 0x7000'0000'0000;
constexpr std::uint64_t kFp = kSp + 0x10'0000;

/// Each word of its stack says where it was read, and is an address further up.
std::uint64_t made_up_word(std::uint64_t address) { return address + 0x1000'0000; }

class MadeUpProcess final : public Unwinder::Process {
 public:
  MadeUpProcess(const UnwindTables& tables, std::uint64_t bias) : code_{&tables, bias} {}
  Code code_at(std::uint64_t /*address*/) override { return code_; }
  std::optional<std::uint64_t> word_at(std::uint64_t address) override {
    return made_up_word(address);
  }

 private:
  Code code_;
};

/// The caller's stack pointer, return address and frame pointer.
using Caller = std::array<std::uint64_t, 3>;

Caller caller_by(const Rule& rule) {
  std::uint64_t sp = 0;
  const auto locate = [&](Rule::Location place) {
    return (place.base == Rule::Base::sp   ? kSp
            : place.base == Rule::Base::fp ? kFp
                                           : sp) +
           place.offset;
  };
  sp = (rule.sp_is_saved ? made_up_word(locate(rule.sp)) : locate(rule.sp)) + rule.sp_addend;
  return {sp, made_up_word(locate(rule.saved_pc)),
          rule.saved_fp.base == Rule::Base::none ? kFp : made_up_word(locate(rule.saved_fp))};
}

struct Counts {
  int libraries = 0;
  int compared = 0;
  int only_libunwind = 0;
};

void compare_rules(const dl_phdr_info& library, Counts& counts) {
  const ElfFile elf =
      open_elf(open_regular_file(*library.dlpi_name != 0 ? library.dlpi_name : "/proc/self/exe"));
  if (!elf) return;
  SCOPED_TRACE(library.dlpi_name);
  const ElfImage image(elf.get());
  const UnwindTables tables(image);
  MadeUpProcess process(tables, library.dlpi_addr);
  Unwinder unwinder;
  const auto* const base = reinterpret_cast<const std::uint8_t*>(library.dlpi_addr);
  const std::span<const std::byte> pairs = tables.index().pairs;
  std::mt19937 random(1);
  for (std::size_t at = 0; at < pairs.size(); at += kWord * (1 + pairs.size() / kWord / 4000)) {
    const std::uint64_t start =
        tables.index().base + *reinterpret_cast<const std::int32_t*>(&pairs[at]);
    const auto function = tables.function_at(start);
    if (!function) continue;
    for (const std::uint64_t offset :
         {start, start + random() % (function->end - start), function->end - 1}) {
      FrameRegisters frame{library.dlpi_addr + offset, kSp};
      frame.frame_pointer() = kFp;
      const Rule rule = read_rule(frame.address, base + image.unwind_index(),
                                  {base + image.start(), base + image.end()});
      const bool has_stepped = unwinder.step(frame, process) == Unwinder::Outcome::stepped;
      if (rule.sp.base == Rule::Base::none || rule.saved_pc.base == Rule::Base::link) {
        counts.only_libunwind += has_stepped ? 1 : 0;
        continue;
      }
      ASSERT_TRUE(has_stepped) << std::hex << offset;
      ASSERT_EQ(frame.was_interrupted, rule.is_signal_frame) << std::hex << offset;
      const std::uint64_t return_address = frame.address + (frame.was_interrupted ? 0 : 1);
      ASSERT_EQ((Caller{frame.stack_pointer, return_address, frame.frame_pointer().value_or(0)}),
                caller_by(rule))
          << std::hex << offset;
      ++counts.compared;
    }
  }
  ++counts.libraries;
}

/// Another test may load more.
const std::vector<dl_phdr_info> kLibraries = [] {
  std::vector<dl_phdr_info> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* all) {
        static_cast<std::vector<dl_phdr_info>*>(all)->push_back(*library);
        return 0;
      },
      &libraries);
  return libraries;
}();

TEST(UnwindRules, OfTheRecorderAreLibunwindsInEveryLoadedLibrary) {
  Counts counts;
  for (const dl_phdr_info& library : kLibraries) compare_rules(library, counts);
  EXPECT_GT(counts.libraries, 8);
  EXPECT_GT(counts.compared, 20'000);
  EXPECT_LT(counts.only_libunwind, counts.compared / 1000);
}

}  // namespace
}  // namespace mutrace
