find_package(benchmark REQUIRED)

add_library(bare_wrapper SHARED bare_wrapper.cpp)
target_link_libraries(bare_wrapper PRIVATE mutrace_options)
target_link_options(bare_wrapper PRIVATE -Wl,--as-needed)

foreach(program known_holds memcached_client rhythm sampled scale small_workloads)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE mutrace_options)
  target_compile_options(${program} PRIVATE -g)
endforeach()
target_link_libraries(small_workloads PRIVATE benchmark::benchmark)
