#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/native.h"
#include "base/strings.h"

// Clang has this header only where its sanitizer runtimes are installed.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace hearth {
namespace {

// Mapped past the end, where AddressSanitizer can then see an overrun.
constexpr size_t guard_bytes = 4096;

}  // namespace

Pages::Pages(size_t size) : size_(size) {
  void* data = ::mmap(nullptr, size + guard_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) {
    fail("cannot reserve {} of memory; use a smaller model or --ctx", format_bytes(size));
  }
  data_ = static_cast<std::byte*>(data);
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(data_ + size_, guard_bytes);
#endif
}

Pages::~Pages() {
  if (data_ == nullptr) return;
#ifdef __SANITIZE_ADDRESS__
  ASAN_UNPOISON_MEMORY_REGION(data_ + size_, guard_bytes);
#endif
  ::munmap(data_, size_ + guard_bytes);
}

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

void Pages::prefer_huge_pages() const {
  native::prefer_huge_pages({data_, size_});
}

void Pages::release_from(size_t offset) const {
  offset = round_up(offset, static_cast<size_t>(::sysconf(_SC_PAGESIZE)));
  if (offset < size_) native::discard({data_ + offset, size_ - offset});
}

void Pages::limit_to(size_t bytes) const {
  release_from(bytes);
  bytes = round_up(bytes, static_cast<size_t>(::sysconf(_SC_PAGESIZE)));
  ::mprotect(data_, bytes, PROT_READ | PROT_WRITE);
  if (bytes < size_) ::mprotect(data_ + bytes, size_ - bytes, PROT_NONE);
}

}  // namespace hearth
