#include "report/live/admission.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include "report/capture/process_files.hpp"
#include "report/probes/real_kernel.hpp"
#include "report/probes/task.hpp"
#include "report/symbols/executable.hpp"

namespace mutrace {
namespace {

/// The real, effective and saved ones.
std::set<unsigned> ids_in(const std::string& status, std::string_view name) {
  std::istringstream field(status_field(status, name));
  std::set<unsigned> ids;
  unsigned id = 0;
  for (int i = 0; i < 3 && field >> id; ++i) ids.insert(id);
  return ids;
}

Rights rights_over(pid_t thread) {
  const std::string theirs = read_process_file(thread, "status");
  const std::string ours = read_process_file(getpid(), "status");
  const std::set<unsigned> users = ids_in(theirs, "Uid");
  const std::set<unsigned> groups = ids_in(theirs, "Gid");
  Rights rights{.has_mixed_ids = users.size() > 1 || groups.size() > 1 ||
                                 (users.contains(geteuid()) && !groups.contains(getegid())),
                .has_more_capabilities =
                    (capabilities_in(theirs, "CapPrm") & ~capabilities_in(ours, "CapEff")) != 0,
                .we_are_root = geteuid() == 0,
                .we_may_trace = (capabilities_in(ours, "CapEff") >> CAP_SYS_PTRACE & 1) != 0};
  const uid_t user = users.empty() ? geteuid() : *users.rbegin();
  if (user != geteuid()) {
    const passwd* const entry = getpwuid(user);
    rights.other_user = entry != nullptr ? entry->pw_name : fmt::format("#{}", user);
  }
  // The files of a process that is not dumpable are root's.
  struct stat status {};
  rights.is_dumpable =
      stat(fmt::format("/proc/{}/mem", thread).c_str(), &status) != 0 || status.st_uid == user;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> rights.yama_scope;
  return rights;
}

[[noreturn]] void refuse(pid_t pid, std::string_view why) {
  throw std::runtime_error(fmt::format("{} {}", process_text(pid), why));
}

}  // namespace

std::string process_text(pid_t pid) {
  const std::string name = name_of_thread(pid, pid);
  return name.empty() ? fmt::format("process {}", pid) : fmt::format("process {} ({})", pid, name);
}

pid_t process_meant_by(pid_t id) {
  if (const pid_t process = process_of_thread(id); process != 0 && process != id)
    throw std::runtime_error(fmt::format("{} is a thread of process {}; give that", id, process));
  if (name_of_thread(id, id) != kStandInName) return id;
  // Its other children are the watcher, and younger orphans.
  for (const pid_t child : numbers_in("/proc")) {
    const auto status = status_of(child);
    if (status && status->parent == id && !is_our_helper(child)) return child;
  }
  return id;
}

std::string explain_refusal(const Rights& rights) {
  constexpr int kAdminsOnly = 2;
  constexpr int kNobody = 3;
  if (rights.yama_scope >= kNobody)
    return "cannot be read by anybody: kernel.yama.ptrace_scope is 3, which only a reboot undoes. "
           "Start the program under mutrace instead";
  if (rights.we_may_trace &&
      (rights.we_are_root || (rights.other_user.empty() && rights.is_dumpable)))
    return "may not be read, though we have CAP_SYS_PTRACE: a security module such as SELinux or "
           "AppArmor forbids it, or it is outside our user namespace. Allow ptrace for mutrace "
           "there, or attach from the host";
  if (rights.we_may_trace)
    return "has files in /proc that are not ours: mutrace needs CAP_DAC_READ_SEARCH beside "
           "CAP_SYS_PTRACE, or root";
  const bool would_do_as_its_user =
      rights.is_dumpable && !rights.has_mixed_ids && rights.yama_scope == 0;
  const std::string_view remedy =
      rights.we_are_root ? "mutrace needs CAP_SYS_PTRACE, which root lacks here; start the "
                           "container with --cap-add=SYS_PTRACE, or attach from the host"
                         : "run mutrace as root, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
  if (!rights.other_user.empty()) {
    return fmt::format(
        "belongs to another user, {}: {}", rights.other_user,
        would_do_as_its_user && rights.other_user != "root" && !rights.has_more_capabilities
            ? fmt::format("run mutrace as that user, with sudo -u '{}'", rights.other_user)
            : std::string(remedy));
  }
  if (!rights.is_dumpable)
    return fmt::format("is not dumpable, as after a change of user or PR_SET_DUMPABLE: {}", remedy);
  if (rights.has_mixed_ids)
    return fmt::format("has another user's or group's id beside ours: {}", remedy);
  if (rights.has_more_capabilities) return fmt::format("has capabilities that we lack: {}", remedy);
  if (rights.yama_scope > 0) {
    return fmt::format(
        "may not be read, as kernel.yama.ptrace_scope is {}{}: {}; or allow it for all with sysctl "
        "kernel.yama.ptrace_scope=0",
        rights.yama_scope, rights.yama_scope < kAdminsOnly ? " and we are not its ancestor" : "",
        rights.we_are_root ? remedy : "run mutrace as root, or with CAP_SYS_PTRACE");
  }
  return fmt::format(
      "may not be read; it may have turned off PR_SET_DUMPABLE, or a security module forbids it: "
      "{}",
      remedy);
}

Descriptor open_memory_of(pid_t pid) {
  if (!has_own_proc()) refuse(pid, "cannot be seen: /proc is not mounted for our pid namespace");
  if (read_process_file(pid, "status").empty()) {
    if (kill(pid, 0) != 0 && errno == ESRCH)
      throw std::runtime_error(fmt::format("there is no process {}", pid));
    refuse(pid, "is hidden by the hidepid option of /proc: run mutrace as its user, or as root");
  }
  const pid_t thread = living_thread_of(pid);
  if (thread == 0) {
    const bool has_ended = status_of(pid).value_or(ProcessStatus{.is_exiting = true}).is_exiting;
    refuse(pid,
           has_ended ? "has ended" : "is a thread of the kernel, whose locks mutrace cannot see");
  }
  Descriptor memory(open(fmt::format("/proc/{}/mem", thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory && (errno == EACCES || errno == EPERM))
    refuse(pid, explain_refusal(rights_over(thread)));
  if (!memory) refuse(pid, fmt::format("cannot be read: {}", std::strerror(errno)));
  RealKernel kernel(pid);
  if (const Stance stance = Task(kernel, thread).stance(); stance.kind == Stance::Kind::refused) {
    refuse(pid, fmt::format("cannot be watched: this kernel does not give /proc/{}/syscall ({}). "
                            "Start the program under mutrace instead",
                            pid, std::strerror(static_cast<int>(stance.number))));
  }
  const auto program = read_executable(fmt::format("/proc/{}/exe", thread));
  const auto own = read_executable("/proc/self/exe");
  if (program && own && !program->is_for_machine_of(*own))
    refuse(pid, "is built for another architecture than mutrace");
  return memory;
}

}  // namespace mutrace
