#include "report/live/watched_process.hpp"

#include <sys/syscall.h>

#include "report/capture/process_files.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {

WatchedProcess::WatchedProcess(pid_t pid)
    : files_(living_thread_of(pid), map_owner(pid)),
      pid_(pid),
      pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

void wait_for(Nanoseconds length, const std::function<bool()>& is_enough) {
  constexpr std::int64_t kSliceNs = 20'000'000;
  const std::int64_t end =
      read_nanoseconds(CLOCK_MONOTONIC) + static_cast<std::int64_t>(length.count());
  for (std::int64_t left = 0;
       !is_enough() && (left = end - read_nanoseconds(CLOCK_MONOTONIC)) > 0;) {
    const timespec slice{0, std::min(left, kSliceNs)};
    nanosleep(&slice, nullptr);
  }
}

Snapshot WatchedProcess::snapshot(Reading* latest) {
  layout::Process process = header().process;
  process.pid = pid_;  // Its own may be of another namespace.
  if (!end_ && has_ended()) {
    settle();
    end_ = end_of(process, header().handshake, read_clock(process.clock), pidfd_.get());
  }
  const bool is_let_go = process.is_attached != 0 && header().handshake.ended;
  const Ticks end = end_        ? end_->second
                    : is_let_go ? header().handshake.ended
                                : read_clock(process.clock);
  Snapshot snapshot = take_snapshot(arena_, {end, Sighting::take(process.clock)}, latest);
  snapshot.pid = pid_;
  snapshot.ending = end_ ? end_->first : Ending{Ending::Kind::running, 0};
  if (!end_) refresh_thread_names(snapshot);
  complete(snapshot);
  return snapshot;
}

Report WatchedProcess::profile_of(Snapshot snapshot, settings::Values settings,
                                  std::optional<Defaults> only_for, Progress* progress) {
  using settings::Id;
  for (std::string_view rest = environment_; !rest.empty();) {
    std::string_view entry = take_until(rest, '\0');
    const std::string_view name = take_until(entry, '=');
    for (const Id id : {Id::wrappers, Id::as_lock, Id::excuse, Id::debug_dir, Id::track_rt}) {
      if (name == settings::describe(id).variable && !settings.given(id)) settings.set(id, entry);
    }
  }
  progress_ = progress;
  if (!symbolizer_) {
    SymbolOptions options = symbol_options(settings, only_for);
    options.open = modules_;
    options.on_module = [this](const std::string& path) {
      if (progress_ != nullptr) progress_->set_module(path);
    };
    symbolizer_.emplace(snapshot.directory, files_, std::move(options));
  }
  return report_on(std::move(snapshot), *symbolizer_, settings, only_for);
}

}  // namespace mutrace
