#include "preload/process/image.hpp"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "preload/interpose/real.hpp"
#include "preload/process/recording.hpp"
#include "preload/process/system.hpp"
#include "preload/record/glibc_locks.hpp"
#include "preload/record/sampling.hpp"
#include "preload/record/thread.hpp"

namespace mutrace {

constinit Image image{};

namespace {

using settings::Id;

constinit thread_local bool is_preparing [[gnu::tls_model("initial-exec")]] = false;

/// The kernel's argc, argv and envp. A lock can be taken before libc has set `environ`.
char** initial_arguments() { return static_cast<char**>(__libc_stack_end) + 1; }

char** environment() {
  if (environ != nullptr) return environ;
  return initial_arguments() + *static_cast<long*>(__libc_stack_end) + 1;
}

bool concerns_us(std::string_view entry) {
  return entry.starts_with("MUTRACE_") || entry.starts_with("DEBUGINFOD_") ||
         settings::position_in("TMPDIR HOME XDG_CACHE_HOME TERM NO_COLOR GLIBC_TUNABLES",
                               settings::take_until(entry, '='));
}

void save_environment() {
  static std::array<char, 32 << 10> storage;
  std::size_t used = 0;
  std::size_t count = 0;
  for (char** entry = environment(); *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!concerns_us(text) || text.size() >= storage.size() - used) continue;
    if (count + 1 == image.environment.size()) break;
    image.environment[count++] = &storage[used];
    std::ranges::copy(text, &storage[used]);
    used += text.size() + 1;
  }
}

/// The kernel keeps its own time with the CPU's counter only if that is steady on all CPUs.
ClockSource choose_clock() {
  const long file = sys::call(SYS_openat, AT_FDCWD,
                              "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                              O_RDONLY | O_CLOEXEC);
  if (file < 0) return ClockSource::monotonic;
  std::array<char, 32> name{};
  sys::call(SYS_read, file, name.data(), name.size() - 1);
  sys::call(SYS_close, file);
  return settings::position_in("tsc\n arch_sys_counter\n", name.data()) ? ClockSource::cpu_counter
                                                                        : ClockSource::monotonic;
}

void name_program() {
  const char* const argument =
      *program_invocation_name != '\0' ? program_invocation_name : initial_arguments()[0];
  const auto* const executable = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const std::string_view file = file_name_of(executable != nullptr ? executable : "");
  image.name << (argument != nullptr && *argument != '\0' ? file_name_of(argument) : file);

  const std::string_view only = image.settings.text(Id::only);
  image.is_profiled = only.empty() || settings::position_in(only, image.name.view(), ',') ||
                      settings::position_in(only, file, ',');
}

void apply_settings() {
  const settings::Values& values = image.settings;
  // A write to an elided lock would abort the transaction that stands in for it.
  const bool may_elide =
      saved_variable("GLIBC_TUNABLES").find("elision.enable=1") != std::string_view::npos;
  image.may_stamp = !values.enabled(Id::no_stamps) && !may_elide;
  image.may_inline =
      image.may_stamp && next_lock_calls_are_glibcs() &&
      glibc::rwlock_layout_is_known(real_functions.rwlock_tryrdlock,
                                    real_functions.rwlock_unlock) &&
      glibc::mutex_layout_is_known(real_functions.mutex_lock, real_functions.mutex_unlock,
                                   static_cast<int>(sys::call(SYS_gettid)));
  image.may_start_reporter = values.text(Id::reporter) != "none";
  image.times_every_hold = values.enabled(Id::time_every_hold);
  image.tracks_real_time = values.enabled(Id::track_rt);
  image.traps = values.enabled(Id::trap);
  image.keeps_timeline = values.asks_for_timeline();
  image.uses_lttng = values.enabled(Id::lttng);
  image.table_size = values.number(Id::hash_size);
}

void prepare() {
  resolve_real_functions();
  save_environment();
  image.settings.read(image.environment.data());
  name_program();
  if (!image.is_profiled) return;

  apply_settings();
  image.clock = choose_clock();
  image.started = ClockReading::take(image.clock);
  image.started_realtime_ns = read_nanoseconds(CLOCK_REALTIME);
  image.pid = sys::process_id();
  image.parent = static_cast<std::int32_t>(sys::call(SYS_getppid));
  image.standard_error = FileIdentity::of(STDERR_FILENO);
  const long length = sys::call(SYS_getcwd, image.directory.data(), image.directory.capacity());
  image.directory.resize(std::max(length - 1, 0L));
  calibrate_sampling();
  prepare_threads();
  prepare_recording();
}

FileIdentity identity_of(int directory, const char* path, int flags) {
  struct stat status {};
  sys::call(SYS_newfstatat, directory, path, &status, flags);
  return {status.st_dev, status.st_ino};
}

}  // namespace

FileIdentity FileIdentity::of(int descriptor) { return identity_of(descriptor, "", AT_EMPTY_PATH); }
FileIdentity FileIdentity::of(const char* path) { return identity_of(AT_FDCWD, path, 0); }

bool prepare_image_now() {
  if (is_preparing) return false;
  const sys::SignalsBlocked blocked;
  if (image.state.replace_if(Image::State::fresh, Image::State::preparing)) {
    const int saved_errno = errno;
    is_preparing = true;
    prepare();
    is_preparing = false;
    errno = saved_errno;
    image.state.release(Image::State::ready);
  }
  while (image.state.acquire() != Image::State::ready) sys::sleep_ms(1);
  return true;
}

std::string_view saved_variable(std::string_view name) {
  for (const char* const saved : image.environment) {
    std::string_view entry = saved != nullptr ? saved : "";
    if (settings::take_until(entry, '=') == name) return entry;
  }
  return {};
}

}  // namespace mutrace
