#include "preload/lifecycle/adoption.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "preload/base/proc_files.hpp"
#include "preload/state/process.hpp"

namespace mutrace {
namespace {

using NameBuffer = std::array<char, 20>;

std::string_view name_of(int pid, NameBuffer& buffer) {
  std::string_view text = read_process_file(pid, "comm", buffer);
  return take_until(text, '\n');
}

/// Of one thread. Orphans go to the first.
template <typename Function>
void for_each_child(int thread, Function function) {
  TextBuffer<32> name;
  (name << "task/").number(thread) << "/children";
  std::array<char, 512> buffer{};
  for (std::string_view rest = read_process_file(sys::process_id(), name.view(), buffer);
       !rest.empty();) {
    const auto child = static_cast<int>(number_in(take_until(rest, ' ')));
    if (child > 0 && child != recording.keeper_pid) function(child);
  }
}

}  // namespace

bool adopts_orphans() {
  int is_subreaper = 0;
  sys::call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
  return is_subreaper != 0 || sys::process_id() == 1;
}

bool orphans_are_adopted() {
  return this_process.lineage.adopts_orphans || adopts_orphans() ||
         environment_has(1, "libmutrace");
}

void note_whether_orphans_are_adopted() {
  if (image.may_start_reporter && adopts_orphans()) this_process.lineage.adopts_orphans = true;
}

bool is_process_of_ours(int child) {
  NameBuffer buffer{};
  return layout::is_our_process(name_of(child, buffer),
                                [&] { return sys::call(SYS_getsid, child) == child; });
}

bool has_only_keeper() {
  bool has_other = false;
  for_each_child(sys::thread_id(), [&](int) { has_other = true; });
  return !has_other;
}

bool has_living_child() {
  bool has_one = false;
  for_each_child(sys::thread_id(), [&](int child) {
    std::array<char, 1> first{};
    has_one = has_one ||
              (!read_process_file(child, "cmdline", first).empty() && !is_process_of_ours(child));
  });
  return has_one;
}

void await_adopted_reporters() {
  constexpr int kStepMs = 5;
  if (!image.may_start_reporter || sys::process_id() != 1) return;
  // A reporter stays for as long as any of its workers does.
  const int patience_ms = has_living_child() ? 2000 : 20'000;
  int waited_ms = 0;
  for_each_child(1, [&](int child) {
    if (!is_process_of_ours(child)) return;
    for (; waited_ms < patience_ms && sys::call(SYS_wait4, child, nullptr, WNOHANG, nullptr) == 0;
         waited_ms += kStepMs)
      sys::sleep_ms(kStepMs);
  });
}

}  // namespace mutrace
