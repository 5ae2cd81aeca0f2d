#include "report/base/gzip.hpp"

#include <zlib.h>

#include <new>
#include <stdexcept>

namespace mutrace {

std::string gzipped(std::string bytes) {
  constexpr int kQuickLevel = 4;
  z_stream stream{};
  if (deflateInit2(&stream, kQuickLevel, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END) throw std::runtime_error("the profile could not be compressed");
  return packed;
}

}  // namespace mutrace
