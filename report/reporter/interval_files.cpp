#include "report/reporter/interval_files.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <set>

#include "preload/common/ticks.hpp"
#include "report/base/printable.hpp"
#include "report/exports/exports.hpp"
#include "report/output/write.hpp"

namespace mutrace {

namespace fs = std::filesystem;
using settings::Id;

IntervalFiles::IntervalFiles(const settings::Values& settings, const fs::path& directory,
                             Stream& stream, const Lane& lane)
    : settings_(settings),
      directory_(directory / settings.text(Id::pprof_dir)),
      stream_(stream),
      period_(settings.number(Id::pprof_every)),
      due_(Lane::Clock::now() + period_),
      lane_(lane) {}

bool IntervalFiles::take_turn() {
  const auto now = Lane::Clock::now();
  if (now < due_ || !lane_.is_idle()) return false;
  due_ += ((now - due_) / period_ + 1) * period_;
  return true;
}

void IntervalFiles::add(Report interval) {
  const std::int64_t now_ms = read_nanoseconds(CLOCK_REALTIME) / 1'000'000;
  interval.started_ms = now_ms - interval.runtime.count() / 1'000'000;
  const std::string program = as_file_name(interval.program) + ".";
  const std::string own = fmt::format("{}{}.", program, interval.pid);
  const std::string name = fmt::format("{}{:%Y%m%dT%H%M%S}.{:03}Z.pb.gz", own,
                                       fmt::gmtime(now_ms / 1000), now_ms % 1000);
  lane_.post([=, this, bytes = render_pprof(interval, {settings_})] {
    try {
      fs::create_directories(directory_);
      remove_old(program, own);
      NewFile(directory_, ".mutrace.", "", bytes).rename_to(directory_ / name);
      is_failing_ = false;
    } catch (const std::system_error& error) {
      if (std::exchange(is_failing_, true)) return;
      stream_.say(
          fmt::format("mutrace: cannot write into {}: {}. It is tried again for each interval.\n",
                      printable(directory_.native()), error.code().message()));
    }
  });
}

/// Leaves room for one more. The files of the program's other processes go by their age, so that
/// those of earlier runs do not stay for good.
void IntervalFiles::remove_old(const std::string& program, const std::string& own) const {
  const std::uint64_t most = settings_.number(Id::pprof_keep);
  const std::chrono::duration<double> longest = period_ * (static_cast<double>(most) + 1);
  std::set<fs::path> owned;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(directory_)) {
    const std::string name = file.path().filename();
    if (!name.starts_with(program) || fnmatch("+([0-9]).+([0-9])T+([0-9]).+([0-9])Z.pb.gz",
                                              name.c_str() + program.size(), FNM_EXTMATCH) != 0)
      continue;
    if (name.starts_with(own)) {
      owned.insert(file);
    } else if (const auto written = file.last_write_time(ignored);
               !ignored && fs::file_time_type::clock::now() - written > longest) {
      fs::remove(file, ignored);
    }
  }
  while (owned.size() >= most) fs::remove(owned.extract(owned.begin()).value(), ignored);
}

}  // namespace mutrace
