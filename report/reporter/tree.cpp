#include "report/reporter/tree.hpp"

#include <fmt/format.h>

#include "report/capture/process_files.hpp"
#include "report/stages/stages.hpp"

namespace mutrace {
namespace {

/// For a child to join, or for workers to end that have just been told to.
constexpr std::chrono::milliseconds kMoment{200};

}  // namespace

Tree::Tree(const settings::Values& settings, const layout::Process& first,
           std::string its_directory, std::shared_ptr<Stream> its_stream, FileLanes& files,
           const Lane& making)
    : root(first.tree_root),
      directory(std::move(its_directory)),
      stream(std::move(its_stream)),
      delivery(settings, first, directory, *stream, files),
      settings_(settings),
      lane_(making) {}

void Tree::Sum::add(Report part) {
  if (!head || std::pair(part.started_ms, part.pid) < std::pair(head->started_ms, head->pid))
    head = {.program = part.program, .pid = part.pid, .started_ms = part.started_ms};
  merger.add(std::move(part));
}

void Tree::add(Report part, bool has_locked) {
  if (part.pid == root)
    root_run_ = {.program = part.program, .pid = part.pid, .ending = part.ending};
  if (has_locked) ended_.add(std::move(part));
}

void Tree::add_to_draft(Report part) { draft_.add(std::move(part)); }

Report Tree::report_on(Sum sum, Ending ending) const {
  Parts parts = std::move(sum.merger).finish();
  parts.program = sum.head->program;
  parts.pid = sum.head->pid;
  parts.ending = ending;
  parts.run_started_ms = delivery.run_started_ms();
  return mutrace::report_on(std::move(parts), settings_.text(settings::Id::as_lock));
}

void Tree::make_draft(const std::function<void()>& ask_running) {
  if (wanted_ == Draft::none || !lane_.is_idle() || !delivery.is_idle()) return;
  const Draft kind = std::exchange(wanted_, Draft::none);
  if (is_delivered_) return;
  lane_.post([this] { draft_ = ended_; });
  ask_running();
  lane_.post([this, kind] {
    if (!draft_.head) return;
    const Report report = report_on(std::exchange(draft_, {}), {Ending::Kind::running, 0});
    kind == Draft::to_all ? delivery.deliver(report) : delivery.deliver_files(report);
  });
}

void Tree::note_end(pid_t pid, const layout::Handshake& handshake) {
  const auto now = Lane::Clock::now();
  if (handshake.leaves_children != 0) children_due_ = now + kMoment;
  // Only one that has a keeper asks before an exec, and then we have to go.
  if (pid == root && handshake.stage.load() == layout::Handshake::Stage::requested)
    root_ended_ = now;
}

bool Tree::update(std::size_t running) {
  const auto now = Lane::Clock::now();
  if (is_delivered_) return false;
  if (std::exchange(keeps_stream_, running == 0) != keeps_stream_) stream->set_kept(keeps_stream_);
  if (running > 0) {
    if (!root_ended_ || now < *root_ended_ + kMoment || std::exchange(is_outlived_, true))
      return true;
    delivery.remark(fmt::format(
        "process {} has ended before {} of its tree, and the report comes when the last has ended",
        root, running == 1 ? "another" : fmt::format("{} others", running)));
    if (delivery.has_files()) ask_for(Draft::to_files);
    return true;
  }
  if (!root_ended_ && living_thread_of(root) != 0) return true;
  delivery.make_pledges_due();
  return now < children_due_;
}

void Tree::deliver() {
  if (std::exchange(is_delivered_, true)) return;
  lane_.post([this] {
    if (ended_.head) {
      delivery.deliver(report_on(std::move(ended_), root_run_.ending));
    } else if (root_run_.pid != 0 && root_run_.ending.kind != Ending::Kind::exec) {
      delivery.explain_unwritten_files(root_run_);
    }
    delivery.end_pledges();
  });
}

bool Tree::lets_root_go() const {
  return !root_ended_ || ((is_delivered_ || (is_outlived_ && wanted_ == Draft::none)) &&
                          lane_.is_idle() && delivery.has_settled());
}

bool Tree::is_done() {
  if (!is_delivered_ || !lane_.is_idle() || !delivery.is_idle()) return false;
  if (std::exchange(keeps_stream_, false)) stream->set_kept(false);
  return stream->lane().is_idle();
}

}  // namespace mutrace
