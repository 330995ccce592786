#include "base/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/file.h"
#include "base/native.h"

namespace hearth {

PartialFile::PartialFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_on_file("write", path_, errno);
  size_ = std::max<off_t>(::lseek(descriptor_, 0, SEEK_END), 0);
}

PartialFile::~PartialFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  if (size_ == 0) ::unlink(path_.c_str());
}

std::string_view PartialFile::read(uint64_t offset, std::span<char> buffer) const {
  const size_t wanted = std::min<uint64_t>(buffer.size(), size_ - offset);
  const ssize_t count = ::pread(descriptor_, buffer.data(), wanted, static_cast<off_t>(offset));
  if (count <= 0) fail_on_file("read", path_, count < 0 ? errno : EIO);
  return {buffer.data(), static_cast<size_t>(count)};
}

// Writing at an offset, not with O_APPEND, keeps the file right on a network disk whose locks do
// not hold: two writers then put the same bytes in the same places.
void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("write", path_, errno);
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialFile::clear() {
  if (::ftruncate(descriptor_, 0) != 0) fail_on_file("write", path_, errno);
  size_ = 0;
}

void PartialFile::commit(const fs::path& target) {
  if (native::sync_to_disk(descriptor_) != 0 || ::rename(path_.c_str(), target.c_str()) != 0) {
    fail_on_file("write", target, errno);
  }
  ::close(std::exchange(descriptor_, -1));
}

}  // namespace hearth
