// Each kind of lock other than a pthread lock call, against the program's own clock.

#include "report/live/find_reporter.hpp"
#include "tests/end_to_end/sights.hpp"

namespace mutrace::test {
namespace {

struct Case {
  std::string program;
  std::string scenario;
  /// A part of the row's name.
  std::string name = {};
  std::string implementation = {};
  bool is_sampled = false;
  /// The start of the names of the holder and the waiter, if that is not the scenario's.
  std::string prefix = scenario;
};

void PrintTo(const Case& the_case, std::ostream* out) {
  *out << the_case.scenario;
}  // NOLINT(readability-identifier-naming)

using Variant = std::tuple<Case, bool>;

class EachLock : public EndToEndWith<Variant> {
 protected:
  const Case& the_case_ = std::get<Case>(GetParam());
  std::string file_ = program(the_case_.program + (std::get<bool>(GetParam()) ? "_framed" : ""));

  void SetUp() override { SKIP_WITHOUT(file_); }

  /// The waiting in the entries of `list` whose stack has the function.
  static double waiting_in(const Profiled& run, const Json& list, const std::string& function) {
    double total = 0;
    for (const Json& entry : list) {
      if ((run.functions(entry["stack"]) + run.functions(entry.value("acquired_at", Json(0))))
              .find(function) != std::string::npos)
        total += entry["wait_ns"].get<double>();
    }
    return total;
  }
};

std::string name_of(const ::testing::TestParamInfo<Variant>& info) {
  const Case& the_case = std::get<Case>(info.param);
  return the_case.program + "_" + the_case.scenario + (std::get<bool>(info.param) ? "_framed" : "");
}

class LongHold : public EachLock {};

TEST_P(LongHold, HasItsWaitItsWaiterAndItsHolder) {
  const std::string waiter = the_case_.prefix + "_waiter";
  const std::string holder = the_case_.prefix + "_holder";
  // glibc's plain locks do not say who has them.
  const bool has_holder = the_case_.scenario != "arena";
  Nanoseconds seen{};
  const Sight has_lasted = [&](const Report& profile) {
    if (!profile.has_rows()) return false;
    const Row& first =
        profile.locks.empty() ? profile.sleeps[0] : static_cast<const Row&>(profile.locks[0]);
    if (first.name.find(the_case_.name) == std::string::npos) return false;
    if (seen = first.wait(); seen == Nanoseconds{}) return false;
    // The samples of a holder that shows only by its wake do not count before that.
    await_looks(find_reporter(profile.pid));
    return true;
  };
  const Profiled run = until_seen({file_, the_case_.scenario}, {has_lasted}, {},
                                  {{"MALLOC_ARENA_MAX", "1"}, {"MUTRACE_TIMELINE_MIN", "1ms"}});
  const Json& lock = run.profile["locks"].at(0);
  EXPECT_THAT(lock["name"].get<std::string>(), HasSubstr(the_case_.name));
  EXPECT_EQ(lock.value("implementation", ""), the_case_.implementation);
  EXPECT_EQ(lock["wait_estimated"], the_case_.is_sampled);
  const double waited = lock["wait_ns"];
  EXPECT_GT(waited, seen.count());
  if (!the_case_.is_sampled) {
    EXPECT_THAT(run.profile["wait_ns"], IsBetween(waited, run.told("waited"))) << "counted twice";
  }
  EXPECT_THAT(total_of(run.profile["threads"], "wait_ns"),
              IsWithin(0.001, run.profile["wait_ns"].get<double>()));
  EXPECT_GT(waiting_in(run, lock["waiters"], waiter), waited / 2);
  EXPECT_EQ(waiting_in(run, lock["holders"], holder) > waited / 2, has_holder) << run.err;
  EXPECT_EQ(waiting_in(run, lock["inside"], holder) > 0, has_holder) << run.err;
  double on_timeline = 0;
  for (const Json& event : run.profile["events"]) {
    if (event["kind"] == "wait" && event["lock"] == 0)
      on_timeline += event["length_ns"].get<double>();
  }
  EXPECT_THAT(on_timeline, IsBetween(seen.count(), waited));

  EXPECT_EQ(reported({"saved"}).out, read_file(path("saved")));
  EXPECT_THAT(run.err, HasSubstr(the_case_.is_sampled ? "Threads waited ~" : "Threads waited "));
  EXPECT_THAT(
      run.err,
      ContainsRegex("Waited in\n +[0-9]+%  (the_table|allocate|Turnstile::pass|[a-z_:]*_waiter) "));
}

const std::vector<Case> kLongHolds = [] {
  std::vector<Case> cases{
      {"other_locks", "retake", "state_mutex"},
      {"other_locks", "herd", "state_mutex", "", false, "retake"},
      {"other_locks", "local_static", "lookup_table", "one-time initialization"},
      {"other_locks", "call_once", "config_flag"},
      {"other_locks", "posix_once", "setup_once"},
      {"other_locks", "own_futex", "turnstile"},
      {"other_locks", "stream", "stdio", "glibc's stdio", true},
      {"other_locks", "standard_output", "stdout", "glibc's stdio", true},
      {"other_locks", "slow_write", "stdio", "glibc's stdio", true},
      {"other_locks", "loader", "the dynamic loader", "glibc's loader", true},
      {"other_locks", "arena", "malloc's arenas", "glibc's malloc", true},
      {"abseil", "abseil", "abseil_waiter", "Abseil's Mutex"},
      {"abseil", "abseil_reader", "abseil_reader_waiter", "Abseil's Mutex"},
      {"onetbb", "tbb_mutex", "tbb_mutex_waiter", "oneTBB's mutex"},
      {"onetbb", "tbb_reader", "tbb_reader_waiter", "oneTBB's mutex"},
      {"rust_locks", "mutex", "rust_locks::COUNTER", "Rust's Mutex"},
      {"rust_locks", "reader", "rust_locks::TABLE", "Rust's RwLock"},
      {"rust_locks", "writer", "rust_locks::TABLE", "Rust's RwLock"},
      {"rust_locks", "parking", "parking_waiter", "parking_lot's Mutex"},
      {"rust_locks", "once", "rust_locks::", "one-time initialization"}};
  for (const char* const runtime : {"gnu_openmp", "llvm_openmp"}) {
    cases.insert(cases.end(), {{runtime, "omp_lock", "plain_lock"},
                               {runtime, "omp_nested", "nest_lock"},
                               {runtime, "critical", "omp critical"},
                               {runtime, "named", "omp critical(tally)"}});
  }
  return cases;
}();

INSTANTIATE_TEST_SUITE_P(Kinds, LongHold,
                         ::testing::Combine(::testing::ValuesIn(kLongHolds), ::testing::Bool()),
                         name_of);

class BusyGlibcLock : public EachLock {};

TEST_P(BusyGlibcLock, HasAPlainNameTheCallingLinesAndARemedy) {
  const Profiled run =
      until_seen({file_, the_case_.scenario}, {report_with(the_case_.implementation)}, {},
                 {{"MALLOC_ARENA_MAX", "1"}});
  EXPECT_GT(waiting_in(run, run.lock(the_case_.name)["waiters"], the_case_.scenario + "_waiter"),
            0);
}

INSTANTIATE_TEST_SUITE_P(
    Kinds, BusyGlibcLock,
    ::testing::Combine(
        ::testing::Values(Case{"other_locks", "allocating", "malloc's arenas", "MALLOC_ARENA_MAX"},
                          Case{"other_locks", "drawing", "rand's state", "random_r"},
                          Case{"other_locks", "dating", "time zone", "Keep the result"}),
        ::testing::Bool()),
    name_of);

class Idle : public EachLock {};

TEST_P(Idle, IsNeitherContentionNorInDoubt) {
  const Profiled run = save("saved", {file_, the_case_.scenario});
  EXPECT_LT(run.profile["wait_ns"], 100'000'000);
  EXPECT_THAT(mutrace({"report", "saved"}).out, Not(ContainsRegex("Not explained|Threads slept")));
}

INSTANTIATE_TEST_SUITE_P(
    Kinds, Idle,
    ::testing::Combine(::testing::Values(Case{"sleep", "future"}, Case{"sleep", "latch"},
                                         Case{"sleep", "barrier"}, Case{"sleep", "atomic_wait"},
                                         Case{"sleep", "join"}, Case{"sleep", "fed_semaphore"},
                                         Case{"sleep", "fed_pool"}, Case{"sleep", "pipeline"},
                                         Case{"abseil", "abseil_idle"}, Case{"onetbb", "tbb_idle"},
                                         Case{"rust_locks", "idle"}, Case{"gnu_openmp", "omp_idle"},
                                         Case{"llvm_openmp", "omp_idle"}),
                       ::testing::Bool()),
    name_of);

}  // namespace
}  // namespace mutrace::test
