#pragma once

// Figures and foreign text, as a person reads them.

#include <cstdint>
#include <string>
#include <string_view>

#include "report/profile/profile.hpp"

namespace mutrace {

/// `820 ns`, `15 ms`, `27.9 s`; with `~` in front of an estimate.
std::string duration_text(Nanoseconds length, bool estimated = false);

/// `197,412`.
std::string exact_count(std::uint64_t count);

/// `9,999`, `81.3k`, `12.0M`.
std::string short_count(std::uint64_t count);

/// `1 thread`, `1,000 threads`.
std::string counted(std::uint64_t count, std::string_view noun);

/// `89%`, `1.2%`, `<0.1%`.
std::string percent(double fraction);

/// `exited`, `killed by SIGTERM`.
std::string ending_text(Ending ending);

/// `recursive mutex`, `condition variable`.
std::string kind_text(const Lock& lock);

/// `shards[2]`, or `the one at 0x5620f0`.
std::string member_text(const Lock::Member& member);

/// A frame's short name, or failing that its module and offset.
std::string function_text(const Frame& frame);

/// Text from the program, with control characters and bytes that are not UTF-8 written as `\x1b`.
std::string printable(std::string_view text);

/// What a timeline leaves out.
std::string timeline_note(const Timeline& timeline);

/// ` (timed out)` and the like, or nothing.
std::string event_remark(const Event& event);

/// What keeps the figures from being whole, a sentence each.
std::vector<std::string> loss_notes(const Losses& losses);

}  // namespace mutrace
