#include "report/sampler/arena_writer.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "preload/common/populate.hpp"

namespace mutrace {

using layout::Ref;

std::uint64_t ArenaWriter::allocate(std::uint64_t size, std::uint64_t alignment) {
  // The exact figures come first.
  const std::uint64_t limit = arena_.size() / 4 * 3;
  const std::uint64_t unit = std::max<std::uint64_t>(alignment, layout::kGranule);
  for (std::uint64_t used = header_.used.load(); used >= sizeof(layout::Header) && used < limit;) {
    const std::uint64_t start = layout::round_up(used, unit);
    if (start + size > limit || !prefault(used, start + size)) break;
    if (header_.used.replace(used, start + size)) return start;
  }
  return 0;
}

bool ArenaWriter::prefault(std::uint64_t start, std::uint64_t end) {
  const auto call = [](long number) {
    return [number](auto... all) { return syscall(number, all...) < 0 ? -errno : 0; };
  };
  for (std::uint64_t at = layout::round_up(start, layout::kStride); at < end;
       at += layout::kStride) {
    is_full_ = is_full_ || !layout::populate(&arena_[at], call(SYS_madvise), call(SYS_futex));
    if (!is_full_) continue;
    header_.losses.system_error.store(ENOMEM);
    return false;
  }
  return true;
}

Ref<layout::Text> ArenaWriter::text_of(std::string_view text) {
  const auto ref = make<layout::Text>(text.size());
  if (ref) at(ref).length = text.copy(reinterpret_cast<char*>(&at(ref) + 1), text.size());
  return ref;
}

void ArenaWriter::add_module(std::uint32_t number, const LoadedModule& module) {
  if (!modules_.insert(number).second) return;
  const auto path = text_of(module.path);
  const auto ref = make<layout::Module>();
  if (!path || !ref) return;
  layout::Module& record =
      at(ref) = {{}, path, number, module.bias, module.file, module.is_program ? 1U : 0U};
  record.build_id_length = std::min(module.build_id.size(), record.build_id.size());
  std::copy_n(module.build_id.begin(), std::min(module.build_id.size(), record.build_id.size()),
              record.build_id.begin());
  link(header_.sampling.modules, ref);
}

ArenaWriter::StackRef ArenaWriter::stack_of(const std::vector<layout::Frame>& frames) {
  if (frames.empty()) return {};
  if (const auto known = stacks_.find(frames); known != stacks_.end()) return known->second;
  const auto ref = make<layout::Stack>(std::span(frames).size_bytes());
  if (!ref) {
    header_.losses.stacks.fetch_add(1);
    return {};
  }
  at(ref).depth = frames.size();
  std::memcpy(&at(ref) + 1, frames.data(), std::span(frames).size_bytes());
  return stacks_[frames] = ref;
}

std::uint32_t ArenaWriter::add_life(pid_t tid, std::uint32_t serial, std::string_view name,
                                    Ticks started) {
  // As in the recorder, memory must not grow with the number of threads that have ever run.
  constexpr std::uint32_t kMostLives = 16'384;
  const auto ref = lives_ < kMostLives ? make<layout::ThreadLife>() : Ref<layout::ThreadLife>{};
  if (!ref) return 0;
  ++lives_;
  if (serial == 0) serial = first_serial_ + lives_;
  layout::ThreadLife& life = at(ref) = {.serial = serial, .tid = tid, .started = started};
  name.copy(life.name.data(), life.name.size());
  link(header_.sampling.lives, living_[tid] = ref);
  return serial;
}

void ArenaWriter::end_life(pid_t tid, Ticks at_time) {
  if (const auto life = living_.extract(tid)) at(life.mapped()).ended = at_time;
}

void ArenaWriter::add_to_sum(layout::Sum::Key key, Ticks length) {
  Ref<layout::Sum>& ref = sums_[key];
  if (!ref) {
    ref = make<layout::Sum>();
    if (!ref) {
      header_.losses.figures.fetch_add(1);
      return;
    }
    at(ref).key = key;
    at(ref).self = ref;
    link(header_.sampling.sums, ref);
  }
  at(ref).total.add(length);
  at(ref).count.add(1);
}

void ArenaWriter::show(layout::SampledWait open) {
  Ref<layout::SampledWait>& ref = open_[open.joined != 0 ? -open.wait.tid : open.wait.tid];
  if (!ref && !spare_.empty()) {
    ref = spare_.back();
    spare_.pop_back();
  } else if (!ref) {
    ref = make<layout::SampledWait>();
    if (!ref) return;
    link(header_.sampling.waits, ref);
  }
  layout::SampledWait& record = at(ref);
  open.tid.store(record.tid.load());
  open.next = record.next;
  open.wait.traits |= Event::kOpen;
  open.hold.traits |= Event::kOpen;
  record = open;
  record.tid.release(open.wait.tid);
}

bool ArenaWriter::hide(pid_t tid) {
  const auto open = open_.extract(tid);
  if (!open || !open.mapped()) return false;
  at(open.mapped()).tid.release(0);
  spare_.push_back(open.mapped());
  return true;
}

}  // namespace mutrace
