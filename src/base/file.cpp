#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/leftovers.h"
#include "base/native.h"
#include "base/strings.h"

namespace hearth {
namespace {

class InputFile {
 public:
  explicit InputFile(const fs::path& path, int flags = 0)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)) {
    if (descriptor_ < 0) fail_on_file("open", path, errno);
  }
  ~InputFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int descriptor() const { return descriptor_; }
  int give_up() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

std::string read_to_end(int descriptor, const fs::path& name, uint64_t limit) {
  const auto check_size = [&](uint64_t size) {
    if (size > limit) fail("{} is larger than the limit of {}", name.string(), format_bytes(limit));
  };
  std::string content;
  if (struct stat status{}; ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    check_size(status.st_size);
    content.reserve(status.st_size);
  }
  std::array<char, 1 << 16> chunk;
  while (const ssize_t count = ::read(descriptor, chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("read", name, errno);
    check_size(content.size() + count);
    content.append(chunk.data(), count);
  }
  return content;
}

std::span<std::byte> from_start_of_page(std::span<const std::byte> part) {
  const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % page;
  return {const_cast<std::byte*>(part.data() - lead), part.size() + lead};
}

int64_t time_of_change(const struct stat& status) {
  const timespec time = native::time_of_change(status);
  return time.tv_sec % (int64_t{1} << 33) * 1'000'000'000 + time.tv_nsec;
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

}  // namespace

void fail_on_file(std::string_view action, const fs::path& path, int error_number) {
  std::string_view cure;
  if (error_number == ENOSPC || error_number == EDQUOT) cure = "; free some space and try again";
  if (error_number == ENOENT || error_number == ENOTDIR) cure = "; check the path";
  if (error_number == EACCES || error_number == EROFS) cure = "; check its permissions";
  if (error_number == EFBIG) cure = "; use a disk that allows larger files";
  fail("cannot {} {}: {}{}", action, path.string(), std::generic_category().message(error_number),
       cure);
}

std::string read_file(const fs::path& path, uint64_t limit) {
  return read_to_end(InputFile(path).descriptor(), path, limit);
}

std::string read_standard_input(uint64_t limit) {
  return read_to_end(STDIN_FILENO, "standard input", limit);
}

uint64_t free_disk_space(const fs::path& path) {
  fs::path existing = fs::absolute(path);
  std::error_code error;
  while (!fs::exists(existing, error) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  const fs::space_info space = fs::space(existing, error);
  if (error) fail_on_file("find the free space of", existing, error.value());
  return space.available;
}

MappedFile::MappedFile(fs::path path) : path_(std::move(path)) {
  InputFile file(path_, O_NONBLOCK);  // opening a pipe must not wait for a writer
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) fail_on_file("read", path_, errno);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file; check the path", path_.string());
  size_ = status.st_size;
  modified_ = time_of_change(status);
  if (size_ == 0) return;
  void* data = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (data == MAP_FAILED) fail_on_file("map", path_, errno);
  data_ = static_cast<std::byte*>(data);
  descriptor_ = file.give_up();
}

MappedFile::~MappedFile() {
  if (data_ == nullptr) return;
  ::munmap(data_, size_);
  ::close(descriptor_);
}

void MappedFile::prefault(std::span<const std::byte> part) const {
  if (!part.empty()) native::prefault(from_start_of_page(part));
}

void MappedFile::release(std::span<const std::byte> part) const {
  if (part.empty()) return;
  const std::span<std::byte> pages = from_start_of_page(part);
  ::madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

void MappedFile::read(std::span<const std::byte> part, std::byte* to) const {
  while (!part.empty()) {
    const ssize_t count = ::pread(descriptor_, to, std::min(part.size(), native::largest_transfer),
                                  static_cast<off_t>(offset_of(part)));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("read", path_, errno);
    if (count == 0) fail("{} was cut short while it was read; try again", path_.string());
    part = part.subspan(count);
    to += count;
  }
}

void MappedFile::require_unchanged() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_on_file("read", path_, errno);
  if (static_cast<size_t>(status.st_size) != size_ || time_of_change(status) != modified_)
    fail("{} has changed since it was opened; start Hearth again", path_.string());
}

int MappedFile::open_again(int flags) const {
  return native::open_again(descriptor_, flags);
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::error_code error;
  if (!parent.empty()) fs::create_directories(parent, error);
  if (error) fail_on_file("write in", parent, error.value());
  std::string name = parent / fmt::format("{}XXXXXX", temporary_folder_prefix);
  if (::mkdtemp(name.data()) == nullptr) fail_on_file("write in", parent, errno);
  path_ = name;
  lock_ = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  ::flock(lock_, LOCK_EX | LOCK_NB);  // where this fails, so does that of a sweep
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  if (lock_ >= 0) ::close(lock_);
}

void sync_folder(const fs::path& folder) {
  if (const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    native::sync_to_disk(descriptor);
    ::close(descriptor);
  }
}

AtomicFile::AtomicFile(fs::path target) : target_(std::move(target)) {
  if (!target_.has_filename())
    fail("cannot write '{}': it names no file; give a name", target_.string());
  std::error_code ignored;
  if (fs::is_symlink(target_, ignored) && fs::exists(target_, ignored)) {
    target_ = fs::canonical(target_);
  }
  if (fs::exists(target_, ignored) && !fs::is_regular_file(target_, ignored)) {
    fail("cannot write {}: it is not a regular file; choose another name", target_.string());
  }
  remove_abandoned_drafts(target_);
  DraftFile draft = start_draft(target_);
  temporary_ = std::move(draft.path);
  descriptor_ = draft.descriptor;
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::write(descriptor_, bytes.data(), std::min(bytes.size(), native::largest_transfer));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on_file("write", target_, errno);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  if (native::sync_to_disk(descriptor_) != 0 ||
      ::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_on_file("write", target_, errno);
  }
  ::close(std::exchange(descriptor_, -1));
  sync_folder(folder_of(target_));
}

void replace_file(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace hearth
