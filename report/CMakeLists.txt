find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)
set(CURSES_NEED_WIDE TRUE)
find_package(Curses REQUIRED)
find_path(MUTRACE_RAPIDJSON_INCLUDE rapidjson/reader.h REQUIRED)
find_path(MUTRACE_PROTOZERO_INCLUDE protozero/pbf_writer.hpp REQUIRED)
find_library(MUTRACE_DW_LIBRARY dw REQUIRED)
find_library(MUTRACE_ELF_LIBRARY elf REQUIRED)
find_library(MUTRACE_IBERTY_LIBRARY iberty REQUIRED)
# The remote interface alone. libunwind proper would put its own _Unwind_* in front of the compiler's.
find_library(MUTRACE_UNWIND_LIBRARY unwind-generic REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/cli/(main|static_loading|write_manual)\\.cpp$")
add_library(mutrace_report STATIC ${sources})
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(mutrace_report PRIVATE MUTRACE_VERSION="${PROJECT_VERSION}")
# In a header, so that a new prefix does not rebuild everything.
file(CONFIGURE OUTPUT generated/installed_paths.inc @ONLY CONTENT [[
#define MUTRACE_LIBDIR_FROM_BINDIR "@libdir_from_bindir@"
#define MUTRACE_INSTALLED_LIBDIR "@CMAKE_INSTALL_FULL_LIBDIR@"
]])
compile_by_folder(mutrace_report <algorithm> <chrono> <filesystem> <fmt/format.h> <functional> <map> <memory>
  <optional> <set> <span> <unordered_map> <vector>)
if(MUTRACE_BUILD_QUICKLY)
  target_compile_options(mutrace_report PUBLIC -Og)
endif()
target_link_libraries(mutrace_report
  PUBLIC mutrace_options mutrace_sanitizers
         $<IF:$<BOOL:${MUTRACE_BUILD_ARCHIVE}>,fmt::fmt-header-only,fmt::fmt>
  PRIVATE ZLIB::ZLIB ${CURSES_LIBRARIES} ${MUTRACE_DW_LIBRARY}
          ${MUTRACE_ELF_LIBRARY} ${MUTRACE_IBERTY_LIBRARY} ${MUTRACE_UNWIND_LIBRARY})
target_include_directories(mutrace_report SYSTEM PRIVATE
  ${MUTRACE_RAPIDJSON_INCLUDE} ${MUTRACE_PROTOZERO_INCLUDE} ${CURSES_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The names of system calls differ from one machine to the next, and its headers have them.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -x c++ -dM -E -include sys/syscall.h /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " SYS_[a-z0-9_]+ " system_calls "${macros}")
list(SORT system_calls)
list(TRANSFORM system_calls REPLACE " SYS_(.*) " "{SYS_\\1, \"\\1\"},\n")
string(JOIN "" system_calls ${system_calls})
file(CONFIGURE OUTPUT generated/system_calls.inc CONTENT "${system_calls}")

# What libc exports tells its functions from a static program's own.
foreach(library libc.so.6 libpthread.so.0)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${library}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${path}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [TWi] [a-z][a-z0-9_]*" symbols "${symbols}")
  list(APPEND libc_exports ${symbols})
endforeach()
list(TRANSFORM libc_exports REPLACE " . (.*)" "\"\\1\",\n")
string(JOIN "" libc_exports ${libc_exports})
file(CONFIGURE OUTPUT generated/libc_exports.inc CONTENT "${libc_exports}")

# The HTML report's sources go into the program. Its modules become one script, each after those
# that it imports. This is done when configuring, so that the linters find the header too.
function(read_html_sources variable)
  foreach(name IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS html/script/${name})
    file(READ html/script/${name} text)
    string(REGEX REPLACE "\nimport [^;]*;" "" text "\n${text}")
    string(REPLACE "\nexport " "\n" text "${text}")
    string(SUBSTRING "${text}" 1 -1 text)
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()
read_html_sources(page page.html)
read_html_sources(style report.css)
read_html_sources(common_script words.js dom.js address.js shell.js stacks.js flame.js)
read_html_sources(report_script table.js charts.js tracks.js timeline.js places.js lock.js main.js)
read_html_sources(diff_script comparison.js)
configure_file(html/script/html_sources.hpp.in generated/html_sources.hpp @ONLY)

add_executable(mutrace cli/main.cpp)
target_link_libraries(mutrace PRIVATE mutrace_report)
set_target_properties(mutrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mutrace RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

# The same program with all of its libraries inside, glibc too, beside the library.
if(MUTRACE_BUILD_ARCHIVE)
  set(archive ${PROJECT_BINARY_DIR}/archive/mutrace)
  add_executable(mutrace_static cli/main.cpp cli/static_loading.cpp)
  add_dependencies(mutrace_static mutrace_report mutrace_recorder)
  set_target_properties(mutrace_static PROPERTIES OUTPUT_NAME mutrace RUNTIME_OUTPUT_DIRECTORY ${archive}
    LINK_DEPENDS $<TARGET_FILE:mutrace_report>)
  target_link_libraries(mutrace_static PRIVATE mutrace_options fmt::fmt-header-only
    $<TARGET_FILE:mutrace_report> -ldw -lelf -liberty -lunwind-generic -lgcc_eh -lunwind
    -lncursesw -ltinfo -lz -lzstd -llzma -lbz2)
  # Debian's static libunwind is not position-independent.
  target_link_options(mutrace_static PRIVATE -static -s -Wl,--wrap=dlopen,--wrap=__libc_dlopen_mode)
  add_custom_target(archive
    COMMAND ${CMAKE_STRIP} -o ${archive}/libmutrace.so $<TARGET_FILE:mutrace_recorder>
    COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/preload/include/mutrace.h
            ${PROJECT_SOURCE_DIR}/README.md ${archive}
    COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/docs ${archive}/docs
    COMMAND tar -czf ../mutrace-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR}-portable.tar.gz
            --owner=0 --group=0 mutrace
    WORKING_DIRECTORY ${archive}/..
    DEPENDS mutrace_static VERBATIM)
else()
  add_library(static_loading_checked OBJECT EXCLUDE_FROM_ALL cli/static_loading.cpp)
endif()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(manual ${PROJECT_BINARY_DIR}/manual)
  add_executable(write_manual cli/write_manual.cpp)
  target_link_libraries(write_manual PRIVATE mutrace_report)
  add_custom_command(
    OUTPUT ${manual}/mutrace.1 ${manual}/mutrace.bash ${manual}/_mutrace ${manual}/settings-tables.md
    COMMAND ${CMAKE_COMMAND} -E make_directory ${manual}
    COMMAND write_manual ${manual}
    DEPENDS write_manual)
  add_custom_target(mutrace_manual ALL DEPENDS ${manual}/mutrace.1)
  install(FILES ${manual}/mutrace.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${manual}/mutrace.bash RENAME mutrace
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  set(zsh_directory site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr AND EXISTS /etc/debian_version)
    set(zsh_directory vendor-completions)
  endif()
  install(FILES ${manual}/_mutrace DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${zsh_directory})
endif()
