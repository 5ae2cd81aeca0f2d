#include "preload/lifecycle/arena_file.hpp"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdio>

#include "preload/common/outdated.hpp"
#include "preload/lifecycle/messages.hpp"
#include "preload/record/ledger.hpp"

namespace mutrace {
namespace {

// One launch at a time uses these.
constinit TextBuffer<PATH_MAX> kept_path;
constinit TextBuffer<PATH_MAX + 128> scratch;
/// The name that was asked for is that of another recording.
constinit bool has_second_choice = false;

LaunchFailure move_arena_into(int file) {
  // Our mapping keeps this lock alive without a descriptor. The kernel drops it when the mapping
  // goes, at exit, death or exec, and that is how the reporter learns of the end.
  rlimit file_size{};
  long result = sys::call(SYS_flock, file, LOCK_EX);
  if (result == 0) result = sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size);
  const int error =
      result == 0 ? arena.move_into(file, file_size.rlim_cur) : static_cast<int>(-result);
  if (error != 0) return {"the figures could not be shared", error};
  recording.arena_file = sys::FileIdentity::of(file);
  return {};
}

/// Only a recording that nobody makes any more gives way. That of a crash is set aside, since a
/// container is often started again before anybody has looked.
void make_room() {
  const long old = sys::call(SYS_openat, AT_FDCWD, kept_path.data(),
                             O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (old < 0) return;
  layout::Tag tag{};
  layout::Ending ending{};
  sys::call(SYS_pread64, old, &tag, sizeof tag, 0);
  sys::call(SYS_pread64, old, &ending, sizeof ending, offsetof(layout::Header, handshake.ending));
  if (tag.is_ours() && ending != layout::Ending::unknown) {
    struct stat status {};
    sys::call(SYS_newfstatat, old, "", &status, AT_EMPTY_PATH);
    arena.header().keeping.has_replaced = status.st_mtime != kOutdatedSeconds ? 1 : 0;
    sys::call(SYS_unlinkat, AT_FDCWD, kept_path.data(), 0);
  } else if (tag.magic == layout::Tag::kMagic &&
             sys::call(SYS_flock, old, LOCK_SH | LOCK_NB) == 0) {
    scratch.resize(0) << kept_path.view() << ".previous";
    sys::call(SYS_renameat, AT_FDCWD, kept_path.data(), AT_FDCWD, scratch.data());
    // No later run is meant by that name.
    sys::call(SYS_utimensat, old, nullptr, nullptr, 0);
  }
  sys::call(SYS_close, old);
}

int create_at_kept_path() {
  make_room();
  return static_cast<int>(sys::call(SYS_openat, AT_FDCWD, kept_path.data(),
                                    O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

/// For a reporter that replaces one. A second copy might not fit on the volume.
int open_kept_file_again() {
  const auto file = static_cast<int>(sys::call(SYS_openat, AT_FDCWD, kept_path.data(),
                                               O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (file < 0 || sys::FileIdentity::of(file) == recording.arena_file) return file;
  sys::call(SYS_close, file);
  return -ENOENT;
}

/// Returns the descriptor, or minus errno.
int keep_arena_in_file() {
  if (const int own = arena.header().keeping.is_kept != 0 ? open_kept_file_again() : -1; own >= 0)
    return own;
  const std::string_view name = image.settings.text(settings::Id::recording);
  kept_path.resize(0);
  if (!name.starts_with('/')) kept_path << image.directory.view() << "/";
  settings::expand_process_id(name, recording.pid,
                              [](std::string_view part) { kept_path << part; });
  int file = create_at_kept_path();
  has_second_choice = file == -EEXIST;
  if (has_second_choice) {
    (kept_path << ".").number(recording.pid);
    file = create_at_kept_path();
  }
  if (file < 0) return file;
  if (const LaunchFailure failure = move_arena_into(file)) {
    sys::call(SYS_unlinkat, AT_FDCWD, kept_path.data(), 0);
    sys::call(SYS_close, file);
    return failure.error == ENOMEM ? -ENOSPC : -failure.error;
  }
  arena.header().keeping.note(Sighting::take(image.clock));
  return file;
}

}  // namespace

LaunchFailure share_arena(int& file) {
  // A server may fork thousands of children that take a lock or two, and end.
  const bool is_brief_child = recording.pid != image.pid && arena.header().handshake.ended &&
                              recording.reporter.load() == ReporterState::not_needed_yet;
  const bool is_asked_for = image.settings.given(settings::Id::recording) && !is_brief_child;
  file = is_asked_for ? keep_arena_in_file() : -1;
  arena.header().keeping.is_kept = file >= 0 ? 1 : 0;
  if (file >= 0) return {};
  if (is_asked_for && file != -EMFILE) {
    (scratch.resize(0) << "mutrace: cannot keep the recording in ").printable(kept_path.view());
    say((scratch << ": " << error_text(-file).view() << ". It is kept in memory.\n").view());
  }
  file = static_cast<int>(sys::call(SYS_memfd_create, "mutrace", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file < 0) return {"no memory file could be made", -file};
  sys::call(SYS_fchmod, file, S_IRUSR | S_IWUSR);
  return move_arena_into(file);
}

void remove_needless_recording() {
  const layout::Header& header = arena.header();
  bool has_waited = false;
  for_each_ledger([&](const Ledger& ledger) {
    has_waited =
        has_waited || ledger.life.waits > 0 || ledger.ended_waits != 0 || ledger.slept[0].group;
  });
  if (header.keeping.is_kept != 0 && has_second_choice && !header.sampling.wanted_since &&
      !has_waited && sys::FileIdentity::of(kept_path.data()) == recording.arena_file)
    sys::call(SYS_unlinkat, AT_FDCWD, kept_path.data(), 0);
}

}  // namespace mutrace
