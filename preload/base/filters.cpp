#include "preload/base/filters.hpp"

#include <linux/audit.h>

#include <algorithm>
#include <bit>
#include <bitset>

namespace mutrace {

constinit Filters filters{};

namespace {

#if defined(__x86_64__)
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#else
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#endif

std::uint32_t calculate(unsigned operation, std::uint32_t a, std::uint32_t b) {
  switch (operation) {
    case BPF_ADD:
      return a + b;
    case BPF_SUB:
      return a - b;
    case BPF_MUL:
      return a * b;
    case BPF_DIV:
      return a / b;
    case BPF_AND:
      return a & b;
    case BPF_OR:
      return a | b;
    case BPF_XOR:
      return a ^ b;
    case BPF_LSH:
      return a << b % 32;
    case BPF_RSH:
      return a >> b % 32;
    default:
      return -a;
  }
}

/// How many instructions a jump skips.
std::uint32_t distance_of(const sock_filter& jump, std::uint32_t a, std::uint32_t b) {
  const unsigned test = BPF_OP(jump.code);
  const bool holds = test == BPF_JEQ   ? a == b
                     : test == BPF_JGT ? a > b
                     : test == BPF_JGE ? a >= b
                                       : (a & b) != 0;
  return test == BPF_JA ? jump.k : holds ? jump.jt : jump.jf;
}

bool is_harmless(std::uint32_t result) {
  const std::uint32_t action = result & SECCOMP_RET_ACTION_FULL;
  // With an errno of zero, the call would seem to have been made.
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
         (action == SECCOMP_RET_ERRNO && result != action);
}

/// The worst that can follow the first instruction of `rest`, whichever way its jumps go.
std::uint32_t worst_result(std::span<const sock_filter> rest) {
  std::bitset<BPF_MAXINSNS> reached = 1;
  const auto reach = [&](std::size_t at) { reached[std::min(at, rest.size() - 1)] = true; };
  for (std::size_t at = 0; at < rest.size(); ++at) {
    const sock_filter& step = rest[at];
    if (!reached[at]) continue;
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (BPF_RVAL(step.code) == BPF_A || !is_harmless(step.k)) return SECCOMP_RET_KILL_PROCESS;
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
      reach(at + 1);
    } else {
      const bool is_always = BPF_OP(step.code) == BPF_JA;
      reach(at + 1 + (is_always ? step.k : step.jt));
      reach(at + 1 + (is_always ? step.k : step.jf));
    }
  }
  return SECCOMP_RET_ALLOW;
}

seccomp_data our_call(long number) {
  // A filter that asks where the call is made asks for a library, not for one instruction.
  return {static_cast<int>(number), kArchitecture, reinterpret_cast<std::uintptr_t>(&run_filter)};
}

}  // namespace

bool is_always_harmless(std::span<const sock_filter> program, long number) {
  return is_harmless(run_filter(program, our_call(number), CallArguments::any));
}

std::uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& call,
                         CallArguments arguments) {
  const auto words = std::bit_cast<std::array<std::uint32_t, sizeof call / 4>>(call);
  std::array<std::uint32_t, BPF_MEMWORDS> memory{};
  std::uint32_t a = 0;
  std::uint32_t x = 0;
  for (std::size_t at = 0; at < program.size(); ++at) {
    const sock_filter& step = program[at];
    const unsigned kind = BPF_CLASS(step.code);
    const unsigned mode = BPF_MODE(step.code);
    const std::uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
    if (kind == BPF_LD || kind == BPF_LDX) {
      if (arguments == CallArguments::any && mode == BPF_ABS &&
          step.k >= offsetof(seccomp_data, args))
        return worst_result(program.subspan(at));
      (kind == BPF_LD ? a : x) = mode == BPF_ABS   ? words[step.k / 4 % words.size()]
                                 : mode == BPF_MEM ? memory[step.k % memory.size()]
                                 : mode == BPF_LEN ? std::uint32_t{sizeof call}
                                                   : step.k;
    } else if (kind == BPF_ST || kind == BPF_STX) {
      memory[step.k % memory.size()] = kind == BPF_ST ? a : x;
    } else if (kind == BPF_ALU) {
      if (BPF_OP(step.code) == BPF_DIV && operand == 0) return SECCOMP_RET_KILL_THREAD;
      a = calculate(BPF_OP(step.code), a, operand);
    } else if (kind == BPF_JMP) {
      at += distance_of(step, a, operand);
    } else if (kind == BPF_RET) {
      return BPF_RVAL(step.code) == BPF_A ? a : step.k;
    } else if (BPF_MISCOP(step.code) == BPF_TAX) {
      x = a;
    } else {
      a = x;
    }
  }
  return SECCOMP_RET_KILL_PROCESS;
}

bool Filters::are_harmless_to(long number, const Arguments& arguments) const {
  seccomp_data call = our_call(number);
  std::ranges::copy(arguments, call.args);
  const auto lets_it_pass = [&](const Filter& filter) {
    const std::uint32_t length = filter.length.acquire();
    return length == 0 || is_harmless(run_filter({&instructions_[filter.start], length}, call));
  };
  const std::size_t count = std::min<std::size_t>(count_.load(), filters_.size());
  return unknown_.load() == 0 &&
         std::ranges::all_of(std::span(filters_).first(count), lets_it_pass);
}

std::uint32_t Filters::add(std::span<const sock_filter> program) {
  // Many programs put the same one on each new thread.
  for (const Filter& known : filters_) {
    const std::uint32_t length = known.length.acquire();
    if (length == program.size() &&
        __builtin_memcmp(&instructions_[known.start], program.data(), program.size_bytes()) == 0)
      return kKnown;
  }
  const std::uint32_t number = count_.fetch_add(1);
  const std::uint32_t start = used_.fetch_add(program.size());
  if (number >= filters_.size() || start + program.size() > instructions_.size()) {
    unknown_.fetch_add(1);
    return kUnknown;
  }
  std::ranges::copy(program, &instructions_[start]);
  filters_[number].start = start;
  filters_[number].length.release(program.size());
  return number;
}

void Filters::withdraw(std::uint32_t number) {
  if (number == kUnknown) unknown_.fetch_add(-1);
  if (number < filters_.size()) filters_[number].length.store(0);
}

}  // namespace mutrace
