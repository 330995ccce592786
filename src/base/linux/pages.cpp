#include <sys/mman.h>

#include "base/native.h"

namespace hearth::native {

void prefault(std::span<std::byte> mapped) {
  ::madvise(mapped.data(), mapped.size(), MADV_POPULATE_READ);
}

void prefer_huge_pages(std::span<std::byte> anonymous) {
  ::madvise(anonymous.data(), anonymous.size(), MADV_HUGEPAGE);
}

void discard(std::span<std::byte> anonymous) {
  ::madvise(anonymous.data(), anonymous.size(), MADV_DONTNEED);
}

}  // namespace hearth::native
