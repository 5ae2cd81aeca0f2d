#pragma once

// A capture is a snapshot of one run, with all that the program's files said of its addresses. So
// the reporter can go through it again on any machine, and must give the same report.

#include <filesystem>
#include <string>
#include <vector>

#include "report/capture/snapshot.hpp"
#include "report/judge/report.hpp"
#include "report/model/table_rows.hpp"
#include "report/symbols/code_names.hpp"

namespace mutrace::test {

inline constexpr const char* kCaptureFile = "capture.json.gz";

/// `settings` are such as `MUTRACE_AS_LOCK=gate`. Paths begin at the top of our sources.
void store_capture(const std::filesystem::path& folder, Snapshot snapshot, CodeNames& names,
                   const std::vector<std::string>& settings);

Report replay_capture(const std::filesystem::path& folder, std::optional<Defaults> only_for = {});

/// The files in a capture's folder that have what a profile must give, and what this one gives.
/// Each is named for its format, and then for its view: `text.txt`, `folded-inside.txt`.
std::map<std::filesystem::path, std::string> reports_of(const Report& profile,
                                                        const std::filesystem::path& folder);

}  // namespace mutrace::test
