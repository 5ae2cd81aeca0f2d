#include "preload/lifecycle/messages.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/base/glibc.hpp"
#include "preload/base/libraries.hpp"
#include "preload/lifecycle/image.hpp"

namespace mutrace {

bool standard_error_is_original() {
  return image.standard_error != sys::FileIdentity{} &&
         image.standard_error == sys::FileIdentity::of(STDERR_FILENO);
}

void write_all(int descriptor, std::string_view text) {
  const sys::SignalsBlocked blocked;
  const std::uint64_t pending_before = sys::pending_signals();
  while (!text.empty()) {
    pollfd file{descriptor, POLLOUT, 0};
    timespec patience = sys::milliseconds(500);
    if (sys::call(SYS_ppoll, &file, 1, &patience, nullptr, 8) == 0) break;
    const long written =
        sys::call(SYS_write, descriptor, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (written > 0) {
      text.remove_prefix(written);
      continue;
    }
    const std::uint64_t ours =
        (sys::signal_bit(SIGPIPE) | sys::signal_bit(SIGXFSZ)) & ~pending_before;
    const timespec at_once{};
    sys::call(SYS_rt_sigtimedwait, &ours, nullptr, &at_once, sizeof ours);
    break;
  }
}

void say(std::string_view text) {
  if (standard_error_is_original()) write_all(STDERR_FILENO, text);
}

void say_or_save(std::string_view text) {
  if (standard_error_is_original()) {
    write_all(STDERR_FILENO, text);
    return;
  }
  static TextBuffer<PATH_MAX> path;
  const std::string_view directory = saved_variable("TMPDIR");
  path.resize(0) << (directory.empty() ? "/tmp" : directory) << "/mutrace.";
  path.printable(image.name.view()) << ".";
  path.number(sys::process_id()) << ".";
  path.number(read_clock(image.clock).bits() % 0x1000000, 0, 16) << ".txt";
  const long file = sys::call(SYS_openat, AT_FDCWD, path.data(),
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  write_all(static_cast<int>(file), text);
  sys::call(SYS_close, file);
}

TextBuffer<64> error_text(int error) {
  TextBuffer<64> text;
  const char* const words = glibc_strerrordesc_np.exists() ? glibc_strerrordesc_np(error) : nullptr;
  return words != nullptr ? text << words : (text << "error ").number(error);
}

void give_warnings() {
  if (image.has_unknown_locks) {
    say("mutrace: the locks of this glibc are not as we know them, so we leave their bytes alone, "
        "as with MUTRACE_NO_STAMPS\n");
  }
  if (!can_find_libraries())
    say("mutrace: the loader of this glibc is not as we know it, so there will be no stacks\n");
  static TextBuffer<1024> line;
  for (const settings::Setting& setting : settings::kTable) {
    if (!image.settings.invalid(setting.id)) continue;
    line.resize(0) << "mutrace: ";
    settings::describe_ignored_variable(setting, image.settings.written(setting.id),
                                        [](std::string_view part) { line.printable(part); });
    say((line << "\n").view());
  }
}

}  // namespace mutrace
