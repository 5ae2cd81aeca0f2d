// From outside, an exec followed soon by the new program's end looks just like an end. These let
// the report say which it was. In glibc each calls the next by an internal name, so all are needed.

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>

#include "preload/entry/export.hpp"
#include "preload/lifecycle/confinement.hpp"
#include "preload/lifecycle/ending.hpp"

namespace mutrace {
namespace {

MUTRACE_REAL(execve);
MUTRACE_REAL(execvpe);
MUTRACE_REAL(fexecve);
MUTRACE_REAL(execveat);
MUTRACE_REAL(posix_spawn);
MUTRACE_REAL(posix_spawnp);

/// `path` is null unless the file is known.
int exec_by(Callback real_call, const char* path, char* const* variables) {
  keep_library_from_filtered_programs(variables);
  note_exec(path);
  const int result = real_call();
  note_failed_exec();
  return result;
}

int exec_with(const decltype(real_execve)& function, const char* file, char* const* arguments,
              char* const* variables) {
  return exec_by([&] { return function(file, arguments, variables); },
                 &function == &real_execve ? file : nullptr, variables);
}

/// For execl and its kin: `rest` holds the other arguments, a null, and perhaps the environment.
int exec_listed(const decltype(real_execve)& function, const char* path, const char* first,
                va_list rest, bool has_environment) {
  std::size_t count = 1;
  va_list counting;
  va_copy(counting, rest);
  while (va_arg(counting, char*) != nullptr) ++count;
  va_end(counting);

  auto** const arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return exec_with(function, path, arguments, has_environment ? va_arg(rest, char**) : environ);
}

}  // namespace

MUTRACE_EXPORT int execve(const char* path, char* const* arguments,
                          char* const* variables) noexcept {
  return exec_with(real_execve, path, arguments, variables);
}

MUTRACE_EXPORT int execv(const char* path, char* const* arguments) noexcept {
  return exec_with(real_execve, path, arguments, environ);
}

MUTRACE_EXPORT int execvpe(const char* file, char* const* arguments,
                           char* const* variables) noexcept {
  return exec_with(real_execvpe, file, arguments, variables);
}

MUTRACE_EXPORT int execvp(const char* file, char* const* arguments) noexcept {
  return exec_with(real_execvpe, file, arguments, environ);
}

MUTRACE_EXPORT int fexecve(int file, char* const* arguments, char* const* variables) noexcept {
  return exec_by([&] { return real_fexecve(file, arguments, variables); }, nullptr, variables);
}

MUTRACE_EXPORT int execveat(int directory, const char* path, char* const* arguments,
                            char* const* variables, int flags) noexcept {
  const auto real_call = [&] {
    if (real_execveat.exists()) return real_execveat(directory, path, arguments, variables, flags);
    // glibc has it from 2.34 on, but a program that asks finds ours in any case.
    errno = static_cast<int>(
        -sys::call_for_program(SYS_execveat, directory, path, arguments, variables, flags));
    return -1;
  };
  return exec_by(real_call, nullptr, variables);
}

MUTRACE_EXPORT int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_listed(real_execve, path, first, rest, false);
  va_end(rest);
  return result;
}

MUTRACE_EXPORT int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_listed(real_execve, path, first, rest, true);
  va_end(rest);
  return result;
}

MUTRACE_EXPORT int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_listed(real_execvpe, file, first, rest, false);
  va_end(rest);
  return result;
}

MUTRACE_EXPORT int posix_spawn(pid_t* child, const char* path,
                               const posix_spawn_file_actions_t* actions,
                               const posix_spawnattr_t* attributes, char* const* arguments,
                               char* const* variables) {
  keep_library_from_filtered_programs(variables);
  return real_posix_spawn(child, path, actions, attributes, arguments, variables);
}

MUTRACE_EXPORT int posix_spawnp(pid_t* child, const char* file,
                                const posix_spawn_file_actions_t* actions,
                                const posix_spawnattr_t* attributes, char* const* arguments,
                                char* const* variables) {
  keep_library_from_filtered_programs(variables);
  return real_posix_spawnp(child, file, actions, attributes, arguments, variables);
}

}  // namespace mutrace
