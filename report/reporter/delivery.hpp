#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "preload/common/layout.hpp"
#include "preload/common/settings/values.hpp"
#include "report/base/descriptor.hpp"
#include "report/output/run_file.hpp"
#include "report/render/formats.hpp"

namespace mutrace {

/// Where a report goes: to MUTRACE_OUTPUT, or else to our copy of the program's stderr, or else to
/// a new private file in the temporary directory.
class Delivery {
 public:
  Delivery(const settings::Values& settings, const layout::Process& process,
           const std::string& directory, Descriptor stream);

  /// Lets go of a pipe or socket that the running program no longer has. Our copy would keep its
  /// reader from ever seeing the end, as in `$(daemon 2>&1)`.
  void follow_program();

  [[nodiscard]] bool wants_colour() const;
  [[nodiscard]] int stream() const { return stream_.get(); }

  /// `on_stall` is called if the stream's reader keeps us waiting.
  void deliver(const Profile& profile, const Format& format, std::string_view report,
               const std::function<void()>& on_stall);

  /// Only what goes to files, which the report at the end will replace.
  [[nodiscard]] bool has_files() const { return output_ || !copies_.empty(); }
  void deliver_files(const Profile& profile);

  /// The timeline so far, in a numbered file beside that of the setting. The oldest are replaced.
  void deliver_spike(const Profile& profile);

  void close() { stream_ = {}; }

 private:
  /// Returns the messages about those that failed.
  std::string write_copies(const Profile& profile);
  bool say(std::string_view text, const std::function<void()>& on_stall = {});

  const settings::Values& settings_;
  std::int32_t pid_;
  int programs_descriptor_;
  Descriptor stream_;
  bool has_reader_ = false;
  std::optional<std::chrono::steady_clock::time_point> moved_on_;
  std::optional<RunFile> output_;
  std::vector<std::pair<RunFile, const Format*>> copies_;
  std::filesystem::path timeline_;
  std::uint64_t spikes_ = 0;
};

}  // namespace mutrace
