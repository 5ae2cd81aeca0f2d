#include <random>

#include "report/live/live_process.hpp"
#include "tests/end_to_end/fixture.hpp"
#include "tests/fuzz/report_on_arena.hpp"

namespace mutrace::test {
namespace {

class Damage : public EndToEnd {
 protected:
  /// The file is read once nothing writes to it any more.
  std::string sound_arena() {
    preloaded({program("endings"), "fills_the_arena"},
              {{"MUTRACE_RECORDING", "arena"}, {"MUTRACE_MAX_MEMORY", "1M"}});
    const std::string file = read_file(path("arena"));
    return file.substr(0, ArenaView(std::as_bytes(std::span(file))).header().used.load());
  }
  static std::string report_on(const std::string& arena) {
    return report_on_arena(std::as_bytes(std::span(arena)));
  }
};

TEST_F(Damage, IsNotFoundInASoundArena) {
  const std::string text = report_on(sound_arena());
  EXPECT_THAT(text, HasSubstr("41 locks"));
  EXPECT_THAT(text, Not(HasSubstr("damaged")));
}

TEST_F(Damage, NorInOneThatIsBeingWritten) {
  const Child child(
      {program("unwatched"), "churn"},
      {{"LD_PRELOAD", kLibrary}, {"MUTRACE_TIMELINE_MIN", "0"}, {"MUTRACE_TIMELINE_EVENTS", "16"}},
      path(""));
  await_step();
  LiveProcess process(child.pid());
  // Each new thread adds records.
  await("a hundred threads", [&] {
    Snapshot profile;
    for (int i = 0; i < 10; ++i)
      EXPECT_FALSE((profile = process.snapshot()).losses.may_hide_waiting());
    return profile.thread_count >= 100;
  });
}

TEST_F(Damage, IsFoundInAnArenaThatIsCutShort) {
  const std::string arena = sound_arena();
  for (std::size_t size = 0; size < arena.size(); size += 509) {
    EXPECT_THAT(report_on(arena.substr(0, size)),
                HasSubstr(size < sizeof(layout::Header) ? "damaged" : "The recording is cut short"))
        << size;
  }
}

TEST_F(Damage, OfRandomWordsStillGivesAReport) {
  const std::string sound = sound_arena();
  std::vector<std::size_t> used;
  for (std::size_t at = 0; at + 4 <= sound.size(); at += 4) {
    if (sound.compare(at, 4, std::string(4, '\0')) != 0) used.push_back(at);
  }
  int noticed = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    std::string arena = sound;
    // Copying a word from elsewhere makes offsets that are valid but wrong, and so circles.
    for (unsigned i = 0; i <= seed % 40; ++i) {
      const auto noise = static_cast<std::uint32_t>(random());
      const void* const from =
          noise % 2 == 0 ? &sound[used[random() % used.size()]] : static_cast<const void*>(&noise);
      std::memcpy(&arena[used[random() % used.size()]], from, 4);
    }
    const std::string text = report_on(arena);
    ASSERT_THAT(text, StartsWith(kFirstLine)) << seed;
    noticed += static_cast<int>(occurrences(text, "damaged"));
  }
  EXPECT_GT(noticed, 200);
}

}  // namespace
}  // namespace mutrace::test
