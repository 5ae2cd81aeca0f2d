#include "preload/arena/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "preload/base/system.hpp"
#include "preload/common/populate.hpp"

namespace mutrace {

constinit Arena arena{};

namespace {

using layout::kStride;
using layout::round_up;

constexpr std::uint64_t aligned(std::uint64_t offset, std::uint64_t alignment) {
  return round_up(offset, std::max<std::uint64_t>(alignment, layout::kGranule));
}

long map(std::uint64_t size, int flags, int descriptor, std::uint64_t offset) {
  return sys::call(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, flags, descriptor, offset);
}

/// A child that inherited the mapping would keep the file's flock alive, and with it the reporter
/// waiting. Core dumps have no use for it either.
long keep_to_this_process(long address, std::uint64_t size) {
  sys::call(SYS_madvise, address, size, MADV_DONTDUMP);
  return sys::call(SYS_madvise, address, size, MADV_DONTFORK);
}

int populate(const std::byte* stride) {
  return layout::populate(
             stride, [](auto... all) { return sys::call(SYS_madvise, all...); },
             [](auto... all) { return sys::call(SYS_futex, all...); })
             ? 0
             : ENOMEM;
}

}  // namespace

bool Arena::create(std::uint64_t capacity) {
  *this = Arena{};
  if (map_chunk(0) != 0) return false;
  header().tag = layout::Tag::of_this_build();
  header().capacity = std::clamp(capacity / kStride * kStride, kFirstChunk, layout::kLargestArena);
  header().used.store(sizeof(layout::Header));
  limit_.store(header().capacity);
  return true;
}

std::uint64_t Arena::allocate(std::uint64_t size, std::uint64_t alignment) {
  std::uint64_t used = header().used.load();
  for (;;) {
    std::uint64_t start = aligned(used, alignment);
    while (chunk_of(start) != chunk_of(start + size - 1)) start = chunk_start(chunk_of(start) + 1);
    const std::uint64_t end = start + size;
    if (end > limit_.load()) return 0;

    int error = map_chunk(chunk_of(start));
    if (error == 0 && in_file_) error = prefault(used, end);
    if (error != 0) {
      // Do not ask again on every lock call.
      limit_.store(round_up(used, kStride));
      header().losses.system_error.store(error);
      return 0;
    }
    if (header().used.replace(used, end)) return start;
  }
}

int Arena::prefault(std::uint64_t start, std::uint64_t end) {
  int error = 0;
  for (std::uint64_t at = round_up(start, kStride); error == 0 && at < end; at += kStride) {
    error = map_chunk(chunk_of(at));
    if (error == 0) error = populate(address_of(at));
  }
  return error;
}

void Arena::map_ahead() {
  constexpr std::uint64_t kAhead = 16 << 20;
  const std::uint64_t end = std::min(limit_.load(), header().used.load() + kAhead);
  for (std::size_t chunk = 0; chunk_start(chunk) < end && map_chunk(chunk) == 0; ++chunk) {
  }
}

int Arena::map_chunk(std::size_t chunk) {
  if (chunks_[chunk].acquire() != nullptr) return 0;
  const std::uint64_t size = chunk_size(chunk);
  const long address =
      in_file_ ? map_more_of_file(chunk) : map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (sys::failed(address)) return static_cast<int>(-address);
  keep_to_this_process(address, size);
  if (!chunks_[chunk].replace_if(nullptr, reinterpret_cast<std::byte*>(address))) {
    sys::call(SYS_munmap, address, size);
  }
  return 0;
}

/// mremap with an old size of 0 maps a file again from that point on, and needs no descriptor.
long Arena::map_more_of_file(std::size_t chunk) const {
  std::size_t known = chunk - 1;
  while (chunks_[known].acquire() == nullptr) --known;
  const std::uint64_t anchor = chunk_start(known + 1) - kStride;
  const std::uint64_t lead = chunk_start(chunk) - anchor;
  const long address =
      sys::call(SYS_mremap, address_of(anchor), 0, lead + chunk_size(chunk), MREMAP_MAYMOVE);
  if (sys::failed(address)) return address;
  sys::call(SYS_munmap, address, lead);
  return address + static_cast<long>(lead);
}

int Arena::copy_into(int descriptor, std::span<std::byte*> copies) const {
  const std::uint64_t used = round_up(header().used.load(), kStride);
  for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
    if (chunks_[chunk].load() == nullptr) continue;
    const std::uint64_t start = chunk_start(chunk);
    const long address = map(chunk_size(chunk), MAP_SHARED, descriptor, start);
    if (sys::failed(address)) return static_cast<int>(-address);
    copies[chunk] = reinterpret_cast<std::byte*>(address);
    if (const long kept = keep_to_this_process(address, chunk_size(chunk)); kept != 0) {
      return static_cast<int>(-kept);
    }
    if (used <= start) continue;
    const std::uint64_t size = std::min(chunk_size(chunk), used - start);
    for (std::uint64_t at = 0; at < size; at += kStride) {
      if (const int error = populate(copies[chunk] + at); error != 0) return error;
    }
    std::memcpy(copies[chunk], chunks_[chunk].load(), size);
  }
  return 0;
}

int Arena::move_into(int descriptor, std::uint64_t largest_file) {
  // Growing a file past RLIMIT_FSIZE would kill the program.
  const std::uint64_t size = std::min(header().capacity, largest_file / kStride * kStride);
  if (size < std::max(kFirstChunk, header().used.load())) return EFBIG;
  if (const long result = sys::call(SYS_ftruncate, descriptor, size); result != 0) {
    return static_cast<int>(-result);
  }

  // An earlier reporter's sampler may have used parts that we never mapped.
  int error = 0;
  for (std::size_t chunk = 0; error == 0 && chunk_start(chunk) < header().used.load(); ++chunk)
    error = map_chunk(chunk);
  std::array<std::byte*, kChunks> copies{};
  if (error == 0) error = copy_into(descriptor, copies);
  for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
    if (copies[chunk] == nullptr) continue;
    if (error == 0) {
      const long moved = sys::call(SYS_mremap, copies[chunk], chunk_size(chunk), chunk_size(chunk),
                                   MREMAP_MAYMOVE | MREMAP_FIXED, chunks_[chunk].load());
      if (sys::failed(moved)) error = static_cast<int>(-moved);
    }
    if (error != 0) sys::call(SYS_munmap, copies[chunk], chunk_size(chunk));
  }
  in_file_ = error == 0;
  if (in_file_) {
    header().capacity = size;
    limit_.store(std::min(limit_.load(), size));
  }
  return error;
}

Arena Arena::copy_for_child() const {
  Arena copy{};
  const std::uint64_t used = header().used.load();
  for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
    if (chunks_[chunk].acquire() == nullptr) continue;
    const long address = map(chunk_size(chunk), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys::failed(address)) break;
    copy.chunks_[chunk].store(reinterpret_cast<std::byte*>(address));
    const std::uint64_t start = std::min(chunk_start(chunk), used);
    std::memcpy(copy.chunks_[chunk].load(), chunks_[chunk].load(),
                std::min(chunk_size(chunk), used - start));
  }
  return copy;
}

void Arena::replace_by(const Arena& copy) {
  for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
    if (copy.chunks_[chunk].load() == nullptr) {
      chunks_[chunk].store(nullptr);
    } else {
      sys::call(SYS_mremap, copy.chunks_[chunk].load(), chunk_size(chunk), chunk_size(chunk),
                MREMAP_MAYMOVE | MREMAP_FIXED, chunks_[chunk].load());
    }
  }
  in_file_ = false;
}

void Arena::unmap() const {
  for (std::size_t chunk = 0; chunk < kChunks; ++chunk) {
    if (chunks_[chunk].load() != nullptr)
      sys::call(SYS_munmap, chunks_[chunk].load(), chunk_size(chunk));
  }
}

Ref<layout::Text> Arena::store_text(std::string_view text) {
  const auto stored = make<layout::Text>(sizeof(layout::Text) + text.size());
  if (!stored) return {};
  stored->length = text.size();
  std::copy(text.begin(), text.end(), reinterpret_cast<char*>(stored.pointer + 1));
  return stored.ref;
}

std::string_view Arena::text(Ref<layout::Text> ref) const {
  if (!ref) return {};
  const layout::Text& stored = (*this)[ref];
  return {reinterpret_cast<const char*>(&stored + 1), stored.length};
}

std::uint64_t Slab::allocate(std::uint64_t size, std::uint64_t alignment) {
  constexpr std::uint64_t kSlabSize = 2048;
  if (size > kSlabSize / 2) {
    return arena.allocate(round_up(size, layout::kCacheLine), layout::kCacheLine);
  }
  std::uint64_t start = aligned(next_, alignment);
  if (start + size > end_) {
    start = arena.allocate(kSlabSize, layout::kCacheLine);
    if (start == 0) return 0;
    end_ = start + kSlabSize;
  }
  next_ = start + size;
  return start;
}

}  // namespace mutrace
