#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "hub/remote.h"

namespace hearth::hub {

/// The files of one model, at the commit that its repository has pinned.
struct Plan {
  /// The weights come last.
  std::vector<RemoteFile> files;
  /// Optional files that the commit lacks.
  std::vector<std::string> absent;
  /// Whether the cache notes it until it ends, so that it can be resumed by its name.
  bool is_noted = false;
};

/// Brings a plan's files into the cache, going on from any earlier try, and returns the snapshot's
/// folder. No file appears there until all are whole and checked.
std::filesystem::path download(const Plan& plan, const RemoteRepo& remote, Http& http,
                               Progress& progress);

}  // namespace hearth::hub
