#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

// What the writer of a file and a TemporaryFolder leave when their process is killed, and how a
// later one clears it away.

namespace hearth {

/// A new file beside its target, open for writing. It is locked until it is closed.
struct DraftFile {
  std::filesystem::path path;
  int descriptor;
};

/// Its name is TARGET.PROCESS-SERIAL.incomplete.
DraftFile start_draft(const std::filesystem::path& target,
                      std::filesystem::perms permissions = std::filesystem::perms{0666});

/// Nothing unless the name is a draft's. Other programs have files with that ending too.
std::optional<std::string_view> target_of_draft(std::string_view name);

/// The target's drafts that no process holds. Some network disks keep each machine's locks apart,
/// so another machine's must also be a day old.
void remove_abandoned_drafts(const std::filesystem::path& target);

/// All drafts of the files of these names, for a caller that has the folder to itself.
void remove_drafts(const std::filesystem::path& folder, std::span<const std::string_view> targets);

/// Six random characters follow it.
inline constexpr std::string_view temporary_folder_prefix = ".hearth-incomplete-";

/// Those in `parent` that no process holds, and that have not changed for `age`.
void remove_temporary_folders(const std::filesystem::path& parent, std::chrono::seconds age = {});

}  // namespace hearth
