#pragma once

// Reads JSON straight into the objects that it is for, with no tree in between. Whoever takes the
// start of a list or an object says who is to take its items or members. The rest is skipped.

#include <boost/container/static_vector.hpp>
#include <functional>

#include "report/model/fields.hpp"

namespace mutrace {

/// A value that is not what its key calls for, as in `locks[0].name is not text`.
struct Misfit : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class JsonReader {
 public:
  struct Value {
    enum Type { null, boolean, number, text, list, object } type;
    /// Of a boolean, a number or text. It lasts for the call.
    std::string_view spelling;
  };
  using Take = std::function<void(const Value&)>;

  static constexpr std::size_t kMostEntries = 4'000'000;

  /// Throws Misfit and BadProfile.
  void parse(const char* text, Take root);

  /// Each entry takes `size` bytes of memory.
  void open_list(const Value& value, Take item, std::size_t size, std::size_t most = kMostEntries);
  void open_object(const Value& value);
  void add_member(Field field, Take take) { slots_.push_back({field, std::move(take)}); }
  /// For the end of what was opened last.
  void then(std::function<void()> job) { levels_.back().jobs.push_back(std::move(job)); }

  void expect(bool holds, std::string_view what) const {
    if (!holds) fail("is not ", what);
  }
  [[noreturn]] void fail(std::string_view complaint, std::string_view more = "") const;
  [[noreturn]] void refuse(std::string_view limit) const;

  /// Tools that keep numbers as doubles write large ones as 1.2e+19, and some write 5 as 5.0.
  [[nodiscard]] std::uint64_t whole_number(const Value& value, std::uint64_t most) const;
  /// NaN for what is no number.
  static double real_number(const Value& value);

 private:
  struct Handler;
  /// A profile nests 7 deep.
  static constexpr std::size_t kDeepest = 32;

  struct Slot {
    Field field;
    Take take;
    bool is_seen = false;
  };
  struct Level {
    std::size_t first_slot;
    /// The one for the latest key, or that of a list's items. Null for a key that we do not know.
    Slot* current = nullptr;
    /// Zero for an object.
    std::size_t most = 0;
    std::size_t item_size = 0;
    std::size_t count = 0;
    boost::container::static_vector<std::function<void()>, 8> jobs = {};
  };

  void take(const Value& value, std::size_t offset);
  void find_member(std::string_view key);
  void close();
  [[nodiscard]] std::string path() const;

  /// Neither moves while one of its functions runs. What we read into nests only so far.
  boost::container::static_vector<Slot, 512> slots_;
  boost::container::static_vector<Level, kDeepest> levels_;
  std::size_t skipped_depth_ = 0;
  std::size_t memory_ = 0;
};

}  // namespace mutrace
