#pragma once

#include <optional>
#include <string_view>

#include "hub/name.h"

namespace hearth::server {

/// A model's name on the hub or its address, as a person pastes it or an Ollama client sends it.
std::optional<hub::HubName> read_hub_name(std::string_view text);

/// The same, or else a Refusal.
hub::HubName require_hub_name(std::string_view text);

}  // namespace hearth::server
