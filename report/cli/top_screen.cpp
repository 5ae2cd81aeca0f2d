// The full-screen form of `mutrace top`: the only user of ncurses.

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>

#include "report/cli/top_intervals.hpp"
#include "report/text/text_report.hpp"
#include "report/wording/cutting.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace mutrace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOrders{
    {{"nsec-waited", "time waited"},
     {"nsec-locked-total", "time held"},
     {"n-locked", "acquisitions"},
     {"n-contended", "contended"},
     {"nsec-contended-avg", "mean wait"}}};
constexpr std::size_t kMostRows = 200;
constexpr int kEscape = 27;

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) lines.emplace_back(take_until(text, '\n'));
  return lines;
}

/// Cut or padded to the screen's width, so that nothing wraps.
void put_line(int row, std::string_view text, attr_t style = A_NORMAL) {
  std::string shown;
  // The columns that the first so many bytes of it take.
  std::vector<int> columns{0};
  for (std::mbstate_t state{}; !text.empty();) {
    wchar_t character = 0;
    const std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool is_known = length > 0 && length <= text.size() && wcwidth(character) >= 0;
    shown += is_known ? text.substr(0, length) : "?";
    columns.resize(shown.size() + 1, columns.back() + (is_known ? wcwidth(character) : 1));
    text.remove_prefix(is_known ? length : 1);
    state = {};
  }
  int width = columns.back();
  if (const int mark = kCutMark.size(); width > COLS) {
    const auto beyond = std::ranges::upper_bound(columns, std::max(COLS - mark, 0));
    const std::size_t size =
        std::min<std::size_t>(beyond - columns.begin() - 1 + mark, shown.size() - 1);
    shown = cut_end(shown, size);
    width = columns[less<std::size_t>(shown.size(), mark)] + mark;
  }
  attrset(static_cast<int>(style));
  mvaddstr(row, 0, shown.append(std::max(COLS - width, 0), ' ').c_str());
}

/// What stays the same of a lock from one interval to the next.
using Identity = std::optional<std::pair<std::uint64_t, Kind>>;

class Screen {
 public:
  explicit Screen(Intervals& intervals)
      : intervals_(intervals), order_(intervals.settings().text(settings::Id::mutex_order)) {
    intervals_.sort_by(order_, kMostRows);
  }

  void run() {
    const auto length = std::chrono::duration_cast<Clock::duration>(intervals_.length());
    for (auto due = Clock::now() + length; !intervals_.is_complete();) {
      draw();
      const bool is_live = !is_paused_ && !intervals_.has_ended();
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now()).count();
      constexpr long kLongestNapMs = 200;
      timeout(static_cast<int>(is_live ? std::clamp(left, 0L, kLongestNapMs) : kLongestNapMs));
      const int key = getch();
      if (key == 'q' || key == 'Q' || (key == ERR && has_hung_up())) return;
      if (key != ERR) {
        handle(key);
        is_stale_ = true;
      }
      if (is_live && (Clock::now() >= due || intervals_.process().has_ended())) {
        intervals_.advance();
        due = Clock::now() + length;
        is_stale_ = true;
      }
    }
  }

 private:
  static bool has_hung_up() {
    pollfd terminal{STDIN_FILENO, 0, 0};
    return poll(&terminal, 1, 0) > 0;
  }

  void handle(int key) {
    const int page = std::max(1, LINES - 5);
    const std::map<int, int> moves{{KEY_UP, -1},      {'k', -1},          {KEY_DOWN, 1},
                                   {'j', 1},          {KEY_PPAGE, -page}, {KEY_NPAGE, page},
                                   {KEY_HOME, -9999}, {KEY_END, 9999}};
    if (const auto move = moves.find(key); move != moves.end()) {
      (is_open_ ? detail_top_ : selected_) += move->second;
      if (!is_open_) select(selected_);
    } else if (key == '\n' || key == '\r' || key == KEY_ENTER || key == KEY_RIGHT) {
      select(selected_);
      is_open_ = !is_open_ && !rows_.empty();
      detail_top_ = 0;
    } else if (key == kEscape || key == KEY_LEFT || key == KEY_BACKSPACE) {
      is_open_ = false;
    } else if (key == 'p' || key == ' ') {
      is_paused_ = !is_paused_;
    } else if (key == 's') {
      const auto* const next = current_order() + 1;
      order_ = (next < kOrders.end() ? next : kOrders.begin())->first;
      intervals_.sort_by(order_, kMostRows);
      if (!is_open_) chosen_.reset();
      selected_ = 0;
    }
  }

  [[nodiscard]] const std::pair<std::string_view, std::string_view>* current_order() const {
    const auto* const found =
        std::ranges::find(kOrders, order_, [](const auto& each) { return each.first; });
    return found != kOrders.end() ? found : kOrders.end() - 1;
  }

  void select(int row) {
    selected_ = std::max(0, std::min(row, static_cast<int>(rows_.size()) - 1));
    if (!rows_.empty()) chosen_ = rows_[selected_];
  }

  void draw() {
    if (!std::exchange(is_stale_, false)) return;
    erase();
    if (intervals_.has_begun()) {
      draw_interval();
    } else {
      put_line(0, "mutrace: measuring the first interval");
    }
    const std::string_view state = intervals_.has_ended() ? "ENDED  "
                                   : is_paused_           ? "VIEW PAUSED  "
                                                          : "";
    put_line(LINES - 1,
             fmt::format("{}q quit  p pause view  {}  s sort: {}", state,
                         is_open_ ? "Esc back" : "Enter open",
                         current_order()->first == order_ ? current_order()->second : order_),
             A_REVERSE);
    refresh();
  }

  void draw_interval() {
    const Report& profile = intervals_.profile();
    const RenderOptions options{intervals_.settings()};
    TextReport::Interval interval = TextReport(profile, options).render_interval(COLS);
    rows_.clear();
    for (const Lock* const lock : interval.rows)
      rows_.emplace_back(std::in_place, lock->address, lock->kind);
    const auto chosen = std::ranges::find(rows_, chosen_);
    selected_ = chosen != rows_.end() ? static_cast<int>(chosen - rows_.begin()) : 0;

    int row = 0;
    for (const std::string& line : lines_of(interval.head)) {
      if (row < LINES / 2) put_line(row, line, row == 1 ? A_NORMAL : A_BOLD);
      row = std::min(row + 1, LINES / 2);
    }
    ++row;
    if (is_open_) {
      draw_detail(row,
                  chosen != rows_.end()
                      ? TextReport(profile, options).render_lock(*interval.rows[selected_], COLS)
                      : "This lock was not used in the last interval.");
      return;
    }
    const std::vector<std::string> table = lines_of(interval.table);
    put_line(row++, table[0], A_BOLD | A_UNDERLINE);
    const int room = std::max(1, LINES - 1 - row);
    table_top_ = std::clamp(table_top_, selected_ - room + 1, selected_);
    table_top_ = std::max(0, std::min(table_top_, static_cast<int>(rows_.size()) - room));
    for (int i = table_top_; i < std::ssize(rows_) && row < LINES - 1; ++i)
      put_line(row++, table[i + 1], i == selected_ ? A_REVERSE : A_NORMAL);
  }

  void draw_detail(int row, const std::string& text) {
    const std::vector<std::string> lines = lines_of(text);
    detail_top_ =
        std::max(0, std::min(detail_top_, static_cast<int>(lines.size()) - (LINES - 1 - row)));
    for (int i = detail_top_; i < std::ssize(lines) && row < LINES - 1; ++i)
      put_line(row++, lines[i], i == 0 ? A_BOLD : A_NORMAL);
  }

  Intervals& intervals_;
  std::string_view order_;
  std::vector<Identity> rows_;
  /// Until the user moves, the selection stays on the first row and not on a lock.
  Identity chosen_;
  int selected_ = 0;
  int table_top_ = 0;
  int detail_top_ = 0;
  bool is_open_ = false;
  bool is_paused_ = false;
  bool is_stale_ = true;
};

}  // namespace

bool show_on_terminal(Intervals& intervals) {
  std::setlocale(LC_CTYPE, "");
  // ncurses itself restores the terminal on SIGINT and SIGTERM, and turns a resize into a key.
  const std::unique_ptr<SCREEN, void (*)(SCREEN*)> screen(newterm(nullptr, stdout, stdin),
                                                          [](SCREEN* ended) {
                                                            endwin();
                                                            delscreen(ended);
                                                          });
  if (!screen) return false;
  cbreak();
  noecho();
  keypad(stdscr, true);
  set_escdelay(50);
  curs_set(0);
  Screen(intervals).run();
  return true;
}

}  // namespace mutrace
