#include <fmt/args.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "report/names/function_names.hpp"
#include "report/wording/wording.hpp"

namespace mutrace {
namespace {

/// `{name}` is the evidence of that name, and `{lock}` the lock that the finding is about. The
/// first sentence gives the facts, and is all that is said of a kind the second time.
const std::map<std::string_view, std::string_view> kSentences{
    {"owner_ended",
     "Its owner has ended without unlocking it, and left {threads} waiting. Look for a path that "
     "leaves a thread with the lock held: an early return, an exception, pthread_exit or a "
     "cancellation. {or_the_parents}"},
    {"held_at_fork",
     "It was held when this process was forked, and a child has no thread that could unlock it. "
     "Take it in a pthread_atfork handler, or leave it alone between the fork and an exec."},
    {"lock_order",
     "Threads that ran at the same time took these locks in opposite orders, in {taken_in}. Take "
     "them in one order everywhere, or let go of one before taking the next."},
    {"possible_lock_order",
     "These locks were taken in opposite orders, in {taken_in}. Other threads or instances could "
     "deadlock on that."},
    {"kept_others_waiting",
     "It kept other processes waiting for {wait_ns}, most of that behind {held_by}. Their reports "
     "have those waits, and --tree makes one report for all."},
    {"chain",
     "Its holder was itself waiting: for {share} of the time waited, it was blocked on {links}. "
     "The root of the chain is {root}. Fix that first, or do not hold one lock while taking the "
     "other."},
    {"circle",
     "Holders wait for each other: this one's was blocked on {links}, whose holder was blocked on "
     "this one. That is a deadlock unless a wait gives up. Take these locks in one order."},
    {"starved_writers",
     "Writers starved by readers: a writer waits {mean_wait_ns} on average, though a reader holds "
     "for only {mean_read_hold_ns}, because new readers keep getting in. Make the lock "
     "PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP."},
    {"long_holds",
     "Long holds: {held_by} keeps the lock for {mean_hold_ns} on average, and causes {share} of "
     "the waiting. {advice}"},
    {"blocking_under_lock",
     "Blocking under the lock: {function} sleeps in {call}, and causes {share} of the waiting. "
     "Move {the_call} out of the critical section."},
    {"computing_under_lock",
     "Computing under the lock: {function}{or_after} causes {share} of the waiting. Move "
     "{the_call}{or_that_code} out of the critical section, or prepare a copy and swap it in."},
    {"allocating_under_lock",
     "Allocating under the lock: {function} allocates or frees memory, and causes {share} of the "
     "waiting. Allocate before taking the lock and free after releasing it, or reuse the memory."},
    {"preempted_holder",
     "Preempted holder: for {share} of the waiting, the holder was ready to run but had no CPU. "
     "{lack_of_cpus}"},
    {"throttled_holder",
     "Throttled holder: for {share} of the waiting, the holder was stopped because its cgroup had "
     "used up its CPU quota. {crowding}Raise the container's CPU limit."},
    {"many_short_holds",
     "Many short holds: {per_second} acquisitions a second, with a median hold of "
     "{median_hold_ns}. The time goes to handing the lock over, so take it less often: batch the "
     "work, keep it per thread, {shard_it}or use an atomic."},
    {"handovers",
     "Hand-overs: for {share} of the waiting the lock was free, and the next thread had yet to "
     "wake and get a CPU. Shorter holds do not help with that: take the lock less often, for more "
     "work each time."},
    {"in_a_runtime", "It is taken inside {runtime}, which is not yours to change. {leads_there}"},
    {"hot_shard",
     "One hot shard: of {shards} such locks, {shard} takes {share} of the waiting. More shards "
     "will not help. See what chooses among them: a hot key, a weak hash, or a class that most of "
     "the work is in."},
    {"spinning_tries",
     "A try loop spins: {tried_in} failed {failed} times and succeeded {succeeded}. That time is "
     "in no figure here. Block on the lock instead of polling it."},
    {"costly_calls",
     "Costly without a wait: its calls take {cpu_ns}, {share} of the CPU time, at {mean_call_ns} "
     "for a lock and an unlock, most at {called_in}. Even a reader writes to the lock, and so "
     "takes its cache line from the other CPUs. Take it less often, keep what it protects for each "
     "thread, or give each "
     "thread a lock."},
    {"malloc_arenas",
     "Threads queue inside malloc, most at {waited_in}. Allocate less there or reuse the memory, "
     "raise or unset MALLOC_ARENA_MAX, free memory in the thread that allocated it, or preload an "
     "allocator with a cache for each thread, such as jemalloc or tcmalloc."},
    {"shared_random",
     "rand() and random() share one state under one lock, and {waited_in} calls them. Give each "
     "thread a generator: random_r(), rand_r() or a thread_local engine."},
    {"time_zone",
     "Every conversion of a time takes glibc's time zone lock, even localtime_r() and gmtime_r(), "
     "and {waited_in} makes them. Keep the result for as long as the second lasts."},
    {"shared_stream",
     "Threads share one stdio stream, which is locked for each call, most at {waited_in}. Gather "
     "many lines in a buffer of the thread's own, and write them in one call."},
    {"loader",
     "Threads queue for the dynamic loader's lock, most at {waited_in}. Keep the results of "
     "dlopen(), dlsym() and dladdr(), and keep dl_iterate_phdr() callbacks and library "
     "constructors short. Before glibc 2.35 each C++ exception takes it too."},
    {"gil",
     "Only one thread at a time runs the interpreter, so more busy threads gain nothing. Use "
     "processes, native code that releases this lock, or a build of the interpreter that has "
     "none."},
    {"slow_initializer",
     "A one-time initialization is slow, and {waited_in} has to wait for it. Run it before the "
     "threads start, or make it do less."},
    {"priority_inversion", "Priority inversion{inversion}. Use a PTHREAD_PRIO_INHERIT mutex."},
};

std::string text_of(const std::string& key, const Finding::Value& value) {
  if (const auto* const time = std::get_if<Time>(&value)) return duration_text(*time);
  if (const auto* const count = std::get_if<std::uint64_t>(&value)) {
    if (key == "threads") return counted(*count, "thread");
    return key == "per_second" ? short_count(*count) : exact_count(*count);
  }
  if (const auto* const number = std::get_if<Share>(&value)) {
    return key == "cpus" ? fmt::format("{:g} CPU{}", number->value, *number == 1 ? "" : "s")
                         : percent(*number);
  }
  return std::get<std::string>(value).empty() ? "an unknown place" : std::get<std::string>(value);
}

/// The same for the kinds that have one cause in the whole process. Empty for others.
std::string_view common_cause_of(const Finding& finding) {
  if (finding.kind == "preempted_holder") return "few CPUs";
  return finding.kind == "throttled_holder" ? "quota" : "";
}

}  // namespace

std::vector<std::string_view> kinds_of_finding() {
  std::vector<std::string_view> kinds(Queue::kFindings.begin(), Queue::kFindings.end());
  for (const auto& [kind, sentence] : kSentences) kinds.push_back(kind);
  return kinds;
}

std::string Wording::sentence(const Finding& finding, bool only_facts) const {
  fmt::dynamic_format_arg_store<fmt::format_context> parts;
  const Lock& lock = profile_[finding.locks[0]];
  parts.push_back(fmt::arg("lock", title_of(lock)));
  for (const auto& [key, value] : finding.evidence) {
    parts.push_back(fmt::arg(key.c_str(), text_of(key, value)));
  }
  std::string links;
  for (std::size_t i = 1; i < finding.locks.size(); ++i)
    links += (i > 1 ? ", whose holder was blocked on " : "") + title_of(profile_[finding.locks[i]]);
  parts.push_back(fmt::arg("links", links));
  if (finding.kind == "chain") {
    const auto& holder = std::get<std::string>(finding.evidence.at("root_held_by"));
    parts.push_back(fmt::arg("root", title_of(profile_[finding.locks.back()]) +
                                         (holder.empty() ? "" : ", held by " + holder)));
  }
  const auto text = [&](const std::string& key) { return text_of(key, finding.evidence.at(key)); };
  if (const auto call = finding.evidence.find("called_at"); call != finding.evidence.end()) {
    const bool is_direct = std::get<std::string>(call->second).empty();
    const auto called = finding.evidence.find("called");
    const bool is_named =
        called != finding.evidence.end() && called->second != Finding::Value(std::string());
    parts.push_back(fmt::arg(
        "the_call", is_direct
                        ? "that"
                        : fmt::format("the call{} at {}", is_named ? " of " + text("called") : "",
                                      text("called_at"))));
  }
  const auto script = finding.evidence.find("held_for");
  parts.push_back(fmt::arg(
      "leads_there",
      script != finding.evidence.end() && script->second != Finding::Value(std::string())
          ? fmt::format(
                "Where its holder is known, that is mostly {}: look at what that asks of it.",
                text("held_for"))
          : ""));
  const bool is_unsure = finding.evidence.contains("in_or_after");
  parts.push_back(fmt::arg("or_after", is_unsure ? ", or the code after that call," : ""));
  parts.push_back(fmt::arg("or_that_code", is_unsure ? ", or the code after it," : ""));
  const std::string crowding =
      finding.evidence.contains("cpus")
          ? fmt::format("The program had {} ready at once, and {}. ", text("threads"), text("cpus"))
          : "";
  parts.push_back(fmt::arg("crowding", crowding));
  parts.push_back(fmt::arg(
      "lack_of_cpus",
      finding.evidence.contains("cpus") && profile_.had_cpu_for_each_thread()
          ? fmt::format(
                "The program seldom had more threads ready than its {}. Look for other work "
                "on the machine, or for threads that are pinned to one CPU.",
                text("cpus"))
          : crowding + "Keep other work off these CPUs, or allow more."));
  const auto has_finding = [&](std::string_view ending) {
    return std::ranges::any_of(findings_on(finding.locks[0]),
                               [&](const Finding& each) { return each.kind.ends_with(ending); });
  };
  const bool names_work = has_finding("_under_lock");
  parts.push_back(fmt::arg("shard_it", has_finding("hot_shard") ? "" : "shard the data, "));
  parts.push_back(fmt::arg(
      "inversion",
      finding.evidence.contains("share")
          ? fmt::format(": a real-time thread waits for it, and for {} of the waiting the holder "
                        "had no CPU",
                        text("share"))
          : fmt::format(" is possible: real-time and normal threads share {}, which has no "
                        "priority inheritance",
                        title_of(lock))));
  parts.push_back(
      fmt::arg("advice", names_work ? ""
                                    : "Move slow work (I/O, allocation, computation) out of the "
                                      "critical section, or prepare a copy and swap it in."));
  parts.push_back(fmt::arg(
      "or_the_parents", profile_.is_attached
                            ? "In a forked child, the owner may have been a thread of the parent."
                            : ""));
  std::string_view pattern = kSentences.at(finding.kind);
  if (only_facts) pattern = pattern.substr(0, pattern.find(". ") + 1);
  const std::string sentences = fmt::vformat(pattern, parts);
  return sentences.substr(0, sentences.find_last_not_of(' ') + 1);
}

std::vector<std::string> Wording::sentences_on(LockId id, std::set<std::string>& said) const {
  std::vector<std::string> sentences;
  for (const Finding& finding : findings_on(id)) {
    const std::string cause(common_cause_of(finding));
    const bool is_new = said.insert(cause.empty() ? finding.kind : cause).second;
    if (!is_new && !cause.empty()) continue;
    sentences.push_back(sentence(finding, !is_new));
    std::vector<std::string> others;
    for (const Finding& other : profile_.findings) {
      if (!cause.empty() && common_cause_of(other) == cause && other.locks[0] != id)
        others.push_back(title_of(profile_[other.locks[0]]));
    }
    if (!others.empty())
      sentences.back() += fmt::format(" The same goes for {}.", fmt::join(others, ", "));
  }
  return sentences;
}

std::string Wording::advice_on(const Queue& queue, std::set<std::string>& said) const {
  // Unnamed rows have long names, and the function that they are slept on in covers them all.
  const Sleep& first = profile_[queue.rows[0]];
  const Stack& frames = queue.sleepers[0].frames;
  const std::string function = frames.empty() ? "" : bare_name(profile_[frames[0]].function);
  const bool is_named = first.naming != Lock::Naming::origin && queue.rows.size() == 1;
  const std::string& name = is_named || function.empty() ? first.name : function;
  const std::string flag = fmt::format(
      "--as-lock={0}{1}{0}", name.find_first_of(" ()<>[]*&") == std::string::npos ? "" : "'", name);
  constexpr std::array kDoubts{
      "These threads are woken by their own peers: it may be a lock, a barrier or a pool. ",
      "The sleepers wake others in their turn, or a function here is named for locking. ",
      "Nothing here tells a lock from idle sleep; debug symbols may. ",
      "These threads pause again and again at one line: they poll a lock, or for work. ",
      "The kernel does not say what they wait for. "};
  const std::string doubt = kDoubts.at(position(queue.doubt));
  return fmt::format("{}If it is a lock, {} ranks it.", said.insert(doubt).second ? doubt : "",
                     flag);
}

std::vector<Finding> Wording::findings_on(LockId id) const {
  const auto lock_of = [](const Finding& finding) { return finding.locks[0]; };
  std::vector<Finding> findings(std::ranges::lower_bound(profile_.findings, id, {}, lock_of),
                                std::ranges::upper_bound(profile_.findings, id, {}, lock_of));
  // These have places of their own.
  std::erase_if(findings, [](const Finding& each) {
    return (each.kind == "priority_inversion" && each.evidence.empty()) ||
           each.kind.ends_with("lock_order") || each.kind == "owner_ended" ||
           each.kind == "held_at_fork";
  });
  return findings;
}

}  // namespace mutrace
