#include "report/model/code.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

namespace mutrace {

using Role = Frame::Role;

FrameId Code::add(Frame frame) {
  frames.push_back(std::move(frame));
  return static_cast<FrameId>(frames.size() - 1);
}

StackId Code::add(Stack stack) {
  if (stack.empty()) return StackId::unknown;
  stacks.push_back(std::move(stack));
  return static_cast<StackId>(stacks.size() - 1);
}

Stack Code::without_libraries(StackId stack) const {
  const Stack& whole = (*this)[stack];
  const bool has_script =
      std::ranges::any_of(whole, [&](FrameId id) { return (*this)[id].is_script(); });
  Stack kept;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const Frame& frame = (*this)[whole[i]];
    const bool is_runtimes =
        frame.is_in_runtime || (i > 0 && frame.is_stub_for((*this)[whole[i - 1]]));
    if (frame.role != Role::library && !(has_script && is_runtimes)) kept.push_back(whole[i]);
  }
  const auto are_interpreted = [&](FrameId a, FrameId b) {
    return a == b && (*this)[a].is_interpreted();
  };
  kept.erase(std::unique(kept.begin(), kept.end(), are_interpreted), kept.end());
  return kept;
}

Stack Code::telling_frames(StackId stack) const {
  Stack kept = without_libraries(stack);
  auto first = kept.begin();
  for (auto at = kept.begin(); at != kept.end(); ++at) {
    const Frame& frame = (*this)[*at];
    // A nameless function that a wrapper calls is part of that wrapper.
    if (frame.role == Role::wrapper || (frame.role == Role::likely_wrapper && at == first)) {
      first = at + 1;
    } else if ((!frame.function.empty() && !frame.is_interpreted()) ||
               frame.module != (*this)[*first].module) {
      break;
    }
  }
  kept.erase(kept.begin(), first);
  return kept;
}

Stack Code::best_frames(StackId stack) const {
  Stack kept = telling_frames(stack);
  if (!kept.empty()) return kept;
  kept = without_libraries(stack);
  return kept.empty() ? (*this)[stack] : Stack{kept.back()};
}

std::optional<FrameId> Code::likely_wrapper_in(StackId stack) const {
  std::optional<FrameId> found;
  for (const FrameId frame : (*this)[stack]) {
    if ((*this)[frame].role == Role::program) return found;
    if ((*this)[frame].role == Role::likely_wrapper) found = frame;
  }
  return std::nullopt;
}

std::optional<FrameId> Code::library_call_in(StackId stack) const {
  std::optional<FrameId> callee;
  for (const FrameId id : (*this)[stack]) {
    const Frame& frame = (*this)[id];
    if (frame.role != Role::library) break;
    if (!frame.inlined && !frame.function.empty()) callee = id;
  }
  return callee;
}

FrameId FrameTable::add(Code& code, const Frame& frame) {
  const auto identity = [](const Frame& each) {
    return std::tie(each.offset, each.line, each.inlined, each.is_tail_call, each.function,
                    each.file, each.module);
  };
  const std::hash<std::string> of_text;
  const std::size_t hash =
      boost::hash_value(std::tuple(frame.offset, frame.line, of_text(frame.function),
                                   of_text(frame.file), of_text(frame.module)));
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (identity(code[known->second]) != identity(frame)) continue;
    if (!frame.source.empty()) code[known->second].source = frame.source;
    return known->second;
  }
  return by_hash_.emplace(hash, code.add(frame))->second;
}

}  // namespace mutrace
