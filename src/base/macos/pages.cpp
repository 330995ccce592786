#include <sys/mman.h>

#include "base/native.h"

namespace hearth::native {

void prefault(std::span<std::byte> mapped) {
  ::madvise(mapped.data(), mapped.size(), MADV_WILLNEED);
}

// Apple silicon has pages of 16 KiB, and no larger ones.
void prefer_huge_pages(std::span<std::byte> /*anonymous*/) {}

void discard(std::span<std::byte> anonymous) {
  // MADV_DONTNEED frees nothing here, and MADV_FREE may leave the bytes. New pages do both.
  ::mmap(anonymous.data(), anonymous.size(), PROT_READ | PROT_WRITE,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

}  // namespace hearth::native
