// The only file that knows libunwind. It uses the remote interface with accessors of our own: the
// local one calls dl_iterate_phdr and malloc, and tests addresses by writing them to a pipe.
//
// A rule is read off by stepping once from made-up registers. Each made-up value is a symbol, far
// from any real address, and loading from one yields the next symbol. What the step leaves in the
// registers then spells out where it came from.

#include <dlfcn.h>
#include <libunwind.h>

#include <array>
#include <boost/container/static_vector.hpp>
#include <cerrno>
#include <cstring>
#include <optional>

#include "preload/base/real.hpp"
#include "preload/state/process.hpp"
#include "preload/state/thread.hpp"
#include "preload/unwind/machine.hpp"
#include "preload/unwind/rule.hpp"

// Exported for libunwind's own ptrace and core dump accessors, but declared in no installed header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace mutrace {

namespace {

#if defined(__x86_64__)
constexpr int kPc = UNW_X86_64_RIP;
constexpr int kSp = UNW_X86_64_RSP;
constexpr int kFp = UNW_X86_64_RBP;
constexpr int kLink = -1;
#else
constexpr int kPc = UNW_AARCH64_PC;
constexpr int kSp = UNW_AARCH64_SP;
constexpr int kFp = UNW_AARCH64_X29;
constexpr int kLink = UNW_AARCH64_X30;
#endif

enum Symbol : std::uint64_t {
  kOtherRegister,
  kStackPointer,
  kFramePointer,
  kLinkRegister,
  kFirstLoad
};
constexpr std::uint64_t kSymbolSpace = std::uint64_t{1} << 62;
constexpr std::uint64_t kSymbolMiddle = std::uint64_t{1} << 31;

constexpr unw_word_t value_of(std::uint64_t symbol) {
  return kSymbolSpace + (symbol << 32) + kSymbolMiddle;
}
constexpr std::uint64_t symbol_in(unw_word_t value) { return (value - kSymbolSpace) >> 32; }
constexpr std::int32_t offset_in(unw_word_t value) {
  return static_cast<std::int32_t>(value - value_of(symbol_in(value)));
}

struct Experiment {
  std::uintptr_t address;
  dl_find_object module;
  boost::container::static_vector<unw_word_t, 16> loads;
  Rule rule;

  /// Where `value` was loaded from, if it is the unchanged result of a load.
  [[nodiscard]] std::optional<unw_word_t> source_of(unw_word_t value) const {
    const std::uint64_t load = symbol_in(value) - kFirstLoad;
    if (load >= loads.size() || offset_in(value) != 0) return std::nullopt;
    return loads[load];
  }
};

int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* info,
                   int need_unwind_info, void* argument) {
  // The one form of .eh_frame_hdr that linkers write: a version, three encodings, and two fields.
  struct Index {
    std::array<std::uint8_t, 4> format;
    std::int32_t eh_frame;
    std::uint32_t entries;
  };
  constexpr std::array<std::uint8_t, 4> kUsualFormat{1, 0x1b, 0x03, 0x3b};

  const dl_find_object& module = static_cast<Experiment*>(argument)->module;
  const auto* index = static_cast<const Index*>(module.dlfo_eh_frame);
  if (index == nullptr || index->format != kUsualFormat) return -UNW_EINVAL;

  unw_dyn_info_t table{};
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.start_ip = reinterpret_cast<unw_word_t>(module.dlfo_map_start);
  table.end_ip = reinterpret_cast<unw_word_t>(module.dlfo_map_end);
  table.u.rti.segbase = reinterpret_cast<unw_word_t>(index);
  table.u.rti.table_data = reinterpret_cast<unw_word_t>(index + 1);
  table.u.rti.table_len = index->entries;
  if (address < table.start_ip || address >= table.end_ip) return -UNW_EINVAL;
  const int result =
      UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, argument);
  // "No information" would make libunwind guess from the frame pointer.
  return result < 0 ? -UNW_EINVAL : result;
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                  void* argument) {
  auto& experiment = *static_cast<Experiment*>(argument);
  if (write != 0) return -UNW_EINVAL;
  if (address >= kSymbolSpace) {
    if (experiment.loads.size() == experiment.loads.capacity()) return -UNW_EINVAL;
    *value = value_of(kFirstLoad + experiment.loads.size());
    experiment.loads.push_back(address);
    return 0;
  }
  // Real addresses are those of the unwind tables, and of the personality routines that they name.
  dl_find_object holder;
  if (_dl_find_object(reinterpret_cast<void*>(address), &holder) != 0) return -UNW_EINVAL;
  std::memcpy(value, reinterpret_cast<const void*>(address), sizeof *value);
  return 0;
}

int access_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write,
                    void* argument) {
  if (write != 0) return -UNW_EREADONLYREG;
  *value = number == kPc     ? static_cast<Experiment*>(argument)->address
           : number == kSp   ? value_of(kStackPointer)
           : number == kFp   ? value_of(kFramePointer)
           : number == kLink ? value_of(kLinkRegister)
                             : value_of(kOtherRegister);
  return 0;
}

/// unw_create_addr_space is malloc, a memset to zero and a copy of the accessors. Our first stack
/// may be taken inside the program's allocator, so we do the same in static memory. Zero also
/// turns libunwind's own cache off.
unw_addr_space_t address_space() {
  alignas(64) static std::array<std::byte, 128 << 10> storage;
  auto* const space = reinterpret_cast<unw_addr_space_t>(storage.data());
  unw_accessors_t& accessors = *unw_get_accessors(space);
  accessors.find_proc_info = find_procedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int {
    return -UNW_ENOINFO;
  };
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  return space;
}

Rule::Location locate(unw_word_t address, unw_word_t caller_sp) {
  const std::uint64_t symbol = symbol_in(address);
  if (symbol == kStackPointer) return {Rule::Base::sp, offset_in(address)};
  if (symbol == kFramePointer) return {Rule::Base::fp, offset_in(address)};
  if (symbol >= kFirstLoad && symbol == symbol_in(caller_sp)) {
    return {Rule::Base::caller_sp, static_cast<std::int32_t>(address - caller_sp)};
  }
  return {};
}

void run(void* argument) {
  auto& experiment = *static_cast<Experiment*>(argument);
  unw_cursor_t cursor;
  unw_word_t pc = 0;
  unw_word_t sp = 0;
  unw_word_t fp = 0;
  if (unw_init_remote(&cursor, address_space(), &experiment) != 0 || unw_step(&cursor) <= 0 ||
      unw_get_reg(&cursor, UNW_REG_IP, &pc) != 0 || unw_get_reg(&cursor, kSp, &sp) != 0 ||
      unw_get_reg(&cursor, kFp, &fp) != 0) {
    return;
  }
  const auto pc_source = experiment.source_of(pc);
  const auto sp_source = experiment.source_of(sp);
  const auto fp_source = experiment.source_of(fp);
  if (!pc_source && pc != value_of(kLinkRegister)) return;

  Rule rule{};
  rule.sp = locate(sp_source.value_or(sp), 0);
  rule.sp_is_saved = sp_source.has_value();
  rule.saved_pc = pc_source ? locate(*pc_source, sp) : Rule::Location{Rule::Base::link};
  if (fp_source) rule.saved_fp = locate(*fp_source, sp);
  rule.is_signal_frame = rule.sp_is_saved && rule.saved_pc.base == Rule::Base::sp;
  if (rule.saved_pc.base != Rule::Base::none) experiment.rule = rule;
}

/// libunwind needs several kilobytes of stack, which a fiber or a minimal thread may not have, and
/// takes a mutex of its own. So one thread at a time runs it, on this stack.
alignas(64) std::array<std::byte, 48 << 10> bench_stack;
constexpr Shared<std::uint32_t>& bench_in_use = this_process.libunwind_in_use;

/// Gives up in the end, since a debugger or a collector may have stopped the thread before us.
bool take_bench() {
  constexpr int kSpins = 2000;
  constexpr int kSleeps = 500;
  for (int attempt = 0; attempt < kSpins + kSleeps; ++attempt) {
    if (bench_in_use.load() == 0 && bench_in_use.replace_if(0, 1)) return true;
    if (attempt >= kSpins) sys::futex_wait(&bench_in_use, 1, 1);
  }
  return false;
}

}  // namespace

bool read_rule(std::uintptr_t address, Rule& rule) {
  Experiment experiment{};
  experiment.address = address;
  if (_dl_find_object(reinterpret_cast<void*>(address), &experiment.module) == 0) {
    const sys::SignalsBlocked blocked;
    if (!take_bench()) return false;
    const int saved_errno = errno;
    this_thread.is_in_libunwind = true;
    mutrace_call_on_stack(&experiment, run, bench_stack.data() + bench_stack.size());
    this_thread.is_in_libunwind = false;
    errno = saved_errno;
    bench_in_use.release(0);
    sys::futex_wake_all(&bench_in_use);
  }
  rule = experiment.rule;
  return true;
}

bool is_in_libunwind(std::uintptr_t address) {
  return library_at(reinterpret_cast<void*>(address)) ==
         library_at(reinterpret_cast<void*>(unw_init_remote));
}

void reset_rule_reader() {
  if (bench_in_use.load() != 0) this_process.libunwind_is_orphaned = true;
  bench_in_use.store(0);
}

}  // namespace mutrace
