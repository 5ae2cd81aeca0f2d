#include "report/profile/json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "report/profile/json_names.hpp"

namespace mutrace {
namespace {

using Json = nlohmann::ordered_json;

/// ASCII only, so that no text from the program can drive a terminal that shows the file.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

template <typename Id>
std::size_t index(Id id) {
  return static_cast<std::size_t>(id);
}

/// As text: an address does not always fit in the doubles that many readers use.
std::string hex(std::uint64_t address) { return fmt::format("{:#x}", address); }

template <typename T>
Json list_of(const std::vector<T>& items);

Json json_of(const Frame& frame) {
  Json json{{"function", frame.function},
            {"file", frame.file},
            {"line", frame.line},
            {"module", frame.module},
            {"offset", frame.offset},
            {"address", hex(frame.address)},
            {"symbol_offset", frame.symbol_offset}};
  if (frame.inlined) json["inlined"] = true;
  if (!frame.source.empty()) json["source"] = frame.source;
  return json;
}

Json json_of(const Histogram& histogram) {
  Json json = Json::array();
  for (const auto& [number, bin] : histogram.bins()) {
    json.push_back({{"count", bin.count}, {"total_ns", bin.total.count()}});
  }
  return json;
}

Json json_of(const Waiter& waiter) {
  return {
      {"stack", index(waiter.stack)}, {"count", waiter.count}, {"wait_ns", waiter.wait.count()}};
}

Json json_of(const Holder& holder) {
  return {{"stack", index(holder.stack)},
          {"acquired_at", index(holder.acquired_at)},
          {"count", holder.count},
          {"wait_ns", holder.wait.count()},
          {"mean_hold_ns", holder.mean_hold.count()}};
}

Json json_of(const Trier& trier) {
  return {{"stack", index(trier.stack)}, {"failed", trier.failed}, {"succeeded", trier.succeeded}};
}

Json json_of(const Link& link) {
  return {{"lock", index(link.lock)}, {"wait_ns", link.wait.count()}};
}

Json json_of(const Misuse& misuse) {
  return {{"kind", word_for(misuse.kind)}, {"stack", index(misuse.stack)}, {"count", misuse.count}};
}

Json identity_of(const Lock& lock) {
  Json json{{"id", lock.id},
            {"name", lock.name},
            {"named_by", word_for(lock.naming)},
            {"kind", word_for(lock.kind)},
            {"address", hex(lock.address)},
            {"origin", index(lock.origin)},
            {"origin_is_init", lock.origin_is_init},
            {"instances", lock.instances},
            {"destroyed", lock.destroyed},
            {"real_time_use", lock.real_time_use},
            {"normal_use", lock.normal_use},
            {"failed_tries", lock.failed_tries},
            {"timeouts", lock.timeouts},
            {"open_waits", lock.open_waits},
            {"wait_ns", lock.wait().count()},
            {"wait_max_ns", lock.wait_max().count()},
            {"wait_median_ns", lock.waits.quantile(0.5).count()},
            {"wait_p99_ns", lock.waits.quantile(0.99).count()},
            {"wait_histogram", json_of(lock.waits)},
            {"waiters", list_of(lock.waiters)}};
  if (!lock.defined_in.empty()) json["defined_in"] = lock.defined_in;
  return json;
}

Json json_of_sleeper(const Lock& lock) {
  Json json = identity_of(lock);
  json.update(Json{{"waits", lock.exclusive.acquired},
                   {"woken", lock.exclusive.contended},
                   {"signals", lock.wakes.signals},
                   {"unheard_signals", lock.wakes.unheard},
                   {"broadcasts", lock.wakes.broadcasts},
                   {"crowded_waits", lock.wakes.crowded_waits},
                   {"crowded_ns", lock.wakes.crowded.count()},
                   {"crowded_max_ns", lock.wakes.crowded_max.count()}});
  return json;
}

Json json_of(const Lock& lock) {
  if (!lock.is_lock()) return json_of_sleeper(lock);
  Json json = identity_of(lock);
  json.update(Json{{"variety", word_for(lock.variety)},
                   {"protocol", word_for(lock.protocol)},
                   {"robust", lock.robust},
                   {"process_shared", lock.process_shared},
                   {"locked", lock.exclusive.acquired},
                   {"read_locked", lock.shared.acquired},
                   {"contended", lock.exclusive.contended},
                   {"read_contended", lock.shared.contended},
                   {"owner_changes", lock.owner_changes},
                   {"open_holds", lock.open_holds},
                   {"read_wait_ns", lock.shared.wait.count()},
                   {"read_wait_max_ns", lock.shared.wait_max.count()},
                   {"write_wait_max_ns", lock.exclusive.wait_max.count()},
                   {"waited_wall_ns", lock.wall.count()},
                   {"waited_wall_estimated", lock.wall_estimated},
                   {"hold_ns", lock.hold().count()},
                   {"hold_max_ns", lock.hold_max().count()},
                   {"hold_estimated", lock.hold_estimated},
                   {"read_hold_ns", lock.shared.hold.count()},
                   {"read_hold_max_ns", lock.shared.hold_max.count()},
                   {"write_hold_max_ns", lock.exclusive.hold_max.count()},
                   {"hold_median_ns", lock.holds.quantile(0.5).count()},
                   {"hold_p99_ns", lock.holds.quantile(0.99).count()},
                   {"hold_histogram", json_of(lock.holds)},
                   {"holders", list_of(lock.holders)},
                   {"triers", list_of(lock.triers)},
                   {"holders_waited_for", list_of(lock.holders_waited_for)},
                   {"misuse", list_of(lock.misuse)}});
  if (lock.hottest) {
    json["hottest"] = {{"name", lock.hottest->name},
                       {"address", hex(lock.hottest->address)},
                       {"wait_ns", lock.hottest->wait.count()}};
  }
  return json;
}

Json json_of(const Thread& thread) {
  return {{"tid", thread.tid},
          {"name", thread.name},
          {"instances", thread.instances},
          {"life_ns", thread.life.count()},
          {"wait_ns", thread.wait.count()},
          {"waits", thread.waits}};
}

Json json_of(const Pending& pending) {
  return {{"tid", pending.tid},
          {"thread_name", pending.thread_name},
          {"lock", index(pending.lock)},
          {"address", hex(pending.address)},
          {"shared", pending.shared},
          {"has_deadline", pending.has_deadline},
          {"stack", index(pending.stack)},
          {"length_ns", pending.length.count()}};
}

Json json_of(const Deadlock::Step& step) {
  return {{"wait", json_of(step.wait)},
          {"obstacle", json_of(step.obstacle)},
          {"obstacle_is_wait", step.obstacle_is_wait}};
}

Json json_of(const Deadlock& deadlock) { return list_of(deadlock.steps); }

Json json_of(const Module& module) {
  return {
      {"path", module.path}, {"build_id", module.build_id}, {"symbols", word_for(module.symbols)}};
}

template <typename T>
Json list_of(const std::vector<T>& items) {
  Json json = Json::array();
  for (const T& item : items) json.push_back(json_of(item));
  return json;
}

Json summary_of(const Profile& profile) {
  const Losses& losses = profile.losses;
  return {{"version", kProfileVersion},
          {"pid", profile.pid},
          {"program", profile.program},
          {"ending", {{"kind", word_for(profile.ending.kind)}, {"code", profile.ending.code}}},
          {"runtime_ns", profile.runtime.count()},
          {"thread_count", profile.thread_count},
          {"cpus", profile.cpus},
          {"tracked_real_time", profile.tracked_real_time},
          {"wait_ns", profile.wait().count()},
          {"waited_wall_ns", profile.wall.count()},
          {"waited_wall_estimated", profile.wall_estimated},
          {"losses",
           {{"calls", losses.calls},
            {"figures", losses.figures},
            {"stacks", losses.stacks},
            {"damaged_records", losses.damaged_records},
            {"memory_used", losses.memory_used},
            {"memory_cap", losses.memory_cap},
            {"system_error", losses.system_error},
            {"reporter_restarted", losses.reporter_restarted}}}};
}

/// One item to a line, and never the whole profile as one tree.
class Document {
 public:
  explicit Document(const Json& summary) : text_(dump(summary)) { text_.pop_back(); }

  void begin(std::string_view key) {
    text_ += fmt::format(",\n\"{}\":[", key);
    separator_ = "\n";
  }
  void add(std::string_view item) { text_.append(std::exchange(separator_, ",\n")).append(item); }
  void end() { text_ += "]"; }

  template <typename T, typename Filter>
  void add_list(std::string_view key, const std::vector<T>& items, Filter filter) {
    begin(key);
    for (const T& item : items) {
      if (filter(item)) add(dump(json_of(item)));
    }
    end();
  }
  template <typename T>
  void add_list(std::string_view key, const std::vector<T>& items) {
    add_list(key, items, [](const T&) { return true; });
  }

  std::string finish() && { return std::move(text_ += "}\n"); }

 private:
  std::string text_;
  std::string_view separator_;
};

}  // namespace

std::string to_json(const Profile& profile) {
  Document document(summary_of(profile));
  document.add_list("locks", profile.locks, [](const Lock& lock) { return lock.is_lock(); });
  for (const auto& [key, kind] : {std::pair{"conditions", Lock::Kind::condition},
                                  {"semaphores", Lock::Kind::semaphore},
                                  {"barriers", Lock::Kind::barrier}}) {
    document.add_list(key, profile.locks,
                      [kind = kind](const Lock& lock) { return lock.kind == kind; });
  }
  document.add_list("threads", profile.threads);
  document.add_list("open_waits", profile.open_waits);
  document.add_list("open_holds", profile.open_holds);
  document.add_list("cycles", profile.deadlocks);
  document.add_list("modules", profile.modules);

  std::vector<std::string> frames;
  frames.reserve(profile.frames.size());
  for (const Frame& frame : profile.frames) frames.push_back(dump(json_of(frame)));
  document.begin("stacks");
  for (const Stack& stack : profile.stacks) {
    std::vector<std::string_view> parts;
    for (const FrameId frame : stack) parts.emplace_back(frames[index(frame)]);
    document.add(fmt::format("[{}]", fmt::join(parts, ",")));
  }
  document.end();
  return std::move(document).finish();
}

}  // namespace mutrace
