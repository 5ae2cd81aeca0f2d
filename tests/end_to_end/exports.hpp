#pragma once

#include "tests/end_to_end/fixture.hpp"

namespace mutrace::test {

inline const std::string kHostile =
    "</script><img src=x onerror=alert(1)>&amp; 'a\";b\n\x1b[2J\xff@title@ 12";

class Exporting : public EndToEnd {
 protected:
  void make(const std::string& format, const std::string& view = "holders") {
    ASSERT_EQ(mutrace({"report", "p", "--format", format, "--view", view, "-o", "export." + format})
                  .status,
              0);
  }

  /// With the same text in every function, file, module and source line too.
  void save_hostile() {
    Json profile =
        save("p", {program("stepped"), "hostile_names", kHostile}, {{"MUTRACE_TIMELINE_MIN", "0"}})
            .profile;
    const std::string text = profile["program"] = profile["locks"][0]["name"];
    for (Json& stack : profile["stacks"]) {
      for (Json& frame : stack)
        frame.update({{"function", "#f;\n\x1b\"&" + frame["line"].dump()},
                      {"file", text},
                      {"module", text},
                      {"source", text}});
    }
    write("p", profile.dump());
  }
};

}  // namespace mutrace::test
