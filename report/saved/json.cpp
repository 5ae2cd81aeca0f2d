#include "report/saved/json.hpp"

#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>

#include <boost/algorithm/string/replace.hpp>

#include "report/base/printable.hpp"

namespace mutrace {
namespace {

using rapidjson::ASCII, rapidjson::StringBuffer, rapidjson::UTF8;

/// The library would leave a DEL as it is.
std::string text_in(const StringBuffer& buffer) {
  return boost::algorithm::replace_all_copy(std::string(buffer.GetString()), "\x7f", "\\u007f");
}

}  // namespace

Json::Json(std::string_view text, std::size_t most) {
  const std::string valid = valid_utf8(text, most);
  StringBuffer buffer;
  rapidjson::Writer<StringBuffer, UTF8<>, ASCII<>>(buffer).String(valid.data(), valid.size());
  text_ = text_in(buffer);
}

Json Json::of_real(double real) {
  StringBuffer buffer;
  return rapidjson::Writer<StringBuffer>(buffer).Double(real) ? raw(buffer.GetString()) : Json();
}

std::string Json::indented() const {
  StringBuffer buffer;
  rapidjson::PrettyWriter<StringBuffer, UTF8<>, ASCII<>> writer(buffer);
  rapidjson::StringStream stream(text_.c_str());
  rapidjson::Reader().Parse<rapidjson::kParseFullPrecisionFlag>(stream, writer.SetIndent(' ', 1));
  return text_in(buffer) + '\n';
}

void Json::insert(std::size_t closers, std::initializer_list<std::string_view> pieces) {
  const std::string end = text_.substr(text_.size() - closers);
  text_.resize(text_.size() - closers);
  if (text_.back() != '[' && text_.back() != '{') text_ += ',';
  for (const std::string_view piece : pieces) text_ += piece;
  text_ += end;
}

}  // namespace mutrace
