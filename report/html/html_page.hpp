#pragma once

// One page that needs nothing else. Its script, in script/, draws it from data that data.d.ts
// describes.

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "report/compare/comparison.hpp"
#include "report/saved/json.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {

std::string render_html(const Report& profile, const RenderOptions& options);
std::string render_diff_html(const Comparison& comparison, const RenderOptions& options);

/// `text` is for a browser that runs no scripts.
std::string html_page(std::string_view title, std::string_view text, const Json& data,
                      std::string_view script);

Json printable_lines(const std::vector<std::string>& lines);

/// Adds the outermost functions of the stacks that reach the start of their threads.
void add_starts(const Code& code, std::set<std::string>& starts);

/// The frames that a page's data refers to by number.
class PageFrames {
 public:
  Json numbers_of(const Code& code, const Stack& stack) {
    return list_of(stack, [&](FrameId id) { return number_of(code[id]); });
  }
  [[nodiscard]] const Json& all() const { return frames_; }
  std::size_t number_of(const Frame& frame);

 private:
  JsonList frames_;
  std::map<const Frame*, std::size_t> numbers_;
};

}  // namespace mutrace
