// pprof's profile.proto, gzipped, with the two values of Go's mutex profile.

#include <fmt/format.h>

#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "report/base/gzip.hpp"
#include "report/exports/exports.hpp"

namespace mutrace {
namespace {

using protozero::pbf_writer;

/// The field numbers of the top message. The others' are noted where they are written.
enum Tag : protozero::pbf_tag_type {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTime = 9,
  kDuration = 10,
  kPeriodType = 11,
  kPeriod = 12,
  kComment = 13,
};

class PprofWriter {
 public:
  explicit PprofWriter(const Report& profile) : profile_(profile) {
    string("");
    // pprof takes the first mapping for the program.
    const auto program = std::ranges::find_if(profile.modules, &Module::is_program);
    mapping(program != profile.modules.end() ? program->path : profile.program);
    add(kSampleType, {string("contentions"), string("count")});
    add(kSampleType, {string("delay"), string("nanoseconds")});
    add(kPeriodType, {string("contentions"), string("count")});
    top_.add_uint64(kPeriod, 1);
    top_.add_uint64(kTime, profile.started_ms * 1'000'000);
    top_.add_uint64(kDuration, profile.runtime.count());
  }

  void add_comment(const std::string& text) { top_.add_uint64(kComment, string(text)); }

  void add_sample(const Row& lock, const Place& place) {
    std::vector<std::uint64_t> locations;
    for (const FrameId frame : place.frames)
      locations.push_back(location(position(frame), profile_[frame]));
    std::vector labels{message({string("lock"), string(lock.name)})};
    if (const Inside* const inside = place.inside) {
      const std::string activity = activity_text(*inside);
      labels.push_back(message({string("activity"), string(activity)}));
      // Without a frame of its own, this would pass for time spent in the line that locks.
      if (inside->unplaced || locations.empty())
        locations.insert(locations.begin(), remark(activity));
    }
    if (locations.empty()) locations.push_back(remark("not placed"));
    const std::array<std::uint64_t, 2> values{place.count, place.wait.count()};
    pbf_writer sample(top_, kSample);
    sample.add_packed_uint64(1, locations.begin(), locations.end());
    sample.add_packed_uint64(2, values.begin(), values.end());
    for (const std::string& label : labels) sample.add_message(3, label);
  }

  std::string finish() && { return gzipped(std::move(bytes_)); }

 private:
  /// A message whose fields are numbers, counted from 1.
  static std::string message(std::initializer_list<std::uint64_t> numbers) {
    std::string bytes;
    pbf_writer writer(bytes);
    protozero::pbf_tag_type field = 0;
    for (const std::uint64_t number : numbers) writer.add_uint64(++field, number);
    return bytes;
  }

  void add(Tag field, std::initializer_list<std::uint64_t> numbers) {
    top_.add_message(field, message(numbers));
  }

  /// pprof prints its strings as they are.
  std::uint64_t string(const std::string& text) {
    const auto [known, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) top_.add_string(kStringTable, printable(text));
    return known->second;
  }

  std::uint64_t mapping(const std::string& path) {
    const auto [known, is_new] = mappings_.try_emplace(path, mappings_.size() + 1);
    if (is_new) {
      const auto module = std::ranges::find(profile_.modules, path, &Module::path);
      const std::uint64_t build_id =
          string(module != profile_.modules.end() ? module->build_id : "");
      // id, start, limit, offset, file, build id; then four flags that keep pprof from symbolizing.
      add(kMapping, {known->second, 0, INT64_MAX, 0, string(path), build_id, 1, 1, 1, 1});
    }
    return known->second;
  }

  std::uint64_t function(const Frame& frame) {
    const auto [known, is_new] =
        functions_.try_emplace({function_text(frame), frame.file}, functions_.size() + 1);
    // id, name, system name, file. With a system name, pprof would cut the name down further.
    if (is_new) add(kFunction, {known->second, string(known->first.first), 0, string(frame.file)});
    return known->second;
  }

  std::uint64_t location(std::size_t key, const Frame& frame) {
    const auto [known, is_new] = locations_.try_emplace(key, locations_.size() + 1);
    if (is_new) {
      std::string bytes = message({known->second, mapping(frame.module), frame.offset});
      pbf_writer(bytes).add_message(4, message({function(frame), frame.line}));
      top_.add_message(kLocation, bytes);
    }
    return known->second;
  }

  std::uint64_t remark(const std::string& text) {
    return location(profile_.frames.size() + string(text), {.function = "(" + text + ")"});
  }

  const Report& profile_;
  std::string bytes_;
  pbf_writer top_{bytes_};
  std::unordered_map<std::string, std::uint64_t> strings_;
  std::map<std::string, std::uint64_t> mappings_;
  std::map<std::pair<std::string, std::string>, std::uint64_t> functions_;
  std::unordered_map<std::size_t, std::uint64_t> locations_;
};

}  // namespace

std::string render_pprof(const Report& profile, const RenderOptions& options) {
  const Wording wording(profile);
  PprofWriter writer(profile);
  writer.add_comment(fmt::format("mutrace: the {} in {}", options.settings.text(settings::Id::view),
                                 wording.headline()));
  for (const std::string& note : loss_notes(profile.losses)) writer.add_comment(note);
  for (const std::string& note : wording.scope_notes()) writer.add_comment(note);
  for_each_stack(profile, options.settings,
                 [&](const Row& row, const Place& place) { writer.add_sample(row, place); });
  return std::move(writer).finish();
}

}  // namespace mutrace
