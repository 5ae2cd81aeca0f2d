#include "report/wording/cutting.hpp"

#include <fmt/format.h>

#include <cctype>

#include "report/model/units.hpp"

namespace mutrace {
namespace {

/// Whether the bytes before `at` and from there on must stay together.
bool belong_together(std::string_view text, std::size_t at) {
  if (at == 0 || at >= text.size()) return false;
  if ((text[at] & 0xc0) == 0x80) return true;
  // A number begins with a digit, and takes in its separators, hexadecimal digits and unit.
  const auto is_part = [&](std::size_t i) {
    const bool leads_on =
        i + 1 < text.size() && std::isdigit(static_cast<unsigned char>(text[i + 1])) != 0;
    return std::isalnum(static_cast<unsigned char>(text[i])) != 0 ||
           ((text[i] == '.' || text[i] == ',') && leads_on);
  };
  if (!is_part(at)) return false;
  for (std::size_t i = at; i > 0 && is_part(i - 1); --i) {
    if (std::isdigit(static_cast<unsigned char>(text[i - 1])) != 0) return true;
  }
  return false;
}

}  // namespace

std::string cut_end(std::string_view text, std::size_t size) {
  if (text.size() <= size) return std::string(text);
  std::size_t head = less(size, kCutMark.size());
  while (belong_together(text, head)) --head;
  return fmt::format("{}{}", text.substr(0, head), kCutMark.substr(0, size));
}

std::string cut_middle(std::string_view text, std::size_t size) {
  if (text.size() <= size) return std::string(text);
  const std::size_t room = less(size, kCutMark.size());
  std::size_t tail = text.size() - (room - room / 2);
  while (belong_together(text, tail)) --tail;
  if (text.size() - tail > room) tail = text.size() - room;
  while (belong_together(text, tail)) ++tail;
  return cut_end(text, size - (text.size() - tail)).append(text.substr(tail));
}

}  // namespace mutrace
