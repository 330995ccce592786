#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

// What the environment says about the hub, read as huggingface_hub reads it.

namespace hearth::hub {

/// How long to keep trying a server that fails or falls silent.
struct Patience {
  /// Tries after the first. The count starts again whenever a download gets further.
  int retries = 5;
  /// The wait before the first retry. It doubles, up to eight times this.
  std::chrono::milliseconds first_wait{1000};
  /// A request that hears nothing for this long has failed.
  std::chrono::milliseconds silence = default_silence();

  /// HF_HUB_DOWNLOAD_TIMEOUT, or 30 seconds.
  static std::chrono::milliseconds default_silence();
};

/// The hub's address, without a trailing slash.
std::string endpoint();

bool offline();

std::optional<std::string> access_token();

std::filesystem::path cache_folder();

/// A path with a leading `~`, which a shell leaves alone inside quotes, replaced.
std::filesystem::path expand_home(const std::string& path);

/// The folder in an environment variable.
std::optional<std::filesystem::path> folder_in(const char* variable);

}  // namespace hearth::hub
