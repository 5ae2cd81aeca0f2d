// The functions that a compiler calls unasked. A sanitizer replaces glibc's, and would take our
// lock-free tables for races. No header is included, so that these can be hidden.

using Size = decltype(sizeof 0);
using Byte = unsigned char;

#pragma GCC visibility push(hidden)
extern "C" {

void* memmove(void* target, const void* source, Size size) {
  auto* const to = static_cast<Byte*>(target);
  const auto* const from = static_cast<const Byte*>(source);
  if (to > from && to < from + size) {
    while (size-- > 0) to[size] = from[size];
    return target;
  }
  Size done = 0;
  for (; done + sizeof(Size) <= size; done += sizeof(Size)) {
    Size word = 0;
    __builtin_memcpy(&word, from + done, sizeof word);
    __builtin_memcpy(to + done, &word, sizeof word);
  }
  for (; done < size; ++done) to[done] = from[done];
  return target;
}

void* memcpy(void* target, const void* source, Size size) { return memmove(target, source, size); }

void* memset(void* target, int value, Size size) {
  auto* const to = static_cast<Byte*>(target);
  const Size word = ~Size{0} / 0xff * static_cast<Byte>(value);
  Size done = 0;
  for (; done + sizeof word <= size; done += sizeof word)
    __builtin_memcpy(to + done, &word, sizeof word);
  for (; done < size; ++done) to[done] = static_cast<Byte>(value);
  return target;
}

int memcmp(const void* first, const void* second, Size size) {
  const auto* const a = static_cast<const Byte*>(first);
  const auto* const b = static_cast<const Byte*>(second);
  for (Size i = 0; i < size; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}

int bcmp(const void* first, const void* second, Size size) { return memcmp(first, second, size); }

void* memchr(const void* memory, int value, Size size) {
  auto* const bytes = static_cast<Byte*>(const_cast<void*>(memory));
  for (Size i = 0; i < size; ++i) {
    if (bytes[i] == static_cast<Byte>(value)) return bytes + i;
  }
  return nullptr;
}

Size strlen(const char* text) {
  Size length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

Size strnlen(const char* text, Size most) {
  Size length = 0;
  while (length < most && text[length] != '\0') ++length;
  return length;
}

int strcmp(const char* first, const char* second) {
  Size i = 0;
  while (first[i] != '\0' && first[i] == second[i]) ++i;
  return static_cast<Byte>(first[i]) - static_cast<Byte>(second[i]);
}

}  // extern "C"
#pragma GCC visibility pop
