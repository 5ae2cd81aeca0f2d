#include "preload/base/libraries.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "preload/base/exports.hpp"

namespace mutrace {
namespace {

TEST(Libraries, TheLoadersListHasEachSegmentOfEachLibrary) {
  ASSERT_NE(dlopen(LIBRESOLV_SO, RTLD_NOW), nullptr);
  int checked = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* count) {
        const std::span segments(info->dlpi_phdr, info->dlpi_phnum);
        const std::uint8_t* index = nullptr;
        for (const ElfW(Phdr) & segment : segments) {
          if (segment.p_type == PT_GNU_EH_FRAME)
            index = reinterpret_cast<const std::uint8_t*>(info->dlpi_addr + segment.p_vaddr);
        }
        for (const ElfW(Phdr) & segment : segments) {
          if (segment.p_type != PT_LOAD) continue;
          for (const std::uintptr_t offset : {std::uintptr_t{0}, segment.p_memsz - 1}) {
            const std::uintptr_t address = info->dlpi_addr + segment.p_vaddr + offset;
            for (const Library& library : {find_library(address), search_loaders_list(address)}) {
              EXPECT_TRUE(library.map != nullptr && library.map->l_addr == info->dlpi_addr)
                  << info->dlpi_name;
              EXPECT_EQ(library.unwind_index, index) << info->dlpi_name;
              ++*static_cast<int*>(count);
            }
          }
        }
        return 0;
      },
      &checked);
  EXPECT_GT(checked, 20);
}

TEST(Libraries, TheHeapAndTheStackAreInNone) {
  const auto heap = std::make_unique<int>();
  for (const void* const address : std::array<const void*, 2>{heap.get(), &heap}) {
    EXPECT_EQ(library_at(address), nullptr);
    EXPECT_EQ(search_loaders_list(reinterpret_cast<std::uintptr_t>(address)).map, nullptr);
  }
}

TEST(Libraries, ExportsAreTheDefaultVersions) {
  void* const libc = dlopen(LIBC_SO, RTLD_NOW);
  link_map* map = nullptr;
  ASSERT_EQ(dlinfo(libc, RTLD_DI_LINKMAP, &map), 0);
  const Exports exports(*map);
  EXPECT_EQ(exports.soname(), LIBC_SO);
  EXPECT_EQ(exports.find("quick_exit"), dlvsym(libc, "quick_exit", "GLIBC_2.24"));
  EXPECT_EQ(exports.find("_IO_2_1_stdout_"), dlsym(libc, "_IO_2_1_stdout_"));
  EXPECT_EQ(exports.find("quick_exi"), nullptr);
  EXPECT_EQ(reinterpret_cast<std::size_t (*)(const char*)>(exports.find("strlen"))("four"), 4);
}

}  // namespace
}  // namespace mutrace
