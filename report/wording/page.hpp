#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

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

  void line(std::string_view text, Style style = Style::plain);

  /// Breaks at spaces, and indents the later lines by `hang` more than the first.
  void paragraph(std::string_view text, std::size_t indent = 0, std::size_t hang = 0,
                 Style style = Style::plain);

  void table(const std::vector<Column>& columns, const std::vector<Row>& rows);

  /// Ends a block, with no more than one empty line.
  void gap();

  std::string finish() &&;

 private:
  bool colour_;
  std::size_t width_;
  std::string text_;
};

}  // namespace mutrace
