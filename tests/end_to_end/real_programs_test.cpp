#include <csignal>
#include <thread>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

class RealPrograms : public EndToEnd {
 protected:
  static void expect_full_report(const Outcome& outcome, const std::string& name) {
    EXPECT_THAT(outcome.err, ContainsRegex(kFirstLine + name + " .* acquisitions"));
    EXPECT_THAT(outcome.err, Not(ContainsRegex("short form|were lost|damaged|deadlock")));
  }

  void expect_native_result_and_report(const Command& command, const std::string& name) {
    const Outcome outcome = expect_same_as_native(command);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, Not(IsEmpty()));
    expect_full_report(outcome, name);
  }
};

TEST_F(RealPrograms, Xz) {
  SKIP_WITHOUT("xz");
  expect_native_result_and_report(
      {"sh", "-c", "seq 500000 | xz -T4 -1 --block-size=200000 | cksum"}, "xz");
}

TEST_F(RealPrograms, Python) {
  SKIP_WITHOUT("/usr/bin/python3");
  expect_native_result_and_report(
      {"/usr/bin/python3", "-c",
       "from concurrent.futures import ThreadPoolExecutor as Pool\n"
       "print(list(Pool(4).map(lambda n: sum(range(n)), [500000] * 16)))"},
      "python3");
}

TEST_F(RealPrograms, CPythonsOwnThreadingTests) {
  const Command command{
      "/usr/bin/python3",  "-m", "test", "test_thread", "test_threading", "test_threading_local",
      "test_threadsignals"};
  if (native({"/usr/bin/python3", "-c", "import test.test_threading"}).status != 0) {
    GTEST_SKIP() << "CPython's test suite is not installed";
  }
  // Some of those tests expect a child's stderr to be empty.
  const Outcome outcome =
      preloaded(command, {{"MUTRACE_OUTPUT", path("report")}, {"MUTRACE_MAX", "1"}});
  EXPECT_EQ(outcome.status, outcome.status == 0 ? 0 : native(command).status) << outcome.out;
  EXPECT_THAT(read_file(path("report")), StartsWith(kFirstLine));
}

TEST_F(RealPrograms, Perl) {
  if (native({"perl", "-Mthreads", "-e1"}).status != 0)
    GTEST_SKIP() << "threaded Perl is not installed";
  const std::string script =
      "my $n :shared = 0; $_->join for map { async { for (1..20000) { lock $n; $n++ } } } 1..4; "
      "print $n";
  expect_native_result_and_report({"perl", "-Mthreads", "-Mthreads::shared", "-e", script}, "perl");
}

TEST_F(RealPrograms, Node) {
  SKIP_WITHOUT("node");
  const std::string script =
      "const {Worker} = require('worker_threads');"
      "for (let i = 0; i < 4; i++) new Worker(`require('crypto').pbkdf2('a', 'b', 9999, 8, 'sha1',"
      "(error, key) => console.log(key.toString('hex')))`, {eval: true})";
  expect_native_result_and_report({"node", "-e", script}, "node");
}

TEST_F(RealPrograms, Java) {
  SKIP_WITHOUT("javac");
  native(
      {"sh", "-c",
       "echo 'class Sum { public static void main(String[] a) { "
       "System.out.println(java.util.stream.IntStream"
       ".range(0, 500000).parallel().mapToObj(Integer::toString).mapToInt(String::length).sum()); "
       "} }' >Sum.java"});
  expect_native_result_and_report({"java", "Sum.java"}, "java");
}

TEST_F(RealPrograms, Erlang) {
  SKIP_WITHOUT("erlc");
  ASSERT_EQ(native({"erlc", kSource + "/bench/erlang_work.erl"}).status, 0);
  expect_native_result_and_report(
      {"erl", "+S", "4:4", "-noshell", "-run", "erlang_work", "main", ".", "2000"}, "beam.smp");
}

TEST_F(RealPrograms, RocksDbOnJemalloc) {
  const std::string jemalloc = system_library("libjemalloc.so.2");
  SKIP_WITHOUT("db_bench");
  SKIP_WITHOUT(jemalloc);
  const Outcome outcome = preloaded({"db_bench", "--benchmarks=fillseq,readrandom", "--threads=4",
                                     "--num=5000", "--compression_type=none", "--db=" + path("db")},
                                    {{"LD_PRELOAD", kLibrary + ":" + jemalloc}});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("5000 of 5000 found"));
  expect_full_report(outcome, "db_bench");
}

/// In RocksDB's source, InsertItem() does its work with the shard's mutex held.
TEST_F(RealPrograms, RocksDbInsertsUnderItsCachesLockWhichAttachingFindsToo) {
  SKIP_WITHOUT("db_bench");
  const Command common{"db_bench", "--num=50000", "--compression_type=none", "--db=" + path("db")};
  ASSERT_EQ(native(common + Command{"--benchmarks=fillseq,compact"}).status, 0);
  const Child server(Command{kCommand} + common +
                         Command{"--benchmarks=readrandom", "--use_existing_db", "--duration=200",
                                 "--threads=16", "--cache_numshardbits=0", "--cache_size=1000000"},
                     {}, path(""));
  const std::string pid = std::to_string(server.pid());
  await("an insertion", [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return ::testing::Value(
        mutrace({"report", "--pid", pid, "--format=folded", "--view=inside"}).out,
        ContainsRegex("InsertItem;[^\n]*LRUCacheShard"));
  });
  const Json address =
      reported({"--pid", pid, "--lock=LRUCacheShard"}).profile["locks"].at(0)["hottest"]["address"];
  await("the same lock from outside", [&] {
    return mutrace({"attach", pid, "--duration=300ms"}).out.find(address.get<std::string>()) !=
           std::string::npos;
  });
}

TEST_F(RealPrograms, MemcachedUnderLoadEndedWithSigterm) {
  const std::string client = kBuild + "/bench/memcached_client";
  SKIP_WITHOUT("memcached");
  SKIP_WITHOUT(client);
  Child server({"memcached", "-t", "4", "-u", "root", "-s", path("socket")},
               {{"LD_PRELOAD", kLibrary}}, path(""));
  for (int i = 0; i < 3000 && native({client, path("socket"), "1"}).status != 0; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_THAT(native({client, path("socket"), "200"}).out, StartsWith("40000 "));
  kill(server.pid(), SIGTERM);
  const Outcome outcome = server.finish();
  EXPECT_EQ(outcome.status, 0);
  expect_full_report(outcome, "memcached");
}

/// With two addresses, the workers take turns to wait for a connection, and do so under a mutex.
TEST_F(RealPrograms, AnIdleApacheIsNotContended) {
  const std::string modules = "/usr/lib/apache2/modules/";
  SKIP_WITHOUT("/usr/sbin/apache2");
  unprivileged();
  const std::string own = "127." + std::to_string(getpid() >> 16) + "." +
                          std::to_string(getpid() >> 8 & 255) + "." +
                          std::to_string(getpid() & 255);
  write("conf",
        "ServerName localhost\nPidFile pid\nErrorLog log\nUser #65534\nGroup #65534\n"
        "Mutex pthread\nListen " +
            own + ":18431\nListen " + own +
            ":18432\n"
            "LoadModule mpm_prefork_module " +
            modules +
            "mod_mpm_prefork.so\n"
            "LoadModule authz_core_module " +
            modules + "mod_authz_core.so\n");
  // It signals its whole process group when it stops.
  Child server({"setsid", kCommand, "--tree", "--save=saved", "/usr/sbin/apache2", "-DFOREGROUND",
                "-d", path(""), "-f", path("conf")},
               {}, path(""));
  await("idle workers", [&] {
    return mutrace({"report", "--tree", "--pid", std::to_string(server.pid())})
               .out.find("accept mutex") != std::string::npos;
  });
  kill(server.pid(), SIGTERM);
  EXPECT_THAT(server.finish().err, Not(HasSubstr("Long holds")));
  const Json profile = reported({"saved"}).profile;
  EXPECT_EQ(profile["verdict"], "unsure");
  EXPECT_EQ(profile["locks"].at(0)["instances"], 1);
}

}  // namespace
}  // namespace mutrace::test
