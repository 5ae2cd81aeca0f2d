// For the static build alone. It must not load a library of the system that it is copied to, as
// libdw would for debuginfod, and glibc for users' names and for character sets. That one would
// bring in a second glibc, of another version.

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for what replaces these
extern "C" void* __wrap_dlopen(const char* /*file*/, int /*mode*/) { return nullptr; }
extern "C" void* __wrap___libc_dlopen_mode(const char* /*file*/, int /*mode*/) { return nullptr; }
// NOLINTEND(bugprone-reserved-identifier)
