#include "report/reporter/report_maker.hpp"

#include <sys/syscall.h>

#include "report/capture/process_files.hpp"
#include "report/output/progress.hpp"
#include "report/probes/filtered_calls.hpp"
#include "report/rows/timeline.hpp"

namespace mutrace {

using settings::Id;
using Copying = layout::GeneratedCode::Copying;
using Stage = layout::Handshake::Stage;

static bool has_nothing_to_say(const Report& profile) {
  return profile.verdict <= Run::Verdict::clear && profile.findings.empty() &&
         !profile.losses.may_hide_waiting() &&
         std::ranges::none_of(profile.sleeps,
                              [&](const Sleep& row) {
                                return could_matter(
                                    row.wait_for_processes() + total_wait(row.kept_waiting),
                                    profile);
                              }) &&
         std::ranges::all_of(profile.locks, [](const Lock& lock) { return lock.misuse.empty(); });
}

ReportMaker::ReportMaker(std::span<std::byte> arena, const layout::Process& process,
                         Commons& commons, Stream& stream)
    : arena_(arena),
      header_(*reinterpret_cast<layout::Header*>(arena.data())),
      process_(process),
      commons_(commons),
      stream_(stream),
      directory_(ArenaView(arena).read_text(process.directory)),
      files_(process.pid, map_owner(process.pid, process.image_started_realtime_ns)),
      delivery_(tree_
                    ? tree_->delivery
                    : own_delivery_.emplace(settings_, process, directory_, stream, commons.files)),
      spikes_(arena),
      awaits_window_end_(settings_.given(Id::duration) && header_.window.has_changes_to_come()) {
  if (settings_.given(Id::pprof_dir))
    intervals_.emplace(settings_, tree_ ? tree_->directory : directory_, stream,
                       commons.files.intervals);
}

void ReportMaker::do_what_is_due() {
  if (!lane_.is_idle()) return;
  if (std::exchange(pinned_, header_.modules.load()) != pinned_) {
    lane_.post([this] {
      ArenaView view(arena_);
      files_.pin(read_modules(view), directory_);
    });
  }
  if (header_.generated.copying.load() == Copying::wanted) {
    // Without a map, the runtime will not have kept its frame pointers either.
    lane_.post([this] {
      const auto map = files_.open_perf_map();
      header_.generated.copying.store(map && map->file && survives_call(SYS_process_vm_readv)
                                          ? Copying::allowed
                                          : Copying::refused);
    });
  }
  if (const std::uint32_t asked = header_.handshake.interim_requests.load();
      asked != interim_reports_ && settings_.enabled(Id::signal) && delivery_.is_idle() &&
      !stream_.is_stalled()) {
    interim_reports_ = asked;
    tree_ ? tree_->ask_for(Tree::Draft::to_all) : lane_.post([this] {
      report({Ending::Kind::running, 0}, read_clock(process_.clock), false);
    });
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
    if (!delivery_.has_files()) return;
    if (tree_) return tree_->ask_for(Tree::Draft::to_files);
    lane_.post([this] {
      delivery_.deliver_files(
          profile_at({Ending::Kind::running, 0}, read_clock(process_.clock), std::nullopt));
    });
  }
}

void ReportMaker::report_interval(Ticks end) {
  Snapshot snapshot = take_snapshot(arena_, {end, Sighting::take(process_.clock)}, &latest_);
  snapshot.pid = process_.pid;
  if (!interval_symbols_) interval_symbols_.emplace(directory_, files_, symbols_for(std::nullopt));
  intervals_->add(report_on(std::move(snapshot), *interval_symbols_, settings_, std::nullopt));
}

void ReportMaker::report_spike(Ending ending, Ticks end) {
  constexpr std::size_t kMostEvents = 20'000;
  delivery_.deliver_spike(profile_at(ending, end, Defaults::ours, kMostEvents));
}

void ReportMaker::settle_standings() {
  constexpr int kRest = 50;
  const auto start = Lane::Clock::now();
  header_.wants_standings.store(0);
  Symbolizer symbolizer(directory_, files_, symbols_for(Defaults::ours));
  Snapshot snapshot =
      take_snapshot(arena_, {read_clock(process_.clock), Sighting::take(process_.clock)});
  for (const auto& [id, standing] : standings_in(std::move(snapshot), symbolizer, settings_)) {
    const layout::Ref<layout::Group> ref{static_cast<std::uint32_t>(id)};
    reinterpret_cast<layout::Group*>(arena_.data() + ref.offset())->standing.store(standing);
  }
  standings_due_ = start + (Lane::Clock::now() - start) * kRest;
}

void ReportMaker::make_pledges_due() const {
  if (own_delivery_) own_delivery_->make_pledges_due();
}

void ReportMaker::report_end(Ending ending, Ticks end) {
  lane_.post([this, ending, end, has_spike = spikes_.take(true)] {
    report(ending, end, has_spike);
    if (own_delivery_) own_delivery_->end_pledges();
  });
  if (intervals_) lane_.post([this, end] { report_interval(end); });
}

void ReportMaker::add_to_draft_of_tree() {
  lane_.post([this] {
    if (is_in_tree_sum_) return;
    const Ticks ended = header_.handshake.ended;
    Report profile = profile_at({Ending::Kind::running, 0},
                                ended ? ended : read_clock(process_.clock), std::nullopt);
    if (has_locked(profile)) tree_->add_to_draft(std::move(profile));
  });
}

/// A process that locked only outside its window still says so, as does any that had threads.
bool ReportMaker::has_locked(const Report& profile) const {
  return profile.has_rows() || header_.sampling.wanted_since ||
         (header_.handshake.took_lock != 0 && profile.left_out > Nanoseconds{}) ||
         profile.losses.calls + profile.losses.damaged_records > 0;
}

void ReportMaker::report(Ending ending, Ticks end, bool has_spike) {
  Report profile = profile_at(ending, end, tree_ ? std::nullopt : only_shown_by(settings_));
  layout::Handshake& handshake = header_.handshake;
  if (handshake.stage.load() == Stage::abandoned) return;
  const bool is_wanted = has_locked(profile);
  if (is_wanted && has_spike) report_spike(ending, end);
  if (tree_) {
    is_in_tree_sum_ = true;
    tree_->add(std::move(profile), is_wanted);
  } else if (is_wanted) {
    const bool is_quiet = handshake.may_keep_quiet != 0 &&
                          handshake.stage.load() == Stage::requested && has_nothing_to_say(profile);
    delivery_.deliver(profile, is_quiet);
    handshake.has_kept_quiet = is_quiet ? 1 : 0;
  } else if (ending.kind == Ending::Kind::killed) {
    delivery_.explain_unwritten_files(profile);
  }
}

SymbolOptions ReportMaker::symbols_for(std::optional<Defaults> only_for) const {
  SymbolOptions options = symbol_options(settings_, only_for);
  if (commons_.keeps_modules) options.open = commons_.modules;
  return options;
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
  SymbolOptions options = symbols_for(tree_ ? only_shown_by(settings_) : only_for);
  options.on_module = [&](const std::string& path) { progress.set_module(path); };
  Symbolizer symbolizer(directory_, files_, std::move(options));
  return report_on(std::move(snapshot), symbolizer, settings_, only_for);
}

}  // namespace mutrace
