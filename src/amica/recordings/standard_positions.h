#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace hearth::amica {

/// Where an electrode of the 10-20 or 10-10 system lies on a unit sphere whose equator runs through
/// Fpz, T7 and Oz. The axes are those of Channel::position.
std::optional<std::array<double, 3>> standard_position(std::string_view label);

}  // namespace hearth::amica
