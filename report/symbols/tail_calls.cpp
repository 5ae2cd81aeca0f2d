#include "report/symbols/tail_calls.hpp"

#include "report/base/glibc_files.hpp"
#include "report/symbols/dies.hpp"
#include "report/symbols/lock_calls.hpp"

namespace mutrace {
namespace {

using Call = DwarfIndex::Call;

class RouteFinder {
 public:
  RouteFinder(ModuleSymbols& module, DwarfIndex& dwarf, const Destination& destination)
      : module_(module), dwarf_(dwarf), destination_(destination) {}

  Route find(const Call& call) {
    const Ways ways = follow(call, 0);
    if (!ways.sure.empty() && (ways.sure[0].jumps.empty() || ways.count() == 1))
      return ways.sure[0];
    // The function that was called has jumped, though we cannot say where.
    const std::optional<std::uint64_t> entry = entry_of(call);
    if (!entry || (!destination_.name && ways.sure.empty())) return {};
    const std::vector<Call> jumps = dwarf_.tail_calls_in(module_.around(*entry, call.callee));
    if (jumps.empty()) return {};
    const bool is_known = jumps.size() == 1;
    return {{{is_known ? jumps[0].address : *entry, is_known, call.callee}}, ""};
  }

 private:
  struct Ways {
    std::vector<Route> sure;
    /// Through pointers, or too long to follow.
    std::size_t possible = 0;

    [[nodiscard]] std::size_t count() const { return sure.size() + possible; }
  };

  std::optional<std::uint64_t> entry_of(const Call& call) {
    if (call.entry || call.symbol.empty()) return call.entry;
    const ModuleSymbols::Symbol* const symbol = module_.symbol_named(call.symbol);
    return symbol != nullptr ? std::optional(symbol->start) : std::nullopt;
  }

  bool arrives(const Call& call) {
    if (!destination_.name) return lock_call_named(call.symbol) != LockCall::none;
    // glibc has its functions under several names, and a compiler makes copies of one.
    const auto stem = [](const std::string& name) {
      return name.substr(std::min(name.find_first_not_of('_'), name.size()));
    };
    return is_same_function(stem(*destination_.name), stem(call.callee)) ||
           (destination_.start && entry_of(call) == destination_.start);
  }

  Ways follow(const Call& call, int depth) {
    constexpr int kMostJumps = 4;
    constexpr int kMostFunctions = 64;
    if (call.callee.empty()) return {{}, 1};
    if (arrives(call)) return {{Route{{}, call.callee}}};
    const std::optional<std::uint64_t> entry = entry_of(call);
    if (!entry) return {};
    if (depth == kMostJumps || ++searched_ > kMostFunctions) return {{}, 1};
    Ways ways;
    for (const Call& jump : dwarf_.tail_calls_in(module_.around(*entry, call.callee))) {
      Ways further = follow(jump, depth + 1);
      ways.possible += further.possible;
      for (Route& route : further.sure) {
        route.jumps.push_back({jump.address, true, call.callee});
        ways.sure.push_back(std::move(route));
      }
    }
    return ways;
  }

  ModuleSymbols& module_;
  DwarfIndex& dwarf_;
  const Destination& destination_;
  int searched_ = 0;
};

/// rustc describes no calls, and a module may have only its symbols. The instruction still says
/// which function was called; if the stack goes on in another, that one has jumped.
Route route_by_code(ModuleSymbols& module, std::uint64_t address, const Destination& destination) {
  const ModuleSymbols::Symbol* const callee = module.function_called_before(address + 1);
  if (callee == nullptr || destination.start == callee->start ||
      is_file_of_glibc(module.loaded().path) || module.is_of_static_libc(*callee))
    return {};
  const std::string name = demangle(callee->name);
  const bool has_arrived = destination.name ? is_same_function(*destination.name, name)
                                            : lock_call_named(name) != LockCall::none;
  return has_arrived ? Route{} : Route{{{callee->start, false, name}}, ""};
}

}  // namespace

Route find_route(ModuleSymbols& module, std::uint64_t address, const DwarfIndex::Around& caller,
                 const Destination& destination) {
  DwarfIndex* const dwarf = module.dwarf();
  const std::optional<Call> call =
      dwarf != nullptr ? dwarf->call_at(address, caller) : std::nullopt;
  return call ? RouteFinder(module, *dwarf, destination).find(*call)
              : route_by_code(module, address, destination);
}

}  // namespace mutrace
