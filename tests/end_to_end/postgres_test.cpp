// PostgreSQL: a process for each client, and locks of its own in memory that they share.

#include <csignal>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

/// Adds up the seconds that pg_stat_activity shows in LWLock waits, until there is a file `done`.
constexpr const char* kSampling = R"(
create function sample() returns float language plpgsql as $$
declare total float := 0; before timestamptz := clock_timestamp(); at timestamptz;
begin
  while pg_stat_file('done', true) is null loop
    perform pg_sleep(0.002 + random() * 0.004), pg_stat_clear_snapshot();
    at := clock_timestamp();
    total := total + extract(epoch from at - before) *
        (select count(*) from pg_stat_activity where wait_event_type = 'LWLock');
    before := at;
  end loop;
  return total;
end $$)";

class Postgres : public EndToEnd {
 protected:
  void SetUp() override {
    std::error_code none;
    for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", none))
      programs_ = version.path() / "bin";
    SKIP_WITHOUT(tool("initdb"));
    as_owner_ = unprivileged();
    const Outcome made =
        native(as_owner_ + Command{tool("initdb"), "--no-sync", "-U", "postgres", path("data")});
    ASSERT_EQ(made.status, 0) << made.err;
  }

  [[nodiscard]] std::string tool(const std::string& name) const { return programs_ / name; }
  [[nodiscard]] Command client(const std::string& name) const {
    return {tool(name), "-h", path(""), "-p", "5432", "-U", "postgres"};
  }
  [[nodiscard]] Command query(const std::string& text) const {
    return client("psql") + Command{"-XAtc", text};
  }

  /// With a delay, a flush takes long on any disk.
  std::unique_ptr<Child> start(const Command& before, const Command& settings = {}) {
    auto server = std::make_unique<Child>(
        as_owner_ + before +
            Command{tool("postgres"), "-D", path("data"), "-k", path(""), "-p", "5432", "-h", "",
                    "--commit_delay=1000", "--commit_siblings=0"} +
            settings,
        Variables{}, path(""));
    await("the server", [&] { return native(query("select 1")).status == 0; });
    native(query("create table if not exists log(entry int)"));
    return server;
  }
  static void stop(Child& server) {
    kill(server.pid(), SIGINT);
    EXPECT_EQ(server.finish().status, 0);
  }

  Command insertions(const std::string& how_many) {
    write("insert.sql", "insert into log values (1);");
    return client("pgbench") + Command{"-n", "-c24", "-finsert.sql", how_many, "postgres"};
  }

 private:
  std::filesystem::path programs_;
  Command as_owner_;
};

TEST_F(Postgres, TheWaitsForItsLogComeFirstAndAreAsLongAsItSays) {
  auto server = start({path("mutrace"), "--tree", "--save=before"});
  native(query(kSampling));
  Child sampling(query("select sample()"), {}, path(""));
  await("the sampling", [&] {
    return native(query("select 1 from pg_stat_activity where wait_event = 'PgSleep'")).out ==
           "1\n";
  });
  ASSERT_EQ(native(insertions("-T3")).status, 0);
  write("data/done", "");
  const double its_own = std::stod(sampling.finish().out) * 1e9;
  stop(*server);

  const Profiled run = reported({"before"});
  const Json& first = run.profile["locks"].at(0);
  EXPECT_EQ(first["name"], "LWLock under XLogFlush");
  EXPECT_EQ(first["instances"], 1);
  EXPECT_EQ(first["locked_unknown"], true);
  EXPECT_GT(run.blame(first, "XLogFlush", "stack"), 0.8 * first["wait_ns"].get<double>());
  EXPECT_THAT(run.profile["wait_ns"], IsWithin(0.2, its_own));
  EXPECT_THAT(
      mutrace({"report", "before"}).out,
      Not(ContainsRegex("Shared with other|Kept other|: semaphore, for|used in\n +InitProcess")));

  server = start({path("mutrace"), "--tree", "--save=after"}, {"--synchronous_commit=off"});
  ASSERT_EQ(native(insertions("-T1")).status, 0);
  stop(*server);
  EXPECT_THAT(mutrace({"diff", "before", "after"}).out,
              ContainsRegex("LWLock under XLogFlush +(went|better -(9[0-9]|100))"));
}

TEST_F(Postgres, AttachingFindsTheSameLock) {
  const auto server = start({});
  const std::string pid = std::to_string(server->pid());
  EXPECT_THAT(mutrace({"attach", "--duration=100ms", pid}).out, HasSubstr("--tree takes them in"));
  const Child load(insertions("-T600"), {}, path(""));
  await("the waits", [&] {
    return mutrace({"attach", "--tree", "--duration=1s", pid})
               .out.find("#1 LWLock under XLogFlush: ") != std::string::npos;
  });
  stop(*server);
}

}  // namespace
}  // namespace mutrace::test
