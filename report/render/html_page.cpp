#include "report/render/html_page.hpp"

#include <fmt/format.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "html_sources.hpp"
#include "preload/common/text.hpp"
#include "report/analysis/function_names.hpp"
#include "report/base/gzip.hpp"
#include "report/render/wording.hpp"

namespace mutrace {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text)
    result += c == '<' || c == '>' || c == '&' ? fmt::format("&#{:d};", c) : std::string(1, c);
  return result;
}

/// A browser's atob() needs no padding.
std::string base64(const std::string& bytes) {
  using namespace boost::archive::iterators;
  using Digits = base64_from_binary<transform_width<std::string::const_iterator, 6, 8>>;
  return {Digits(bytes.begin()), Digits(bytes.end())};
}

}  // namespace

std::string html_page(std::string_view title, std::string_view text, const nlohmann::json& data,
                      std::string_view script) {
  const std::string packed =
      base64(gzipped(data.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)));
  const std::map<std::string_view, std::string> parts{
      {"title", escaped(printable(title))},
      {"style", fmt::format("<style>\n{}</style>", html::kStyle)},
      {"text", escaped(text)},
      {"script", fmt::format("<script type=\"application/gzip\" id=\"data\">{}</script>\n<script "
                             "type=\"module\">\n{}{}</script>",
                             packed, html::kCommonScript, script)}};
  // The page has `@name@` for each part. What is put in is never searched again.
  std::string page;
  for (std::string_view rest = html::kPage; !rest.empty();) {
    page += take_until(rest, '@');
    if (!rest.empty()) page += parts.at(take_until(rest, '@'));
  }
  return page;
}

nlohmann::json printable_lines(const std::vector<std::string>& lines) {
  nlohmann::json json = nlohmann::json::array();
  for (const std::string& line : lines) json.push_back(printable(line));
  return json;
}

nlohmann::json PageFrames::numbers_of(const Profile& profile, const Stack& stack,
                                      std::size_t most) {
  nlohmann::json json = nlohmann::json::array();
  for (std::size_t i = 0; i < std::min(stack.size(), most); ++i) {
    const Frame& frame = profile[stack[i]];
    const auto [known, is_new] = numbers_.try_emplace(&frame, frames_.size());
    if (is_new)
      frames_.push_back(printable_lines({function_text(frame), place_of(frame), frame.source}));
    json.push_back(known->second);
  }
  return json;
}

}  // namespace mutrace
