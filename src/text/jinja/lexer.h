#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace hearth::jinja {

enum class TokenKind : uint8_t {
  data,  // text outside the tags
  begin_print,
  end_print,
  begin_block,
  end_block,
  name,
  symbol,
  string,
  number,
  end,
};

struct Lexeme {
  TokenKind kind;
  int line;
  std::string spelling;  // of a name, a symbol or a delimiter
  Value value;           // of data, a string or a number
};

/// Splits a template into tokens, the last of kind `end`. It drops comments and applies whitespace
/// control with trim_blocks and lstrip_blocks on. A BOM and one final newline are dropped, and
/// every kind of line ending reads as "\n".
std::vector<Lexeme> tokenize(std::string_view source);

}  // namespace hearth::jinja
