#include "report/symbols/debug_files.hpp"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fts.h>
#include <sys/stat.h>

#include <array>
#include <boost/algorithm/hex.hpp>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "preload/common/text.hpp"
#include "report/symbols/elf_image.hpp"

namespace mutrace {

BuildId build_id_of(Elf* elf) {
  const void* bytes = nullptr;
  const ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
  const auto* const first = static_cast<const std::uint8_t*>(bytes);
  return length > 0 ? BuildId(first, first + length) : BuildId();
}

BuildId build_id_of(const Descriptor& file) { return build_id_of(open_elf(file).get()); }

std::string hex_of(std::span<const std::uint8_t> id) {
  return fmt::format("{:02x}", fmt::join(id, ""));
}

BuildId build_id_in(std::string_view hex) {
  BuildId id;
  if (hex.size() % 2 == 0 && hex.find_first_not_of("0123456789abcdef") == std::string_view::npos)
    boost::algorithm::unhex(hex.begin(), hex.end(), std::back_inserter(id));
  return id;
}

Descriptor open_regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

DebugFiles::DebugFiles(std::string users, const std::string& others)
    : users_(std::move(users)),
      search_path_(fmt::format(":.debug:{}:{}:/usr/lib/debug", users_, others)) {}

std::string DebugFiles::find(const BuildId& id) {
  if (id.size() < 2) return "";
  for (std::string_view rest = search_path_; !rest.empty();) {
    std::string path = fmt::format("{}/.build-id/{:02x}/{}.debug", take_until(rest, ':'), id[0],
                                   hex_of(std::span(id).subspan(1)));
    if (path.starts_with('/') && build_id_of(open_regular_file(path)) == id) return path;
  }
  if (!scanned_) {
    scanned_.emplace();
    for (std::string_view rest = users_; !rest.empty();) scan(std::string(take_until(rest, ':')));
  }
  const auto found = scanned_->find(id);
  return found != scanned_->end() ? found->second.second : "";
}

void DebugFiles::scan(std::string directory) {
  constexpr int kMostEntries = 100'000;
  std::array<char*, 2> roots{directory.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> tree(
      fts_open(roots.data(), FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, nullptr),
      fts_close);
  for (int count = 0; tree && scanned_ && count < kMostEntries; ++count) {
    const FTSENT* const entry = fts_read(tree.get());
    if (entry == nullptr) return;
    const Descriptor file = open_regular_file(entry->fts_path);
    const ElfFile elf = open_elf(file);
    const BuildId id = build_id_of(elf.get());
    if (id.empty()) continue;
    std::uint64_t size = 0;
    for_each_section(elf.get(), [&](std::string_view name, Elf_Scn*, const GElf_Shdr& header) {
      if (name == ".symtab" || name.find("debug_") != std::string_view::npos)
        size += header.sh_size;
    });
    auto& best = (*scanned_)[id];
    if (size > best.first) best = {size, entry->fts_path};
  }
}

/// With no name and no directory to search, libdw's search goes straight to the servers.
Descriptor DebugFiles::fetch(const BuildId& id) {
  if (id.empty() || std::getenv("DEBUGINFOD_URLS") == nullptr) return {};
  std::string nowhere;
  char* search_path = nowhere.data();
  const Dwfl_Callbacks callbacks{.debuginfo_path = &search_path};
  const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&callbacks), dwfl_end);
  Dwfl_Module* const module = dwfl_report_module(session.get(), "", 0, 1);
  if (dwfl_module_report_build_id(module, id.data(), id.size(), 0) != 0) return {};
  char* found = nullptr;
  errno = 0;
  Descriptor file(
      dwfl_standard_find_debuginfo(module, nullptr, "", 0, nullptr, nullptr, 0, &found));
  std::free(found);
  return file;
}

}  // namespace mutrace
