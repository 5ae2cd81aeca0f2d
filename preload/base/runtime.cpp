// The library links no C++ runtime, so it supplies the little that headers ask of one.

#include <boost/container/throw_exception.hpp>

namespace boost::container {

// A static_vector would call these on overflow. Each of ours is checked before it grows.
void throw_bad_alloc() { __builtin_trap(); }
void throw_out_of_range(const char* /*what*/) { __builtin_trap(); }
void throw_length_error(const char* /*what*/) { __builtin_trap(); }

}  // namespace boost::container
