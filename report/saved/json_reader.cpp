#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <limits>

#include "report/model/frame_table.hpp"
#include "report/saved/json.hpp"
#include "report/saved/json_names.hpp"
#include "report/saved/json_stream.hpp"

namespace mutrace {
namespace {

using Json = JsonValue;
using Type = JsonValue::Type;

/// A value that is not what its key calls for. The path grows as the exception travels outwards.
struct Misfit {
  std::string complaint;
  std::string path = {};
};

template <typename Read>
void within(std::string_view key, Read read) {
  try {
    read();
  } catch (Misfit& misfit) {
    misfit.path.insert(0, "." + std::string(key));
    throw;
  }
}

template <typename Read>
void within(std::size_t index, Read read) {
  try {
    read();
  } catch (Misfit& misfit) {
    misfit.path.insert(0, fmt::format("[{}]", index));
    throw;
  }
}

void expect(bool holds, const char* what) {
  if (!holds) throw Misfit{fmt::format("is not {}", what)};
}

/// Tools that keep numbers as doubles write large ones as 1.2e+19, and some write 5 as 5.0.
std::uint64_t whole_number(const Json& json, std::uint64_t most) {
  const double real = json.is_number() ? json.real() : -1;
  expect(real >= 0 && real == std::floor(real), "a whole number from 0 up");
  const bool fits = json.is(Type::whole) || real < 0x1p64;
  const std::uint64_t number =
      json.is(Type::whole) || !fits ? json.whole() : static_cast<std::uint64_t>(real);
  if (!fits || number > most) throw Misfit{fmt::format("is more than {}", most)};
  return number;
}

struct Reader {
  template <typename T>
  static void read(const Json& json, T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      expect(json.is(Type::boolean), "true or false");
      value = json.whole() != 0;
    } else if constexpr (std::is_same_v<T, int>) {
      // A damaged recording can hold anything.
      expect(json.is_number() && std::abs(json.real() + 0.5) < 0x1p31, "a 32-bit number");
      value = static_cast<int>(json.real());
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(whole_number(json, std::numeric_limits<T>::max()));
    } else if constexpr (requires { words_for(value); }) {
      const auto words = words_for(value);
      const auto found = std::ranges::find(words, json.text());
      if (found == words.end())
        throw Misfit{fmt::format("is not one of {}", fmt::join(words, ", "))};
      value = static_cast<T>(found - words.begin());
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(whole_number(json, UINT32_MAX));
    } else {
      expect(json.is(Type::object), "an object");
      T::fields([&](Field field, auto&& member) { read_field(json, field, member); }, value);
    }
  }
  static void read(const Json& json, std::string& text) {
    expect(json.is(Type::text), "text");
    text = json.text();
  }
  static void read(const Json& json, Nanoseconds& length) {
    length = Nanoseconds(whole_number(json, UINT64_MAX));
  }
  static void read(const Json& json, Hex<std::uint64_t>& address) {
    const std::string_view text = json.text();
    const char* const end = text.data() + text.size();
    expect(text.starts_with("0x") &&
               std::from_chars(text.data() + 2, end, address.value, 16).ptr == end,
           "an address such as \"0x1f20\"");
  }
  static void read(const Json& json, OfBoth<Nanoseconds>& time) {
    time.exclusive = value_of<Nanoseconds>(json) - (time.is_sum ? time.shared : Nanoseconds{});
  }
  static void read(const Json& /*json*/, Finding& /*derived*/) {}
  static void read(const Json& json, Deadlock& deadlock) {
    read<DeadlockStep>(json, deadlock);
    expect(!deadlock.empty(), "a list of one step or more");
  }
  static void read(const Json& json, Histogram& histogram) {
    for (const Histogram::Bin& bin : value_of<std::vector<Histogram::Bin>>(json))
      histogram.add(bin);
  }
  static void read(const Json& json, Series& series) {
    for (const auto& pair : value_of<std::vector<std::vector<std::uint64_t>>>(json)) {
      expect(pair.size() == 2 && pair[0] < kMostSteps,
             "a list of steps below 4096, each with a time");
      series[static_cast<std::uint32_t>(pair[0])] += Nanoseconds(pair[1]);
    }
  }
  template <typename T>
  static void read(const Json& json, std::optional<T>& value) {
    value = value_of<T>(json);
  }
  template <typename T>
  static void read(const Json& json, std::vector<T>& items) {
    expect(json.is(Type::list), "a list");
    for (const Json& item : json) within(items.size(), [&] { read(item, items.emplace_back()); });
  }

  template <typename T>
  static T value_of(const Json& json, T value = {}) {
    read(json, value);
    return value;
  }

  static void read_field(const Json& object, Field field, auto& value) {
    if (field.has(kDerived | kLong | kByHand)) return;
    if (const auto found = object.find(field.key)) {
      within(field.key, [&] { read(*found, value); });
    } else if (field.has(kRequired)) {
      throw Misfit{fmt::format("has no \"{}\"", field.key)};
    }
  }

  static constexpr std::uint64_t kMostSteps = 4096;
};

class ProfileReader {
 public:
  ProfileReader() {
    profile_.stacks.clear();
    profile_.sampling.state = Sampling::State::absent;
    for (std::size_t i = 0; i < kLockLists.size(); ++i) {
      lists_[kLockLists[i]] = [this, i](const Json& item) { add_lock(item, i); };
    }
    const auto add_list = [&]<typename T>(Field field, T&& items) {
      if constexpr (IsList<std::remove_cvref_t<T>>) {
        if (!field.has(kLong)) return;
        lists_[field.key] = [&items, field](const Json& item) {
          if (!field.has(kDerived)) Reader::read(item, items.emplace_back());
        };
      }
    };
    Profile::fields(add_list, profile_);
    lists_["stacks"] = [this](const Json& item) { add_stack(item); };
    lists_["frames"] = [this](const Json& item) {
      listed_frames_.push_back(frames_.add(Reader::value_of<Frame>(item)));
    };
  }

  Profile read(std::string_view text) && {
    const JsonTree tree = parse_in_items(
        text, [&](const std::string& key) { return lists_.contains(key); },
        [&](const std::string& list, std::size_t index, const Json& item) {
          unless_misfit(
              [&] { within(list, [&] { within(index, [&] { lists_.at(list)(item); }); }); });
        });
    const Json rest(tree);
    check_version(rest);
    std::optional<Nanoseconds> total;
    unless_misfit([&] {
      Reader::read(rest, profile_);
      Reader::read_field(rest, {"wait_ns"}, total);
      for (const auto& list : lists_) {
        within(list.first, [&] {
          expect(!rest.find(list.first) || rest.find(list.first)->is(Type::list), "a list");
        });
      }
    });
    if (misfit_)
      throw BadProfile(fmt::format("is not a valid profile: {} {}", misfit_->path.substr(1),
                                   misfit_->complaint));
    gather_locks();
    place_listed_frames();
    if (profile_.stacks.empty()) profile_.stacks.emplace_back();
    check_consistency(profile_, total);
    return std::move(profile_);
  }

 private:
  /// A misfit must wait for the version, which may come last, and would explain it.
  template <typename Read>
  void unless_misfit(Read read) {
    try {
      if (!misfit_) read();
    } catch (const Misfit& misfit) {
      misfit_ = misfit;
    }
  }

  static void check_version(const Json& rest) {
    const auto require = [&](const char* key) {
      if (!rest.find(key))
        throw BadProfile(fmt::format("is not a mutrace profile: it has no \"{}\"", key));
    };
    if (rest.find("traceEvents"))
      throw BadProfile("is a timeline, not a saved profile; save one with --save=FILE");
    require("version");
    const Json version = *rest.find("version");
    const double number = version.is_number() ? version.real() : 0;
    if (number > kCompactVersion) {
      throw BadProfile(fmt::format(
          "is a profile of version {:g}, from a newer mutrace; this one reads versions 1 and 2",
          number));
    }
    if (number != kFullVersion && number != kCompactVersion)
      throw BadProfile("is not a mutrace profile: its \"version\" is not 1 or 2");
    require("locks");
    require("stacks");
  }

  void add_lock(const Json& item, std::size_t list) {
    const Kind kind =
        list == 0 ? Kind::mutex : static_cast<Kind>(position(Kind::condition) + list - 1);
    Lock& lock = locks_[list].emplace_back(
        Reader::value_of(item, Lock{.naming = Lock::Naming::given, .kind = kind}));
    within("kind", [&] { expect(list_for(lock.kind) == list, "that of this list"); });
    if (lock.inside.empty()) lock.fill_inside();
    // Older profiles have no more than this one.
    std::optional<Lock::Member> hottest;
    if (lock.members.empty()) Reader::read_field(item, {"hottest"}, hottest);
    if (hottest) lock.members = {*hottest};
  }

  void add_stack(const Json& item) {
    // Inlined frames come on top of the 256 that are recorded.
    constexpr std::size_t kDeepestStack = 4096;
    Stack& stack = profile_.stacks.emplace_back();
    if (item.is(Type::list) && item.begin() != item.end() && item.begin().is_number()) {
      stacks_of_positions_.push_back(profile_.stacks.size() - 1);
      Reader::read(item, stack);
    } else {
      for (const Frame& frame : Reader::value_of<std::vector<Frame>>(item))
        stack.push_back(frames_.add(frame));
    }
    expect(stack.size() <= kDeepestStack, "within the limit of 4096 frames");
  }

  void place_listed_frames() {
    for (const std::size_t stack : stacks_of_positions_) {
      for (FrameId& frame : profile_.stacks[stack]) {
        if (position(frame) >= listed_frames_.size()) {
          throw BadProfile(
              fmt::format("is inconsistent: stack {} refers to frame {}, and there are only {}",
                          stack, position(frame), listed_frames_.size()));
        }
        frame = listed_frames_[position(frame)];
      }
    }
  }

  /// One at a time, so that they are never in memory twice.
  void gather_locks() {
    std::size_t count = 0;
    for (const std::deque<Lock>& list : locks_) count += list.size();
    profile_.locks.reserve(count);
    for (std::deque<Lock>& list : locks_) {
      for (; !list.empty(); list.pop_front()) profile_.locks.push_back(std::move(list.front()));
    }
  }

  Profile profile_;
  FrameTable frames_{profile_.frames};
  std::array<std::deque<Lock>, kLockLists.size()> locks_;
  /// Version 2 lists the frames, before or after the stacks that give their positions.
  std::vector<FrameId> listed_frames_;
  std::vector<std::size_t> stacks_of_positions_;
  std::map<std::string, std::function<void(const Json&)>> lists_;
  std::optional<Misfit> misfit_;
};

}  // namespace

Profile from_json(std::string_view text) { return ProfileReader().read(text); }

}  // namespace mutrace
