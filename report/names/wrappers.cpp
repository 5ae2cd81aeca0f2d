#include <map>
#include <set>

#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

namespace mutrace {
namespace {

/// What its name and the stacks show of one function.
struct Function {
  std::string name;
  WrapperSign sign{};
  std::set<std::string> callers = {};
  bool has_critical_section = false;
};

}  // namespace

void mark_wrappers(Code& code, std::string_view patterns, const std::vector<const Lock*>& locks) {
  using Role = Frame::Role;
  std::map<std::string, Function> by_name;
  std::vector<Function*> functions;
  for (Frame& frame : code.frames) {
    const std::string name = frame.only_wraps ? identity_of(frame) : bare_name(frame.function);
    const auto [known, is_new] = by_name.try_emplace(name);
    if (is_new)
      known->second = {name, frame.only_wraps ? WrapperSign::suggestive : wrapper_sign_in(name)};
    functions.push_back(&known->second);
    frame.role = is_library(frame, name) ? Role::library : Role::program;
    frame.is_in_runtime = !runtime_of(frame).empty();
  }
  for (const Stack& stack : code.stacks) {
    for (std::size_t i = 0; i + 1 < stack.size(); ++i) {
      Function& function = *functions[position(stack[i])];
      if (function.sign == WrapperSign::suggestive && function.callers.size() < 2)
        function.callers.insert(place_of(code[stack[i + 1]]));
    }
  }
  for (const Lock* const lock : locks) {
    for (const Holder& holder : lock->holders) {
      std::vector<std::pair<Function*, FrameId>> takers;
      for (const FrameId frame : code[holder.acquired_at])
        takers.emplace_back(functions[position(frame)], frame);
      std::ranges::sort(takers);
      for (const FrameId releasing : code[holder.stack]) {
        Function* const function = functions[position(releasing)];
        const auto [first, end] =
            std::equal_range(takers.begin(), takers.end(), std::pair(function, releasing),
                             [](auto a, auto b) { return a.first < b.first; });
        // A condition wait both releases and acquires, but at one call.
        if (first == end || (first->second == releasing && end[-1].second == releasing) ||
            function->name.empty() || code[releasing].role == Role::library)
          continue;
        function->has_critical_section = true;
        break;
      }
    }
  }
  for (std::size_t i = 0; i < functions.size(); ++i) {
    Frame& frame = code.frames[i];
    const Function& function = *functions[i];
    const WrapperSign sign = function.has_critical_section ? WrapperSign::none : function.sign;
    constexpr std::uint64_t kAtOnce = 48;
    if (frame.role == Role::library) continue;
    if (sign == WrapperSign::conclusive || is_runtimes_lock(frame, function.name) ||
        matches(patterns, frame)) {
      frame.role = Role::wrapper;
    } else if (sign == WrapperSign::suggestive && !frame.is_generated() &&
               (function.callers.size() > 1 ||
                (frame.only_wraps && frame.symbol_offset < kAtOnce))) {
      frame.role = Role::likely_wrapper;
    }
  }
}

}  // namespace mutrace
