// The reporter's main loop.

#include <algorithm>
#include <list>
#include <map>

#include "report/capture/process_files.hpp"
#include "report/reporter/doorbell.hpp"
#include "report/reporter/reporter.hpp"
#include "report/reporter/watcher.hpp"

namespace mutrace {
namespace {

using namespace std::chrono_literals;

class Server {
 public:
  Server(Guest first, Descriptor door)
      : first_(first.process),
        commons_{settings::Values().read(environ)},
        entrance_(std::move(door), commons_.settings.given(settings::Id::recording),
                  [this](pid_t pid) { return is_of_tree(pid); }) {
    commons_.keeps_modules = first_.tree_root != 0 || first_.pid != first_.image_pid;
    admit(std::move(first));
  }

  void run() {
    for (;;) {
      const auto now = Lane::Clock::now();
      admit_callers();
      Watcher::Length rest = watch_all(now);
      const std::size_t running = std::ranges::count_if(watchers_, &Watcher::is_running);
      if (running > 0) last_ran_ = now;
      const bool expects_more = is_expecting(running, now);
      if (running == 0 && !expects_more && entrance_.is_open()) {
        entrance_.shut();
        continue;
      }
      const bool is_tree_done = see_to_tree(running == 0 && !expects_more);
      rest = std::min(rest, see_out_all(now, expects_more));
      if (running == 0) {
        if (watchers_.empty() && entrance_.is_over() && !expects_more && is_tree_done) return;
        // No reporter outlives its work, even if that is stuck.
        if (expects_more) last_busy_ = now;
        if (now - std::max(last_ran_, last_busy_) > 15min) _exit(1);
        rest = std::min(rest, std::clamp<Watcher::Length>((now - last_ran_) / 16, 1ms, 100ms));
      }
      doze_together(running);
      const auto awaited = std::ranges::find_if(watchers_, &Watcher::is_running);
      nap(rest, awaited != watchers_.end() ? &awaited->stage() : nullptr);
    }
  }

 private:
  /// Only root can read another user's processes. Any process of a tree that forks is one of ours.
  [[nodiscard]] bool is_of_tree(pid_t pid) const {
    if (!commons_.tree || geteuid() != 0) return false;
    for (; pid > 0; pid = status_of(pid).value_or(ProcessStatus{}).parent) {
      if (std::ranges::any_of(watchers_, [&](const Watcher& each) {
            return each.pid() == pid && each.is_running();
          }))
        return true;
    }
    return false;
  }

  void admit_callers() {
    // The kernel marks the handshakes of at most 2,048 when we die.
    const std::size_t most = std::clamp<std::size_t>(descriptor_limit() / 32, 2, 2000);
    // A tree must have one reporter, so its further processes stay in the queue until there is
    // room. Others start another, but those that have knocked already get our last descriptors.
    while (commons_.company < (commons_.tree ? most : std::min<std::size_t>(4 * most, 2048))) {
      if (commons_.company >= most) entrance_.shut();
      std::optional<Guest> guest = entrance_.next();
      if (!guest) return;
      commons_.keeps_modules = true;
      admit(std::move(*guest));
      watchers_.front().note_company();
    }
  }

  void admit(Guest guest) {
    const layout::Process& process = guest.process;
    std::erase_if(streams_, [](const auto& each) { return each.second.expired(); });
    std::weak_ptr<Stream>& known = streams_[guest.stream.identity()];
    std::shared_ptr<Stream> stream = commons_.tree ? commons_.tree->stream : known.lock();
    if (stream) {
      stream->add_user(std::move(guest.stream), process.pid, process.destination);
    } else {
      known = stream =
          std::make_shared<Stream>(std::move(guest.stream), process.pid, process.destination);
    }
    if (first_.tree_root != 0 && !commons_.tree)
      commons_.tree.emplace(commons_.settings, process,
                            ArenaView(guest.arena->bytes).read_text(process.directory), stream,
                            commons_.files, commons_.making);
    watchers_.emplace_back(std::move(guest), commons_, std::move(stream));
    commons_.company = watchers_.size();
  }

  Watcher::Length watch_all(Lane::Clock::time_point now) {
    Watcher::Length rest = 1s;
    for (Watcher& watcher : watchers_) {
      if (watcher.is_running()) rest = std::min(rest, watcher.watch(now));
    }
    return rest;
  }

  bool is_expecting(std::size_t running, Lane::Clock::time_point now) {
    if (commons_.tree)
      return commons_.tree->update(running) && (running > 0 || entrance_.is_open());
    // A server that forks one worker after another would start a reporter for each.
    return running > 0 ||
           (entrance_.is_open() && first_.pid != first_.image_pid && first_.has_keeper == 0 &&
            now - last_ran_ < 1s && living_thread_of(first_.image_pid) != 0);
  }

  bool see_to_tree(bool is_over) {
    std::optional<Tree>& tree = commons_.tree;
    if (!tree) return true;
    tree->make_draft([&] { std::ranges::for_each(watchers_, &Watcher::add_to_draft_of_tree); });
    if (is_over && entrance_.is_over() && std::ranges::all_of(watchers_, &Watcher::is_handed_in))
      tree->deliver();
    return tree->is_done();
  }

  Watcher::Length see_out_all(Lane::Clock::time_point now, bool expects_more) {
    Watcher::Length rest = 1s;
    watchers_.remove_if([&](Watcher& watcher) {
      if (watcher.is_running()) return false;
      // We are killed when the first process of a container ends, so the others' reports go first.
      const bool must_wait =
          watcher.pid() == 1 && std::ranges::any_of(watchers_, [](const Watcher& other) {
            return other.pid() != 1 && other.is_owed_a_report();
          });
      const auto soon = watcher.see_out(now, expects_more || commons_.company > 1, must_wait);
      if (soon) rest = std::min(rest, *soon);
      return !soon;
    });
    commons_.company = watchers_.size();
    return rest;
  }

  void doze_together(std::size_t running) {
    const bool all_doze = running > 0 && std::ranges::all_of(watchers_, &Watcher::is_dozing);
    commons_.matcher.set_dozing(all_doze);
    if (!all_doze) return;
    std::vector<int> pidfds;
    for (Watcher& watcher : watchers_) {
      pidfds.push_back(watcher.pidfd());
      watcher.look_now();
    }
    ring_at_end_of(pidfds);
  }

  layout::Process first_;
  Commons commons_;
  Entrance entrance_;
  std::map<Descriptor::Identity, std::weak_ptr<Stream>> streams_;
  std::list<Watcher> watchers_;
  Lane::Clock::time_point last_ran_ = Lane::Clock::now();
  Lane::Clock::time_point last_busy_;
};

}  // namespace

void serve(Guest first, Descriptor door) {
  hang_doorbell();
  Server(std::move(first), std::move(door)).run();
}

}  // namespace mutrace
