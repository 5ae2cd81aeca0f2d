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
    const std::string key = frame.function + '\0' + frame.file + '\0' + frame.module + '\0' +
                            std::to_string(frame.line) + (frame.inlined ? 'i' : ' ') +
                            std::to_string(frame.offset);
    const auto [known, is_new] = ids_.try_emplace(key, static_cast<FrameId>(frames_.size()));
    if (is_new) frames_.push_back(frame);
    if (!frame.source.empty()) frames_[position(known->second)].source = frame.source;
    return known->second;
  }

 private:
  std::vector<Frame>& frames_;
  std::unordered_map<std::string, FrameId> ids_;
};

}  // namespace mutrace
