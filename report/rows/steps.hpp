#pragma once

// The steps of make_rows() and finish_rows().

#include <set>

#include "report/rows/make_rows.hpp"

namespace mutrace {

/// For the new locks: drops the figures that sleep does not tell, and adds their waiting to that of
/// the threads and of the run.
void count_new_locks(Parts& parts);

/// Makes one row of the unnamed rows that one line initializes, however many paths lead to that
/// line. Without an init, it is those that one line takes.
void join_rows(Parts& parts);

/// Names each row that has no name after the first telling frame of its origin. Where several would
/// get the same name, as a row's paths do, the callers that tell them apart are added:
/// `Queue::Queue queue.h:12 < Server::start server.cpp:31`. Numbers the members of arrays too.
void name_by_origin(Parts& parts);

/// A small function that initializes locks for several callers is a wrapper, whatever its name. A
/// constructor is not, since it says what the lock belongs to.
bool may_initialize_for_others(const Frame& frame);

/// The sleeper's row stays. Leaves a note for each of the patterns that fits nothing.
void promote_sleep(Parts& parts, std::string_view patterns);

/// With fewer, a share could easily be off by 15 points.
inline constexpr std::uint64_t kFewestSamples = 40;

/// Makes `inside` of each row's samples.
void weigh_samples(Parts& parts);

/// Leaves one entry of `lock.inside` for each path of lines.
void condense_inside(const Code& code, Lock& lock);

/// A sample that is `in_or_after` was read from words on the holder's stack. The word of the
/// function that took the lock says which call that made last. Those below may be left over from
/// long before. This cuts such samples down to what can be believed.
void drop_leftovers(Parts& parts, Lock& lock);

/// Fewer threads that wake each other may be a question and its answer.
inline constexpr std::size_t kFewestInARound = 3;

/// The stacks at which Java's threads have slept for a lock, as far as their wakers tell.
std::set<StackId> sleep_ended_by_unlocks(const Code& code, const Part& sleeper);

}  // namespace mutrace
