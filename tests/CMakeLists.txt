find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(programs)

function(add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE mutrace_options mutrace_sanitizers GTest::gmock_main)
  target_compile_options(${name} PRIVATE -Wno-sign-compare)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()

# The floors up to record/, which need no preloading.
foreach(floor arena state unwind trace record)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/preload/${floor}/*.cpp)
  list(APPEND recorder ${sources})
endforeach()
foreach(file exports filters glibc libraries real)
  list(APPEND recorder ${PROJECT_SOURCE_DIR}/preload/base/${file}.cpp)
endforeach()
add_tests(recorder_tests unit/filters_test.cpp unit/libraries_test.cpp unit/recorder_test.cpp unit/rule_test.cpp
  unit/stacks_test.cpp unit/tables_test.cpp ${recorder})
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

add_tests(reporter_tests unit/analysis_test.cpp unit/capture_test.cpp unit/inside_test.cpp
  unit/reader_test.cpp unit/sampler_test.cpp unit/spread_test.cpp unit/text_test.cpp
  unit/line_table_test.cpp unit/unwinder_test.cpp
  ${PROJECT_SOURCE_DIR}/preload/unwind/rule.cpp ${PROJECT_SOURCE_DIR}/preload/unwind/expression.cpp)
target_link_libraries(reporter_tests PRIVATE mutrace_report nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(reporter_tests PRIVATE MUTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(reporter_tests PRIVATE -O0)

add_tests(end_to_end_tests
  end_to_end/annotations_test.cpp
  end_to_end/attach_test.cpp
  end_to_end/blame_test.cpp
  end_to_end/command_test.cpp
  end_to_end/confined_test.cpp
  end_to_end/containers_test.cpp
  end_to_end/damage_test.cpp
  end_to_end/diff_test.cpp
  end_to_end/endings_test.cpp
  end_to_end/exports_test.cpp
  end_to_end/figures_test.cpp
  end_to_end/fixture.cpp
  end_to_end/floors_test.cpp
  end_to_end/gates_test.cpp
  end_to_end/inside_test.cpp
  end_to_end/kinds_test.cpp
  end_to_end/later_test.cpp
  end_to_end/latest_call_test.cpp
  end_to_end/live_test.cpp
  end_to_end/misleading_test.cpp
  end_to_end/page_test.cpp
  end_to_end/names_test.cpp
  end_to_end/neighbours_test.cpp
  end_to_end/real_programs_test.cpp
  end_to_end/sampler_test.cpp
  end_to_end/saved_test.cpp
  end_to_end/scale_test.cpp
  end_to_end/sleep_test.cpp
  end_to_end/static_test.cpp
  end_to_end/strain_test.cpp
  end_to_end/timeline_test.cpp
  end_to_end/tracers_test.cpp
  end_to_end/transparency_test.cpp
  end_to_end/unnoticed_test.cpp
  end_to_end/window_test.cpp)
target_link_libraries(end_to_end_tests PRIVATE mutrace_report nlohmann_json::nlohmann_json)
target_compile_options(end_to_end_tests PRIVATE -O0)
target_compile_definitions(end_to_end_tests PRIVATE
  MUTRACE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  MUTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  MUTRACE_IS_SANITIZED=$<BOOL:$<TARGET_PROPERTY:mutrace_sanitizers,INTERFACE_LINK_OPTIONS>>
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
