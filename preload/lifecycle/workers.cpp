#include "preload/lifecycle/workers.hpp"

#include <sys/mman.h>

#include <utility>

#include "preload/lifecycle/messages.hpp"
#include "preload/state/process.hpp"

namespace mutrace {

/// A worker of any user can write it, so it has nothing but what these lines need.
struct Workers {
  /// In `quiet`: the parent has spoken.
  static constexpr std::uint32_t kClosed = 1U << 31;

  Shared<std::uint32_t> forked;
  Shared<std::uint32_t> quiet;
  Shared<std::uint32_t> reports;
  Shared<std::int32_t> parent;
};

namespace {

constexpr std::string_view kHint = "--tree or MUTRACE_TREE=1 makes one report for all processes.\n";

bool reports_on_stderr() {
  using settings::Id;
  return image.tree_root == 0 && !image.settings.given(Id::output) &&
         image.settings.text(Id::format) == "text";
}

}  // namespace

void count_worker() {
  if (!reports_on_stderr()) return;
  if (this_process.lineage.children.load() == nullptr) {
    const long page = sys::call(SYS_mmap, nullptr, sizeof(Workers), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sys::failed(page)) return;
    reinterpret_cast<Workers*>(page)->parent.store(sys::process_id());
    if (!this_process.lineage.children.replace_if(nullptr, reinterpret_cast<Workers*>(page)))
      sys::call(SYS_munmap, page, sizeof(Workers));
  }
  this_process.lineage.children.load()->forked.fetch_add(1);
}

void become_worker() {
  if (Workers* const earlier =
          std::exchange(this_process.lineage.siblings, this_process.lineage.children.load()))
    sys::call(SYS_munmap, earlier, sizeof(Workers));
  this_process.lineage.children.store(nullptr);
}

bool may_keep_quiet() {
  constexpr std::uint32_t kFewestWorkers = 3;
  const Workers* const all = this_process.lineage.siblings;
  return all != nullptr && all->forked.load() >= kFewestWorkers &&
         all->parent.load() == sys::call(SYS_getppid);
}

bool keep_quiet() {
  return may_keep_quiet() && this_process.lineage.siblings->quiet.fetch_add(1) < Workers::kClosed;
}

void note_own_report() {
  Workers* const all = this_process.lineage.siblings;
  if (all == nullptr || all->reports.fetch_add(1) != 1) return;
  TextBuffer<128> line;
  say((line << "mutrace: each worker has its own report. " << kHint).view());
}

void speak_for_workers() {
  Workers* const all = this_process.lineage.children.load();
  if (all == nullptr || all->parent.load() != sys::process_id()) return;
  const std::uint32_t quiet = all->quiet.fetch_add(Workers::kClosed);
  if (quiet == 0 || quiet >= Workers::kClosed) return;
  static TextBuffer<512> line;
  (line.resize(0) << "mutrace: ").number(quiet) << (quiet == 1 ? " worker of " : " workers of ");
  (line.printable(image.name.view()) << " (pid ").number(sys::process_id());
  line << ") lost little or no time to known locks." << (all->reports.load() < 2 ? " " : "\n");
  say((line << (all->reports.load() < 2 ? kHint : "")).view());
}

}  // namespace mutrace
