#include "report/symbols/unwinder.hpp"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <libunwind.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

/// libunwind exports it for remote unwinders, and declares it in no header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

/// libunwind tries this call when it starts, for local unwinding. A reporter has the program's
/// seccomp filter, and systemd's usual one kills for it.
extern "C" int mincore(void* /*start*/, std::size_t /*size*/, unsigned char* /*pages*/) noexcept {
  errno = ENOSYS;
  return -1;
}

namespace mutrace {
namespace {

/// Where libunwind is told that an index lies. No process has such addresses.
constexpr std::uint64_t kIndexAddress = std::uint64_t{1} << 63;

/// One question to libunwind, and what its callbacks need to answer theirs.
struct Query {
  /// Null for a file.
  Unwinder::Process* process = nullptr;
  Unwinder::Process::Code code;
  const FrameRegisters* frame = nullptr;
  std::uint64_t instruction = 0;
  bool has_tables = true;
  std::optional<std::size_t> missing_register;
  /// An expression in a damaged table can loop.
  int reads_left = 1 << 20;

  [[nodiscard]] std::optional<std::uint64_t> word_at(std::uint64_t address) const {
    std::uint64_t word = 0;
    if (code.tables != nullptr) {
      const std::span<const std::byte> bytes =
          address >= kIndexAddress
              ? code.tables->index().pairs.subspan(
                    std::min(address - kIndexAddress, code.tables->index().pairs.size()))
              : code.tables->image().constants_from(address - code.bias);
      if (!bytes.empty()) {
        std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof word));
        return word;
      }
    }
    // A record also points to its handler of exceptions, which we have no use for.
    return process != nullptr ? process->word_at(address) : word;
  }
};

Query& query_of(void* argument) { return *static_cast<Query*>(argument); }

int find_function(unw_addr_space_t space, unw_word_t address, unw_proc_info_t* function,
                  int needs_rules, void* argument) {
  Query& query = query_of(argument);
  int result = -UNW_ENOINFO;
  if (const auto [tables, bias] = query.code; tables != nullptr) {
    unw_dyn_info_t table{.start_ip = address, .end_ip = address + 1};
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti = {.segbase = tables->index().base + bias,
                   .table_len = tables->index().pairs.size() / sizeof(unw_word_t),
                   .table_data = kIndexAddress};
    result =
        UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, function, needs_rules, argument);
  }
  // Told that there are no tables, libunwind would guess.
  query.has_tables = result != -UNW_ENOINFO;
  return query.has_tables ? result : -UNW_ESTOPUNWIND;
}

int read_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int writes,
                void* argument) {
  Query& query = query_of(argument);
  const auto word = writes == 0 && --query.reads_left > 0 ? query.word_at(address) : std::nullopt;
  *value = word.value_or(0);
  return word ? 0 : -UNW_EINVAL;
}

int read_register(unw_addr_space_t /*space*/, unw_regnum_t signed_number, unw_word_t* value,
                  int writes, void* argument) {
  Query& query = query_of(argument);
  const auto number = static_cast<std::size_t>(signed_number);
  const FrameRegisters& frame = *query.frame;
  const std::optional<std::uint64_t> known =
      number == FrameRegisters::kInstruction    ? query.instruction
      : number == FrameRegisters::kStackPointer ? frame.stack_pointer
      : number < frame.others.size()            ? frame.others[number]
                                                : std::nullopt;
  if (!known) query.missing_register = number;
  *value = known.value_or(0);
  return known && writes == 0 ? 0 : -UNW_EBADREG;
}

unw_addr_space_t make_space() {
  unw_accessors_t accessors{.find_proc_info = find_function,
                            .put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {},
                            .get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*,
                                                         void*) -> int { return -UNW_ENOINFO; },
                            .access_mem = read_memory,
                            .access_reg = read_register,
                            .access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int,
                                               void*) -> int { return -UNW_EBADREG; }};
  unw_addr_space_t const space = unw_create_addr_space(&accessors, 0);
  if (space == nullptr) throw std::bad_alloc();
  return space;
}

std::int32_t offset_at(const void* bytes) {
  std::int32_t offset = 0;
  std::memcpy(&offset, bytes, sizeof offset);
  return offset;
}

}  // namespace

const UnwindTables::Index& UnwindTables::index() const {
  if (index_) return *index_;
  // Linkers write one form: a version and three encodings, a pointer, a count, and the pairs.
  constexpr std::int32_t kForm = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 |
                                 DW_EH_PE_udata4 << 16 | (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
  constexpr std::size_t kCount = 8;
  constexpr std::size_t kPairs = 12;
  const std::span<const std::byte> header = image_.constants_from(image_.unwind_index());
  if (header.size() >= kPairs && offset_at(header.data()) == kForm) {
    const std::size_t size = static_cast<std::uint32_t>(offset_at(&header[kCount])) * kWord;
    return index_.emplace(Index{image_.unwind_index(),
                                header.subspan(kPairs, std::min(size, header.size() - kPairs))});
  }
  Index& index = index_.emplace(Index{});
  for_each_section(image_.elf(), [&](std::string_view name, Elf_Scn* section,
                                     const GElf_Shdr& place) {
    Elf_Data* const records = name == ".eh_frame" ? elf_rawdata(section, nullptr) : nullptr;
    if (records == nullptr || records->d_buf == nullptr) return;
    index.base = place.sh_addr;
    const auto* const form = reinterpret_cast<unsigned char*>(elf_getident(image_.elf(), nullptr));
    Dwarf_CFI_Entry record;
    for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(form, records, true, at, &next, &record) == 0;
         at = next) {
      if (dwarf_cfi_cie_p(&record) || record.fde.end - record.fde.start < 4) continue;
      const std::int64_t field = record.fde.start - static_cast<std::uint8_t*>(records->d_buf);
      own_pairs_.push_back({static_cast<std::int32_t>(field + offset_at(record.fde.start)),
                            static_cast<std::int32_t>(at)});
    }
  });
  std::ranges::sort(own_pairs_);
  index.pairs = std::as_bytes(std::span(own_pairs_));
  return index;
}

std::optional<UnwindTables::Function> UnwindTables::function_at(std::uint64_t address) const {
  // It remembers nothing, and so serves all files.
  static unw_addr_space* const space = make_space();
  Query query{.code = {this}};
  unw_proc_info_t function{};
  if (unw_get_proc_info_by_ip(space, address, &function, &query) != 0) return std::nullopt;
  return Function{function.start_ip, function.end_ip};
}

Unwinder::Unwinder() : space_(make_space(), unw_destroy_addr_space) {
  constexpr std::size_t kRememberedRules = 1024;
  unw_set_caching_policy(space_.get(), UNW_CACHE_GLOBAL);
  unw_set_cache_size(space_.get(), kRememberedRules, 0);
}

void Unwinder::forget_code() { unw_flush_cache(space_.get(), 0, 0); }

Unwinder::Outcome Unwinder::step(FrameRegisters& frame, Process& process) {
  Query query{&process, process.code_at(frame.address), &frame, frame.address + 1};
  unw_cursor_t cursor;
  // AArch64's signal frames have no tables, and are known by the code that a handler returns to.
  const bool is_signal_return = !FrameRegisters::kIsX86 &&
                                unw_init_remote(&cursor, space_.get(), &query) == 0 &&
                                unw_is_signal_frame(&cursor) > 0;
  if (!is_signal_return) query.instruction = frame.address;
  const int result = unw_init_remote(&cursor, space_.get(), &query) == 0 ? unw_step(&cursor) : -1;
  if (!query.has_tables) return Outcome::no_tables;
  if (query.missing_register == FrameRegisters::kFramePointer) return Outcome::lacks_frame_pointer;
  if (result < 0 || query.missing_register) return Outcome::failed;
  if (result == 0) return Outcome::outermost;

  FrameRegisters caller{.was_interrupted = FrameRegisters::kIsX86 ? unw_is_signal_frame(&cursor) > 0
                                                                  : is_signal_return};
  unw_word_t value = 0;
  unw_get_reg(&cursor, UNW_REG_IP, &value);
  // The high bits may be a signature.
  caller.address = (value << 16 >> 16) - (caller.was_interrupted ? 0 : 1);
  unw_get_reg(&cursor, UNW_REG_SP, &value);
  caller.stack_pointer = value;
  constexpr int kReturnAddress =
      FrameRegisters::kIsX86 ? FrameRegisters::kInstruction : FrameRegisters::kFramePointer + 1;
  if (unw_save_loc_t place;
      unw_get_save_loc(&cursor, kReturnAddress, &place) == 0 && place.type == UNW_SLT_MEMORY)
    caller.slot = place.u.addr;
  for (std::size_t number = 0; number < caller.others.size(); ++number) {
    if (unw_get_reg(&cursor, static_cast<int>(number), &value) == 0) caller.others[number] = value;
  }
  if (caller.stack_pointer < frame.stack_pointer && !caller.was_interrupted) return Outcome::failed;
  frame = caller;
  return Outcome::stepped;
}

}  // namespace mutrace
