#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace hearth::jinja {

/// Reads a template. A mistake or an unsupported statement throws a LineError.
Block parse(std::string_view source);

}  // namespace hearth::jinja
