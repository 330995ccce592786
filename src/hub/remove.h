#pragma once

#include <cstdint>
#include <string>

#include "hub/stores.h"

namespace hearth::hub {

/// Removes a repository from the Hugging Face cache, or only the revision, the quantization or the
/// unfinished downloads that the name picks. Returns the bytes freed.
///
/// It refuses a path, a model of another program, and a repository that is being downloaded.
uint64_t remove(const std::string& model);

/// The same for one of models_in(cache), for a caller that is trusted less. No other model goes
/// with it, and it refuses a repository whose folders lead out of the cache.
uint64_t remove_only(const LocalModel& model, const CachedRepo& cache);

}  // namespace hearth::hub
