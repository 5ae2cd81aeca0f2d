#include "report/probes/filtered_calls.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/capture/process_files.hpp"

namespace mutrace {

bool survives_call(long number) {
  if (!has_seccomp_filter()) return true;
  // Unlike fork(), this takes no lock, and leaves a status even where SIGCHLD is ignored.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (child == 0) {
    // No core, not even into a pipe.
    syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
    syscall(number, 0, 0, 0, 0, 0, 0);
    syscall(SYS_exit_group, 0);
  }
  int status = 0;
  return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child && status == 0;
}

}  // namespace mutrace
