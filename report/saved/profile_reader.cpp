// From JSON to the model. Nothing but this file knows which release has saved a profile.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <map>
#include <memory>

#include "preload/common/text.hpp"
#include "report/saved/json_names.hpp"
#include "report/saved/json_reader.hpp"
#include "report/saved/saved.hpp"

namespace mutrace {
namespace {

using Value = JsonReader::Value;

bool is_known_version(double version) {
  return version == kFullVersion || version == kCompactVersion;
}

/// Gives what earlier releases did not save.
void bring_up_to_date(Profile& profile) {
  for_each_row(profile.locks, [](Lock& lock) {
    if (lock.inside.empty()) lock.fill_inside();
  });
  const auto merit = [&](const Module& module) {
    const std::string_view name = file_name(module.path);
    return std::tuple(module.is_program, name == profile.program, name.find(".so") == name.npos);
  };
  const auto program = std::ranges::max_element(profile.modules, {}, merit);
  if (program != profile.modules.end() && merit(*program) > std::tuple(false, false, false))
    program->is_program = true;
}

class ProfileReader : JsonReader {
 public:
  Profile read_profile(const char* text) {
    profile_.stacks.clear();
    profile_.sampling.state = Sampling::State::absent;
    parse(text, [this](const Value& value) { read_top(value); });
    std::ranges::stable_sort(profile_.sleeps, {}, &Sleep::kind);
    place_listed_frames();
    if (profile_.stacks.empty()) profile_.stacks.emplace_back();
    bring_up_to_date(profile_);
    check_consistency(profile_, stated_wait_);
    return std::move(profile_);
  }

 private:
  void read_top(const Value& value) {
    read<Run>(value, profile_);
    add_member({"version", kRequired}, [this](const Value& version) {
      expect(is_known_version(real_number(version)), "1 or 2");
    });
    add_field({"wait_ns"}, stated_wait_);
    add_rows({"locks", kRequired}, profile_.locks, Kind::mutex);
    for (std::size_t list = 1; list < kLockLists.size(); ++list)
      add_rows({kLockLists[list]}, profile_.sleeps,
               static_cast<Kind>(position(Kind::condition) + list - 1));
    add_member({"frames"},
               [this](const Value& list) { read_frames(list, listed_frames_, kMostEntries); });
    add_member({"stacks", kRequired}, [this](const Value& list) {
      // Inlined frames come on top of the 256 that are recorded.
      constexpr std::size_t kDeepestStack = 4096;
      const auto read_stack = [this](const Value& stack) {
        read_frames(stack, profile_.stacks.emplace_back(), kDeepestStack);
      };
      open_list(list, read_stack, sizeof(Stack));
    });
  }

  template <typename T>
  void add_rows(Field field, std::vector<T>& rows, Kind kind) {
    const auto read_row = [this, &rows, kind](const Value& value) {
      T& row = rows.emplace_back();
      row.naming = Row::Naming::given;
      row.kind = kind;
      read(value, row);
      then([this, &row, kind] {
        if (list_for(row.kind) != list_for(kind)) fail("has a kind that is not that of its list");
      });
    };
    add_member(field,
               [this, read_row](const Value& list) { open_list(list, read_row, sizeof(T)); });
  }

  /// Version 2 lists the frames, before or after the stacks that give their positions.
  void read_frames(const Value& list, Stack& ids, std::size_t most) {
    const auto read_frame = [this, &ids](const Value& value) {
      if (value.type == Value::number && &ids != &listed_frames_) {
        ids.push_back(static_cast<FrameId>(whole_number(value, kListed - 1) + kListed));
      } else {
        read(value, frame_ = {});
        then([this, &ids] { ids.push_back(frames_.add(profile_, frame_)); });
      }
    };
    open_list(list, read_frame, sizeof(FrameId), most);
  }

  void place_listed_frames() {
    for (Stack& stack : profile_.stacks) {
      for (FrameId& frame : stack) {
        if (position(frame) < kListed) continue;
        if (position(frame) - kListed >= listed_frames_.size()) {
          throw BadProfile(fmt::format(
              "is inconsistent: stack {} refers to frame {}, and there are only {}",
              &stack - profile_.stacks.data(), position(frame) - kListed, listed_frames_.size()));
        }
        frame = listed_frames_[position(frame) - kListed];
      }
    }
  }

  template <typename T>
  void add_field(Field field, T&& member) {
    if constexpr (std::is_lvalue_reference_v<T>) {
      add_member(field, [this, &member](const Value& value) { read(value, member); });
    } else if constexpr (std::is_class_v<T>) {
      add_member(field, [this, member](const Value& value) mutable { read(value, member); });
    }
  }

  template <typename T>
  void read(const Value& value, T& object) {
    if constexpr (std::is_same_v<T, bool> || IsMark<T>) {
      expect(value.type == Value::boolean, "true or false");
      object |= value.spelling == "true";
    } else if constexpr (std::is_same_v<T, int>) {
      // A damaged recording can hold anything.
      expect(std::abs(real_number(value) + 0.5) < 0x1p31, "a 32-bit number");
      object = static_cast<int>(real_number(value));
    } else if constexpr (std::is_integral_v<T>) {
      object = static_cast<T>(whole_number(value, std::numeric_limits<T>::max()));
    } else if constexpr (std::is_same_v<T, Nanoseconds>) {
      object = Nanoseconds(whole_number(value, UINT64_MAX));
    } else if constexpr (requires { words_for(object); }) {
      const auto words = words_for(object);
      const auto found = std::ranges::find(words, value.spelling);
      if (found == words.end()) fail(fmt::format("is not one of {}", fmt::join(words, ", ")));
      object = static_cast<T>(found - words.begin());
    } else if constexpr (std::is_enum_v<T>) {
      object = static_cast<T>(whole_number(value, UINT32_MAX));
    } else if constexpr (IsOptional<T>) {
      read(value, object.emplace(typename T::value_type{}));
    } else if constexpr (IsList<T>) {
      using Item = typename T::value_type;
      open_list(
          value, [this, &object](const Value& item) { read(item, object.emplace_back()); },
          sizeof(Item), std::is_same_v<Item, Event> ? SIZE_MAX : kMostEntries);
      if (std::is_same_v<T, Deadlock>)
        then([this, &object] { expect(!object.empty(), "a list of one step or more"); });
    } else {
      open_object(value);
      T::fields(
          [this]<typename M>(Field field, M&& member) {
            if (!field.has(kDerived)) this->add_field(field, std::forward<M>(member));
          },
          object);
      if constexpr (std::is_base_of_v<Lock, T>) read_hottest(object);
    }
  }

  /// Before there were `members`, it was the only one.
  void read_hottest(Lock& lock) {
    const auto hottest = std::make_shared<std::optional<Lock::Member>>();
    add_field({"hottest"}, *hottest);
    then([&lock, hottest] {
      if (*hottest && lock.members.empty()) lock.members = {**hottest};
    });
  }

  void read(const Value& value, std::string& text) {
    expect(value.type == Value::text, "text");
    if (value.spelling.size() > kLongestText)
      refuse(fmt::format("is longer than the limit of {} bytes", kLongestText));
    text = value.spelling;
  }

  void read(const Value& value, Hex<std::uint64_t>& address) {
    const std::string_view text = value.spelling;
    expect(text.starts_with("0x") &&
               std::from_chars(text.begin() + 2, text.end(), address.value, 16).ptr == text.end(),
           "an address such as \"0x1f20\"");
  }

  /// The other mode's figure may come later.
  void read(const Value& value, OfBoth<Nanoseconds>& time) {
    then([time, both = Nanoseconds(whole_number(value, UINT64_MAX))] {
      if (time.is_sum) time.exclusive = both - time.shared;
      if (!time.is_sum && both > time.shared) time.exclusive = std::max(time.exclusive, both);
    });
  }

  void read(const Value& value, Histogram& histogram) {
    bins_.clear();
    read(value, bins_);
    then([this, &histogram] {
      for (const Histogram::Bin& bin : bins_) histogram.add(bin);
    });
  }

  void read(const Value& value, Series& series) {
    const auto read_step = [this, &series](const Value& pair) {
      step_.clear();
      read(pair, step_);
      then([this, &series] {
        constexpr std::uint64_t kMostSteps = 4096;
        expect(step_.size() == 2 && step_[0] < kMostSteps, "a step below 4096 and a time");
        series[static_cast<std::uint32_t>(step_[0])] += Nanoseconds(step_[1]);
      });
    };
    open_list(value, read_step, sizeof(Series::value_type));
  }

  /// Added to a position in the list of frames, until that is known.
  static constexpr std::size_t kListed = 1U << 31;

  Profile profile_;
  std::optional<Nanoseconds> stated_wait_;
  FrameTable frames_;
  Stack listed_frames_;
  Frame frame_;
  std::vector<Histogram::Bin> bins_;
  std::vector<std::uint64_t> step_;
};

/// A misfit may have a better explanation, though the key that gives it may come last.
void check_kind_of_file(const char* text) {
  JsonReader reader;
  std::map<std::string_view, double> found;
  reader.parse(text, [&](const Value& top) {
    reader.open_object(top);
    for (const std::string_view key : {"traceEvents", "version", "locks", "stacks"})
      reader.add_member({key}, [&found, key](const Value& value) {
        found[key] = JsonReader::real_number(value);
      });
  });
  if (found.contains("traceEvents"))
    throw BadProfile("is a timeline, not a saved profile; save one with --save=FILE");
  for (const std::string_view key : {"version", "locks", "stacks"}) {
    if (!found.contains(key))
      throw BadProfile(fmt::format("is not a mutrace profile: it has no \"{}\"", key));
    const double version = found["version"];
    if (version > kCompactVersion) {
      throw BadProfile(fmt::format(
          "is a profile of version {:g}, from a newer mutrace; this one reads versions 1 and 2",
          version));
    }
    if (!is_known_version(version)) {
      throw BadProfile("is not a mutrace profile: its \"version\" is not 1 or 2");
    }
  }
}

}  // namespace

Profile from_json(const char* text) {
  try {
    return ProfileReader().read_profile(text);
  } catch (const Misfit& misfit) {
    check_kind_of_file(text);
    throw BadProfile(fmt::format("is not a valid profile: {}", misfit.what()));
  }
}

}  // namespace mutrace
