#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <span>

// Files that only their owner may read.

namespace hearth {

/// Makes a folder that only its owner can enter, or makes an empty one so. Returns false for one
/// that others can enter and that is already in use, which is left as it is.
bool make_private_folder(const std::filesystem::path& folder);

/// Writes a draft and renames it. It is not synced, so a power cut can damage it. The drafts that
/// kills have left are the caller's to remove, since its folder may hold very many files.
void write_private_file(const std::filesystem::path& path,
                        std::initializer_list<std::span<const std::byte>> parts);
/// The same for a library that opens the draft by its name. `fill` returns false if it fails.
void write_private_file(const std::filesystem::path& path,
                        const std::function<bool(const std::filesystem::path&)>& fill);

/// Fills the parts from the start of a file. Throws if it is too short, or is not this user's.
void read_private_file(const std::filesystem::path& path,
                       std::initializer_list<std::span<std::byte>> parts);

}  // namespace hearth
