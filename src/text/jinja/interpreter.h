#pragma once

#include <chrono>

#include "text/jinja/syntax.h"

namespace hearth::jinja {

/// Runs a template under the caller's Budget. `now` is what strftime_now sees. It throws Raised
/// for `raise_exception`, and a LineError for any other failure.
Prompt render(const Block& program, const Dict& variables,
              std::chrono::system_clock::time_point now);

}  // namespace hearth::jinja
