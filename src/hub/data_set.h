#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "hub/name.h"
#include "hub/settings.h"

// Data sets on the hub. Neither function makes a request for what it has had before.

namespace hearth::hub {

/// Reads `owner/repo[@REVISION][:FOLDER]`, or the address of a data set.
std::optional<HubName> parse_data_set_name(std::string text);

/// The paths of all its files, sorted.
std::vector<std::string> list_data_set(const HubName& name, Progress& progress,
                                       const Patience& patience = {});

/// Brings some of its files into the cache, and returns the folder that holds them.
std::filesystem::path fetch_data_set(const HubName& name, std::span<const std::string> paths,
                                     Progress& progress, const Patience& patience = {});

}  // namespace hearth::hub
