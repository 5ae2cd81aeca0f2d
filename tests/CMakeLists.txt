find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(programs)

function(add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE mutrace_options mutrace_sanitizers GTest::gmock_main)
  target_compile_options(${name} PRIVATE -Wno-sign-compare)
  target_compile_definitions(${name} PRIVATE MUTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

# The floors up to record/, which need no preloading.
foreach(floor arena state unwind trace record)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/preload/${floor}/*.cpp)
  list(APPEND recorder ${sources})
endforeach()
foreach(file exports filters glibc libraries proc_files real)
  list(APPEND recorder ${PROJECT_SOURCE_DIR}/preload/base/${file}.cpp)
endforeach()
add_tests(recorder_tests unit/filters_test.cpp unit/libraries_test.cpp unit/recorder_test.cpp unit/rule_test.cpp
  unit/stacks_test.cpp unit/tables_test.cpp ${recorder})
compile_by_folder(recorder_tests)
target_include_directories(recorder_tests SYSTEM PRIVATE ${MUTRACE_SDT_INCLUDE})
target_link_libraries(recorder_tests PRIVATE Boost::headers)
# Gaps between the segments, as on AArch64, change what glibc says of a program.
target_link_options(recorder_tests PRIVATE -Wl,-z,max-page-size=0x200000)
target_compile_options(recorder_tests PRIVATE -fno-strict-aliasing)

if(NOT MUTRACE_BUILD_REPORTER)
  return()
endif()
find_package(nlohmann_json 3.10 REQUIRED)
find_package(ZLIB REQUIRED)

add_library(reporter_test_options INTERFACE)
target_link_libraries(reporter_test_options INTERFACE mutrace_report nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_options(reporter_test_options INTERFACE -O0)

add_library(captures OBJECT replay/capture.cpp)
target_link_libraries(captures PUBLIC reporter_test_options)
target_compile_definitions(captures PRIVATE MUTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_executable(keep_capture replay/keep_capture.cpp)
target_link_libraries(keep_capture PRIVATE captures)

add_tests(reporter_tests unit/analysis_test.cpp unit/capture_test.cpp unit/holders_test.cpp unit/inside_test.cpp
  unit/line_table_test.cpp unit/order_test.cpp unit/perf_map_test.cpp unit/reader_test.cpp unit/rounds_test.cpp unit/sampler_test.cpp
  unit/scripted_kernel.cpp unit/spread_test.cpp unit/text_test.cpp unit/unwinder_test.cpp unit/verdict_test.cpp
  replay/replay_test.cpp
  ${PROJECT_SOURCE_DIR}/preload/unwind/rule.cpp ${PROJECT_SOURCE_DIR}/preload/unwind/expression.cpp)
compile_by_folder(reporter_tests)
target_link_libraries(reporter_tests PRIVATE captures)
# The list of tests is made anew only when the program is.
file(GLOB captures CONFIGURE_DEPENDS captures/*/*.gz)
set_target_properties(reporter_tests PROPERTIES LINK_DEPENDS "${captures}")

file(GLOB sources CONFIGURE_DEPENDS end_to_end/*.cpp)
add_tests(end_to_end_tests ${sources})
compile_by_folder(end_to_end_tests)
target_link_libraries(end_to_end_tests PRIVATE captures)
target_compile_definitions(end_to_end_tests PRIVATE
  MUTRACE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  MUTRACE_LIBRARY_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")

foreach(fuzzer arena_fuzzer profile_fuzzer)
  if(MUTRACE_SANITIZE MATCHES "fuzzer-no-link")
    add_executable(${fuzzer} fuzz/${fuzzer}.cpp)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${fuzzer} OBJECT fuzz/${fuzzer}.cpp)
  endif()
  target_link_libraries(${fuzzer} PRIVATE mutrace_report)
endforeach()
