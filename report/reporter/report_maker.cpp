#include "report/reporter/report_maker.hpp"

#include "report/capture/process_files.hpp"
#include "report/output/progress.hpp"
#include "report/rows/timeline.hpp"

namespace mutrace {

using settings::Id;
using Stage = layout::Handshake::Stage;

ReportMaker::ReportMaker(std::span<std::byte> arena, const layout::Process& process,
                         const settings::Values& settings, Stream& stream)
    : arena_(arena),
      header_(*reinterpret_cast<layout::Header*>(arena.data())),
      process_(process),
      settings_(settings),
      stream_(stream),
      directory_(ArenaView(arena).read_text(process.directory)),
      files_(process.pid),
      delivery_(settings, process, directory_, stream),
      spikes_(arena),
      awaits_window_end_(settings.given(Id::duration) && header_.window.has_changes_to_come()) {
  if (settings.given(Id::pprof_dir)) intervals_.emplace(settings, directory_, stream);
}

void ReportMaker::do_what_is_due() {
  if (!lane_.is_idle()) return;
  if (std::exchange(pinned_, header_.modules.load()) != pinned_) {
    lane_.post([this] {
      ArenaView view(arena_);
      files_.pin(read_modules(view), directory_);
    });
  }
  if (const std::uint32_t asked = header_.handshake.interim_requests.load();
      asked != interim_reports_ && settings_.enabled(Id::signal) && delivery_.is_idle() &&
      !stream_.is_stalled()) {
    interim_reports_ = asked;
    lane_.post([this] { report({Ending::Kind::running, 0}, read_clock(process_.clock), false); });
  }
  if (!delivery_.is_writing_spike() && spikes_.take())
    lane_.post([this] { report_spike({Ending::Kind::running, 0}, read_clock(process_.clock)); });
  if (intervals_ && intervals_->take_turn())
    lane_.post([this] { report_interval(read_clock(process_.clock)); });
  if (header_.wants_standings.load() != 0 && Lane::Clock::now() >= standings_due_.load())
    lane_.post([this] { settle_standings(); });
  // A server runs on after its window, and its files need not wait for its end.
  if (awaits_window_end_ && !header_.window.has_changes_to_come()) {
    awaits_window_end_ = false;
    if (delivery_.has_files())
      lane_.post([this] {
        delivery_.deliver_files(
            profile_at({Ending::Kind::running, 0}, read_clock(process_.clock), std::nullopt));
      });
  }
}

void ReportMaker::report_interval(Ticks end) {
  Snapshot snapshot = take_snapshot(arena_, {end, Sighting::take(process_.clock)}, &latest_);
  snapshot.pid = process_.pid;
  if (!interval_symbols_)
    interval_symbols_.emplace(directory_, files_, symbol_options(settings_, std::nullopt));
  intervals_->add(report_on(std::move(snapshot), *interval_symbols_, settings_, std::nullopt));
}

void ReportMaker::report_spike(Ending ending, Ticks end) {
  constexpr std::size_t kMostEvents = 20'000;
  delivery_.deliver_spike(profile_at(ending, end, Defaults::ours, kMostEvents));
}

void ReportMaker::settle_standings() {
  constexpr int kRest = 50;
  const auto start = Lane::Clock::now();
  reinterpret_cast<layout::Header*>(arena_.data())->wants_standings.store(0);
  Symbolizer symbolizer(directory_, files_, symbol_options(settings_, Defaults::ours));
  Snapshot snapshot =
      take_snapshot(arena_, {read_clock(process_.clock), Sighting::take(process_.clock)});
  for (const auto& [id, standing] : standings_in(std::move(snapshot), symbolizer, settings_)) {
    const layout::Ref<layout::Group> ref{static_cast<std::uint32_t>(id)};
    reinterpret_cast<layout::Group*>(arena_.data() + ref.offset())->standing.store(standing);
  }
  standings_due_ = start + (Lane::Clock::now() - start) * kRest;
}

void ReportMaker::report_end(Ending ending, Ticks end) {
  delivery_.make_pledges_due();
  lane_.post([this, ending, end, has_spike = spikes_.take(true)] {
    report(ending, end, has_spike);
    delivery_.end_pledges();
  });
  if (intervals_) lane_.post([this, end] { report_interval(end); });
}

void ReportMaker::report(Ending ending, Ticks end, bool has_spike) {
  const Report profile = profile_at(ending, end, only_shown_by(settings_));
  if (header_.handshake.stage.load() == Stage::abandoned) return;
  // A process that locked only outside its window still says so, as does any that had threads.
  const bool has_locked = profile.has_rows() || header_.sampling.wanted_since ||
                          (header_.handshake.took_lock != 0 && profile.left_out > Nanoseconds{});
  if (has_locked || profile.losses.calls + profile.losses.damaged_records > 0) {
    if (has_spike) report_spike(ending, end);
    delivery_.deliver(profile);
  } else if (ending.kind == Ending::Kind::killed) {
    delivery_.explain_unwritten_files(profile);
  }
}

Report ReportMaker::profile_at(Ending ending, Ticks end, std::optional<Defaults> only_for,
                               std::size_t most_events) {
  Snapshot snapshot = take_snapshot(arena_, {end, Sighting::take(process_.clock)});
  snapshot.pid = process_.pid;
  snapshot.ending = ending;
  snapshot.run_started_ms = delivery_.run_started_ms();
  if (ending.kind == Ending::Kind::running || header_.handshake.stage.load() == Stage::requested)
    refresh_thread_names(snapshot);
  keep_latest_events(snapshot, most_events);
  Progress progress(stream_.terminal(), "making the report");
  SymbolOptions options = symbol_options(settings_, only_for);
  options.on_module = [&](const std::string& path) { progress.set_module(path); };
  Symbolizer symbolizer(directory_, files_, std::move(options));
  return report_on(std::move(snapshot), symbolizer, settings_, only_for);
}

}  // namespace mutrace
