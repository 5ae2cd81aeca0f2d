add_library(program_options INTERFACE)
target_link_libraries(program_options INTERFACE mutrace_options)
target_compile_options(program_options INTERFACE -O2 -g -fomit-frame-pointer -Wno-unused-result)

add_library(scenario_main OBJECT main.cpp)
target_link_libraries(scenario_main PUBLIC program_options)
foreach(program annotated blame counts endings hazards results stepped strain)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE scenario_main)
endforeach()

# The same program from each compiler, and with each kind of debug information.
find_program(MUTRACE_GCC g++)
find_program(MUTRACE_CLANG clang++)
function(add_names_variant variant compiler)
  if(NOT compiler OR CMAKE_CROSSCOMPILING)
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
add_library(names_checked OBJECT names.cpp names_twin.cpp)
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

add_executable(sandboxed sandboxed.cpp)
target_link_libraries(sandboxed PRIVATE program_options)
