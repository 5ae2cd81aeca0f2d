#include "report/render/words.hpp"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "report/analysis/function_names.hpp"

namespace mutrace {
namespace {

/// The length of the character at the start of `text`, or 0 if it is malformed or controls a
/// terminal or the direction of writing.
std::size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7f ? 1 : 0;
  const std::size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc2 || first > 0xf4 || text.size() < length) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0xa0, 0x800, 0x10000};
  const bool steers = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[length] || code > 0x10ffff || steers || is_surrogate ? 0 : length;
}

std::string size_text(std::uint64_t bytes) {
  return bytes >= 1 << 20 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} KiB", bytes >> 10);
}

}  // namespace

std::string duration_text(Nanoseconds length, bool estimated) {
  if (length == Nanoseconds{}) return estimated ? "~0" : "0";
  const char* const mark = estimated ? "~" : "";
  auto value = static_cast<double>(length.count());
  if (value < 999.5) return fmt::format("{}{} ns", mark, length.count());
  for (const char* const unit : {"us", "ms"}) {
    value /= 1000;
    if (value < 999.5) return fmt::format("{}{:.{}f} {}", mark, value, value < 9.95 ? 1 : 0, unit);
  }
  value /= 1000;
  return fmt::format("{}{:.{}f} s", mark, value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string exact_count(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string short_count(std::uint64_t count) {
  if (count < 10'000) return exact_count(count);
  auto value = static_cast<double>(count) / 1000;
  const char* unit = "kMGTPE";
  for (; value >= 999.5; ++unit) value /= 1000;
  return fmt::format("{:.{}f}{}", value, value < 99.95 ? 1 : 0, *unit);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", exact_count(count), noun, count == 1 ? "" : "s");
}

std::string percent(double fraction) {
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return fmt::format("{:.{}f}%", fraction * 100, fraction > 0 && fraction < 0.0995 ? 1 : 0);
}

std::string ending_text(Ending ending) {
  switch (ending.kind) {
    case Ending::Kind::exited:
      return ending.code == 0 ? "exited" : fmt::format("exited with status {}", ending.code);
    case Ending::Kind::killed: {
      const char* const name = sigabbrev_np(ending.code);
      return name != nullptr ? fmt::format("killed by SIG{}", name)
                             : fmt::format("killed by signal {}", ending.code);
    }
    case Ending::Kind::exec:
      return "replaced by exec";
    case Ending::Kind::running:
      return "still running";
    case Ending::Kind::unknown:
      break;
  }
  return "ended";
}

std::string kind_text(const Lock& lock) {
  constexpr std::array kKinds{
      "mutex",     "rwlock", "spinlock", "annotated lock", "condition variable",
      "semaphore", "barrier"};
  constexpr std::array kVarieties{"", "recursive ", "error-checking ",   "adaptive ",
                                  "", "",           "writer-preferring "};
  constexpr std::array kProtocols{"", "priority-inheriting ", "priority-protected "};
  return fmt::format("{}{}{}{}{}", lock.process_shared ? "process-shared " : "",
                     lock.robust ? "robust " : "",
                     kProtocols.at(static_cast<std::size_t>(lock.protocol)),
                     kVarieties.at(static_cast<std::size_t>(lock.variety)),
                     kKinds.at(static_cast<std::size_t>(lock.kind)));
}

std::string member_text(const Lock::Member& member) {
  return member.name.empty() ? fmt::format("the one at {:#x}", member.address) : member.name;
}

std::string function_text(const Frame& frame) {
  const std::string name = short_name(frame.function);
  return name.empty() ? place_of(frame) : name;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string timeline_note(const Timeline& timeline) {
  std::string note =
      fmt::format("The timeline has {}, and the holds behind them.",
                  timeline.shortest == Nanoseconds{}
                      ? "every wait"
                      : "the waits of " + duration_text(timeline.shortest) + " or more");
  if (timeline.overwritten > 0)
    note += fmt::format(" Overwritten: {}; MUTRACE_TIMELINE_EVENTS keeps more.",
                        counted(timeline.overwritten, "older event"));
  if (timeline.lost > 0)
    note += fmt::format(" Lost: {}, as the rings may take only half of MUTRACE_MAX_MEMORY.",
                        counted(timeline.lost, "event"));
  return note;
}

std::string event_remark(const Event& event) {
  return fmt::format("{}{}{}{}", event.shared ? " (shared)" : "",
                     event.start_unknown ? " (start unknown)" : "",
                     event.timed_out ? " (timed out)" : "", event.open ? " (still open)" : "");
}

std::vector<std::string> loss_notes(const Losses& losses) {
  std::vector<std::string> notes;
  if (losses.damaged_records > 0) {
    notes.push_back(
        fmt::format("The recording is damaged: {} could not be read, so any figure may be "
                    "wrong. Something in the program wrote over the recorder's memory.",
                    counted(losses.damaged_records, "record")));
  }
  if (losses.calls + losses.figures + losses.stacks > 0) {
    std::string cause =
        "Signal handlers nested too deeply, or a stopped thread held up the unwinder.";
    if (!losses.system_error.empty()) {
      cause = fmt::format("The system refused the recorder more than {}: {}.",
                          size_text(losses.memory_used), printable(losses.system_error));
    } else if (losses.memory_used > losses.memory_cap / 2) {
      cause = fmt::format(
          "The recorder reached its cap of {}, which MUTRACE_MAX_MEMORY, `ulimit -v` "
          "and `ulimit -f` limit.",
          size_text(losses.memory_cap));
    }
    notes.push_back(fmt::format(
        "The figures are too low: {}, {} and {} were lost. {}", counted(losses.calls, "lock call"),
        counted(losses.figures, "measurement"), counted(losses.stacks, "stack"), cause));
  }
  if (losses.reporter_restarted) {
    notes.emplace_back(
        "The first reporter died or was killed, and this one took over at the end. Long "
        "holds after its death may be missing from the hold times.");
  }
  return notes;
}

}  // namespace mutrace
