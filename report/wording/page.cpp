#include "report/wording/page.hpp"

#include <array>

#include "preload/common/settings/values.hpp"
#include "report/base/printable.hpp"

namespace mutrace {

void Page::line(std::string_view text, Style style) {
  constexpr std::array kEscapes{"", "\x1b[1m", "\x1b[2m", "\x1b[1;31m"};
  const bool styled = colour_ && style != Style::plain;
  if (styled) text_ += kEscapes.at(static_cast<std::size_t>(style));
  text_ += printable(text.substr(0, text.find_last_not_of(' ') + 1));
  text_ += styled ? "\x1b[0m\n" : "\n";
}

void Page::paragraph(std::string_view text, std::size_t indent, std::size_t hang, Style style) {
  std::string current(indent, ' ');
  for (bool is_empty = true; !text.empty(); is_empty = false) {
    const std::string_view word = take_until(text, ' ');
    if (!is_empty && current.size() + word.size() > width_) {
      line(current, style);
      current.assign(indent + hang, ' ');
    }
    current.append(word).append(" ");
  }
  line(current, style);
}

void Page::table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  const auto add = [&](const Row& cells, Style style) {
    std::string current;
    std::size_t edge = 0;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const int width = columns[i].width;
      const std::string cell = printable(cells.at(i));
      current +=
          width < 0 ? fmt::format("  {:<{}}", cell, -width) : fmt::format(" {:>{}}", cell, width);
      edge += width < 0 ? 2 - width : 1 + width;
      if (width < 0 && cell.size() > static_cast<std::size_t>(-width) && i + 1 < columns.size()) {
        line(current, style);
        current.assign(edge, ' ');
      }
    }
    line(current, style);
  };
  Row titles;
  for (const Column& column : columns) titles.emplace_back(column.title);
  add(titles, Style::heading);
  for (const Row& row : rows) add(row, Style::plain);
}

void Page::gap() {
  if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
}

std::string Page::finish() && {
  if (text_.ends_with("\n\n")) text_.pop_back();
  return std::move(text_);
}

}  // namespace mutrace
