#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include <cerrno>

#include "base/file.h"
#include "base/native.h"

namespace hearth::native {
namespace {

bool are_one_file(int first, int second) {
  struct stat a{};
  struct stat b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

}  // namespace

timespec time_of_change(const struct stat& status) {
  return status.st_mtimespec;
}

int sync_to_disk(int descriptor) {
  // fsync leaves the bytes in the drive's own cache, but is all that some network disks have.
  if (::fcntl(descriptor, F_FULLFSYNC) == 0) return 0;
  return errno == EIO || errno == ENOSPC || errno == EDQUOT ? -1 : ::fsync(descriptor);
}

int open_again(int descriptor, int flags) {
  std::array<char, MAXPATHLEN> path{};
  if (::fcntl(descriptor, F_GETPATH, path.data()) == 0) {
    const int opened = ::open(path.data(), O_RDONLY | O_CLOEXEC | flags);
    if (opened >= 0 && are_one_file(descriptor, opened)) return opened;
    if (opened >= 0) ::close(opened);
  }
  // The file has lost its name. A duplicate shares its advice with the first, which costs only
  // speed.
  return ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

int open_for_direct_reads(const MappedFile& file) {
  const int descriptor = file.open_again(0);
  if (descriptor < 0 || ::fcntl(descriptor, F_NOCACHE, 1) == 0) return descriptor;
  const int cause = errno;
  ::close(descriptor);
  errno = cause;
  return -1;
}

void stop_reading_ahead(int descriptor) {
  ::fcntl(descriptor, F_RDAHEAD, 0);
}

// There is no call for this. The pages give way when memory is wanted.
void drop_from_page_cache(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*bytes*/) {}

}  // namespace hearth::native
