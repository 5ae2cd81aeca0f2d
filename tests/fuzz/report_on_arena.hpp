#pragma once

#include <cstring>
#include <span>
#include <string>

#include "report/stages/stages.hpp"
#include "tests/fuzz/use_profile.hpp"

namespace mutrace::test {

/// Takes any bytes through the whole reporter, in every format, and returns the text report. The
/// paths in them are not opened.
inline std::string report_on_arena(std::span<const std::byte> arena) {
  ClockReading start{};
  if (arena.size() >= sizeof(layout::Header)) {
    std::memcpy(&start, arena.data() + offsetof(layout::Header, process.started), sizeof start);
  }
  const Ticks end = start.ticks + Ticks::about_microseconds(100'000'000);
  const auto end_ns =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(start.monotonic_ns) + 100'000'000'000);
  Snapshot snapshot = take_snapshot(arena, {end, {{end, end_ns}, 0}});
  snapshot.loaded.clear();

  const settings::Values defaults;
  ModuleFiles files(0);
  Symbolizer symbolizer("/", files, {});
  const Report profile = report_on(std::move(snapshot), symbolizer, defaults, std::nullopt);
  render_in_every_format(profile);
  return format_named("text").render(profile, {defaults});
}

}  // namespace mutrace::test
