#include "report/names/function_names.hpp"

#include <algorithm>
#include <cctype>
#include <vector>

#include "preload/common/text.hpp"

namespace mutrace {
namespace {

using Words = std::vector<std::string>;

/// `ethr_mutex_init` and `RWMutex` as lower-case words.
Words words_in(std::string_view name) {
  Words words{""};
  const auto is = [&](int (*test)(int), std::size_t at) {
    return at < name.size() && test(static_cast<unsigned char>(name[at])) != 0;
  };
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool begins = is(isupper, i) && i > 0 && (is(islower, i - 1) || is(islower, i + 1));
    if ((begins || !is(isalpha, i)) && !words.back().empty()) words.emplace_back();
    if (is(isalpha, i))
      words.back() += static_cast<char>(tolower(static_cast<unsigned char>(name[i])));
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

bool is_among(std::string_view list, std::string_view word) {
  return position_in(list, word).has_value();
}

bool is_lock_noun(const std::string& word) {
  return word.ends_with("mutex") || word.ends_with("mtx") ||
         is_among(
             "lock rwlock rwl spinlock spin latch monitor locker guard cond condvar cnd cv "
             "condition sem sema semaphore barrier",
             word);
}

bool is_locking_verb(const std::string& word) {
  return is_among(
      "lock unlock trylock timedlock rdlock wrlock rlock rwlock runlock rwunlock "
      "rdunlock wrunlock tryrdlock trywrlock tryrlock tryrwlock",
      word);
}

bool is_operation(const std::string& word) {
  return is_locking_verb(word) ||
         is_among(
             "init initialize create new alloc destroy acquire release enter exit leave wait "
             "timedwait twait signal broadcast notify post",
             word);
}

bool is_modifier(const std::string& word) {
  return is_among(
      "try timed read write reader writer shared exclusive recursive slow fast opt ex "
      "contended slowpath impl internal raw for until all one var variable final",
      word);
}

/// A function's own name and its class's, and the words in each that matter.
struct NameParts {
  std::string own;
  std::string owner;
  Words words;
  Words owner_words;
};

NameParts parts_of(const std::string& name) {
  const std::size_t split = name.rfind("::");
  const std::string own = split == std::string::npos ? name : name.substr(split + 2);
  std::string owner = split == std::string::npos ? "" : name.substr(0, split);
  owner.erase(0, owner.rfind(':') + 1);

  Words words = words_in(own);
  std::erase_if(words, is_modifier);
  Words owner_words = words_in(owner);
  std::erase_if(owner_words, is_modifier);
  return {own, owner, words, owner_words};
}

/// The last word that matters, and the one before it.
std::pair<std::string, std::string> verb_and_noun(const std::string& name) {
  NameParts parts = parts_of(name);
  if (parts.words.empty()) return {};
  const std::string verb = parts.words.back();
  parts.words.pop_back();
  const Words& before = parts.words.empty() ? parts.owner_words : parts.words;
  return {verb, before.empty() ? "" : before.back()};
}

bool is_plain_lock(const std::string& word) {
  return word.ends_with("mutex") || is_among("mtx lock rwlock spinlock", word);
}

}  // namespace

WrapperSign wrapper_sign_in(const std::string& name) {
  if (only_calls_futex(name)) return WrapperSign::conclusive;
  const auto [own, owner, words, owner_words] = parts_of(name);
  if (words.empty()) return WrapperSign::none;
  const bool of_lock_class = !owner_words.empty() && is_lock_noun(owner_words.back());
  if (own == owner || own.starts_with('~'))
    return of_lock_class ? WrapperSign::conclusive : WrapperSign::none;

  const bool after_noun = words.size() > 1 && is_lock_noun(words[words.size() - 2]);
  if ((is_operation(words.back()) && (after_noun || of_lock_class)) ||
      (words.size() == 1 && is_locking_verb(words[0]))) {
    return WrapperSign::conclusive;
  }
  const bool has_lock_word =
      of_lock_class || std::ranges::any_of(words, [](const std::string& word) {
        return is_lock_noun(word) || is_locking_verb(word);
      });
  return has_lock_word ? WrapperSign::suggestive : WrapperSign::none;
}

bool only_calls_futex(const std::string& name) {
  if (name.find("utex") == std::string::npos) return false;
  const NameParts parts = parts_of(name);
  const auto says_futex = [](const Words& words) { return std::ranges::count(words, "futex") > 0; };
  return (says_futex(parts.words) || says_futex(parts.owner_words)) &&
         std::ranges::all_of(parts.words, [](const std::string& word) {
           return is_among("futex sys do call syscall wait wake sleep private bitset", word);
         });
}

bool takes_a_lock(const std::string& name) {
  const auto [verb, noun] = verb_and_noun(name);
  if (is_among("lock timedlock rdlock wrlock rlock rwlock", verb))
    return !is_among("cond condvar condition cv wait", noun);
  return is_among("acquire enter take", verb) && is_plain_lock(noun);
}

bool releases_a_lock(const std::string& name) {
  const auto [verb, noun] = verb_and_noun(name);
  return verb.ends_with("unlock") ||
         (is_among("release exit leave", verb) && is_plain_lock(noun)) ||
         (is_among("release drop", noun) && is_plain_lock(verb));
}

}  // namespace mutrace
