// What is missing for names and lines, and how to get it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "report/base/glibc_files.hpp"
#include "report/names/function_names.hpp"
#include "report/names/known_frames.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

std::string hindrance_note(const Module& module, const Module::Hindrance& hindrance) {
  using Cause = Module::Hindrance::Kind;
  const std::string_view name = file_name(module.path);
  switch (hindrance.kind) {
    case Cause::dwz_missing:
      return fmt::format(
          "dwz has moved part of the debug information of {} to {}, which was not found. Members "
          "and inlined functions have no names until it is there or in --debug-dir.",
          name, hindrance.file);
    case Cause::dwo_missing:
      return fmt::format(
          "{} was built with -gsplit-dwarf, and {} was not found or is of another build. Members, "
          "inlined functions and their lines are missing until its .dwo files are there.",
          name, hindrance.file);
    case Cause::dwp_unreadable:
      return fmt::format(
          "The split DWARF of {} is in {}, which this libdw cannot read; elfutils 0.191 can. "
          "Members, inlined functions and their lines are missing. The .dwo files would do.",
          name, hindrance.file);
    case Cause::zstd_unreadable:
      return fmt::format(
          "The debug information in {0} is compressed with zstd, which this libdw cannot read; "
          "elfutils 0.189 can. Give --debug-dir a copy made by: objcopy "
          "--decompress-debug-sections {0} COPY",
          hindrance.file);
    case Cause::file_gone:
      break;
  }
  return fmt::format(
      "{} was deleted or replaced during the run, and only its exported names could "
      "be read from memory.",
      hindrance.file);
}

std::string note_on(const std::vector<const Module*>& modules, bool were_sought) {
  const Module& first = *modules[0];
  return fmt::format(
      "No debug symbols for {}{}: {}.", file_name(first.path),
      modules.size() > 2   ? fmt::format(" and {} more", modules.size() - 1)
      : modules.size() > 1 ? fmt::format(", {}", file_name(modules[1]->path))
                           : "",
      first.build_id.empty() ? "build with -g; it has no build id by which to add them later"
      : were_sought          ? "no file with them and the right build id was found"
                    : "build with -g, or give --debug-dir=DIR to the report of a saved run");
}

void add_remedies(const std::vector<const Module*>& modules, bool were_sought,
                  std::vector<std::string>& notes) {
  std::vector<std::string_view> names;
  std::vector<std::string> items;
  std::vector<std::string> packaged;
  for (const Module* const module : modules) {
    names.push_back(file_name(module->path));
    items.push_back(
        module->build_id.empty()
            ? fmt::format("  {}, which has no build id: link it with -Wl,--build-id", module->path)
            : fmt::format("  {}, build id {}", module->path, module->build_id));
    if (module->build_id.size() > 2 && !module->path.starts_with("/usr/local/") &&
        (module->path.starts_with("/usr/") || module->path.starts_with("/lib")))
      packaged.push_back(module->build_id);
  }
  notes.push_back(fmt::format("No debug symbols for {}: {}", fmt::join(names, ", "),
                              were_sought ? "no file with them and the right build id was found."
                                          : "build with -g, or save the profile with --save=FILE "
                                            "and add them later, on any machine."));
  notes.insert(notes.end(), items.begin(), items.end());
  if (std::ranges::all_of(modules, &std::string::empty, &Module::build_id)) return;
  notes.emplace_back("With the debug files, or the builds before they were stripped, in DIR:");
  notes.emplace_back("  mutrace report FILE --debug-dir=DIR");
  if (packaged.empty()) return;
  notes.emplace_back("From your distribution's server, or from its -dbgsym or -debuginfo package:");
  notes.emplace_back(
      "  DEBUGINFOD_URLS=https://debuginfod.elfutils.org mutrace report FILE --debuginfod=300");
  notes.push_back(fmt::format("  find-dbgsym-packages {}", fmt::join(packaged, " ")));
}

const std::map<std::string_view, std::string_view> kFlagsForAMap{
    {kJvm,
     "Java code: -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"},
    {kCPython, "Python code: python -X perf, from 3.12 on"},
    {kBeam, "Erlang code: erl +JPperf map"},
    {kNode,
     "JavaScript code: node --perf-basic-prof-only-functions --interpreted-frames-native-stack"}};

/// What the stacks that are shown say of generated code.
struct Generated {
  /// Those in which stacks end.
  std::set<std::string_view> runtimes;
  bool is_interpreted = false;
  bool has_lost_names = false;
  bool names_a_script = false;

  void look_at(const Code& code, const Stack& frames, bool is_heaviest) {
    if (code[frames[0]].is_in_runtime) runtimes.insert(runtime_of(code[frames[0]]));
    names_a_script |= is_heaviest && code[frames[0]].is_script();
    for (const FrameId id : frames) {
      is_interpreted |= is_heaviest && code[id].is_interpreted();
      has_lost_names |= code[id].is_generated() && code[id].function.empty();
    }
  }
};

void add_notes_on(const PerfMap& map, bool has_lost_names, std::vector<std::string>& notes) {
  using namespace std::chrono_literals;
  constexpr std::array kRefusals{"", "it is no plain file that only the program's user can write",
                                 "it is older than the process",
                                 "it has over 1 GiB, or its lines overlap too much"};
  if (map.state != PerfMap::State::read)
    notes.push_back(
        fmt::format("{} was not used: {}.", map.file, kRefusals.at(position(map.state))));
  if (map.bad_lines > 0)
    notes.push_back(fmt::format("Skipped {} in {}.", counted(map.bad_lines, "bad line"), map.file));
  if (map.reused > 0 && has_lost_names)
    notes.push_back(
        fmt::format("No name for {} in generated code, since other code has had that address too.",
                    counted(map.reused, "call")));
  if (map.age > 60s)
    notes.push_back(fmt::format(
        "{} was {} old. A newer method has no name, or that of the one that it replaced.", map.file,
        duration_text(map.age)));
}

void add_notes_on(const Generated& shown, const Profile& profile, std::vector<std::string>& notes) {
  bool has_map = false;
  bool inlines = false;
  for (const Module& module : profile.modules) {
    const std::string_view runtime = runtime_of({.module = module.path});
    inlines |= runtime == kJvm || runtime == kNode;
    if (!module.perf_map) continue;
    add_notes_on(*module.perf_map, shown.has_lost_names, notes);
    has_map |= module.perf_map->state == PerfMap::State::read;
  }
  if (shown.names_a_script && inlines)
    notes.emplace_back("A function that the runtime has inlined goes by the name of its caller.");
  if (shown.is_interpreted)
    notes.emplace_back(
        "Java names only the methods that it has compiled. -XX:CompileThresholdScaling=0.01 does "
        "so sooner.");
  if (has_map && std::ranges::any_of(profile.frames, [](const Frame& frame) {
        return frame.is_script() || frame.is_interpreted();
      }))
    return;
  for (const std::string_view runtime : shown.runtimes) {
    if (!kFlagsForAMap.contains(runtime)) continue;
    // Java's map of a running process has to be asked for.
    notes.push_back(runtime == kJvm && profile.ending.kind == Ending::Kind::running
                        ? fmt::format("To name Java code: -XX:+PreserveFramePointer, and before "
                                      "each look: jcmd {} Compiler.perfmap",
                                      profile.pid)
                        : fmt::format("To name {}", kFlagsForAMap.at(runtime)));
  }
}

}  // namespace

std::vector<std::string> Wording::symbol_notes(const std::vector<const LockRow*>& rows,
                                               std::span<const Queue> queues, bool is_short) const {
  std::set<std::string> wanted;
  std::map<std::string, const Frame*> folded;
  Generated generated;
  const auto look_at = [&](const Stack& frames, bool is_heaviest = false) {
    if (frames.empty()) return;
    const Frame& frame = profile_[frames[0]];
    if (!frame.is_generated()) wanted.insert(frame.module);
    generated.look_at(profile_, frames, is_heaviest);
    if (!frame.folded.empty()) folded.emplace(place_of(frame), &frame);
  };
  const auto look_at_first = [&](const std::vector<Place>& places) {
    constexpr std::size_t kMostPlaces = 4;
    for (std::size_t i = 0; i < std::min(places.size(), kMostPlaces); ++i)
      look_at(places[i].frames, i == 0);
  };
  for (const Lock* const row : rows) {
    const Lock& lock = *row;
    if (lock.static_place) wanted.insert(lock.static_place->module);
    if (lock.naming == Lock::Naming::origin) look_at(profile_.best_frames(lock.origin));
    if (lock.wait() == Nanoseconds{}) continue;
    look_at_first(holding_places(profile_, lock));
    look_at_first(waiting_places(profile_, lock));
  }
  for (const Queue& queue : queues) look_at_first(queue.sleepers);
  for (const Pending& wait : profile_.open_waits) look_at(profile_.best_frames(wait.stack));
  for (const LockOrder& order : profile_.orders)
    look_at(profile_.best_frames(order.steps[0].taken.stack));

  std::vector<std::string> notes;
  add_notes_on(generated, profile_, notes);
  for (const auto& [place, frame] : folded) {
    std::vector<std::string> names;
    for (const std::string& function : frame->folded) names.push_back(short_name(function));
    notes.push_back(fmt::format(
        "{} is in identical code that the linker has folded into one, and its caller does not tell "
        "which function it was: {}. Link without --icf to see.",
        place, fmt::join(names, " or ")));
  }
  std::vector<const Module*> bare;
  for (const Module& module : profile_.modules) {
    const bool is_lost = module.symbols == Module::Symbols::file_changed ||
                         module.symbols == Module::Symbols::file_missing;
    if (is_lost) {
      notes.push_back(fmt::format("{} {}, so its frames have offsets only.", module.path,
                                  module.symbols == Module::Symbols::file_changed
                                      ? "was replaced during the run"
                                      : "could not be opened"));
    }
    if (!wanted.contains(module.path) || is_file_of_glibc(module.path)) continue;
    // The lines of a runtime are not those to change.
    if (is_short && kFlagsForAMap.contains(runtime_of({.module = module.path}))) continue;
    if (module.hindrance) notes.push_back(hindrance_note(module, *module.hindrance));
    if (module.symbols != Module::Symbols::lines &&
        (!module.hindrance || module.hindrance->kind == Module::Hindrance::Kind::file_gone))
      bare.push_back(&module);
  }
  if (bare.empty()) return notes;
  if (is_short)
    notes.push_back(note_on(bare, profile_.symbols_were_sought));
  else
    add_remedies(bare, profile_.symbols_were_sought, notes);
  return notes;
}

}  // namespace mutrace
