#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <regex>
#include <thread>

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {
namespace {

namespace fs = std::filesystem;

const Json& waiter_frames(const Profiled& run) {
  return run.profile["stacks"][run.profile["locks"][0]["waiters"][0]["stack"].get<std::size_t>()];
}

void expect_lines(const Profiled& run) {
  const Json& frames = waiter_frames(run);
  ASSERT_GE(frames.size(), 3);
  EXPECT_THAT(frames[0]["function"], StartsWith("inlined_taker"));
  EXPECT_THAT(frames[1]["function"], StartsWith("outer_taker"));
  const std::string file = kSource + "/tests/programs/names.cpp";
  expect_figures(frames[0], {{"file", file}, {"line", run.told("inlined_line")}});
  expect_figures(frames[1], {{"file", file}, {"line", run.told("outer_line")}});
}

class EveryBuild : public EndToEndWith<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT(names()); }
  static std::string names() { return program("names_" + GetParam()); }
};

TEST_P(EveryBuild, StacksHaveFunctionsLinesAndInlinedFramesButNoneOfOurs) {
  const Profiled run = profile({names(), "stack_of_a_wait"});
  expect_lines(run);
  EXPECT_THAT(run.profile["stacks"].dump(), Not(HasSubstr("libmutrace")));
}

TEST_P(EveryBuild, StaticLocksGoByTheirPaths) {
  const Profiled run = profile({names(), "statics"});
  std::multiset<std::string> found;
  for (const Json& lock : run.own_locks()) found.insert(lock["name"]);
  EXPECT_THAT(found, ::testing::UnorderedElementsAre(
                         "shop::registry.shards[2].guard", "shop::registry.grid[1][2]", "hidden",
                         "twin", "twin", "with_local_static(int)::local",
                         ContainsRegex("^Table<std::.*basic_string<char.*>::guard$")));
  const std::string text = preloaded({names(), "statics"}, {{"MUTRACE_MAX", "0"}}).err;
  EXPECT_THAT(text, ContainsRegex("twin \\(names_twin.cpp\\).* 6 .*twin \\(names.cpp\\).* 5 "));
  EXPECT_THAT(text, HasSubstr("Table<...>::guard"));
}

TEST_P(EveryBuild, UnnamedLocksGoByTheFirstFrameThatTells) {
  const Profiled run = profile({names(), "wrappers"});
  EXPECT_THAT(run.own_locks()[3]["name"], StartsWith("open_cache names.cpp:"));
  EXPECT_THAT(run.own_locks()[2]["name"], StartsWith("open_log names.cpp:"));
  EXPECT_THAT(run.own_locks()[1]["name"], StartsWith("open_queue names.cpp:"));
  EXPECT_THAT(run.own_locks()[0]["name"], StartsWith("house_style names.cpp:"));
  EXPECT_THAT(profile({names(), "wrappers"}, {{"MUTRACE_WRAPPERS", "other,house_*"}})
                  .profile["locks"][0]["name"],
              StartsWith("open_pool names.cpp:"));
}

INSTANTIATE_TEST_SUITE_P(Names, EveryBuild,
                         ::testing::Values("gcc", "gcc_debug", "gcc_split", "clang", "clang_split"),
                         [](const auto& each) { return each.param; });

/// Each test has `./stripped`, and its debug information in `elsewhere/names.debug`.
class DebugFiles : public EndToEnd {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(program("names_gcc"));
    SKIP_WITHOUT("objcopy");
    shell(
        "mkdir elsewhere; objcopy --only-keep-debug $0 elsewhere/names.debug; objcopy -S $0 "
        "stripped");
  }

  void shell(const std::string& script) {
    const Outcome outcome = native({"sh", "-ec", script, program("names_gcc")});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Profiled run(const Variables& variables = {}) {
    return profile({"./stripped", "stack_of_a_wait"}, variables);
  }

  /// A socket on the loopback interface that accepts nothing, and its port.
  static std::pair<int, std::string> listen_locally() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    EXPECT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&address), size), 0);
    listen(listener, 16);
    getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
    return {listener, std::to_string(ntohs(address.sin_port))};
  }
};

TEST_F(DebugFiles, AStrippedProgramGetsOffsetsAndAdviceButNoWrongName) {
  const Profiled stripped = run();
  expect_figures(waiter_frames(stripped)[0],
                 {{"function", ""}, {"line", 0}, {"module", path("stripped")}});
  EXPECT_EQ(waiter_frames(stripped)[0]["offset"],
            waiter_frames(profile({program("names_gcc"), "stack_of_a_wait"}))[0]["offset"]);
  EXPECT_THAT(preloaded({"./stripped", "stack_of_a_wait"}).err,
              ContainsRegex("stripped\\+0x.*No debug symbols for stripped: build with -g"));
}

TEST_F(DebugFiles, AreFoundByDebugLink) {
  shell("mv elsewhere .debug; objcopy --add-gnu-debuglink=.debug/names.debug stripped");
  expect_lines(run());
}

TEST_F(DebugFiles, AreFoundByBuildIdInAGivenDirectory) {
  const std::string id = run().profile["modules"][0]["build_id"];
  const fs::path place =
      path("symbols/.build-id/" + id.substr(0, 2) + "/" + id.substr(2) + ".debug");
  fs::create_directories(place.parent_path());
  fs::rename(path("elsewhere/names.debug"), place);
  expect_lines(run({{"MUTRACE_DEBUG_DIR", "symbols"}}));
}

TEST_F(DebugFiles, MiniDebugInfoGivesFunctionNames) {
  SKIP_WITHOUT("xz");
  shell(
      "objcopy -g elsewhere/names.debug mini; xz mini; objcopy --add-section "
      ".gnu_debugdata=mini.xz stripped");
  EXPECT_THAT(waiter_frames(run())[0]["function"], StartsWith("outer_taker"));
}

TEST_F(DebugFiles, ComeFromADebuginfodOnlyWhenAskedForAlsoLaterAndThroughAProxy) {
  SKIP_WITHOUT(system_library("libdebuginfod.so.1"));
  const auto [listener, port] = listen_locally();
  const std::string id = run().profile["modules"][0]["build_id"];
  const std::string body = read_file(path("elsewhere/names.debug"));
  std::atomic<int> requests{0};
  const std::jthread server([&, listener = listener](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      const int client = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
      if (client < 0) continue;
      ++requests;
      std::string request(4096, '\0');
      recv(client, request.data(), request.size(), 0);
      const std::string reply =
          std::regex_search(request,
                            std::regex("^GET (http://[^ ]*/behind)?/buildid/" + id + "/debuginfo"))
              ? "HTTP/1.0 200 OK\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" +
                    body
              : "HTTP/1.0 404 Not Found\r\n\r\n";
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
      close(client);
    }
    close(listener);
  });
  Variables variables{{"DEBUGINFOD_URLS", "http://127.0.0.1:" + port}};
  EXPECT_EQ(waiter_frames(run(variables))[0]["line"], 0);
  EXPECT_EQ(requests, 0);
  fs::rename(path("profile"), path("saved"));
  variables["MUTRACE_DEBUGINFOD"] = "30";
  const Profiled with_symbols = run(variables);
  expect_lines(with_symbols);

  // The server has these paths only when it is asked as a proxy. Caches start empty.
  const auto through_proxy = [&, port = port](const std::string& cache) {
    return Variables{{"DEBUGINFOD_URLS", "http://127.0.0.1:" + port + "/behind"},
                     {"http_proxy", "http://127.0.0.1:" + port},
                     {"no_proxy", ""},
                     {"DEBUGINFOD_CACHE_PATH", path(cache)},
                     {"MUTRACE_DEBUGINFOD", "30"}};
  };
  expect_lines(run(through_proxy("first")));
  fs::remove(path("stripped"));
  const Outcome later =
      mutrace({"report", "saved", "--debuginfod=30", "--format=json"}, through_proxy("second"));
  expect_lines({with_symbols, Json::parse(later.out)});
}

TEST_F(DebugFiles, ASilentDebuginfodDoesNotCostTheReport) {
  SKIP_WITHOUT(system_library("libdebuginfod.so.1"));
  const auto [listener, port] = listen_locally();
  // The program would stop waiting for its report long before libdebuginfod's own limit.
  const Outcome outcome = preloaded({"sh", "-c", "./stripped stack_of_a_wait && test -s report"},
                                    {{"DEBUGINFOD_URLS", "http://127.0.0.1:" + port},
                                     {"MUTRACE_DEBUGINFOD", "1"},
                                     {"MUTRACE_OUTPUT", "report"}});
  EXPECT_EQ(outcome.status, 0);
  close(listener);
}

TEST_F(DebugFiles, AProgramReplacedWhileItRunsKeepsItsOwnNames) {
  fs::copy_file(program("names_gcc"), path("running"));
  fs::copy_file(program("blame"), path("newer"));
  expect_lines(profile({"./running", "replaced_while_running", "newer", "running"}));
}

using Libraries = EndToEnd;

TEST_F(Libraries, KeepTheirNamesWhenAnotherIsLoadedInTheirPlace) {
  const std::string first = program("libfirst_plugin.so");
  const Profiled run =
      profile({program("hazards"), "plugins", first, program("libother_plugin.so"), first});
  EXPECT_THAT(run.functions(run.lock("first_lock")["origin"]),
              ContainsRegex("^first_work.*start_thread|^first_work.*;;"));
  EXPECT_THAT(run.functions(run.lock("other_lock")["origin"]), StartsWith("other_work"));
  EXPECT_EQ(run.lock("the_mutex")["locked"], 3);
}

TEST_F(Libraries, GiveNoNamesOnceOverwritten) {
  fs::copy_file(program("libfirst_plugin.so"), path("plugin.so"));
  const Profiled run = profile(
      {program("hazards"), "plugin_overwritten", "./plugin.so", program("libother_plugin.so")});
  EXPECT_THAT(run.profile.dump(), Not(ContainsRegex("other_work|other_lock")));
  EXPECT_THAT(run.profile["modules"].dump(), HasSubstr("file_changed"));
}

}  // namespace
}  // namespace mutrace::test
