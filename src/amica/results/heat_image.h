#pragma once

#include <span>
#include <string>

namespace hearth::amica {

/// A PNG as a data: address. The values go row by row, from blue for the most negative through
/// white at 0 to red.
std::string heat_image(std::span<const double> values, int width);

}  // namespace hearth::amica
