#include "report/capture/recordings.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

void add_recordings_of(pid_t reporter, std::vector<RecordingPlace>& places) {
  std::vector<int> descriptors = numbers_in(fmt::format("/proc/{}/fd", reporter));
  // That is where it has its first until it has loaded.
  descriptors.push_back(layout::kArenaDescriptor);
  for (const int descriptor : descriptors) {
    const std::string path = fmt::format("/proc/{}/fd/{}", reporter, descriptor);
    // It has those of other reporters only to read, and only for a moment.
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || (status.st_mode & S_IWUSR) == 0) continue;
    // Anyone can take a reporter's name, and have a FIFO or a device there.
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        static_cast<std::size_t>(status.st_size) < sizeof(layout::Header) ||
        (status.st_mode & S_IXUSR) != 0)
      continue;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    layout::Tag tag{};
    pid_t program = 0;
    if (pread(file.get(), &tag, sizeof tag, 0) > 0 &&
        (tag.is_ours() || tag.is_of_another_build()) &&
        pread(file.get(), &program, sizeof program, offsetof(layout::Header, process.pid)) > 0)
      places.push_back({reporter, path, status.st_ino, program});
  }
}

}  // namespace

std::vector<RecordingPlace> find_recordings() {
  const std::string command = fmt::format("mutrace{0}{1}{0}", '\0', layout::kReporterArgument);
  std::vector<RecordingPlace> places;
  for (const pid_t pid : numbers_in("/proc")) {
    // To read another's arguments can block, and its name cannot.
    if (pid != getpid() && name_in(read_process_file(pid, "comm")) == layout::kReporterName &&
        read_process_file(pid, "cmdline") == command)
      add_recordings_of(pid, places);
  }
  return places;
}

Descriptor RecordingPlace::open(int flags) const {
  const auto open_at = [&](const std::string& where) {
    Descriptor file(::open(where.c_str(), flags | O_NONBLOCK | O_CLOEXEC));
    if (!file) return file;
    if (const auto identity = file.identity(); identity && identity->second == inode) return file;
    file = {};
    errno = ENOENT;
    return file;
  };
  if (Descriptor file = open_at(path); file || errno != ENOENT) return file;
  // A reporter moves its first to another descriptor as it starts.
  std::vector<RecordingPlace> places;
  add_recordings_of(reporter, places);
  const auto moved = std::ranges::find(places, inode, &RecordingPlace::inode);
  errno = ENOENT;
  return moved != places.end() ? open_at(moved->path) : Descriptor();
}

std::shared_ptr<MappedArena> MappedArena::of(const Descriptor& file, Access access) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return nullptr;
  const auto size = static_cast<std::size_t>(status.st_size);
  errno = EINVAL;
  if (size < sizeof(layout::Header)) return nullptr;
  const int rights = access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  // The file first, as a private mapping of that size would count against a limit on data.
  void* const room = mmap(nullptr, page_size() + size, PROT_NONE, MAP_SHARED, file.get(), 0);
  if (room == MAP_FAILED) return nullptr;
  auto arena = std::make_shared<MappedArena>(
      std::span(static_cast<std::byte*>(room) + page_size(), size), status.st_ino, status.st_uid);
  const bool is_mapped = mmap(arena->bytes.data(), size, rights, MAP_SHARED | MAP_FIXED, file.get(),
                              0) != MAP_FAILED &&
                         mmap(room, page_size(), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  return is_mapped ? arena : nullptr;
}

MappedArena::~MappedArena() { munmap(bytes.data() - page_size(), page_size() + bytes.size()); }

}  // namespace mutrace
