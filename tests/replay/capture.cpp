#include "tests/replay/capture.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <boost/algorithm/string/replace.hpp>
#include <deque>
#include <fstream>

#include "report/base/gzip.hpp"
#include "report/stages/formats.hpp"
#include "report/stages/stages.hpp"
#include "tests/replay/coding.hpp"

namespace mutrace::test {
namespace {

using coding::decoded;
using coding::encode;

/// Answers from `answers`. It asks `source`, if there is one, what that does not have yet.
class StoredNames final : public CodeNames {
 public:
  StoredNames(coding::Json& answers, CodeNames* source) : answers_(answers), source_(source) {}

  void add_modules(const LoadedModules& modules) override {
    if (source_ != nullptr) source_->add_modules(modules);
  }
  std::vector<const Frame*> frames_of(std::span<const layout::Frame> stack) override {
    std::vector<std::uint64_t> key;
    for (const layout::Frame frame : stack) key.push_back(frame.bits);
    const auto numbers = answer("frames_of", fmt::format("{:x}", fmt::join(key, " ")), [&] {
      std::vector<std::size_t> found;
      for (const Frame* const frame : source_->frames_of(stack)) found.push_back(number_of(*frame));
      return found;
    });
    std::vector<const Frame*> frames;
    frames.reserve(numbers.size());
    for (const std::size_t number : numbers) frames.push_back(&frame(number));
    return frames;
  }
  layout::Frame function_around(layout::Frame code) override {
    return answer("function_around", code, [&] { return source_->function_around(code); });
  }
  std::string callee_at(layout::Frame code) override {
    return answer("callee_at", code, [&] { return source_->callee_at(code); });
  }
  std::string name_of(layout::Frame data) override {
    return answer("name_of", data, [&] { return source_->name_of(data); });
  }
  bool has_symbol(layout::Frame data) override {
    return answer("has_symbol", data, [&] { return source_->has_symbol(data); });
  }
  std::optional<Variable> variable_at(layout::Frame data, Kind kind,
                                      std::span<const layout::Frame> users) override {
    return answer("variable_at", data, [&] { return source_->variable_at(data, kind, users); });
  }
  std::optional<StaticPlace> place_of(layout::Frame data) override {
    return answer("place_of", data, [&] { return source_->place_of(data); });
  }
  std::string quote(const Frame& frame, std::int64_t ran_ns) override {
    return answer("quote", fmt::format("{}:{}", frame.file, frame.line),
                  [&] { return source_->quote(frame, ran_ns); });
  }
  std::vector<Module> modules() override {
    return answer("modules", "", [&] { return source_->modules(); });
  }

 private:
  template <typename Ask>
  std::invoke_result_t<Ask> answer(const char* question, const std::string& key, Ask ask) {
    coding::Json& known = answers_[question];
    if (!known.contains(key)) {
      if (source_ == nullptr)
        throw std::runtime_error(fmt::format("the capture has no answer to {}({})", question, key));
      auto fresh = ask();
      known[key] = encode(fresh);
    }
    return decoded<std::invoke_result_t<Ask>>(known[key]);
  }
  template <typename Ask>
  std::invoke_result_t<Ask> answer(const char* question, layout::Frame address, Ask ask) {
    return answer(question, fmt::format("{:x}", address.bits), ask);
  }

  std::size_t number_of(Frame frame) {
    coding::Json json = encode(frame);
    const auto [known, is_new] = numbers_.try_emplace(json.dump(), numbers_.size());
    if (is_new) answers_["frames"].push_back(std::move(json));
    return known->second;
  }
  const Frame& frame(std::size_t number) {
    while (frames_.size() <= number)
      frames_.push_back(decoded<Frame>(answers_["frames"].at(frames_.size())));
    return frames_[number];
  }

  coding::Json& answers_;
  CodeNames* source_;
  std::map<std::string, std::size_t> numbers_;
  std::deque<Frame> frames_;
};

/// Also what today's analysis has no need of, as a later one cannot ask the files.
void ask_everything(const Snapshot& snapshot, CodeNames& names) {
  for (const std::vector<layout::Frame>& stack : snapshot.addresses) {
    for (const Frame* const frame : names.frames_of(stack))
      names.quote(*frame, static_cast<std::int64_t>(snapshot.started_ms) * 1'000'000);
    for (const layout::Frame code : stack) {
      names.function_around(code);
      names.callee_at(code);
    }
  }
  for (const Group& lock : snapshot.rows) {
    for (const layout::Frame data : {lock.place, lock.first_member}) {
      if (data.module() == 0) continue;
      names.name_of(data);
      names.has_symbol(data);
      names.place_of(data);
      names.variable_at(data, lock.kind, snapshot.at(lock.origin));
    }
  }
}

Report profile_of(Snapshot snapshot, CodeNames& names, const std::vector<std::string>& variables,
                  std::optional<Defaults> only_for = {}) {
  std::vector<const char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(), &std::string::c_str);
  return report_on(std::move(snapshot), names, settings::Values().read(environment.data()),
                   only_for);
}

}  // namespace

void store_capture(const std::filesystem::path& folder, Snapshot snapshot, CodeNames& names,
                   const std::vector<std::string>& settings) {
  coding::Json capture{{"snapshot", coding::encode_snapshot(snapshot)}, {"settings", settings}};
  StoredNames stored(capture["names"], &names);
  profile_of(snapshot, stored, settings);
  ask_everything(snapshot, stored);
  std::string text = capture.dump();
  boost::algorithm::replace_all(text, MUTRACE_SOURCE_DIR "/", "/");
  create_directories(folder);
  std::ofstream(folder / kCaptureFile) << gzipped(std::move(text));
}

Report replay_capture(const std::filesystem::path& folder, std::optional<Defaults> only_for) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      gzopen((folder / kCaptureFile).c_str(), "r"), gzclose);
  std::string text;
  std::array<char, 1 << 16> piece;
  for (int size = 0; (size = gzread(file.get(), piece.data(), piece.size())) > 0;)
    text.append(piece.data(), size);
  coding::Json capture = coding::Json::parse(text);
  StoredNames names(capture["names"], nullptr);
  return profile_of(coding::decode_snapshot(capture.at("snapshot")), names, capture.at("settings"),
                    only_for);
}

std::map<std::filesystem::path, std::string> reports_of(const Report& profile,
                                                        const std::filesystem::path& folder) {
  std::map<std::filesystem::path, std::string> reports{{folder / "text.txt", ""}};
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    if (file.extension() == ".txt") reports[file];
  }
  for (auto& [file, report] : reports) {
    const std::string name = file.stem();
    std::string_view view = name;
    const std::string_view format = take_until(view, '-');
    settings::Values settings;
    settings.set(settings::Id::view, view);
    if (format == "whole") settings.set(settings::Id::max, "10");
    report = format_named(format == "whole" ? "text" : format).render(profile, {settings});
  }
  return reports;
}

}  // namespace mutrace::test
