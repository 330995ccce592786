#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/native.h"

namespace hearth::native {

timespec time_of_change(const struct stat& status) {
  return status.st_mtim;
}

int sync_to_disk(int descriptor) {
  return ::fsync(descriptor);
}

int open_again(int descriptor, int flags) {
  return ::open(fmt::format("/proc/self/fd/{}", descriptor).c_str(), O_RDONLY | O_CLOEXEC | flags);
}

int open_for_direct_reads(const MappedFile& file) {
  return file.open_again(O_DIRECT);
}

void stop_reading_ahead(int descriptor) {
  ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
}

void drop_from_page_cache(int descriptor, uint64_t offset, uint64_t bytes) {
  ::posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                  POSIX_FADV_DONTNEED);
}

}  // namespace hearth::native
