#include "report/reporter/delivery.hpp"

#include <fmt/format.h>

#include <system_error>
#include <tuple>

#include "report/base/printable.hpp"
#include "report/base/variable.hpp"
#include "report/output/progress.hpp"
#include "report/output/write.hpp"

namespace mutrace {

using settings::Id;

struct Delivery::Rendering {
  std::string bytes;
  const Format& format;
  /// The start of its name as a private file.
  std::filesystem::path private_name;
  bool yields;
  Nanoseconds wait;
  /// The program and its id.
  std::string process;

  /// Returns a sentence that says where.
  std::string save_privately()
      const {  // NOLINT(modernize-use-nodiscard): there may be nobody to tell
    for (const std::filesystem::path& directory : {private_name.parent_path(), {"/tmp"}}) {
      try {
        NewFile file(directory, private_name.filename().native(),
                     fmt::format(".{}", format.extension), bytes);
        return fmt::format("It is in {}\n", printable(file.keep().native()));
      } catch (const std::system_error&) {
        continue;
      }
    }
    return "It could not be kept elsewhere either.\n";
  }
};

Delivery::Delivery(const settings::Values& settings, const layout::Process& process,
                   const std::string& directory, Stream& stream, FileLanes& lanes)
    : settings_(settings),
      format_(format_named(settings.text(Id::format), settings.text(Id::output))),
      stream_(stream),
      temporary_directory_(variable("TMPDIR").empty() ? "/tmp" : variable("TMPDIR")),
      has_output_file_(settings.given(Id::output) &&
                       !settings::descriptor_named_by(settings.text(Id::output))),
      spike_lane_(lanes.spikes) {
  const auto add = [&](Id id, const Format& format) -> File& {
    return files_.emplace_back(RunFile(settings, id, directory, process), format, id == Id::output,
                               lanes.outputs[id]);
  };
  if (settings.given(Id::save)) add(Id::save, format_named("json", settings.text(Id::save)));
  if (settings.given(Id::timeline))
    timeline_ = add(Id::timeline, format_named("timeline")).place.path();
  if (has_output_file_) add(Id::output, format_);
}

Delivery::Text Delivery::render(const Report& profile, const Format& format, bool colour) const {
  return std::make_shared<const Rendering>(
      Rendering{format.render(profile, {settings_, colour}), format,
                fmt::format("{}/mutrace.{}.{}.", temporary_directory_,
                            as_file_name(profile.program), profile.pid),
                profile.ending.kind == Ending::Kind::exec, profile.wait(),
                fmt::format("{} (pid {})", profile.program, profile.pid)});
}

void Delivery::say_report(const std::string& lead, const Text& report) {
  stream_.say(lead + report->bytes, [report] { report->save_privately(); });
}

void Delivery::write(File& file, const Text& text, bool is_early) {
  try {
    const auto other_name = file.place.write(
        {text->bytes, text->yields, file.format.names_process, text->wait}, file.patience);
    // A script can start thousands that have nothing to say. With an output file, stderr is left to
    // the program.
    if (other_name && text->wait > Nanoseconds{} && !is_early && !has_output_file_) {
      remark(fmt::format("{} is for another process of this run, so that of {} is {}",
                         file.place.path().filename().native(), text->process,
                         other_name->native()));
    }
  } catch (const std::system_error& error) {
    const std::string failure =
        fmt::format("mutrace: cannot write {}: {}. ", printable(file.place.path().native()),
                    error.code().message());
    if (file.is_the_report && is_early)
      return stream_.say(failure + "It is tried again at the end.\n");
    if (file.is_the_report && !file.format.is_binary)
      return say_report(failure + "The report follows.\n", text);
    stream_.say(failure + text->save_privately());
  }
}

void Delivery::write_files(const Report& profile, bool is_early) {
  for (File& file : files_) {
    file.lane.post([this, &file, is_early, text = render(profile, file.format)] {
      write(file, text, is_early);
    });
  }
}

void Delivery::deliver_files(const Report& profile) { write_files(profile, true); }

void Delivery::deliver(const Report& profile, bool is_quiet) {
  write_files(profile, false);
  if (has_output_file_ || is_quiet) return;
  const Text report = render(profile, format_, wants_colour(stream_.terminal()));
  // The files come first if they can, so that they are there for whoever has seen the report.
  std::ignore = has_settled(Lane::Clock::now() + std::chrono::seconds(1));
  if (!format_.is_binary || stream_.terminal() < 0) return say_report("", report);
  stream_.say(
      fmt::format("mutrace: {} is not for a terminal. {}", format_.name, report->save_privately()));
}

void Delivery::remark(const std::string& text) {
  if ((has_output_file_ || format_.extension == "txt") && !stream_.is_stalled())
    stream_.say(fmt::format("mutrace: {}\n", printable(text)));
}

std::filesystem::path Delivery::write_spike(std::int32_t pid, std::string_view trace) {
  constexpr std::uint64_t kMostFiles = 10;
  const std::string name = fmt::format(".spike-{}-{}", pid, spikes_++ % kMostFiles + 1);
  if (!timeline_.empty()) {
    std::filesystem::path path = timeline_;
    path.replace_filename(path.stem().native() + name + path.extension().native());
    NewFile(path.parent_path(), ".mutrace.", "", trace).rename_to(path);
    return path;
  }
  private_spikes_.push_back(
      NewFile(temporary_directory_, "mutrace" + name + ".", ".json", trace).keep());
  if (private_spikes_.size() > kMostFiles) {
    unlink(private_spikes_.front().c_str());
    private_spikes_.pop_front();
  }
  return private_spikes_.back();
}

void Delivery::deliver_spike(const Report& profile) {
  spike_lane_.post([this, pid = profile.pid, trace = render(profile, format_named("timeline"))] {
    std::string outcome;
    try {
      outcome = "the timeline is in " + write_spike(pid, trace->bytes).native();
    } catch (const std::system_error& error) {
      outcome =
          fmt::format("cannot write into {}: {}",
                      timeline_.empty() ? temporary_directory_ : timeline_.parent_path().native(),
                      error.code().message());
    }
    remark(fmt::format("a wait passed {}; {}", settings_.text(Id::timeline_trigger), outcome));
  });
}

void Delivery::make_pledges_due() const {
  for (const File& file : files_) file.pledge.fall_due();
}

void Delivery::end_pledges() {
  for (File& file : files_) file.lane.post([&file] { file.pledge.end(); });
}

void Delivery::explain_unwritten_files(const Run& profile) {
  std::string names;
  for (const File& file : files_) {
    if (file.place.is_unanswered())
      names += (names.empty() ? "" : " or ") + file.place.path().native();
  }
  if (names.empty()) return;
  stream_.say(printable(fmt::format("mutrace: {} (pid {}) took no lock, so it has no report for {}",
                                    profile.program, profile.pid, names)) +
              "\n");
}

bool Delivery::is_idle(Lane::Clock::time_point until) const {
  return spike_lane_.is_idle(until) &&
         std::ranges::all_of(files_, [&](const File& file) { return file.lane.is_idle(until); });
}

bool Delivery::has_settled(Lane::Clock::time_point until) const {
  return spike_lane_.is_idle(until) && std::ranges::all_of(files_, [&](const File& file) {
           return file.patience.is_stalled() || file.lane.is_idle(until);
         });
}

}  // namespace mutrace
