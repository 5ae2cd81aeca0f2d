// Reads .eh_frame. An unwinder that is a library would bring itself, libgcc and liblzma into the
// program, in place of any copies that the program bundles; and each of them locks, allocates or
// needs more stack than a fiber has. We follow three registers only, which takes far less.

#include "preload/unwind/rule.hpp"

#include <array>
#include <boost/container/static_vector.hpp>

#include "preload/unwind/expression.hpp"
#include "preload/unwind/machine.hpp"

namespace mutrace {
namespace {

using Memory = std::span<const std::uint8_t>;

/// What the tables have for one function: its FDE, and the CIE that it shares with others.
struct Description {
  std::uintptr_t start;
  std::uint64_t code_unit;
  std::uint64_t data_unit;
  std::uint64_t return_register;
  std::uint8_t encoding;
  bool has_extras;
  bool is_signal_frame;
  TableBytes common_steps;
  TableBytes steps;
};

TableBytes record_at(std::uintptr_t address, Memory library) {
  TableBytes bytes = TableBytes::at(address, library);
  return bytes.take(bytes.read<std::uint32_t>());
}

void read_common_part(TableBytes bytes, Description& function) {
  const bool is_common_part = bytes.read<std::uint32_t>() == 0;
  const std::uint8_t version = bytes.byte();
  const std::string_view letters = bytes.text();
  function.code_unit = bytes.unsigned_number();
  function.data_unit = bytes.signed_number();
  function.return_register = version == 1 ? bytes.byte() : bytes.unsigned_number();
  function.has_extras = letters.starts_with('z');
  if (!is_common_part || version > 3 || (!function.has_extras && !letters.empty())) return;
  TableBytes extras = bytes.take(function.has_extras ? bytes.unsigned_number() : 0);
  for (const char letter : letters) {
    if (letter == 'R') function.encoding = extras.byte();
    if (letter == 'L') extras.byte();
    if (letter == 'P') extras.encoded(extras.byte());
    if (letter == 'S') function.is_signal_frame = true;
  }
  if (extras) function.common_steps = bytes;
}

/// Its steps have failed if no function is described there.
Description describe_function(std::uintptr_t address, std::uintptr_t index, Memory library) {
  // The one form that linkers write: a version, three encodings, two fields, and a sorted table.
  struct Entry {
    std::int32_t start;
    std::int32_t record;
  };
  constexpr std::uint32_t kUsualForm = 0x3b03'1b01;
  TableBytes bytes = TableBytes::at(index, library);
  if (bytes.read<std::uint32_t>() != kUsualForm) return {};
  bytes.read<std::int32_t>();
  Entry found{};
  for (std::uint64_t low = 0, high = bytes.read<std::uint32_t>(); low < high;) {
    const std::uint64_t middle = (low + high) / 2;
    const auto entry =
        TableBytes::at(bytes.address() + middle * sizeof(Entry), library).read<Entry>();
    if (index + entry.start <= address) {
      found = entry;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (found.record == 0) return {};

  Description function{.start = index + found.start};
  TableBytes record = record_at(index + found.record, library);
  const std::uintptr_t here = record.address();
  read_common_part(record_at(here - record.read<std::uint32_t>(), library), function);
  record.encoded(function.encoding);
  if (address - function.start >= record.encoded(function.encoding)) return {};
  if (function.has_extras) record.take(record.unsigned_number());
  function.steps = record;
  return function;
}

/// Runs a function's steps as far as one address.
class Interpreter {
 public:
  Interpreter(const Description& function, std::uintptr_t address)
      : function_(function), address_(address), position_(function.start) {}

  Rule rule() {
    if (!run(function_.common_steps)) return {};
    initial_ = row_;
    if (!run(function_.steps)) return {};

    const Term sp = row_.is_computed ? row_.computed : Term::of_register(row_.base, row_.offset);
    const auto is_lost = [](const Saved& saved) {
      return saved.is_changed && (saved.at.base == Rule::Base::none || saved.at.is_loaded);
    };
    // AArch64's signal frames have a description that leaves out the interrupted function.
    if (is_lost(row_.pc) || is_lost(row_.fp) || (!row_.pc.is_changed && !kHasLinkRegister) ||
        (function_.is_signal_frame && !sp.is_loaded))
      return {};
    return {
        .sp = sp.location(),
        .saved_pc = row_.pc.is_changed ? row_.pc.at.location() : Rule::Location{Rule::Base::link},
        .saved_fp = row_.fp.at.location(),
        .sp_addend = sp.addend,
        .sp_is_saved = sp.is_loaded,
        .is_signal_frame = function_.is_signal_frame};
  }

 private:
  /// DW_CFA. The first three have an operand in their low six bits.
  enum Step : std::uint8_t {
    kShortAdvance = 0x40,
    kShortSave = 0x80,
    kShortRestore = 0xc0,
    kNothing = 0x00,
    kAdvance1 = 0x02,
    kAdvance2,
    kAdvance4,
    kSave,
    kRestore,
    kUndefined,
    kSameValue,
    kInRegister,
    kRemember,
    kRecall,
    kFrame,
    kFrameRegister,
    kFrameOffset,
    kFrameExpression,
    kSaveExpression,
    kSaveSigned,
    kFrameSigned,
    kFrameOffsetSigned,
    kValue,
    kValueSigned,
    kValueExpression,
    kReturnIsSignedWithPc = 0x2c,
    kReturnIsSigned,
    kArgumentsSize,
  };

  struct Saved {
    bool is_changed;
    Term at;
  };
  struct Row {
    std::uint64_t base = ~std::uint64_t{0};
    std::uint64_t offset = 0;
    bool is_computed = false;
    Term computed{};
    Saved pc{};
    Saved fp{};
  };

  bool run(TableBytes steps) {
    while (!steps.is_empty() && position_ <= address_) {
      const std::uint8_t step = steps.byte();
      const std::uint8_t operand = step & 0x3f;
      switch (step & 0xc0) {
        case kShortAdvance:
          position_ += operand * function_.code_unit;
          break;
        case kShortSave:
          change_register(kSave, operand, steps);
          break;
        case kShortRestore:
          change_register(kRestore, operand, steps);
          break;
        default:
          take(step, steps);
      }
    }
    return static_cast<bool>(steps);
  }

  void take(std::uint8_t step, TableBytes& steps) {
    switch (step) {
      case kNothing:
      case kReturnIsSigned:  // The walk takes the signature off every return address.
      case kReturnIsSignedWithPc:
        break;
      case kArgumentsSize:
        steps.unsigned_number();
        break;
      case kAdvance1:
        position_ += steps.byte() * function_.code_unit;
        break;
      case kAdvance2:
        position_ += steps.read<std::uint16_t>() * function_.code_unit;
        break;
      case kAdvance4:
        position_ += steps.read<std::uint32_t>() * function_.code_unit;
        break;
      case kRemember:
        if (remembered_.size() == remembered_.capacity()) return steps.fail();
        remembered_.push_back(row_);
        break;
      case kRecall:
        if (remembered_.empty()) return steps.fail();
        row_ = remembered_.back();
        remembered_.pop_back();
        break;
      case kFrame:
      case kFrameSigned:
      case kFrameRegister:
        row_.base = steps.unsigned_number();
        row_.is_computed = false;
        if (step == kFrameRegister) break;
        [[fallthrough]];
      case kFrameOffset:
      case kFrameOffsetSigned:
        row_.offset = step == kFrame || step == kFrameOffset
                          ? steps.unsigned_number()
                          : steps.signed_number() * function_.data_unit;
        break;
      case kFrameExpression:
        row_.computed = evaluate(steps.take(steps.unsigned_number()), address_);
        row_.is_computed = true;
        break;
      default:
        change_register(step, steps.unsigned_number(), steps);
    }
  }

  void change_register(std::uint8_t step, std::uint64_t number, TableBytes& steps) {
    const bool is_pc = number == function_.return_register;
    Saved saved{.is_changed = true};
    switch (step) {
      case kSave:
        saved.at = Term::of(Rule::Base::caller_sp, steps.unsigned_number() * function_.data_unit);
        break;
      case kSaveSigned:
        saved.at = Term::of(Rule::Base::caller_sp, steps.signed_number() * function_.data_unit);
        break;
      case kSaveExpression:
        saved.at = evaluate(steps.take(steps.unsigned_number()), address_);
        break;
      case kRestore:
        saved = is_pc ? initial_.pc : initial_.fp;
        break;
      case kSameValue:
        saved = {};
        break;
      case kUndefined:
        break;
      case kInRegister:
      case kValue:
      case kValueSigned:
        steps.unsigned_number();
        break;
      case kValueExpression:
        steps.take(steps.unsigned_number());
        break;
      default:
        steps.fail();
    }
    if (is_pc) row_.pc = saved;
    if (number == kFramePointer) row_.fp = saved;
  }

  const Description& function_;
  std::uintptr_t address_;
  std::uintptr_t position_;
  Row row_;
  Row initial_;
  boost::container::static_vector<Row, 4> remembered_;
};

}  // namespace

Rule read_rule(std::uintptr_t address, const std::uint8_t* index, Memory library) {
  const Description function =
      describe_function(address, reinterpret_cast<std::uintptr_t>(index), library);
  return function.steps ? Interpreter(function, address).rule() : Rule{.lacks_tables = true};
}

}  // namespace mutrace
