find_package(benchmark REQUIRED)

add_library(bare_wrapper SHARED bare_wrapper.cpp)
target_link_libraries(bare_wrapper PRIVATE mutrace_options)
target_link_options(bare_wrapper PRIVATE -Wl,--as-needed)

foreach(program known_holds memcached_client rhythm sampled scale)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE mutrace_options)
  target_compile_options(${program} PRIVATE -g)
endforeach()

find_package(OpenSSL 3)
if(OpenSSL_FOUND)
  add_executable(digests digests.cpp)
  target_link_libraries(digests PRIVATE mutrace_options OpenSSL::Crypto)
endif()

add_executable(small_workloads small/contended.cpp small/main.cpp small/uncontended.cpp)
target_link_libraries(small_workloads PRIVATE mutrace_options benchmark::benchmark -l:libgomp.so.1)
target_compile_options(small_workloads PRIVATE -g)
