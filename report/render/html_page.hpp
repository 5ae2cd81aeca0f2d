#pragma once

// One page that needs nothing else. Its script, in html/, draws it from data that html/data.d.ts
// describes.

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/profile.hpp"

namespace mutrace {

/// `text` is for a browser that runs no scripts.
std::string html_page(std::string_view title, std::string_view text, const nlohmann::json& data,
                      std::string_view script);

nlohmann::json printable_lines(const std::vector<std::string>& lines);

/// The frames that a page's data refers to by number.
class PageFrames {
 public:
  nlohmann::json numbers_of(const Profile& profile, const Stack& stack,
                            std::size_t most = SIZE_MAX);
  nlohmann::json take() && { return std::move(frames_); }

 private:
  nlohmann::json frames_ = nlohmann::json::array();
  std::map<const Frame*, std::size_t> numbers_;
};

}  // namespace mutrace
