#pragma once

#include <string>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

// The syntax tree. It never changes after parsing.
namespace hearth::jinja {

/// The comments name the operands in order.
enum class ExpressionKind : uint8_t {
  literal,
  variable,
  list,         // items...
  tuple,        // items...
  dict,         // key, value, key, value...
  attribute,    // object
  item,         // object, key
  slice,        // object, start, stop, step
  call,         // callee, arguments...
  filter,       // subject, arguments...
  test,         // subject, arguments...
  negate,       // number
  identity,     // number
  logical_not,  // value
  logical_and,  // left, right
  logical_or,   // left, right
  binary,       // left, right
  comparison,   // values...: each after the first has the operator that comes before it
  conditional,  // value, condition, alternative
  captured,     // the text of the `set` or `filter` block to which these filters belong
};

struct Expression {
  ExpressionKind kind;
  int line;
  std::vector<Expression> operands;
  std::string name;     // of a variable, an attribute, a filter or a test
  Value value;          // of a literal, or else `name` as a string
  std::string keyword;  // under which it is passed as an argument
  Builtin builtin = nullptr;
  BinaryOperator apply = nullptr;
  BinaryOperator compared_by = nullptr;
  int height = 1;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// Where the block is a scope: its variables that hide outer ones even before they are set.
  std::vector<std::string> locals;
};

/// The comments name the expressions, then the blocks.
enum class StatementKind : uint8_t {
  print,       // value
  branch,      // conditions...; one block for each, and perhaps one for `else`
  loop,        // target, items, perhaps a condition; body, `else`
  assign,      // target, value
  capture,     // target, filters; body
  filter,      // filters; body
  generation,  // none; body
  macro,       // name, parameters... (variables, with any default as their operand); body
  break_loop,
  continue_loop,
};

struct Statement {
  StatementKind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace hearth::jinja
