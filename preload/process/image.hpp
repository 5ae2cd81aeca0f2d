#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>

#include "preload/arena/shared.hpp"
#include "preload/arena/ticks.hpp"
#include "preload/process/text_buffer.hpp"
#include "preload/settings/values.hpp"

extern "C" void* __libc_stack_end;  // NOLINT(bugprone-reserved-identifier): the loader's own name

namespace mutrace {

/// Which file a descriptor refers to. Zero if it is closed.
struct FileIdentity {
  std::uint64_t device;
  std::uint64_t inode;

  static FileIdentity of(int descriptor);
  static FileIdentity of(const char* path);
  friend bool operator==(FileIdentity, FileIdentity) = default;
};

/// What is settled once when the library is loaded, and inherited by forked children.
/// Written before `state` is released as ready, and constant afterwards.
struct Image {
  enum class State : std::uint32_t { fresh, preparing, ready };
  Shared<State> state;

  ClockSource clock;
  bool is_profiled;
  bool may_stamp;
  /// Whether we may do glibc's work on a plain mutex, and for a reader, ourselves.
  bool may_inline;
  bool may_start_reporter;
  bool times_every_hold;
  bool tracks_real_time;
  bool traps;
  bool keeps_timeline;
  bool uses_lttng;
  std::uint64_t table_size;

  std::int32_t pid;
  std::int32_t parent;
  ClockReading started;
  std::int64_t started_realtime_ns;
  FileIdentity standard_error;
  settings::Values settings;
  /// The variables that the reporter gets. Copies, as programs overwrite theirs.
  std::array<const char*, 64> environment;
  TextBuffer<256> name;
  TextBuffer<PATH_MAX> directory;
};

extern constinit Image image;

/// Runs at whichever entry comes first: allocators and other libraries' constructors lock long
/// before our constructor. False only for a call that the preparation itself has caused.
bool prepare_image_now();

inline bool prepare_image() {
  return image.state.acquire() == Image::State::ready || prepare_image_now();
}

/// A variable as it was when the program started, if it is among Image::environment.
std::string_view saved_variable(std::string_view name);

}  // namespace mutrace
