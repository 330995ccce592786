#pragma once

#include <cstdint>
#include <string>

namespace hearth::hub {

/// Removes a repository from the Hugging Face cache, or only the revision, the quantization or the
/// unfinished downloads that the name picks. Returns the bytes freed.
///
/// It refuses a path, a model of another program, and a repository that is being downloaded.
uint64_t remove(const std::string& model);

}  // namespace hearth::hub
