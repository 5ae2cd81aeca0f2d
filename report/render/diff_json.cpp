#include <array>
#include <nlohmann/json.hpp>

#include "report/render/diff.hpp"
#include "report/saved/json_names.hpp"

namespace mutrace {
namespace {

using OrderedJson = nlohmann::ordered_json;

const char* word_for(Change::Verdict verdict) {
  return std::array{"worse", "appeared", "better", "went", "same"}.at(position(verdict));
}

OrderedJson json_of(const Profile& profile) {
  return {{"program", profile.program},
          {"pid", profile.pid},
          {"runtime_ns", profile.runtime.count()},
          {"wait_ns", profile.wait().count()},
          {"load", load_of(profile.wait(), profile)}};
}

OrderedJson json_of(const Profile& profile, std::optional<LockId> id) {
  if (!id) return nullptr;
  const Lock& lock = profile[*id];
  return {{"name", lock.name},
          {"wait_ns", lock.wait().count()},
          {"load", load_of(lock.wait(), profile)},
          {"acquired", lock.acquired()},
          {"contended", lock.contended()}};
}

OrderedJson json_of(const Profile& profile, const InsideChange& change) {
  const auto load = [](std::optional<double> value) {
    return value ? OrderedJson(*value) : OrderedJson();
  };
  const InsidePart& part = change.part;
  return {{"activity", word_for(part.activity)},
          {"detail", part.detail},
          {"function", part.frames.empty() ? "" : profile[part.frames[0]].function},
          {"load_before", load(change.load_before)},
          {"load_after", load(change.load_after)}};
}

}  // namespace

std::string render_diff_json(const Comparison& comparison) {
  const Wrappers before(comparison.before, comparison.before.wrappers);
  const Wrappers after(comparison.after, comparison.after.wrappers);
  OrderedJson changes = OrderedJson::array();
  for (const Change& change : comparison.changes) {
    OrderedJson inside = OrderedJson::array();
    for (const InsideChange& each : comparison.changes_inside(change, before, after))
      inside.push_back(json_of(each.is_from_after ? comparison.after : comparison.before, each));
    changes.push_back({{"verdict", word_for(change.verdict)},
                       {"before", json_of(comparison.before, change.before)},
                       {"after", json_of(comparison.after, change.after)},
                       {"inside", inside}});
  }
  const OrderedJson json{{"verdict", word_for(comparison.total.verdict)},
                         {"before", json_of(comparison.before)},
                         {"after", json_of(comparison.after)},
                         {"changes", changes}};
  return json.dump(1, ' ', true, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace mutrace
