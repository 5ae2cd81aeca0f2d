#include "report/probes/task.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "preload/common/text.hpp"
#include "report/capture/process_files.hpp"

namespace mutrace {
namespace {

template <typename Number>
bool take_number(std::string_view& text, Number& number) {
  std::string_view word = take_until(text, ' ');
  const bool is_hex = word.starts_with("0x");
  if (is_hex) word.remove_prefix(2);
  return std::from_chars(word.data(), word.data() + word.size(), number, is_hex ? 16 : 10).ec ==
         std::errc{};
}

}  // namespace

Stance Stance::parse(std::string_view text) {
  Stance stance{Kind::blocked};
  const auto take = [&](auto& field) { return take_number(text, field); };
  const bool is_whole = take(stance.number) &&
                        (stance.number < 0 || std::ranges::all_of(stance.arguments, take)) &&
                        take(stance.stack_pointer) && take(stance.instruction);
  if (is_whole && stance.number < 0 && stance.stack_pointer == 0) return {Kind::zombie};
  return is_whole ? stance : Stance{};
}

std::optional<std::string_view> Task::read(Descriptor& file, const char* name,
                                           std::span<char> buffer) const {
  const std::optional<std::string_view> text = kernel_->read(tid_, name, file, buffer);
  const int error = errno;
  if (!keeps_files) file = {};
  errno = error;
  return text;
}

Stance Task::stance() {
  std::array<char, 256> buffer;
  if (const auto text = read(syscall_, "syscall", buffer)) return Stance::parse(*text);
  const int error = errno;
  // Once a thread has let go of its memory, its files are root's. A process that may not be read
  // gets here in every look, so we ask the cheapest file that tells.
  if (error == EACCES && read(statm_, "statm", buffer).value_or("0").starts_with('0'))
    return {Stance::Kind::zombie};
  return {error == ESRCH ? Stance::Kind::gone : Stance::Kind::refused, error};
}

std::string Task::name() const { return name_in(kernel_->read_whole(tid_, "comm")); }

std::optional<pid_t> Task::own_id() const {
  const std::vector<pid_t> ids = ids_in(kernel_->read_whole(tid_, "status"));
  return ids.size() > 1 ? std::optional(ids.back()) : std::nullopt;
}

std::optional<bool> Task::is_exiting() const {
  const StatFields fields(kernel_->read_whole(tid_, "stat"));
  return fields ? std::optional(fields.is_exiting()) : std::nullopt;
}

bool Task::is_being_killed() const {
  const StatFields fields(kernel_->read_whole(tid_, "stat"));
  return !fields || fields.is_being_killed();
}

Schedule Task::schedule() {
  std::array<char, 128> buffer;
  std::string_view text = read(schedstat_, "schedstat", buffer).value_or("");
  std::array<std::uint64_t, 3> fields{};
  for (std::uint64_t& field : fields) take_number(text, field);
  return {fields[2], std::chrono::nanoseconds(fields[1])};
}

Readiness Readiness::parse(std::string_view text) {
  Readiness readiness;
  while (!text.empty()) {
    std::string_view value = take_until(text, '\n');
    const std::string_view key = take_until(value, '\t');
    if (key == "State:" && !value.empty()) readiness.state = value[0];
    if (std::uint64_t count = 0; key.ends_with("ctxt_switches:") && take_number(value, count)) {
      readiness.switches += count;
      if (key.starts_with("voluntary")) readiness.sleeps = count;
    }
  }
  return readiness;
}

std::chrono::nanoseconds parse_last_run(std::string_view text) {
  // The first line has the thread's name, which may be anything.
  const std::size_t key = text.rfind("\nse.exec_start ");
  if (key == std::string_view::npos) return {};
  text.remove_prefix(key);
  take_until(text, ':');
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  std::string_view whole = take_until(text, '.');
  std::uint32_t fraction = 0;
  std::uint64_t milliseconds = 0;
  if (!take_number(whole, milliseconds) || !take_number(text, fraction)) return {};
  return std::chrono::nanoseconds(milliseconds * 1'000'000 + fraction);
}

std::chrono::nanoseconds Task::last_run() {
  std::array<char, 512> buffer;
  Descriptor file;
  return parse_last_run(read(file, "sched", buffer).value_or(""));
}

bool Task::made_way_for_us(Kernel::Instant came) {
  using namespace std::chrono_literals;
  constexpr auto kWaking = 50us;
  const auto left = last_run();
  const auto since = Task(*kernel_, Kernel::kOwnThread).last_run() - left;
  return left != 0ns && since >= 0ns && since <= kernel_->now() - came + kWaking;
}

Readiness Task::readiness() {
  std::array<char, 8192> buffer;
  return Readiness::parse(read(status_, "status", buffer).value_or(""));
}

}  // namespace mutrace
