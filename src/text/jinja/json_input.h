#pragma once

#include "base/json.h"
#include "text/jinja/value.h"

namespace hearth::jinja {

/// A document as a value, with all its keys and strings marked as `origin`.
Value from_json(const Json& json, Origin origin);

/// The filter `from_json`. If any of the text came from a message, all of the result does.
Value parse_json_text(TextView text);

}  // namespace hearth::jinja
