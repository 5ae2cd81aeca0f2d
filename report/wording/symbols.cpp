// What is missing for names and lines, and how to get it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "report/base/glibc_files.hpp"
#include "report/names/function_names.hpp"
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

}  // namespace

std::vector<std::string> Wording::symbol_notes(const std::vector<const LockRow*>& rows,
                                               std::span<const Queue> queues, bool is_short) const {
  std::set<std::string> wanted;
  std::map<std::string, const Frame*> folded;
  const auto look_at = [&](const Stack& frames) {
    if (frames.empty()) return;
    const Frame& frame = profile_[frames[0]];
    wanted.insert(frame.module);
    if (!frame.folded.empty()) folded.emplace(place_of(frame), &frame);
  };
  const auto look_at_first = [&](const std::vector<Place>& places) {
    constexpr std::size_t kMostPlaces = 4;
    for (std::size_t i = 0; i < std::min(places.size(), kMostPlaces); ++i)
      look_at(places[i].frames);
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
