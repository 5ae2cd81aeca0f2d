find_package(benchmark REQUIRED)

add_library(bare_wrapper SHARED bare_wrapper.cpp)
target_link_libraries(bare_wrapper PRIVATE mutrace_options)
target_compile_options(bare_wrapper PRIVATE -fno-exceptions)
target_link_options(bare_wrapper PRIVATE -Wl,--as-needed)
# Like the library, it has to name those in which an older glibc has its locks.
target_link_libraries(bare_wrapper PRIVATE
  -Wl,--push-state,--no-as-needed -l:libpthread.so.0 -l:libdl.so.2 -Wl,--pop-state)

foreach(program ailments known_holds memcached_client one_lock readers rhythm sampled scale)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE mutrace_options)
  target_compile_options(${program} PRIVATE -g)
endforeach()

add_executable(own_clocks ../tests/programs/hidden.cpp ../tests/programs/main.cpp)
target_link_libraries(own_clocks PRIVATE mutrace_options)
target_compile_options(own_clocks PRIVATE -Wno-unused-result)

target_link_options(one_lock PRIVATE -Wl,--as-needed)

find_package(OpenSSL 3)
if(OpenSSL_FOUND)
  add_executable(digests digests.cpp)
  target_link_libraries(digests PRIVATE mutrace_options OpenSSL::Crypto)
endif()

add_executable(small_workloads small/contended.cpp small/main.cpp small/uncontended.cpp)
target_link_libraries(small_workloads PRIVATE mutrace_options benchmark::benchmark -l:libgomp.so.1)
target_compile_options(small_workloads PRIVATE -g)

get_directory_property(programs BUILDSYSTEM_TARGETS)
add_custom_target(for_bench DEPENDS mutrace_recorder mutrace ${programs})
