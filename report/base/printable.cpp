#include "report/base/printable.hpp"

#include <fmt/format.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

namespace mutrace {
namespace {

/// Appends each character that `is_kept`, and `escape` of each other byte, up to `most` bytes.
std::string filtered(std::string_view text, std::size_t most, auto is_kept, auto escape) {
  std::string result;
  while (!text.empty()) {
    rapidjson::MemoryStream bytes(text.data(), text.size());
    unsigned code = 0;
    const bool keeps = rapidjson::UTF8<>::Decode(bytes, &code) && is_kept(code);
    const std::size_t before = result.size();
    keeps ? result.append(text.substr(0, bytes.Tell())) : result.append(escape(text[0]));
    if (result.size() > most) return result.erase(before);
    text.remove_prefix(keeps ? bytes.Tell() : 1);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  const auto is_harmless = [](unsigned code) {
    const bool steers = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code >= ' ' && (code < 0x7f || code >= 0xa0) && !steers;
  };
  return filtered(text, SIZE_MAX, is_harmless,
                  [](unsigned char byte) { return fmt::format("\\x{:02x}", byte); });
}

std::string valid_utf8(std::string_view text, std::size_t most) {
  return filtered(
      text, most, [](unsigned) { return true; }, [](char) { return "\xef\xbf\xbd"; });
}

}  // namespace mutrace
