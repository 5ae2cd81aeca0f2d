#include "preload/lifecycle/image.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "preload/base/glibc.hpp"
#include "preload/base/proc_files.hpp"
#include "preload/lifecycle/asked_files.hpp"
#include "preload/lifecycle/joining.hpp"
#include "preload/lifecycle/launch.hpp"
#include "preload/lifecycle/recording.hpp"
#include "preload/lifecycle/threads.hpp"
#include "preload/locks/mutex.hpp"
#include "preload/locks/rwlock.hpp"
#include "preload/locks/sleepers.hpp"
#include "preload/record/hold_timing.hpp"

namespace mutrace {
namespace {

using settings::Id;

/// The kernel's argc, argv and envp. A lock can be taken before libc has set `environ`.
char** initial_arguments() { return static_cast<char**>(__libc_stack_end) + 1; }

char** environment() {
  if (environ != nullptr) return environ;
  return initial_arguments() + *static_cast<long*>(__libc_stack_end) + 1;
}

bool concerns_us(std::string_view entry) {
  return entry.starts_with("MUTRACE_") || entry.starts_with("DEBUGINFOD_") ||
         position_in(
             "TMPDIR HOME XDG_CACHE_HOME TERM NO_COLOR GLIBC_TUNABLES http_proxy "
             "https_proxy HTTPS_PROXY all_proxy ALL_PROXY no_proxy NO_PROXY",
             take_until(entry, '='));
}

void save_environment() {
  static std::array<char, 32 << 10> storage;
  std::size_t used = 0;
  std::size_t count = 1;
  image.environment[0] = "";
  for (char** entry = environment(); *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const bool is_library_path = text.starts_with("LD_LIBRARY_PATH=");
    if ((!is_library_path && !concerns_us(text)) || text.size() >= storage.size() - used) continue;
    if (count + 1 == image.environment.size()) break;
    image.environment[is_library_path ? 0 : count++] = &storage[used];
    std::ranges::copy(text, &storage[used]);
    used += text.size() + 1;
  }
}

/// The kernel keeps its own time with the CPU's counter only if that is steady on all CPUs.
ClockSource choose_clock() {
  std::array<char, 32> buffer{};
  const std::string_view name =
      read_start_of("/sys/devices/system/clocksource/clocksource0/current_clocksource", buffer);
  return position_in("tsc\n arch_sys_counter\n", name) ? ClockSource::cpu_counter
                                                       : ClockSource::monotonic;
}

void name_program() {
  const char* const argument =
      *program_invocation_name != '\0' ? program_invocation_name : initial_arguments()[0];
  const auto* const executable = reinterpret_cast<const char*>(glibc_getauxval(AT_EXECFN));
  const std::string_view file = file_name(executable != nullptr ? executable : "");
  image.name << (argument != nullptr && *argument != '\0' ? file_name(argument) : file);

  const std::string_view only = image.settings.text(Id::only);
  image.is_profiled =
      only.empty() || position_in(only, image.name.view(), ',') || position_in(only, file, ',');
}

void apply_settings() {
  const settings::Values& values = image.settings;
  // A write to an elided lock would abort the transaction that stands in for it.
  const bool may_elide =
      saved_variable("GLIBC_TUNABLES").find("elision.enable=1") != std::string_view::npos;
  image.may_stamp = !values.enabled(Id::no_stamps) && !may_elide;
  this_thread.tid = sys::thread_id();
  if (image.may_stamp && PlainMutex::is_glibcs() && LoneReader::is_glibcs()) {
    image.has_unknown_locks = !PlainMutex::passes_self_test() || !LoneReader::passes_self_test();
    image.may_inline = image.may_stamp = !image.has_unknown_locks;
    if (image.may_inline) image.inspectors = {Mutex::inspect, Rwlock::inspect};
  }
  image.condition_flags_word = Condition::find_flags_word();
  image.may_start_reporter = values.text(Id::reporter) != "none";
  image.samples = image.may_start_reporter && values.enabled(Id::sample_rate);
  image.times_every_hold = values.enabled(Id::time_every_hold);
  image.tracks_real_time = values.enabled(Id::track_rt);
  image.traps = values.enabled(Id::trap);
  image.ring_slots = values.asks_for_timeline() ? values.number(Id::timeline_events) + 1 : 0;
  image.uses_lttng = values.enabled(Id::lttng);
  image.is_unusual = !image.may_stamp || image.uses_lttng;
  image.most_frames = std::min<std::uint64_t>(values.number(Id::frames), layout::kMostFrames);
  image.table_size = values.number(Id::hash_size);
}

void prepare() {
  RealSymbol::resolve();
  clock_readers.get_time =
      reinterpret_cast<decltype(clock_readers.get_time)>(glibc_clock_gettime.address);
  image.has_mock_clock = clock_readers.get_time != clock_gettime;
  save_environment();
  image.settings.read(image.environment.data());
  name_program();
  image.started_realtime_ns = read_nanoseconds(CLOCK_REALTIME);
  image.pid = sys::process_id();
  image.parent = static_cast<std::int32_t>(sys::call(SYS_getppid));
  image.standard_error = sys::FileIdentity::of(STDERR_FILENO);
  const long length = sys::call(SYS_getcwd, image.directory.data(), image.directory.capacity());
  image.directory.resize(std::max(length - 1, 0L));
  find_family();
  image.answers_for_files = is_first_to_be_asked_for_files();
  outdate_earlier_profiles();
  if (!image.is_profiled) return;

  apply_settings();
  image.clock = choose_clock();
  image.started = ClockReading::take(image.clock);
  image.started_cpu_ns = sys::process_cpu_ns();
  image.timing_cost = measure_timing_cost();
  image.on_occasion = on_occasion;
  prepare_threads();
  prepare_recording();
}

}  // namespace

bool prepare_image_now() {
  if (this_thread.is_preparing) return false;
  const sys::SignalsBlocked blocked;
  if (image.state.replace_if(Image::State::fresh, Image::State::preparing)) {
    const int saved_errno = errno;
    this_thread.is_preparing = true;
    prepare();
    this_thread.is_preparing = false;
    errno = saved_errno;
    image.state.release(Image::State::ready);
  }
  while (image.state.acquire() != Image::State::ready) sys::sleep_ms(1);
  return true;
}

std::string_view saved_variable(std::string_view name) {
  for (const char* const saved : image.environment) {
    std::string_view entry = saved != nullptr ? saved : "";
    if (take_until(entry, '=') == name) return entry;
  }
  return {};
}

}  // namespace mutrace
