#include "report/sampler/filtered_calls.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "report/capture/process_files.hpp"

namespace mutrace {

bool survives_call(long number) {
  if (!has_seccomp_filter()) return true;
  const pid_t child = fork();
  if (child == 0) {
    // No core, not even into a pipe.
    prctl(PR_SET_DUMPABLE, 0);
    syscall(number, 0, 0, 0, 0, 0, 0);
    _exit(0);
  }
  int status = 0;
  return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

}  // namespace mutrace
