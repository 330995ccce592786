#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hub/cache.h"

// A partial blob does not say what it is part of. So a model's download keeps a note in its
// repository's folder until it ends, with the name that was asked for and the blobs that it needs.

namespace hearth::hub {

struct UnfinishedDownload {
  HubName name;
  uint64_t done = 0, total = 0;  // bytes
};

/// Those that are under way or were interrupted.
std::vector<UnfinishedDownload> unfinished_downloads(const CachedRepo& cache);

/// Both replace any note of the same name, or for the same files. `files` may not be empty.
void note_download(const CachedRepo& cache, const HubName& name, std::span<const RemoteFile> files);
void note_finished(const CachedRepo& cache, const HubName& name, std::span<const RemoteFile> files);
void forget_downloads(const CachedRepo& cache);

/// Deletes what has arrived for it, but nothing that a model or another download uses. It refuses
/// if another program is fetching those files.
void discard_download(const HubName& name);

}  // namespace hearth::hub
