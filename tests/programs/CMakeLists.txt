option(MUTRACE_TEST_OTHER_TOOLS "Also build test programs with the system's other compilers and libraries" ON)

add_library(program_options INTERFACE)
target_link_libraries(program_options INTERFACE mutrace_options -pthread rt ${CMAKE_DL_LIBS})
target_compile_options(program_options INTERFACE -O2 -g -fomit-frame-pointer -Wno-unused-result)

add_library(scenario_main OBJECT main.cpp)
target_link_libraries(scenario_main PUBLIC program_options)
foreach(program annotated blame confined containers counts endings generated hangs hazards hidden inside inside_hazards
                large neighbours orders repeated results shared_locks stepped strain workers)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE scenario_main)
endforeach()

add_executable(mock_clock neighbours.cpp)
target_link_libraries(mock_clock PRIVATE scenario_main)
target_compile_definitions(mock_clock PRIVATE WITH_MOCK_CLOCK)

# The same program from each compiler, and with each kind of debug information.
find_program(MUTRACE_GCC g++)
find_program(MUTRACE_CLANG clang++)
function(add_names_variant variant compiler)
  if(NOT compiler OR NOT MUTRACE_TEST_OTHER_TOOLS)
    return()
  endif()
  set(sources main.cpp names.cpp names_twin.cpp)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set(directory ${CMAKE_CURRENT_BINARY_DIR}/names_${variant}.objects)
  file(MAKE_DIRECTORY ${directory})
  string(REPLACE -fno-pie -no-pie link_options "${ARGN}")
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/names_${variant}
    COMMAND ${compiler} -std=c++20 -g -I${PROJECT_SOURCE_DIR} ${ARGN} -c ${sources}
    COMMAND ${compiler} main.o names.o names_twin.o ${link_options} -o ../names_${variant}
    WORKING_DIRECTORY ${directory}
    DEPENDS ${sources} scenario.hpp
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(names_${variant}_program ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/names_${variant})
endfunction()
add_names_variant(gcc ${MUTRACE_GCC} -O2)
add_names_variant(gcc_debug ${MUTRACE_GCC} -O0 -fno-pie -gdwarf-4 -gz)
add_names_variant(gcc_split ${MUTRACE_GCC} -O2 -gsplit-dwarf)
add_names_variant(clang ${MUTRACE_CLANG} -O2)
add_names_variant(clang_split ${MUTRACE_CLANG} -O2 -fno-pie -gsplit-dwarf)
# So that the linters and the warnings see these files too.
add_library(names_checked OBJECT misleading.cpp misleading_other.cpp names.cpp names_twin.cpp)
target_link_libraries(names_checked PRIVATE program_options)

foreach(plugin IN ITEMS "first;16" "other;112")
  list(GET plugin 0 name)
  list(GET plugin 1 frame)
  add_library(${name}_plugin MODULE plugin.cpp)
  target_link_libraries(${name}_plugin PRIVATE program_options)
  target_compile_options(${name}_plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  target_compile_definitions(${name}_plugin PRIVATE
    PLUGIN_LOCK=${name}_lock PLUGIN_WORK=${name}_work PLUGIN_FRAME=${frame})
endforeach()

add_executable(c_host c_host.c)
target_link_libraries(c_host PRIVATE program_options)
target_compile_options(c_host PRIVATE -fno-pie)
target_link_options(c_host PRIVATE -no-pie)

add_executable(bare bare.c)
target_link_libraries(bare PRIVATE program_options)
add_library(direct_plugin MODULE direct_plugin.c)
target_link_libraries(direct_plugin PRIVATE program_options)

add_library(bundling_plugin MODULE bundled.c)
foreach(library IN ITEMS "gcc_s;1" "lzma;5" "unwind;8")
  list(GET library 0 name)
  list(GET library 1 version)
  add_library(bundled_${name} SHARED bundled.c)
  target_compile_definitions(bundled_${name} PRIVATE BUNDLED_NAME=bundled_${name})
  set_target_properties(bundled_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY bundled)
  target_link_libraries(bundling_plugin PRIVATE bundled_${name})
endforeach()

add_executable(refusing refusing.cpp)
target_link_libraries(refusing PRIVATE program_options)

# Each kind of lock, as NAME and, with frame pointers, as NAME_framed. A test whose program is
# missing, for want of its library, is skipped.
function(add_lock_program name source)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "" "OPTIONS;LIBRARIES")
  foreach(target ${name} ${name}_framed)
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE scenario_main ${_LIBRARIES})
    target_compile_options(${target} PRIVATE ${_OPTIONS})
  endforeach()
  target_link_libraries(${name}_framed PRIVATE frame_pointers)
endfunction()
add_library(frame_pointers INTERFACE)
target_compile_options(frame_pointers INTERFACE -fno-omit-frame-pointer)

add_executable(lone_holder lone_holder.cpp)
target_link_libraries(lone_holder PRIVATE scenario_main)
add_lock_program(running running.cpp)
add_lock_program(other_locks other_locks.cpp)
add_lock_program(sleep sleep.cpp)
add_lock_program(unwatched unwatched.cpp)
add_lock_program(unwatched_static unwatched.cpp LIBRARIES -static)
if(NOT MUTRACE_TEST_OTHER_TOOLS)
  return()
endif()
add_executable(sandboxed sandboxed.cpp)
target_link_libraries(sandboxed PRIVATE program_options)
find_package(absl QUIET)
if(absl_FOUND)
  add_lock_program(abseil libraries.cpp OPTIONS -DWITH_ABSEIL LIBRARIES absl::synchronization)
endif()
find_package(TBB QUIET)
if(TBB_FOUND)
  add_lock_program(onetbb libraries.cpp OPTIONS -DWITH_TBB LIBRARIES TBB::tbb)
endif()

# Locks and queues that libraries make of sleep.
find_package(PkgConfig QUIET)
function(add_lone_holder name package)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  endif()
  if(${name}_FOUND)
    add_executable(lone_holder_${name} lone_holder.cpp)
    target_link_libraries(lone_holder_${name} PRIVATE scenario_main PkgConfig::${name})
    target_compile_definitions(lone_holder_${name} PRIVATE WITH_${name})
    target_compile_options(lone_holder_${name} PRIVATE -fPIC)
  endif()
endfunction()
add_lone_holder(QT Qt6Core)
add_lone_holder(GLIB glib-2.0)
add_lone_holder(SQLITE sqlite3)
find_package(Boost QUIET CONFIG COMPONENTS thread chrono)
if(TARGET Boost::thread)
  add_executable(lone_holder_BOOST lone_holder.cpp)
  target_link_libraries(lone_holder_BOOST PRIVATE scenario_main Boost::thread Boost::chrono)
  target_compile_definitions(lone_holder_BOOST PRIVATE WITH_BOOST)
endif()

# Whether a tool is there is tried on an empty program. If it is, ours must build.
function(add_optional_program name compiler source)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/empty.c "int main(void) { return 0; }")
  execute_process(COMMAND ${compiler} ${ARGN} empty.c -o empty WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    RESULT_VARIABLE failure ERROR_QUIET)
  if(NOT failure)
    add_custom_command(OUTPUT ${name}
      COMMAND ${compiler} -O1 -g ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}
      DEPENDS ${source})
    add_custom_target(${name}_program ALL DEPENDS ${name})
  endif()
endfunction()
add_optional_program(bare_musl musl-gcc bare.c)
add_optional_program(bare_gcc_tsan g++ bare.c -x c -fsanitize=thread)
add_optional_program(bare_clang_tsan clang++ bare.c -x c -fsanitize=thread)

# GCC comes with libgomp, and Clang calls LLVM's runtime in a way of its own.
function(add_openmp_program name compiler)
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp ${CMAKE_CURRENT_SOURCE_DIR}/libraries.cpp)
  set(command ${compiler} -std=c++20 -O2 -g -fopenmp -I${PROJECT_SOURCE_DIR} ${sources})
  add_custom_command(OUTPUT ${name} ${name}_framed
    COMMAND ${command} -o ${name}
    COMMAND ${command} -fno-omit-frame-pointer -o ${name}_framed
    DEPENDS ${sources} scenario.hpp long_hold.hpp VERBATIM)
  add_custom_target(${name}_programs ALL DEPENDS ${name})
endfunction()
if(MUTRACE_GCC)
  add_openmp_program(gnu_openmp ${MUTRACE_GCC})
endif()
find_library(MUTRACE_LLVM_OPENMP NAMES libomp.so.5 omp)
if(MUTRACE_CLANG AND MUTRACE_LLVM_OPENMP)
  add_openmp_program(llvm_openmp ${MUTRACE_CLANG})
endif()

# Debian keeps the sources of its crates in one directory, so cargo needs no network.
find_program(MUTRACE_CARGO cargo HINTS /usr/bin)
set(crates /usr/share/cargo/registry)
file(GLOB parking_lot ${crates}/parking_lot-0.12.*)
file(GLOB tokio ${crates}/tokio-1.*)
file(GLOB rayon ${crates}/rayon-1.*)
if(MUTRACE_CARGO AND parking_lot AND tokio AND rayon)
  cmake_path(REPLACE_FILENAME MUTRACE_CARGO rustc OUTPUT_VARIABLE rustc)
  configure_file(Cargo.toml.in crate/Cargo.toml)
  set(cargo ${CMAKE_COMMAND} -E env RUSTC=${rustc} ${MUTRACE_CARGO} rustc --quiet --offline --release
    --manifest-path crate/Cargo.toml --config "source.crates-io.replace-with='debian'"
    --config "source.debian.directory='${crates}'" -- -D warnings)
  add_custom_command(OUTPUT rust_locks rust_locks_framed
    COMMAND ${cargo} -C force-frame-pointers=no
    COMMAND ${CMAKE_COMMAND} -E copy crate/target/release/rust_locks rust_locks
    COMMAND ${cargo} -C force-frame-pointers=yes -C symbol-mangling-version=v0
    COMMAND ${CMAKE_COMMAND} -E copy crate/target/release/rust_locks rust_locks_framed
    DEPENDS rust_locks.rs VERBATIM)
  add_custom_target(rust_programs ALL DEPENDS rust_locks)
endif()
