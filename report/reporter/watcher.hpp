#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "report/capture/crowding.hpp"
#include "report/reporter/doze.hpp"
#include "report/reporter/entrance.hpp"
#include "report/reporter/presence.hpp"
#include "report/reporter/report_maker.hpp"
#include "report/sampler/sampler.hpp"

namespace mutrace {

/// The main thread's work for one process. That thread is the timekeeper of all recordings, so it
/// does nothing that can block or take long: all that goes to lanes.
class Watcher {
 public:
  using Length = std::chrono::nanoseconds;

  Watcher(Guest guest, Commons& commons, std::shared_ptr<Stream> stream);

  /// While the process runs. Returns how soon it should be called again.
  Length watch(Lane::Clock::time_point now);
  /// Once it has ended. `stays` if we will not end with it. Empty when all is done.
  std::optional<Length> see_out(Lane::Clock::time_point now, bool stays, bool must_wait);

  /// Has the next watch() see whether it is still there.
  void look_now() { chores_due_ = {}; }
  void note_company() const { header_.handshake.reporter_stays.store(1); }
  void add_to_draft_of_tree() { maker_.add_to_draft_of_tree(); }

  [[nodiscard]] bool is_running() const { return !ended_at_; }
  [[nodiscard]] bool is_dozing() const { return is_dozing_; }
  /// It has ended, and its report is made or has its place in the lane.
  [[nodiscard]] bool is_handed_in() const { return ended_at_ && errands_.is_idle(); }
  [[nodiscard]] bool is_owed_a_report() const {
    return is_running() ? program_is_gone() : !is_answered_;
  }
  [[nodiscard]] pid_t pid() const { return process_.pid; }
  [[nodiscard]] int pidfd() const { return own_.pidfd.get(); }
  [[nodiscard]] const auto& stage() const { return header_.handshake.stage; }

 private:
  [[nodiscard]] bool program_is_gone() const;
  [[nodiscard]] bool can_wake_us() const;
  void keep_time();
  void do_chores();
  void match_if_shared();
  void read_cpu_clock();
  [[nodiscard]] Length nap() const;
  void finish(Lane::Clock::time_point now);
  void answer(bool stays);

  Guest own_;
  layout::Header& header_ = own_.arena->header();
  const layout::Process& process_ = own_.process;
  Commons& commons_;
  /// The process has started us, and we sleep on its futex.
  bool is_first_ = commons_.company == 0;
  std::shared_ptr<Stream> stream_;
  Presence presence_{*own_.arena};
  ReportMaker maker_{own_.arena->bytes, process_, commons_, *stream_};
  CrowdingSampler crowding_{own_.arena->bytes, process_.pid};
  Doze doze_{header_, process_.pid};
  std::optional<Sampler> sampler_;
  Lane::Clock::time_point chores_due_;
  std::optional<Lane::Clock::time_point> ended_at_;
  bool is_dozing_ = false;
  bool is_matched_ = false;
  bool is_answered_ = false;
  bool has_left_stream_ = false;
  Lane errands_{commons_.errands};
};

}  // namespace mutrace
