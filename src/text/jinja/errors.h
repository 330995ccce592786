#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace hearth::jinja {

/// What parsing and rendering throw. Code that does not know the line calls `fail`, and the
/// interpreter adds it.
class LineError : public Error {
 public:
  LineError(int line, std::string_view cause) : Error(fmt::format("line {}: {}", line, cause)) {}
};

/// The message that a template gave to `raise_exception`.
class Raised : public Error {
 public:
  using Error::Error;
};

}  // namespace hearth::jinja
