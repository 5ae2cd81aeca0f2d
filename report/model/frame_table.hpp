#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// Gives each distinct frame one id. Where a module was loaded makes no frame distinct.
class FrameTable {
 public:
  explicit FrameTable(std::vector<Frame>& frames) : frames_(frames) {}

  FrameId add(const Frame& frame) {
    key_.assign(frame.function).append(1, '\0').append(frame.file).append(1, '\0');
    key_.append(frame.module).append(1, '\0').append(std::to_string(frame.line));
    key_.append(frame.inlined ? "i" : " ").append(frame.is_tail_call ? "t" : "");
    key_.append(std::to_string(frame.offset));
    const auto [known, is_new] = ids_.try_emplace(key_, static_cast<FrameId>(frames_.size()));
    if (is_new) frames_.push_back(frame);
    if (!frame.source.empty()) frames_[position(known->second)].source = frame.source;
    return known->second;
  }

 private:
  std::vector<Frame>& frames_;
  std::string key_;
  std::unordered_map<std::string, FrameId> ids_;
};

}  // namespace mutrace
