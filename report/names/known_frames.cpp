#include "report/names/known_frames.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <vector>

#include "report/base/glibc_files.hpp"
#include "report/names/function_names.hpp"

namespace mutrace {
namespace {

constexpr Purpose kPassed = Purpose::unclear;
constexpr Purpose kLock = Purpose::lock;
constexpr Purpose kSleep = Purpose::sleep;
constexpr Purpose kRendezvous = Purpose::rendezvous;
constexpr Purpose kLockOrEvent = Purpose::lock_or_event;
using namespace implementation;

enum FrameTrait : unsigned {
  /// A frame further out may know better. That always holds for sleep.
  kUnlessOuter = 1,
  kPerThread = 2,
  kSecondWord = 4,
  /// Nothing tells its instances apart, so each function that takes one gets a row.
  kByCaller = 8,
};

struct KnownFrames {
  /// Bare names with `*`, separated by spaces. `@` makes it the name of a module.
  std::string_view patterns;
  /// With kPassed, they are only passed over.
  Purpose purpose;
  std::string_view implementation = {};
  unsigned traits = 0;
  std::string_view name = {};
};

constexpr std::string_view kAbseil = "Abseil's Mutex";
constexpr std::string_view kPythonLock = "Python's lock";
constexpr std::string_view kJava = "the JVM's monitors";
constexpr std::string_view kAtomics = "JavaScript's Atomics";
constexpr KnownFrames kGilFrames{"take_gil drop_gil", kLock, kGil, 0, "the GIL"};

// The first row that fits a frame counts. No sleep is idle for want of a row, and the inline
// namespace of libc++ may have any name.
// clang-format off
constexpr std::array kKnownFrames{
  // C++
  KnownFrames{"__cxa_guard_* std::__*::__call_once", kLock, kInitializer},
  KnownFrames{"std::__*::__shared_mutex_base::lock* std::__*::*timed_mutex::*lock*", kLock, "libc++'s mutex"},
  KnownFrames{"boost::shared_mutex::*lock*", kLock, "Boost's shared_mutex"},
  KnownFrames{"std::__atomic_futex_unsigned* std::*future*::* std::__*::__assoc_sub_state::* "
              "std::*latch::* std::*barrier*::*", kRendezvous},
  KnownFrames{"std::__detail::__platform_wait* std::__detail::__waiter* std::__atomic_wait* "
              "std::*atomic*::wait std::__*::__libcpp_atomic_wait* std::__*::__atomic_wait* "
              "std::*semaphore*::*", kSleep},
  // Qt and GLib
  KnownFrames{"QReadWriteLock*::*ock* QBasicReadWriteLock::contendedTryLock*", kLock, "Qt's QReadWriteLock"},
  KnownFrames{"QSemaphore::* QWaitCondition*::* g_cond_wait* g_async_queue_*pop*", kSleep},
  // Rust
  KnownFrames{"std::sys*::Mutex::lock*", kLock, "Rust's Mutex"},
  KnownFrames{"std::sys*::RwLock::read*", kLock, "Rust's RwLock"},
  KnownFrames{"std::sys*::RwLock::write*", kLock, "Rust's RwLock", kSecondWord},
  KnownFrames{"std::*::Once::call* std::sync::*once::wait parking_lot::once::*", kLock, kInitializer},
  KnownFrames{"std::*::Once::wait* std::*::OnceLock::wait", kRendezvous},
  KnownFrames{"std::thread::*park* std::sys*::Parker::park*", kSleep, {}, kPerThread},
  KnownFrames{"std::*::Condvar::wait* std::sync::mpsc::* std::sync::mpmc::* crossbeam_channel::* "
              "parking_lot::condvar::*", kSleep},
  KnownFrames{"std::*::Barrier::wait std::thread::scoped::scope rayon_core::* tokio::runtime::*park* "
              "tokio::runtime::blocking::*", kRendezvous},
  KnownFrames{"parking_lot::raw_mutex::*", kLock, "parking_lot's Mutex", kPerThread},
  KnownFrames{"parking_lot::raw_rwlock::*", kLock, "parking_lot's RwLock", kPerThread},
  KnownFrames{"parking_lot_core::*", kPassed, {}, kPerThread},
  KnownFrames{"parking_lot::* lock_api::* core::ptr::drop_in_place core::mem::drop core::sync::* "
              "core::ops::function::* core::panic::* alloc::boxed::* __rust_* @libstd-*", kPassed},
  // Abseil. A wait for a condition goes through LockSlow too.
  KnownFrames{"absl::*Mutex::LockSlow*", kLock, kAbseil, kUnlessOuter | kPerThread},
  KnownFrames{"absl::*Mutex::Trans", kLock, kAbseil, kPerThread},
  KnownFrames{"absl::*Mutex::*LockWhen* absl::*Mutex::Await* absl::*CondVar::Wait*", kSleep, {}, kPerThread},
  KnownFrames{"absl::*Notification::* absl::*BlockingCounter::* absl::*Barrier::*", kRendezvous, {}, kPerThread},
  KnownFrames{"absl::*SpinLock::SlowLock", kLock, "Abseil's SpinLock"},
  KnownFrames{"absl::*SpinLockWait", kLock, kInitializer},
  KnownFrames{"AbslInternalPerThreadSem* absl::*PerThreadSem::*", kPassed, {}, kPerThread},
  KnownFrames{"AbslInternal* absl::*_internal::* absl::*Mutex*::* absl::*CondVar::* absl::*call_once "
              "@libabsl_*", kPassed},
  // folly
  KnownFrames{"folly::SharedMutexImpl::*", kLock, "folly's SharedMutex"},
  KnownFrames{"folly::detail::distributed_mutex::*", kLock, "folly's DistributedMutex", kPerThread},
  KnownFrames{"folly::MicroLock*::*", kLock, "folly's MicroLock"},
  KnownFrames{"folly::*Baton::* folly::*Sem*::* folly::*Queue::* folly::EventCount::* "
              "folly::detail::TurnSequencer::*", kSleep},
  KnownFrames{"folly::*Future*::* folly::futures::detail::*", kRendezvous},
  KnownFrames{"folly::detail*::* folly::Synchronized*::* folly::LockedPtr*::* folly::*atomic_notif* "
              "folly::ParkingLot::* folly::parking_lot_detail::* @libfolly*", kPassed},
  // oneTBB waits on an address only for its mutexes.
  KnownFrames{"tbb::detail::r1::wait_on_address tbb::detail::d1::mutex::* tbb::detail::d1::rw_mutex::*",
              kLock, "oneTBB's mutex", kPerThread},
  KnownFrames{"tbb::detail::r1::wait_bounded_queue_monitor", kSleep, {}, kPerThread},
  KnownFrames{"tbb::* @libtbb.so*", kRendezvous, {}, kUnlessOuter | kPerThread},
  // OpenMP's locks are recorded, so what is left is its barriers and its pool.
  KnownFrames{"@libgomp* @libomp* @libiomp*", kRendezvous},
  // Interpreters
  kGilFrames,
  KnownFrames{"ObjectMonitor::EnterI ObjectMonitor::ReenterI ObjectMonitor::ExitEpilog ObjectMonitor::exit* "
              "ObjectMonitor::*enter_internal *Synchronizer::exit",
              kLock, kJava, kByCaller, "synchronized (Java)"},
  // A latch waits in acquire() too, and the compiler may have inlined all that calls that.
  KnownFrames{"java.util.concurrent.locks.Reentrant*Lock* java.util.concurrent.locks.StampedLock* "
              "java.util.concurrent.locks.*Synchronizer.release", kLock, kJavaLock, kByCaller, "Lock (Java)"},
  KnownFrames{"java.util.concurrent.locks.*Synchronizer.acquire", kLockOrEvent, kJavaLock,
              kUnlessOuter | kByCaller, "Lock (Java)"},
  KnownFrames{"java.util.concurrent.CountDownLatch* java.util.concurrent.Semaphore* "
              "java.util.concurrent.locks.*Synchronizer.*Shared*", kSleep},
  KnownFrames{"java.util.concurrent.locks.* jdk.internal.misc.Unsafe.*", kPassed},
  // A script's futex, which is a lock where the function's name says so.
  KnownFrames{"v8::internal::FutexEmulation::Wait*", kLockOrEvent, kAtomics, kPerThread | kByCaller, "Atomics.wait"},
  KnownFrames{"os::PlatformEvent::* PlatformEvent::* PyThread_*_lock* lock_PyThread_* _thread_lock_* "
              "_PySemaphore_* _PyMutex_*", kPassed},
  // From 3.13.1 on, Python's Lock has a new semaphore for each wait. Condition is made of Locks.
  KnownFrames{"_PyParkingLot_*", kLockOrEvent, kPythonLock, kUnlessOuter | kByCaller, "threading.Lock"},
  KnownFrames{"_PyRecursiveMutex_* _thread_RLock_* PyMutex_* _PyCriticalSection*", kLock, kPythonLock,
              kByCaller, "a lock of Python's"},
  KnownFrames{"PyEvent_Wait* ThreadHandle_join _queue_SimpleQueue_get* os::create_thread", kRendezvous},
  // A process of PostgreSQL's has one semaphore for all LWLocks. It sleeps there too while another
  // takes one on its behalf.
  KnownFrames{"PGSemaphore* LWLock*", kLock, "PostgreSQL's LWLock", kPerThread | kByCaller, "LWLock"},
  // Erlang's idle schedulers. Its locks use the same events, but without a time limit.
  KnownFrames{"ethr_event_twait", kRendezvous},
  KnownFrames{"ethr_event_wait", kSleep},
  KnownFrames{"ethr_event_swait", kPassed},
  KnownFrames{"ethr_rwmutex_* ethr_mutex_*", kLock, kErlang, kPerThread | kByCaller, "a lock of Erlang's"},
};

/// By the function that the program called, or that one called.
constexpr std::array kGlibcLocks{
  KnownFrames{"malloc* calloc realloc* free cfree *memalign aligned_alloc valloc pvalloc mallinfo* "
              "__libc_*alloc __libc_free _int_*alloc _int_free", kLock, kMalloc, 0, "malloc's arenas"},
  KnownFrames{"rand random srand srandom initstate setstate __random", kLock, kRandom, 0, "rand's state"},
  KnownFrames{"localtime* gmtime* mktime timegm timelocal ctime* tzset strftime* __tz_convert",
              kLock, kTimeZone, 0, "localtime's time zone"},
  KnownFrames{"*printf* *scanf* *puts *putc putchar *getc getchar *fgets getline *getdelim *fread *fwrite "
              "*fflush *flockfile", kLock, kStdio, 0, "stdio streams"},
};
// clang-format on

bool fits_frame(std::string_view pattern, const Frame& frame, const std::string& name) {
  const bool is_module = pattern.starts_with('@');
  if (is_module) pattern.remove_prefix(1);
  const std::string_view text = is_module ? file_name(frame.module) : name;
  return text.starts_with(pattern.substr(0, pattern.find('*'))) &&
         fnmatch(std::string(pattern).c_str(), std::string(text).c_str(), 0) == 0;
}

template <const auto& kTable>
const KnownFrames* find_in(const Frame& frame, const std::string& name) {
  static const auto patterns = [] {
    std::vector<std::pair<std::string_view, const KnownFrames*>> all;
    for (const KnownFrames& row : kTable) {
      for (std::string_view rest = row.patterns; !rest.empty();)
        all.emplace_back(take_until(rest, ' '), &row);
    }
    std::ranges::stable_sort(all, {}, [](const auto& each) { return each.first.starts_with('@'); });
    return all;
  }();
  const auto found = std::ranges::find_if(
      patterns, [&](const auto& each) { return fits_frame(each.first, frame, name); });
  return found != patterns.end() ? found->second : nullptr;
}

bool is_one_of(std::string_view patterns, const std::string& name) {
  while (!patterns.empty()) {
    if (fnmatch(std::string(take_until(patterns, ' ')).c_str(), name.c_str(), 0) == 0) return true;
  }
  return false;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

/// The runtimes' own stubs, and their standard libraries.
bool is_standard_generated(const Frame& frame, std::string_view name) {
  constexpr std::string_view kStubs =
      "global::* erts_*:* erlang:* ets:* *::code[FH]*er Builtin:* Stub:* BytecodeHandler:*";
  return is_one_of(kStubs, frame.function) || frame.file == Frame::kStub ||
         starts_with_any(name, {"java.", "javax.", "jdk.", "sun."}) ||
         starts_with_any(frame.file, {"node:", "<frozen "}) ||
         (frame.file.find("/lib/python3") != std::string::npos &&
          frame.file.find("-packages/") == std::string::npos);
}

bool is_standard(const Frame& frame, std::string_view name) {
  if (frame.is_generated()) return is_standard_generated(frame, name);
  const auto is_in = [&](std::string_view folder) {
    return frame.file.find(folder) != std::string::npos;
  };
  return starts_with_any(name, {"std::", "__gnu_cxx::", "__gthread_", "boost::", "mutrace_send"}) ||
         name == "_start" || name == "syscall" || name == "sched_yield" || is_in("/include/c++/") ||
         is_in("-gnu/c++/") || is_in("library/core/src/") || is_in("library/alloc/src/") ||
         is_in("library/std/src/") || is_in_glibc(frame) ||
         starts_with_any(file_name(frame.module), {"libstdc++.so", "libc++.so", "libc++abi.so",
                                                   "libgcc_s.so", "libmutrace.so"});
}

}  // namespace

bool is_in_glibc(const Frame& frame) {
  return frame.in_static_libc || is_file_of_glibc(frame.module);
}

std::string_view runtime_of(const Frame& frame) {
  constexpr std::array<std::pair<std::string_view, const char*>, 6> kRuntimes{
      {{kJvm, "libjvm.so libjava.so libjli.so"},
       {kCPython, "python[0-9]* libpython[0-9]*"},
       {kBeam, "beam.smp"},
       {kNode, "node libnode.so*"},
       {"Ruby", "ruby ruby[0-9]* libruby*"},
       {"Perl", "perl perl[0-9]* libperl.so*"}}};
  if (frame.is_interpreted()) return kJvm;
  for (const auto& [runtime, files] : kRuntimes) {
    if (is_one_of(files, std::string(file_name(frame.module)))) return runtime;
  }
  return {};
}

Judgement judge_sleep(std::span<const Frame> frames, bool trusts_names) {
  const bool has_map = std::ranges::any_of(frames, &Frame::is_generated);
  Judgement judgement;
  bool is_settled = false;
  bool goes_by_caller = false;
  bool is_near_the_top = true;
  bool parks = false;
  std::string_view runtime;
  for (const Frame& frame : frames) {
    if (&frame != frames.data() && frame.is_stub_for(*(&frame - 1))) continue;
    const std::string name = bare_name(frame.function);
    if (judgement.implementation == kErlang && starts_with_any(name, {"ets_", "ets:"}))
      judgement.name = "an ETS table";
    parks = parks || starts_with_any(name, {"Parker::", "jdk.internal.misc.Unsafe.park",
                                            "jdk.internal.misc.Unsafe.unpark"});
    // A name without a module is only what the next frame calls.
    if (!frame.module.empty() || name.empty()) runtime = runtime_of(frame);
    if (const KnownFrames* const known = find_in<kKnownFrames>(frame, name)) {
      // Any method may also have to wait for the collector or the compiler.
      if (is_settled || (known->implementation == kJavaLock && !parks)) continue;
      judgement.is_per_thread |= (known->traits & kPerThread) != 0;
      if (known->purpose == kPassed) continue;
      judgement = {known->purpose, known->implementation, std::string(known->name),
                   judgement.is_per_thread, (known->traits & kSecondWord) != 0};
      goes_by_caller = (known->traits & kByCaller) != 0;
      is_settled = known->purpose != kSleep && (known->traits & kUnlessOuter) == 0;
    } else if (!is_standard(frame, name) && !only_calls_futex(name)) {
      if ((is_near_the_top ? !is_settled && trusts_names
                           : frame.is_generated() && judgement.implementation == kAtomics) &&
          takes_a_lock(name))
        judgement.purpose = kLock;
      // In 3.13, `with` calls a lock in this way, and Condition does not.
      if (is_near_the_top && judgement.purpose == kLockOrEvent && name == "cfunction_call")
        judgement.purpose = kLock;
      // A wrapper's caller may still be the function that says "lock".
      if (wrapper_sign_in(name) == WrapperSign::conclusive) {
        is_settled = is_settled || judgement.purpose == kLock;
        continue;
      }
      is_near_the_top = false;
      // These two sleep in functions that serve every purpose, or that have no names.
      const bool says_nothing = !is_settled && (runtime == kBeam || runtime == kJvm);
      if (!runtime.empty() && (has_map || goes_by_caller || says_nothing)) continue;
      // Without debug symbols, only the functions that a program exports have names.
      if (goes_by_caller && name.empty() && !frame.module.empty() && !frame.is_generated())
        continue;
      if (goes_by_caller && !name.empty()) judgement.name += " under " + name;
      judgement.caller = &frame;
      break;
    }
  }
  return judgement;
}

Judgement judge_sleep(const Code& code, const Row& row, StackId stack) {
  // A stripped interpreter has no frame that names its GIL, but exports the structure around it.
  if (row.kind == Kind::condition && row.naming == Row::Naming::variable &&
      row.name.substr(0, row.name.find_first_of("+.")) == "_PyRuntime")
    return {kLock, kGilFrames.implementation, std::string(kGilFrames.name)};
  std::vector<Frame> frames;
  for (const FrameId frame : code[stack]) frames.push_back(code[frame]);
  // Erlang's schedulers yield before they sleep, in a function that a stripped build does not name.
  if (row.implementation == kYield && frames.size() > 1 && frames[1].function == "erts_schedule")
    return {kRendezvous};
  Judgement judgement = judge_sleep(frames, false);
  judgement.caller = nullptr;
  return judgement;
}

Judgement judge_glibc_lock(std::span<const Frame> frames) {
  for (const Frame& frame : frames) {
    if (!is_in_glibc(frame) && !frame.module.empty()) break;
    if (const KnownFrames* const known = find_in<kGlibcLocks>(frame, frame.function))
      return {kLock, known->implementation, std::string(known->name)};
  }
  return {kLock};
}

bool speaks_of_locking(const Code& code, StackId stack, Side side) {
  constexpr int kNearTheTop = 5;
  int own_frames = 0;
  for (const FrameId id : code[stack]) {
    const Frame& frame = code[id];
    const std::string name = bare_name(frame.function);
    // Some libraries' idle sleep passes through their locks.
    const KnownFrames* const known = find_in<kKnownFrames>(frame, name);
    if (is_in_glibc(frame) || (known != nullptr && known->purpose != kLock)) continue;
    // Java wakes the sleeper on a condition when the lock is released.
    if (side == Side::waker && known != nullptr && known->implementation == kJavaLock) return false;
    if (side == Side::sleeper ? takes_a_lock(name) : releases_a_lock(name)) return true;
    if (!is_standard(frame, name) && ++own_frames == kNearTheTop) break;
  }
  // A binary semaphore is as often a lock as a signal.
  return side == Side::sleeper && std::ranges::any_of(code[stack], [&](FrameId id) {
           const std::string& name = code[id].function;
           return name.find("counting_semaphore<1l>") != name.npos ||
                  name.find("counting_semaphore<1>") != name.npos;
         });
}

bool is_part_of(const Frame& frame, std::string_view implementation) {
  const KnownFrames* const known = find_in<kKnownFrames>(frame, bare_name(frame.function));
  return known != nullptr && !implementation.empty() && known->implementation == implementation;
}

bool allocates(const Frame& frame) {
  const std::string name = bare_name(frame.function);
  if (starts_with_any(frame.function, {"operator new", "operator delete"}) ||
      starts_with_any(name, {"__rust_alloc", "__rust_dealloc", "__rust_realloc", "__rdl_"}) ||
      starts_with_any(file_name(frame.module), {"libjemalloc", "libtcmalloc", "libmimalloc"}))
    return true;
  const KnownFrames* const known = find_in<kGlibcLocks>(frame, name);
  // A function of the program's may well be called malloc_page().
  return known != nullptr && known->implementation == kMalloc &&
         (is_in_glibc(frame) || name.find('_') == std::string::npos);
}

bool is_runtimes_lock(const Frame& frame, const std::string& name) {
  return (frame.is_generated() || name.starts_with("ethr_")) &&
         find_in<kKnownFrames>(frame, name) != nullptr;
}

bool is_library(const Frame& frame, const std::string& name) {
  if (is_runtimes_lock(frame, name)) return false;
  const auto is_of_library = [](const std::string& function) {
    return is_library({.function = function}, bare_name(function));
  };
  return (!frame.folded.empty() && std::ranges::all_of(frame.folded, is_of_library)) ||
         is_standard(frame, name) || find_in<kKnownFrames>(frame, name) != nullptr;
}

}  // namespace mutrace
