#pragma once

#include <string_view>

#include "engine/placement.h"

namespace hearth {

/// A name such as "cpu" or "cuda:1", or a list of them. Each device is otherwise like `common`.
/// Throws a UsageError if it makes no sense of the text.
DeviceRequest parse_devices(std::string_view text, const DeviceOptions& common);

}  // namespace hearth
