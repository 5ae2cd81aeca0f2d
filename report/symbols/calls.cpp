#include "report/symbols/calls.hpp"

#include <array>
#include <cstring>

namespace mutrace {
namespace {

using Target = CallTarget::Kind;

template <typename Word>
Word word_at(std::span<const std::uint8_t> bytes, std::size_t at) {
  Word word{};
  std::memcpy(&word, &bytes[at], sizeof word);
  return word;
}

/// Of an instruction that has only an opcode and the operand that `code` begins with.
std::size_t x86_length(std::span<const std::uint8_t> code) {
  const unsigned mode = code[0] >> 6;
  const unsigned base = code[0] & 7;
  if (mode == 3) return 2;
  const bool is_indexed = base == 4;
  const bool is_absolute = mode == 0 && (is_indexed && code.size() > 1 ? code[1] & 7 : base) == 5;
  return (is_indexed ? 3 : 2) + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

std::optional<CallTarget> x86_function_or_stub(std::uint64_t address, const ReadBytes& read) {
  constexpr std::uint32_t kEndBranch = 0xfa1e0ff3;
  constexpr std::uint8_t kBound = 0xf2;
  std::array<std::uint8_t, 11> code{};
  if (!read(address, code)) return std::nullopt;
  std::size_t at = word_at<std::uint32_t>(code, 0) == kEndBranch ? 4 : 0;
  if (code[at] == kBound) ++at;
  if (code[at] != 0xff || code[at + 1] != 0x25) return CallTarget{Target::function, address};
  return CallTarget{Target::slot, address + at + 6 + word_at<std::int32_t>(code, at + 2)};
}

std::optional<CallTarget> x86_call_before(std::uint64_t end, const ReadBytes& read) {
  constexpr std::size_t kLongest = 7;
  std::array<std::uint8_t, kLongest> code{};
  if (!read(end - kLongest, code)) return std::nullopt;
  const std::uint64_t relative = end + word_at<std::int32_t>(code, kLongest - 4);
  if (code[kLongest - 6] == 0xff && code[kLongest - 5] == 0x15)
    return CallTarget{Target::slot, relative};
  if (code[kLongest - 5] == 0xe8) {
    if (const auto target = x86_function_or_stub(relative, read)) return target;
  }
  for (std::size_t length = 2; length <= kLongest; ++length) {
    const auto operand = std::span(code).last(length - 1);
    if (code[kLongest - length] == 0xff && (operand[0] >> 3 & 7) == 2 &&
        x86_length(operand) == length)
      return CallTarget{};
  }
  return std::nullopt;
}

std::optional<CallTarget> x86_jump_at(std::uint64_t address, const ReadBytes& read) {
  std::array<std::uint8_t, 6> code{};
  if (!read(address, code)) return std::nullopt;
  const bool is_conditional = code[0] == 0x0f && code[1] >> 4 == 8;
  const std::uint64_t relative = address + 6 + word_at<std::int32_t>(code, 2);
  if (code[0] == 0xff && code[1] == 0x25) return CallTarget{Target::slot, relative};
  if (code[0] == 0xff && (code[1] >> 3 & 7) == 4) return CallTarget{};
  if (is_conditional) return x86_function_or_stub(relative, read);
  if (code[0] == 0xeb)
    return x86_function_or_stub(address + 2 + word_at<std::int8_t>(code, 1), read);
  if (code[0] != 0xe9) return std::nullopt;
  return x86_function_or_stub(address + 5 + word_at<std::int32_t>(code, 1), read);
}

std::int64_t signed_bits(std::uint64_t value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

std::optional<CallTarget> arm_branch_at(std::uint64_t from, bool links, const ReadBytes& read) {
  std::array<std::uint8_t, 12> code{};
  if (from % 4 != 0 || !read(from, std::span(code).first(4))) return std::nullopt;
  const auto call = word_at<std::uint32_t>(code, 0);
  if ((call & 0xfffffc1f) == (links ? 0xd63f0000 : 0xd61f0000)) return CallTarget{};  // blr, br
  const std::uint64_t address = from + signed_bits(call, 26) * 4;
  if (call >> 26 != (links ? 0x25 : 0x05) || !read(address, code)) return std::nullopt;  // bl, b

  // A stub is `adrp x16, page` and `ldr x17, [x16, offset]`, perhaps after `bti c`.
  const std::size_t at = word_at<std::uint32_t>(code, 0) == 0xd503245f ? 4 : 0;
  const auto page = word_at<std::uint32_t>(code, at);
  const auto load = word_at<std::uint32_t>(code, at + 4);
  if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
    return CallTarget{Target::function, address};
  const std::int64_t pages = signed_bits((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21);
  return CallTarget{Target::slot, (((address + at) >> 12) + pages) * 4096 +
                                      std::uint64_t{load >> 10 & 0xfff} * 8};
}

}  // namespace

std::optional<CallTarget> call_before(std::uint64_t return_address, const ReadBytes& read,
                                      Machine machine) {
  return machine == Machine::x86_64 ? x86_call_before(return_address, read)
                                    : arm_branch_at(return_address - 4, true, read);
}

std::optional<CallTarget> jump_at(std::uint64_t address, const ReadBytes& read, Machine machine) {
  return machine == Machine::x86_64 ? x86_jump_at(address, read)
                                    : arm_branch_at(address, false, read);
}

}  // namespace mutrace
