#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "report/capture/process_files.hpp"
#include "report/live/admission.hpp"
#include "report/live/watched_process.hpp"
#include "report/sampler/sampler.hpp"

namespace mutrace {

/// Any process that we may read. The sampler fills an arena of our own, and nothing else does.
class AttachedProcess : public WatchedProcess {
 public:
  /// The watch begins here. Throws std::runtime_error, which says why it cannot.
  AttachedProcess(pid_t pid, const settings::Values& settings,
                  std::shared_ptr<SamplerThread> thread = std::make_shared<SamplerThread>())
      : WatchedProcess(pid), memory_(open_memory_of(pid)), thread_(std::move(thread)) {
    // Only the pages that are used take memory.
    constexpr std::size_t kSize = 256 << 20;
    void* const arena = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED)
      throw std::system_error(errno, std::generic_category(), "no memory for the samples");
    arena_ = {static_cast<std::byte*>(arena), kSize};

    cpu_set_t cpus{};
    const long cpu_count = sched_getaffinity(pid, sizeof cpus, &cpus) == 0
                               ? CPU_COUNT(&cpus)
                               : sysconf(_SC_NPROCESSORS_ONLN);
    const ProcessStatus status = status_of(pid).value_or(ProcessStatus{});
    layout::Header& own = header();
    own.tag = layout::Tag::of_this_build();
    own.capacity = kSize;
    own.used.store(sizeof own);
    own.process = {.pid = pid,
                   .image_pid = pid,
                   .image_parent = status.parent,
                   .image_started_realtime_ns = status.started_realtime_ns,
                   .started = ClockReading::take(ClockSource::monotonic),
                   .clock = ClockSource::monotonic,
                   .cpus = static_cast<std::uint32_t>(cpu_count),
                   .is_attached = 1};
    own.sampling.wanted_since = own.process.started.ticks;
    own.timeline.is_kept = settings.asks_for_timeline() ? 1 : 0;
    own.timeline.shortest_ns = settings.number(settings::Id::timeline_min);
    read_mappings();
    sampler_.emplace(*thread_, arena_, own.process, settings, files_);
  }

  ~AttachedProcess() override {
    settle();
    munmap(arena_.data(), arena_.size());
  }
  AttachedProcess(const AttachedProcess&) = delete;
  AttachedProcess& operator=(const AttachedProcess&) = delete;

  /// An exec ends it too.
  [[nodiscard]] bool has_ended() const override { return image_has_ended(memory_.get()); }

  /// Ends the watch, with a last look at every thread.
  void settle() final {
    if (!sampler_) return;
    header().handshake.ended = read_clock(header().process.clock);
    sampler_.reset();
  }

  [[nodiscard]] const layout::Process& process() const { return header().process; }

 private:
  void complete(Snapshot& snapshot) override {
    if (!has_ended()) read_mappings();
    for (Group& row : snapshot.rows) {
      if (row.kind != Kind::call) row.shared_id = shared_id_of(row.address, shared_);
    }
  }

  void read_mappings() {
    const std::string lines = read_process_file(living_thread_of(pid()), "maps");
    if (!lines.empty()) shared_.clear();
    for (std::string_view rest = lines; !rest.empty();) {
      const auto mapping = layout::SharedMemory::of(take_until(rest, '\n'));
      if (mapping.key != 0) shared_.push_back(mapping);
    }
  }

  Descriptor memory_;
  std::vector<layout::SharedMemory> shared_;
  std::shared_ptr<SamplerThread> thread_;
  std::optional<Sampler> sampler_;
};

}  // namespace mutrace
