#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/file.h"

namespace hearth {
namespace {

bool still_named(int descriptor, const fs::path& path) {
  struct stat opened{};
  struct stat named{};
  return ::fstat(descriptor, &opened) == 0 && ::stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace

FileLock::FileLock(fs::path path, Mode mode) : path_(std::move(path)), mode_(mode) {}

FileLock::~FileLock() {
  unlock();
}

bool FileLock::try_lock() {
  unlock();
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_on_file("lock", path_, errno);
  const int operation = (mode_ == Mode::Shared ? LOCK_SH : LOCK_EX) | LOCK_NB;
  const bool busy = ::flock(descriptor_, operation) != 0 && errno == EWOULDBLOCK;
  // Some programs delete the file as they release it, and a lock on a deleted file stops nobody.
  if (busy || !still_named(descriptor_, path_)) unlock();
  return descriptor_ >= 0;
}

void FileLock::unlock() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
}

}  // namespace hearth
