#pragma once

#include <string_view>

namespace hearth {

std::string_view version();

}  // namespace hearth
