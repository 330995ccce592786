#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

/// An environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char* name);

std::filesystem::path home_directory();
/// Where Hearth keeps what it remembers from run to run.
std::filesystem::path state_directory();

/// The name and release of the operating system, and the machine's architecture.
std::string system_description();

/// Those that this process was started with, from the program's name on.
std::vector<std::string> own_arguments();

/// Replaces this process with a new run of its program, which keeps its id and its standard
/// streams. No destructor runs.
[[noreturn]] void restart_with(const std::vector<std::string>& arguments);

}  // namespace hearth
