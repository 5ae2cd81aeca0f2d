#include "report/live/kept_recording.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>

#include "report/symbols/module_files.hpp"

namespace mutrace {
namespace {

Ending ending_in(const layout::Header& header, bool is_in_use) {
  if (header.handshake.ending == layout::Ending::exited)
    return {Ending::Kind::exited, header.handshake.exit_status};
  if (header.handshake.ending == layout::Ending::exec) return {Ending::Kind::exec, 0};
  if (header.keeping.signal > 0 && header.keeping.signal < NSIG)
    return {Ending::Kind::killed, header.keeping.signal};
  return {is_in_use ? Ending::Kind::running : Ending::Kind::unknown, 0};
}

}  // namespace

std::optional<Snapshot> read_kept_recording(const std::string& path) {
  const Descriptor file = open_regular_file(path);
  layout::Tag tag{};
  struct stat status {};
  if (pread(file.get(), &tag, sizeof tag, 0) <= 0 || tag.magic != layout::Tag::kMagic ||
      fstat(file.get(), &status) != 0)
    return std::nullopt;
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size >= sizeof tag && !tag.is_ours()) {
    throw std::runtime_error(fmt::format(
        "{} is a recording by another build of mutrace. Only that build can read it; its mutrace "
        "report --save=FILE makes a profile that any later one can",
        path));
  }
  if (size < sizeof(layout::Header))
    throw std::runtime_error(path + " is a recording that is cut short");
  const auto unmap = [size](void* memory) { munmap(memory, size); };
  void* const memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  const std::unique_ptr<void, decltype(unmap)> mapping(memory, unmap);
  const std::span arena(static_cast<const std::byte*>(memory), size);

  const layout::Header header = ArenaView(arena).header();
  const Sighting seen = header.keeping.latest();
  const Ticks ended = header.handshake.ended;
  Snapshot snapshot =
      take_snapshot(arena, {ended > header.process.started.ticks ? ended : seen.clock.ticks, seen});
  snapshot.ending =
      ending_in(header, flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK);
  snapshot.losses.replaced_recording = header.keeping.has_replaced != 0;
  return snapshot;
}

}  // namespace mutrace
