#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/capture/recordings.hpp"
#include "report/sampler/arena_writer.hpp"

namespace mutrace {

class Party;

/// A wait or a hold in some process. Its times are on the real clock.
struct Crossing : layout::Ring::Event {
  std::shared_ptr<Party> party;
  /// The same in each process that has the lock.
  std::uint64_t key;
  bool has_deadline = false;
};

/// A process that uses process-shared locks: what it has logged, and what we tell it of the others.
/// It may be another reporter's, and is then only read.
class Party : public std::enable_shared_from_this<Party> {
 public:
  using Event = layout::Ring::Event;
  using StackRef = layout::Ref<layout::Stack>;
  using GroupRef = layout::Ref<layout::Group>;

  Party(std::shared_ptr<MappedArena> arena, bool is_ours);

  /// What it has logged since the last call.
  void read_log(std::vector<Crossing>& waits, std::vector<Crossing>& releases);
  /// What is under way, up to `now`. Private locks are there too, since a cycle can lead through
  /// them.
  void read_open(Ticks now, std::vector<Crossing>& waits, std::vector<Crossing>& holds);

  [[nodiscard]] const layout::Group* group(GroupRef ref) const;
  [[nodiscard]] bool shares(std::uint64_t key) const { return address_of(key) != key; }
  /// Zero while it lives.
  [[nodiscard]] Ticks ended() const { return arena_->header().handshake.ended; }
  [[nodiscard]] const MappedArena& arena() const { return *arena_; }
  [[nodiscard]] pid_t pid() const { return process_.pid; }
  [[nodiscard]] ClockSource clock() const { return process_.clock; }

  /// Another has taken a lock that this one had when it died.
  void note_recovery(std::uint64_t address) { recovered_.insert(address); }

  // All else is for one of ours, until its report is made.

  [[nodiscard]] bool is_told() const { return writer_.has_value(); }
  void stop_telling() { writer_.reset(); }

  /// That one of its waits was behind `hold` for so long.
  void tell_of_holder(const Crossing& wait, const Crossing& hold, Ticks length);
  /// That one of its holds has kept another process waiting.
  void tell_of_waiter(const Crossing& hold, Ticks length);
  void tell_of_no_lock(const Crossing& wait);

  struct Step {
    const Crossing* wait;
    const Crossing* hold;
    bool is_abandoned;
  };
  /// What its open waits are behind, what those holders wait for, and so on. `own` has its own
  /// waits and holds.
  void show(const std::vector<Step>& steps, const std::vector<const Crossing*>& own, Ticks now);

 private:
  void for_each_thread(const auto& visit) const;
  void read_mappings();
  std::optional<Crossing> crossing_of(Event event, bool may_be_private);
  /// The key itself if it has no such memory.
  [[nodiscard]] std::uint64_t address_of(std::uint64_t key) const;
  [[nodiscard]] std::vector<layout::Frame> frames_of(StackRef stack) const;
  [[nodiscard]] std::string name_of_thread(pid_t tid) const;
  /// One of another process's, in this one's arena.
  StackRef copy_of(const Party& other, StackRef stack);
  std::uint32_t serial_for(pid_t tid, const auto& name);
  Event in_own_terms(const Crossing& crossing, const std::vector<const Crossing*>& own);

  std::shared_ptr<MappedArena> arena_;
  layout::Process process_;
  std::string name_;
  /// The latest first.
  std::vector<layout::SharedMemory> mappings_;
  layout::Ref<layout::SharedMemory> latest_mapping_{};
  std::map<layout::Ref<layout::Ring>, std::uint64_t> read_up_to_;
  std::set<std::uint64_t> recovered_;

  std::optional<ArenaWriter> writer_;
  /// By the other's inode.
  std::map<std::pair<std::uint64_t, StackRef>, StackRef> copies_;
  std::map<std::pair<std::string, std::uint64_t>, std::uint32_t> modules_;
  std::map<pid_t, std::uint32_t> serials_;
  /// For the locks in a cycle that it has not used itself.
  std::map<std::uint64_t, GroupRef> groups_;
  std::set<pid_t> shown_;
};

}  // namespace mutrace
