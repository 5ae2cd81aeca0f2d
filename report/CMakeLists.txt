find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_library(MUTRACE_DW_LIBRARY dw REQUIRED)
find_library(MUTRACE_ELF_LIBRARY elf REQUIRED)

add_library(mutrace_report STATIC
  analysis/blame.cpp
  analysis/build_profile.cpp
  analysis/deadlocks.cpp
  analysis/findings.cpp
  analysis/fold.cpp
  analysis/function_names.cpp
  analysis/naming.cpp
  analysis/places.cpp
  analysis/selection.cpp
  analysis/wrappers.cpp
  cli/manual.cpp
  cli/options.cpp
  cli/run.cpp
  profile/json.cpp
  profile/profile.cpp
  profile/snapshot.cpp
  profile/snapshot_threads.cpp
  render/classic.cpp
  render/formats.cpp
  render/page.cpp
  render/text.cpp
  render/text_locks.cpp
  render/text_trouble.cpp
  render/words.cpp
  symbols/dies.cpp
  symbols/dwarf_index.cpp
  symbols/executable.cpp
  symbols/member_path.cpp
  symbols/module_files.cpp
  symbols/module_symbols.cpp
  symbols/symbolizer.cpp
  watch/destination.cpp
  watch/files.cpp
  watch/output.cpp
  watch/process_files.cpp
  watch/reporter.cpp)
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(cli/manual.cpp cli/run.cpp PROPERTIES COMPILE_DEFINITIONS
  "MUTRACE_VERSION=\"${PROJECT_VERSION}\";MUTRACE_LIBDIR_FROM_BINDIR=\"${libdir_from_bindir}\";MUTRACE_INSTALLED_LIBDIR=\"${CMAKE_INSTALL_FULL_LIBDIR}\"")
target_link_libraries(mutrace_report
  PUBLIC mutrace_options mutrace_sanitizers fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json ${MUTRACE_DW_LIBRARY} ${MUTRACE_ELF_LIBRARY})

add_executable(mutrace cli/main.cpp)
target_link_libraries(mutrace PRIVATE mutrace_report)
set_target_properties(mutrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS mutrace RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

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
