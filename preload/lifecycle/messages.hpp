#pragma once

// What the library writes itself, and where.

#include <string_view>

#include "preload/base/text_buffer.hpp"

namespace mutrace {

/// Whether descriptor 2 is still the one that the program started with. If it is not, it may by now
/// be one of the program's data files.
bool standard_error_is_original();

/// Writes without harm to the program: no SIGPIPE or SIGXFSZ, and no long wait on a full pipe.
void write_all(int descriptor, std::string_view text);

/// To stderr, if that is still the user's.
void say(std::string_view text);

/// The same, but with no stderr it goes to a new private file in the temporary directory.
void say_or_save(std::string_view text);

/// For an errno.
TextBuffer<64> error_text(int error);

/// Of invalid settings, and of a glibc that is not as we expect.
void give_warnings();

}  // namespace mutrace
