cmake_minimum_required(VERSION 3.22)
project(mutrace VERSION 1.0.0 DESCRIPTION "Lock contention profiler for Linux" LANGUAGES C CXX)

option(MUTRACE_BUILD_REPORTER "Build the mutrace program, not the library alone" ON)
option(MUTRACE_BUILD_LTTNG "Build the LTTng module, if LTTng-UST 2.13 or later is installed" ON)
option(MUTRACE_BUILD_BY_FOLDER "Compile the files of each folder as one" ON)
option(MUTRACE_BUILD_QUICKLY "Hardly optimize the mutrace program" OFF)
option(MUTRACE_BUILD_ARCHIVE "Add the target archive, which runs on any system with glibc 2.28" OFF)
option(MUTRACE_BUILD_TESTS "Build the tests; needs GoogleTest" OFF)
option(MUTRACE_BUILD_BENCH "Build the benchmarks; needs Google Benchmark" OFF)
option(MUTRACE_WERROR "Treat compiler warnings as errors" OFF)
set(MUTRACE_SANITIZE "" CACHE STRING "Sanitizers for the reporter and the unit tests, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

include(CheckIPOSupported)
include(GNUInstallDirs)
check_ipo_supported(RESULT MUTRACE_LTO LANGUAGES CXX)

if(POLICY CMP0167)
  cmake_policy(SET CMP0167 NEW)
endif()
find_package(Boost 1.74 REQUIRED)

add_library(mutrace_options INTERFACE)
target_include_directories(mutrace_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(mutrace_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${MUTRACE_WERROR}>:-Werror>)
if(MUTRACE_BUILD_BY_FOLDER)
  # A file then sees its neighbours' private names.
  target_compile_options(mutrace_options INTERFACE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 imagines overlapping and endless copies inside std::string.
  target_compile_options(mutrace_options INTERFACE -Wno-restrict -Wno-stringop-overflow -Wno-stringop-overread)
endif()

# For the reporter and the unit tests. The library itself must run in programs built without them.
add_library(mutrace_sanitizers INTERFACE)
if(MUTRACE_SANITIZE)
  target_compile_options(mutrace_sanitizers INTERFACE
    -fsanitize=${MUTRACE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  target_link_options(mutrace_sanitizers INTERFACE -fsanitize=${MUTRACE_SANITIZE})
endif()

# Most of a build's time goes to the libraries' headers and templates. So each folder of the target's
# sources is compiled as one file, and the headers that follow the target are read only once.
function(compile_by_folder target)
  if(NOT MUTRACE_BUILD_BY_FOLDER)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  if(ARGN)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

add_subdirectory(preload)
if(MUTRACE_BUILD_REPORTER)
  add_subdirectory(report)
endif()

add_executable(shop EXCLUDE_FROM_ALL docs/example/shop.cpp)
target_link_libraries(shop PRIVATE mutrace_options)
target_compile_options(shop PRIVATE -g)
if(MUTRACE_BUILD_REPORTER)
  # One target, so that make builds the three side by side.
  add_custom_target(for_dev_run)
  add_dependencies(for_dev_run mutrace mutrace_recorder shop)
endif()

if(MUTRACE_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(MUTRACE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} USE_SOURCE_PERMISSIONS)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME ${PROJECT_NAME}-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The mutrace maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Finds which lock a program waits for, and which line to change.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
# The LTTng module is a package of its own, so that nobody else has to install LTTng.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME ${PROJECT_NAME})
set(CPACK_DEBIAN_LTTNG_PACKAGE_DEPENDS "${PROJECT_NAME} (= ${PROJECT_VERSION})")
include(CPack)
