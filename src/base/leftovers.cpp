#include "base/leftovers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace hearth {
namespace {

constexpr std::string_view draft_ending = ".incomplete";

/// None if the folder cannot be listed.
std::vector<fs::path> entries_starting_with(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(start)) found.push_back(entry->path());
  }
  return found;
}

/// Whether it is "PROCESS-SERIAL".
bool is_mark_of_draft(std::string_view mark) {
  const auto is_number = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  const size_t dash = mark.find('-');
  return dash != std::string_view::npos && is_number(mark.substr(0, dash)) &&
         is_number(mark.substr(dash + 1));
}

/// Six digits, with which the number of a process begins.
std::string machine_digits() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return std::to_string(100'000 + std::hash<std::string_view>()(name.data()) % 900'000);
}

bool is_older_than(const fs::path& path, std::chrono::seconds age) {
  std::error_code error;
  return fs::last_write_time(path, error) < fs::file_time_type::clock::now() - age && !error;
}

void remove_unless_held(const fs::path& path, int open_flags) {
  const int descriptor = ::open(path.c_str(), open_flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  std::error_code ignored;
  if (::flock(descriptor, LOCK_EX | LOCK_NB) == 0) fs::remove_all(path, ignored);
  ::close(descriptor);
}

/// False if another writer found the new file still unlocked, and took it for abandoned. A disk
/// without locks is no failure: nothing is removed there.
bool claim_draft(int descriptor) {
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  struct stat status{};
  return ::fstat(descriptor, &status) != 0 || status.st_nlink > 0;
}

}  // namespace

std::optional<std::string_view> target_of_draft(std::string_view name) {
  if (!name.ends_with(draft_ending)) return std::nullopt;
  name.remove_suffix(draft_ending.size());
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || !is_mark_of_draft(name.substr(dot + 1))) return std::nullopt;
  return name.substr(0, dot);
}

DraftFile start_draft(const fs::path& target, fs::perms permissions) {
  static std::atomic<int> serial = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const fs::path path = fmt::format("{}.{}{}-{}{}", target.string(), machine_digits(), ::getpid(),
                                      serial++, draft_ending);
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  static_cast<mode_t>(permissions));
    if (descriptor < 0 && errno == EEXIST) continue;  // processes in two containers can have one id
    if (descriptor < 0) fail_on_file("write", target, errno);
    if (claim_draft(descriptor)) return {path, descriptor};
    ::close(descriptor);
  }
  fail_on_file("write", target, EBUSY);
}

void remove_abandoned_drafts(const fs::path& target) {
  const std::string own = target.filename(), of_this_machine = own + "." + machine_digits();
  for (const fs::path& path : entries_starting_with(target.parent_path(), own)) {
    const std::string name = path.filename();
    if (target_of_draft(name) != own) continue;
    if (name.starts_with(of_this_machine) || is_older_than(path, std::chrono::days(1)))
      remove_unless_held(path, O_WRONLY);
  }
}

void remove_drafts(const fs::path& folder, std::span<const std::string_view> targets) {
  for (const fs::path& path : entries_starting_with(folder, "")) {
    std::error_code ignored;
    if (std::ranges::count(targets, target_of_draft(path.filename().native())) > 0)
      fs::remove(path, ignored);
  }
}

void remove_temporary_folders(const fs::path& parent, std::chrono::seconds age) {
  for (const fs::path& path : entries_starting_with(parent, temporary_folder_prefix)) {
    if (path.filename().native().size() != temporary_folder_prefix.size() + 6) continue;
    if (age.count() == 0 || is_older_than(path, age))
      remove_unless_held(path, O_RDONLY | O_DIRECTORY);
  }
}

}  // namespace hearth
