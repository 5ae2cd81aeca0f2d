#include "report/html/html_page.hpp"

#include <fmt/format.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "html_sources.hpp"
#include "preload/common/text.hpp"
#include "report/base/gzip.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"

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

std::string html_page(std::string_view title, std::string_view text, const Json& data,
                      std::string_view script) {
  const std::string packed = base64(gzipped(data.text()));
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

Json printable_lines(const std::vector<std::string>& lines) { return list_of(lines, printable); }

void add_starts(const Code& code, std::set<std::string>& starts) {
  for (std::size_t i = 0; i < code.stacks.size(); ++i) {
    const Stack own = code.without_libraries(static_cast<StackId>(i));
    if (own.empty()) continue;
    const Frame& last = code[code.stacks[i].back()];
    if (is_in_glibc(last) || last.function == "_start" || code[own.back()].function == "main")
      starts.insert(printable(function_text(code[own.back()])));
  }
}

std::size_t PageFrames::number_of(const Frame& frame) {
  const auto [known, is_new] = numbers_.try_emplace(&frame, numbers_.size());
  if (is_new) frames_.add(printable_lines({function_text(frame), place_of(frame), frame.source}));
  return known->second;
}

}  // namespace mutrace
