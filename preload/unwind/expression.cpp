#include "preload/unwind/expression.hpp"

#include <boost/container/static_vector.hpp>
#include <optional>

#include "preload/unwind/machine.hpp"

namespace mutrace {
namespace {

/// DW_OP.
enum Operator : std::uint8_t {
  kLoad = 0x06,
  kAnd = 0x1a,
  kPlus = 0x22,
  kPlusNumber = 0x23,
  kShiftLeft = 0x24,
  kAtLeast = 0x2a,
  kFirstLiteral = 0x30,
  kFirstRegister = 0x70,
};

Term plus(Term term, std::uint64_t number) {
  if (!term.is_loaded) return Term::of(term.base, term.offset + number);
  const std::uint64_t sum = term.addend + number;
  term.addend = static_cast<std::int16_t>(sum);
  return static_cast<std::uint64_t>(term.addend) == sum ? term : Term{};
}

std::optional<std::uint64_t> apply(std::uint8_t operation, std::uint64_t a, std::uint64_t b) {
  if (operation == kAnd) return a & b;
  if (operation == kPlus) return a + b;
  if (operation == kShiftLeft) return a << (b % 64);
  if (operation == kAtLeast) return a >= b ? 1 : 0;
  return std::nullopt;
}

}  // namespace

Term Term::of_register(std::uint64_t number, std::uint64_t offset) {
  if (number == kStackPointer) return of(Rule::Base::sp, offset);
  return number == kFramePointer ? of(Rule::Base::fp, offset) : Term{};
}

Term evaluate(TableBytes expression, std::uintptr_t address) {
  // The expression's stack is one term at the bottom, and numbers above it.
  const std::uint8_t first = expression.byte() - kFirstRegister;
  Term term = Term::of_register(first, expression.signed_number());
  boost::container::static_vector<std::uint64_t, 4> numbers;
  while (!expression.is_empty() && numbers.size() < numbers.capacity()) {
    const std::uint8_t operation = expression.byte();
    if (operation >= kFirstLiteral && operation < kFirstLiteral + 32) {
      numbers.push_back(operation - kFirstLiteral);
    } else if (operation == kFirstRegister + int{kProgramCounter}) {
      numbers.push_back(address + expression.signed_number());
    } else if (numbers.size() >= 2) {
      const std::uint64_t second = numbers.back();
      numbers.pop_back();
      const auto result = apply(operation, numbers.back(), second);
      if (!result) return {};
      numbers.back() = *result;
    } else if (operation == kPlus && numbers.size() == 1) {
      term = plus(term, numbers.back());
      numbers.clear();
    } else if (operation == kPlusNumber && numbers.empty()) {
      term = plus(term, expression.unsigned_number());
    } else if (operation == kLoad && numbers.empty() && !term.is_loaded) {
      term.is_loaded = true;
    } else {
      return {};
    }
  }
  return expression && numbers.empty() ? term : Term{};
}

}  // namespace mutrace
