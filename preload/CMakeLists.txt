# The recorder runs inside other people's programs: no exceptions, RTTI, malloc or C++ runtime.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(MUTRACE_CONDITION_VERSION GLIBC_2.3.2)
  set(MUTRACE_X86_VERSIONS "GLIBC_2.15 { global: posix_spawn; posix_spawnp; };")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(MUTRACE_CONDITION_VERSION GLIBC_2.17)
else()
  message(FATAL_ERROR "mutrace supports x86-64 and AArch64, not ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

find_path(MUTRACE_SDT_INCLUDE sys/sdt.h)
if(NOT MUTRACE_SDT_INCLUDE)
  message(FATAL_ERROR "sys/sdt.h was not found. Install systemtap-sdt-dev, or run ./dev build.")
endif()

# A library and a reporter work together only if they were built from the same layout.
file(GLOB layout CONFIGURE_DEPENDS common/*.hpp common/layout/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layout})
foreach(header IN LISTS layout)
  file(SHA256 ${header} hash)
  string(SHA256 digest "${digest}${hash}")
endforeach()
string(SUBSTRING ${digest} 0 16 digest)
configure_file(common/layout_digest.hpp.in generated/layout_digest.hpp @ONLY)
target_include_directories(mutrace_options SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(mutrace_recorder SHARED ${sources})

# The linker's optimizer does not see what assembly refers to.
set_source_files_properties(entry/loading.cpp entry/syscall.cpp PROPERTIES COMPILE_OPTIONS -fno-lto)
# Nor the calls that it makes up itself. And these loops must not be turned into such calls.
set_source_files_properties(base/memory_functions.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "-fno-lto;-ffreestanding")

set_target_properties(mutrace_recorder PROPERTIES
  OUTPUT_NAME mutrace
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ${MUTRACE_BUILD_QUICKLY}
  UNITY_BUILD_BATCH_SIZE 0
  INTERPROCEDURAL_OPTIMIZATION ${MUTRACE_LTO})

file(RELATIVE_PATH bindir_from_libdir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(mutrace_recorder PRIVATE
  BOOST_CONTAINER_USER_DEFINED_THROW_CALLBACKS BOOST_DISABLE_ASSERTS
  MUTRACE_BINDIR_FROM_LIBDIR="${bindir_from_libdir}")

# Cancellation unwinds through our frames, so they need tables. Our notes overlay glibc's fields,
# which strict aliasing forbids. A caller may pass the null that glibc's headers rule out.
target_compile_options(mutrace_recorder PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
  -fno-strict-aliasing -fno-delete-null-pointer-checks -U_GLIBCXX_ASSERTIONS -fno-stack-protector
  -U_FORTIFY_SOURCE)

# bpftrace and perf follow frame pointers from a probe into the program.
target_compile_options(mutrace_recorder PRIVATE -fno-omit-frame-pointer -momit-leaf-frame-pointer)
# But the sampler walks through these while a thread is blocked, and would have to guess that register.
set_source_files_properties(entry/kernel_locks.cpp entry/pauses.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -fomit-frame-pointer)
target_include_directories(mutrace_recorder SYSTEM PRIVATE ${MUTRACE_SDT_INCLUDE})

configure_file(exports.map.in exports.map @ONLY)
# Bound at once: lazy binding takes kilobytes of stack. Never unloaded: our handlers stay registered.
target_link_options(mutrace_recorder PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
  -Wl,-z,now,-z,nodelete,-z,defs,-Bsymbolic-functions,--as-needed)
set_property(TARGET mutrace_recorder APPEND PROPERTY
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
# It needs glibc alone, as any other library would take the place of a copy that the program bundles.
# Before 2.34, glibc has the functions that we pass calls on to in libraries of their own.
target_link_options(mutrace_recorder PRIVATE -static-libgcc)
target_link_libraries(mutrace_recorder PRIVATE mutrace_options Boost::headers
  -Wl,--push-state,--no-as-needed -l:libpthread.so.0 -l:libdl.so.2 -Wl,--pop-state)

# The names that programs built before glibc 2.34 may use for the same functions.
foreach(name mutex_init mutex_destroy mutex_lock mutex_trylock mutex_unlock rwlock_init
             rwlock_destroy rwlock_rdlock rwlock_wrlock rwlock_tryrdlock rwlock_trywrlock
             rwlock_unlock)
  target_link_options(mutrace_recorder PRIVATE -Wl,--defsym=__pthread_${name}=pthread_${name})
endforeach()

# lttng/ust-thread.h came with LTTng-UST 2.13.
find_path(MUTRACE_LTTNG_INCLUDE lttng/ust-thread.h)
find_library(MUTRACE_LTTNG_LIBRARY lttng-ust)
if(MUTRACE_BUILD_LTTNG AND MUTRACE_LTTNG_INCLUDE AND MUTRACE_LTTNG_LIBRARY)
  add_library(mutrace_lttng MODULE trace/lttng_module/module.c)
  set_target_properties(mutrace_lttng PROPERTIES
    OUTPUT_NAME mutrace-lttng
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    C_VISIBILITY_PRESET hidden)
  target_include_directories(mutrace_lttng SYSTEM PRIVATE ${MUTRACE_LTTNG_INCLUDE})
  target_link_libraries(mutrace_lttng PRIVATE mutrace_options ${MUTRACE_LTTNG_LIBRARY} ${CMAKE_DL_LIBS})
  add_dependencies(mutrace_recorder mutrace_lttng)
  install(TARGETS mutrace_lttng LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT lttng)
endif()

install(TARGETS mutrace_recorder LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/mutrace.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# The loader finds a bare name in /usr/local/lib only through its cache.
install(CODE [[
  if(CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$" AND "$ENV{DESTDIR}" STREQUAL "")
    execute_process(COMMAND /sbin/ldconfig)
  endif()
]])
