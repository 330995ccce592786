#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/value.h"

// Values as text, the way Python writes them. Characters keep their origin, also when escaped.
namespace hearth::jinja {

/// Appends Python's `str(value)`.
void print(Text& out, const Value& value);

/// The same as a value. A string is returned as it is.
Value to_string(const Value& value);

/// The value escaped for HTML, unless it is markup already.
Value to_markup(const Value& value);

/// A character as a Python escape: \xe9, \u4e2d or \U0001f600.
std::string hexadecimal_escape(char32_t code);

/// The filter `tojson` of transformers, which is Python's `json.dumps`.
Value to_json(const Value& value, const Arguments& arguments);

/// `format % values`, with %s, %r, %d and %i.
Value format_with_percent(const Value& format, const Value& values);

/// `format.format(...)`, with fields such as {}, {0} and {name}.
Value format_with_braces(const Value& format, const Arguments& arguments);

}  // namespace hearth::jinja
