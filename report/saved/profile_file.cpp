#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "report/base/descriptor.hpp"
#include "report/saved/saved.hpp"

namespace mutrace {
namespace {

constexpr std::string_view kGzip = "\x1f\x8b";
constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::size_t kPiece = 256 << 10;

void check_size(std::size_t size, std::size_t largest) {
  if (size > largest)
    throw BadProfile(fmt::format("is too large: the limit is {} MiB, unpacked", largest >> 20));
}

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

std::string_view without_lead(std::string_view text) {
  if (text.starts_with(kUtf8Mark)) text.remove_prefix(kUtf8Mark.size());
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Refuses at the first bytes what cannot become a profile, however long it goes on.
void check_start(std::string_view bytes) {
  const std::string_view text = without_lead(bytes.substr(0, kPiece));
  if (text.empty() || text.starts_with('{') || is_utf16(bytes)) return;
  const bool is_report = text.starts_with("mutrace: ") || text.starts_with("<!doctype html");
  throw BadProfile(is_report ? "is a report, not a saved profile; save one with --save=FILE"
                             : "is not a mutrace profile: it is not a JSON object");
}

std::string gunzip(std::string& packed, std::size_t largest) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string text;
  for (;;) {
    const std::size_t size = text.size();
    text.resize(size + kPiece);
    stream.next_out = reinterpret_cast<Bytef*>(&text[size]);
    stream.avail_out = kPiece;
    const int result = inflate(&stream, Z_NO_FLUSH);
    text.erase(text.size() - stream.avail_out);
    if (result == Z_BUF_ERROR) throw BadProfile("is cut short: its gzip data ends early");
    if (result != Z_OK && result != Z_STREAM_END) {
      throw BadProfile(fmt::format("is damaged: gzip says \"{}\"",
                                   stream.msg != nullptr ? stream.msg : zError(result)));
    }
    if (size == 0) check_start(text);
    check_size(text.size(), largest);
    // Real profiles pack 20 to 100 times. Only filler comes near deflate's limit of 1,032.
    constexpr std::size_t kHighestRatio = 500;
    if (text.size() > largest / 32 &&
        text.size() > kHighestRatio * (packed.size() - stream.avail_in)) {
      throw BadProfile(
          fmt::format("is too large: it unpacks to over {} times its size", kHighestRatio));
    }
    // Parallel packers write several members in a row.
    if (result == Z_STREAM_END && (stream.avail_in == 0 || inflateReset(&stream) != Z_OK))
      return text;
  }
}

/// As PowerShell's redirection saves it.
std::string from_utf16(std::string& wide) {
  std::string text(wide.size() / 2 * 3, '\0');
  char* in = wide.data();
  char* out = text.data();
  std::size_t in_left = wide.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1))
    throw BadProfile("is in UTF-16; save it as UTF-8");
  const bool is_invalid =
      iconv(converter, &in, &in_left, &out, &out_left) == SIZE_MAX && errno == EILSEQ;
  iconv_close(converter);
  if (is_invalid) throw BadProfile("is not a mutrace profile: it begins as UTF-16, but is not");
  text.resize(text.size() - out_left);
  return text;
}

std::string read_whole(const std::string& path) {
  const auto fail = [] {
    throw BadProfile(fmt::format("cannot be read: {}", std::strerror(errno)));
  };
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail();
  check_size(status.st_size, kLargestProfile);
  std::string bytes;
  for (std::string piece(kPiece, '\0');;) {
    const ssize_t length = read(file.get(), piece.data(), piece.size());
    if (length < 0 && errno != EINTR) fail();
    if (length == 0) return bytes;
    const bool was_short = bytes.size() < kPiece;
    bytes.append(piece, 0, std::max(length, 0L));
    check_size(bytes.size(), kLargestProfile);
    if (was_short && bytes.size() >= kPiece && !bytes.starts_with(kGzip)) {
      check_start(bytes);
      bytes.reserve(status.st_size);
    }
  }
}

}  // namespace

Profile decode_profile(std::string bytes, std::size_t largest) {
  check_size(bytes.size(), largest);
  if (bytes.starts_with(kGzip)) bytes = gunzip(bytes, largest);
  if (is_utf16(bytes)) bytes = from_utf16(bytes);
  if (without_lead(bytes).empty()) throw BadProfile("is empty");
  check_start(bytes);
  // The parser would take a zero byte for the end, and a full disk can leave a tail of them.
  if (const std::size_t zero = bytes.find('\0'); zero != std::string::npos) {
    throw BadProfile(fmt::format("is damaged: it has a zero byte at offset {}", zero));
  }
  return from_json(bytes.c_str() + (bytes.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0));
}

Profile load_profile(const std::string& path) {
  try {
    return decode_profile(read_whole(path));
  } catch (const BadProfile& error) {
    throw std::runtime_error(
        fmt::format("{} {}", path == "-" ? "the standard input" : path, error.what()));
  }
}

}  // namespace mutrace
