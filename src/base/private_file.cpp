#include "base/private_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/leftovers.h"
#include "base/make_folder.h"

namespace hearth {
namespace {

using PrivateStream = std::unique_ptr<FILE, decltype([](FILE* file) { ::fclose(file); })>;

/// It follows no link, and waits for no pipe.
PrivateStream open_privately(const fs::path& path, int flags, const char* mode) {
  const int descriptor = ::open(path.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (descriptor < 0) fail_on_file("open", path, errno);
  PrivateStream stream(::fdopen(descriptor, mode));
  if (!stream) {
    ::close(descriptor);
    fail_on_file("open", path, ENOMEM);
  }
  return stream;
}

}  // namespace

bool make_private_folder(const fs::path& folder) {
  make_folder(folder);
  if (::access(folder.c_str(), R_OK | W_OK | X_OK) != 0) fail_on_file("write in", folder, errno);
  std::error_code error;
  if (fs::is_empty(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  const fs::perms others = fs::perms::group_all | fs::perms::others_all;
  return (fs::status(folder, error).permissions() & others) == fs::perms::none;
}

void write_private_file(const fs::path& path, const std::function<bool(const fs::path&)>& fill) {
  struct Held : DraftFile {
    ~Held() {
      ::unlink(path.c_str());  // unless it has been renamed
      ::close(descriptor);
    }
  };
  const Held draft{start_draft(path, fs::perms::owner_read | fs::perms::owner_write)};
  if (!fill(draft.path) || ::rename(draft.path.c_str(), path.c_str()) != 0)
    fail_on_file("write", path, errno);
}

void write_private_file(const fs::path& path,
                        std::initializer_list<std::span<const std::byte>> parts) {
  write_private_file(path, [&](const fs::path& draft) {
    PrivateStream stream = open_privately(draft, O_WRONLY, "w");
    for (const std::span<const std::byte> part : parts) {
      if (::fwrite(part.data(), 1, part.size(), stream.get()) != part.size())
        fail_on_file("write", path, errno);
    }
    return ::fclose(stream.release()) == 0;
  });
}

void read_private_file(const fs::path& path, std::initializer_list<std::span<std::byte>> parts) {
  const PrivateStream stream = open_privately(path, O_RDONLY, "r");
  struct stat status{};
  if (::fstat(::fileno(stream.get()), &status) != 0) fail_on_file("read", path, errno);
  if (status.st_uid != ::geteuid()) fail("{} belongs to another user", path.string());
  for (const std::span<std::byte> part : parts) {
    if (::fread(part.data(), 1, part.size(), stream.get()) == part.size()) continue;
    if (::ferror(stream.get()) != 0) fail_on_file("read", path, errno);
    fail("{} is cut short", path.string());
  }
}

}  // namespace hearth
