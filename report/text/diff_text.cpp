

#include "report/text/text_report.hpp"
#include "report/wording/diff_wording.hpp"

namespace mutrace {

std::string render_diff_text(const Comparison& comparison, const RenderOptions& options) {
  using Style = Page::Style;
  const DiffWording wording(comparison, options.settings.number(settings::Id::max));
  Page page(options.colour);
  page.line("mutrace: comparison", Style::heading);
  for (const std::string& side : wording.sides()) page.line("  " + side);
  for (const std::string& warning : wording.warnings()) page.paragraph(warning, 2, 2, Style::alert);
  page.gap();
  page.paragraph(
      wording.verdict(), 0, 0,
      comparison.total.verdict == Change::Verdict::worse ? Style::alert : Style::heading);
  for (const std::string& remark : wording.remarks()) page.paragraph(remark, 0, 2);
  for (const DiffWording::Table& table : wording.tables()) {
    page.gap();
    page.table(table.columns, table.rows);
    if (!table.footnote.empty()) page.paragraph(table.footnote, 2, 0, Style::faint);
  }
  return std::move(page).finish();
}

}  // namespace mutrace
