#pragma once

// What the commands share: reading profiles, and writing results.

#include <string>
#include <string_view>

#include "report/cli/options.hpp"
#include "report/judge/report.hpp"

namespace mutrace {

/// A line on stderr.
void say(std::string_view text);

/// Throws UsageError if one of the files that the command writes would replace another, or one of
/// the profiles that it reads.
void check_files(const Options& options);

/// To the file, or if `path` is empty to stdout. Throws, with the file's name and the cause.
void write_result(std::string_view path, std::string_view text);

/// The descriptor that write_result() would use, or -1 for a file.
int descriptor_for(std::string_view path);

/// A saved profile or a kept recording. With the wrappers that `options` gives, if any.
Report read_profile(const std::string& path, const Options& options);

/// Throws if locks were asked for by name and not `found`: a misspelt name must not pass a
/// build.
void require_locks(const Options& options, bool found);

/// The same for a recording of no length.
void require_recorded_time(const Report& profile, const std::string& source);

/// Throws now what write_result() would after a long wait.
void require_writable(const Options& options);

}  // namespace mutrace
