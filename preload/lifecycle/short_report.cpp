#include "preload/lifecycle/short_report.hpp"

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <utility>

#include "preload/lifecycle/messages.hpp"
#include "preload/record/ledger.hpp"

namespace mutrace {
namespace {

constexpr std::size_t kRows = 10;
using Ranking = boost::container::static_vector<const Group*, kRows + 1>;

constinit TextBuffer<4096> text;

void add_first_line() {
  const layout::Header& header = arena.header();
  const bool exited = header.handshake.ending == layout::Ending::exited;
  const std::uint64_t threads = header.threads_started.load();
  text.resize(0) << "mutrace: report for ";
  text.printable(image.name.view()) << " (pid ";
  text.number(recording.pid) << (exited ? "), exited" : "), still running");
  if (header.handshake.exit_status != 0)
    (text << " with status ").number(header.handshake.exit_status);
  text << " after ";
  text.thousandths((read_nanoseconds(CLOCK_MONOTONIC) - header.process.started.monotonic_ns) /
                   1'000'000);
  (text << " s, ").number(threads) << (threads == 1 ? " thread, " : " threads, ");
  text.number(header.process.cpus) << (header.process.cpus == 1 ? " CPU" : " CPUs");
}

/// Adds up each group's figures in its scratch space, and returns the list of those groups.
Ref<Group> add_up(Ticks end) {
  static std::uint32_t round = 0;
  ++round;
  Ref<Group> list{};
  const auto totals_of = [&](Ref<Group> group) -> Group::Totals& {
    Group::Totals& totals = arena[group].totals;
    if (totals.listed != round) totals = {std::exchange(list, group), round, 0, 0, {}};
    return totals;
  };
  for_each_ledger([&](const Ledger& ledger) {
    for (auto site = ledger.sites.acquire(); site; site = arena[site].next) {
      totals_of(arena[site].key.group()).acquisitions += arena[site].acquisitions.load();
    }
    for (auto ref = ledger.sums.acquire(); ref; ref = arena[ref].next) {
      const Sum& sum = arena[ref];
      if (!sum.key.is<measure::Waits>()) continue;
      Group::Totals& totals = totals_of(sum.key.group);
      if (sum.key.as<measure::Waits>().outcome == measure::Outcome::acquired)
        totals.contended += sum.count.load();
      totals.waited = totals.waited + sum.total.load();
    }
    for (const Wait& wait : ledger.waits) {
      const Wait::Phase phase = wait.phase.acquire();
      if (phase == Wait::Phase::none || phase == Wait::Phase::settling ||
          wait.role.load() != Wait::Role::contention)
        continue;
      Group::Totals& totals = totals_of(wait.group.load());
      if (phase == Wait::Phase::acquired) ++totals.contended;
      totals.waited = totals.waited + elapsed(wait.start.load(), wait.end_or(end));
    }
  });
  return list;
}

Ranking rank(Ref<Group> list) {
  Ranking ranking;
  const auto before = [](const Group* a, const Group* b) {
    return std::pair(a->totals.waited, a->totals.acquisitions) >
           std::pair(b->totals.waited, b->totals.acquisitions);
  };
  for (; list; list = arena[list].totals.next) {
    const Group* const group = &arena[list];
    if (!is_lock(group->type.kind)) continue;
    ranking.insert(std::upper_bound(ranking.begin(), ranking.end(), group, before), group);
    if (ranking.size() > kRows) ranking.pop_back();
  }
  return ranking;
}

void add_place(layout::Frame frame) {
  std::uint64_t offset = frame.address();
  for (auto ref = arena.header().modules.acquire(); ref; ref = arena[ref].next) {
    if (arena[ref].number != frame.module()) continue;
    text.printable(file_name(arena.text(arena[ref].path))) << "+";
    offset -= arena[ref].bias;
    break;
  }
  (text << "0x").number(offset, 0, 16);
}

void add_row(const Group& group) {
  text.thousandths(nanoseconds_in(group.totals.waited) / 1000, 14);
  text.number(group.totals.acquisitions, 13).number(group.totals.contended, 11) << "  ";
  if (group.name) text.printable(arena.text(group.name)) << ", ";
  if (group.place.bits != 0) {
    add_place(group.place);
    text << ", ";
  }
  text << "from";
  const auto frames = frames_of(group.origin);
  for (const layout::Frame frame : frames.first(std::min<std::size_t>(frames.size(), 3))) {
    text << " ";
    add_place(frame);
  }
  text << "\n";
}

}  // namespace

void print_first_line() {
  add_first_line();
  say((text << ", no contention\n").view());
}

void print_short_report(LaunchFailure reason) {
  add_first_line();
  text << "\nThis is the short form, because " << reason.what;
  if (reason.error != 0) text << ": " << error_text(reason.error).view();
  text << ".\n";
  for (const settings::Id id : settings::kFiles) {
    if (image.settings.given(id)) text << settings::describe(id).variable << " was not written.\n";
  }
  const layout::Header& header = arena.header();
  if (const std::uint64_t lost = header.losses.calls.load() + header.losses.figures.load()) {
    (text << "The recorder ran out of memory: ").number(lost) << " records were lost.\n";
  }

  const Ticks real = read_clock(image.clock);
  const Ticks end = header.window.time_at(real);
  if (end != real) {
    (text << "The figures are for a window of ")
            .number(nanoseconds_in(end - header.process.started.ticks) / 1'000'000)
        << " ms.\n";
  }

  if (header.sampling.wanted_since)
    text << "Locks that are built on futexes or on sleep, and glibc's own, are not in this form.\n";

  text << "\n    Waited[ms]       Locked      Cont.  Lock (addr2line -e MODULE OFFSET gives "
          "lines)\n";
  for (const Group* const group : rank(add_up(end))) add_row(*group);
  say_or_save(text.view());
}

}  // namespace mutrace
