#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "preload/common/settings/values.hpp"
#include "report/base/printable.hpp"

namespace mutrace {

/// Lines for a person. Everything put on a page is made printable, so callers need not tell the
/// program's text from their own.
class Page {
 public:
  static constexpr std::size_t kWidth = 100;

  enum class Style { plain, heading, faint, alert };

  /// A negative width aligns to the left. A cell too long for such a column gets its own line.
  struct Column {
    std::string_view title;
    int width;
  };
  using Row = std::vector<std::string>;

  explicit Page(bool colour, std::size_t width = kWidth) : colour_(colour), width_(width) {}

  void line(std::string_view text, Style style = Style::plain) {
    constexpr std::array kEscapes{"", "\x1b[1m", "\x1b[2m", "\x1b[1;31m"};
    const bool styled = colour_ && style != Style::plain;
    if (styled) text_ += kEscapes.at(static_cast<std::size_t>(style));
    text_ += printable(text.substr(0, text.find_last_not_of(' ') + 1));
    text_ += styled ? "\x1b[0m\n" : "\n";
  }

  /// Breaks at spaces, and indents the later lines by `hang` more than the first.
  void paragraph(std::string_view text, std::size_t indent = 0, std::size_t hang = 0,
                 Style style = Style::plain) {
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

  void table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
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

  /// Ends a block, with no more than one empty line.
  void gap() {
    if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
  }

  [[nodiscard]] std::size_t lines() const { return std::ranges::count(text_, '\n'); }

  std::string finish() && {
    if (text_.ends_with("\n\n")) text_.pop_back();
    return std::move(text_);
  }

 private:
  bool colour_;
  std::size_t width_;
  std::string text_;
};

}  // namespace mutrace
