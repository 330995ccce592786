#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace hearth {

/// An environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char* name);

std::filesystem::path home_directory();

/// The name and release of the operating system, and the machine's architecture.
std::string system_description();

/// The most memory that this process has held, mapped files included.
uint64_t peak_resident_bytes();

}  // namespace hearth
