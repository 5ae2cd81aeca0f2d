#pragma once

#include <algorithm>
#include <deque>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "preload/common/layout.hpp"
#include "preload/common/settings/values.hpp"
#include "report/output/pledge.hpp"
#include "report/output/run_file.hpp"
#include "report/reporter/stream.hpp"
#include "report/stages/formats.hpp"

namespace mutrace {

/// The threads that write files, for all processes of a reporter.
struct FileLanes {
  struct Output {
    Patience patience;
    Lane lane;
  };
  std::map<settings::Id, Output> outputs;
  Lane spikes;
  Lane intervals;
};

/// Where a report goes: to MUTRACE_OUTPUT, or else to the stream, or else to a new private file in
/// the temporary directory. The caller's thread renders. Each output is written in a lane of its
/// own, so that one that blocks costs no other.
class Delivery {
 public:
  Delivery(const settings::Values& settings, const layout::Process& process,
           const std::string& directory, Stream& stream, FileLanes& lanes);

  /// For when the program has ended, before its report is made and after that.
  void make_pledges_due() const;
  void end_pledges();

  /// Zero unless there is a file.
  [[nodiscard]] std::uint64_t run_started_ms() const {
    return files_.empty() ? 0 : files_.front().place.run_started_ms();
  }

  /// To every output. One that `is_quiet` goes only to files.
  void deliver(const Report& profile, bool is_quiet = false);

  /// Unless the stream is to have a profile, or is stalled.
  void remark(const std::string& text);

  /// Only what goes to files, which the report at the end will replace.
  [[nodiscard]] bool has_files() const { return !files_.empty(); }
  [[nodiscard]] bool has_files_from_others() const {
    return std::ranges::any_of(files_,
                               [](const File& file) { return !file.place.is_unanswered(); });
  }
  void deliver_files(const Report& profile);

  /// The timeline so far, in a numbered file beside that of the setting, or else in a private one.
  /// The oldest are replaced.
  void deliver_spike(const Report& profile);

  /// For a process that was killed before it took a lock, and so could not say this itself.
  void explain_unwritten_files(const Run& profile);

  /// Whether no file is being written, so that what is delivered now will not have to queue.
  [[nodiscard]] bool is_idle(Lane::Clock::time_point until = {}) const;
  [[nodiscard]] bool is_writing_spike() const { return !spike_lane_.is_idle(); }

  /// Whether each file is written, or is a FIFO whose reader keeps us waiting. Waits until then.
  [[nodiscard]] bool has_settled(Lane::Clock::time_point until = {}) const;

 private:
  /// A profile in one format.
  struct Rendering;
  using Text = std::shared_ptr<const Rendering>;

  struct File {
    File(RunFile run_file, const Format& its_format, bool is_output, FileLanes::Output& output)
        : place(std::move(run_file)),
          format(its_format),
          is_the_report(is_output),
          patience(output.patience),
          lane(output.lane) {}

    RunFile place;
    Pledge pledge{place.path()};
    const Format& format;
    bool is_the_report;
    Patience& patience;
    Lane lane;
  };

  [[nodiscard]] Text render(const Report& profile, const Format& format, bool colour = false) const;
  void write_files(const Report& profile, bool is_early);
  void write(File& file, const Text& text, bool is_early);
  std::filesystem::path write_spike(std::int32_t pid, std::string_view trace);
  void say_report(const std::string& lead, const Text& report);

  const settings::Values& settings_;
  const Format& format_;
  Stream& stream_;
  /// Read once, since another thread changes the environment for libdw.
  std::string temporary_directory_;
  bool has_output_file_ = false;
  std::list<File> files_;
  std::filesystem::path timeline_;
  /// Only the lane of spikes uses it.
  std::deque<std::filesystem::path> private_spikes_;
  std::uint64_t spikes_ = 0;
  Lane spike_lane_;
};

}  // namespace mutrace
