#pragma once

#include <filesystem>
#include <string>

#include "hub/resolve.h"

namespace hearth::cli {

/// The --help line for a MODEL argument.
extern const char* const model_help;

/// The GGUF file or the folder that MODEL names, downloaded with a progress bar if need be.
std::filesystem::path locate_model(const std::string& model,
                                   hub::Need need = hub::Need::Everything);

}  // namespace hearth::cli
