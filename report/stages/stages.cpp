#include "report/stages/stages.hpp"

#include "report/rows/make_rows.hpp"
#include "report/rows/timeline.hpp"

namespace mutrace {
namespace {

using settings::Id;

constexpr settings::Values kNoSettings;

Parts rows_of(Snapshot snapshot, CodeNames& names, const settings::Values& settings,
              std::optional<Defaults> only_for) {
  snapshot.wrappers = settings.text(Id::wrappers);
  Parts parts = name_code(std::move(snapshot), names, settings, only_for);
  make_rows(parts, settings.text(Id::as_lock));
  return parts;
}

/// Only the lines that are blamed, so that a profile has no more of the source than it shows.
void quote_holders(Profile& profile, CodeNames& names, const Table& table) {
  constexpr std::size_t kMostQuotes = 5;
  // The start is known to a millisecond, and on another clock than a file's time.
  const std::int64_t ran_ns =
      profile.started_ms == 0 ? INT64_MAX
                              : static_cast<std::int64_t>((profile.started_ms + 1000) * 1'000'000);
  for (const Lock* const lock : table.locks(profile.locks).shown) {
    const std::vector<Place> places = holding_places(profile, *lock);
    for (std::size_t i = 0; i < std::min(places.size(), kMostQuotes); ++i) {
      if (places[i].frames.empty()) continue;
      Frame& frame = profile[places[i].frames[0]];
      if (frame.source.empty()) frame.source = names.quote(frame, ran_ns);
    }
  }
}

}  // namespace

SymbolOptions symbol_options(const settings::Values& settings, std::optional<Defaults> only_for) {
  SymbolOptions options{std::string(settings.text(Id::debug_dir)),
                        std::chrono::seconds(settings.number(Id::debuginfod))};
  if (only_for) options.search_limit = std::chrono::milliseconds(300);
  return options;
}

Report report_on(Snapshot snapshot, CodeNames& names, const settings::Values& settings,
                 std::optional<Defaults> only_for) {
  Profile profile = finish_rows(rows_of(std::move(snapshot), names, settings, only_for));
  settle_hold_starts(profile);
  find_hangs(profile);
  excuse_orders(profile, settings.text(Id::excuse));
  Report report = judge(std::move(profile));
  quote_holders(report, names,
                {only_for ? settings : kNoSettings, only_for.value_or(Defaults::unlimited)});
  return report;
}

Report report_on(Parts parts, std::string_view as_lock, Symbolizer* symbolizer) {
  if (symbolizer != nullptr) add_symbols(parts, *symbolizer);
  const bool has_gained = parts.is_newly_named;
  make_rows(parts, as_lock);
  Report report = judge(finish_rows(std::move(parts)));
  if (symbolizer != nullptr && has_gained)
    quote_holders(report, *symbolizer, {kNoSettings, Defaults::unlimited});
  return report;
}

Report narrowed(Report report, const Narrowing& narrowing) {
  return narrowing.empty() ? std::move(report) : judge(narrow(std::move(report), narrowing));
}

std::map<GroupId, layout::Standing> standings_in(Snapshot snapshot, CodeNames& names,
                                                 const settings::Values& settings) {
  using layout::Standing;
  for (Group& row : snapshot.rows) row.looks.clear();
  std::map<GroupId, Standing> standings;
  // A lock comes before the sleep that it is made of.
  for (const Part& row : rows_of(std::move(snapshot), names, settings, Defaults::ours).rows) {
    for (const GroupId group : row.groups)
      standings.emplace(group, row.is_lock()    ? Standing::lock
                               : row.is_unclear ? Standing::unclear
                                                : Standing::idle);
  }
  return standings;
}

}  // namespace mutrace
