#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace hearth::jinja {

/// A cursor over tokens that reads expressions by recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> tokens) : tokens_(std::move(tokens)) {}

  const Lexeme& peek(size_t offset = 0) const;
  const Lexeme& take();
  /// Whether the next token is this name, symbol or delimiter.
  bool at(std::string_view spelling) const { return peek().spelling == spelling; }
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string expect_name();
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

  /// Brackets every recursive call, to bound the depth.
  void descend();
  void ascend() { --depth_; }

  Expression expression();
  /// An expression without `a if b else c`, for places where `if` means something else.
  Expression disjunction();
  /// One `element`, or a tuple of several with commas.
  Expression tuple(Expression (ExpressionParser::*element)() = &ExpressionParser::expression);
  Expression variable();
  /// What `set` and `for` can assign to: a variable, or a tuple of them in brackets.
  Expression target();
  /// The same, or an attribute of a namespace.
  Expression target_or_attribute();
  /// A filter's name and arguments.
  Expression filter(Expression subject);

 private:
  Expression node(ExpressionKind kind) const;
  Expression node(ExpressionKind kind, Expression operand) const;
  Expression literal(Value value) const;
  void attach(Expression& parent, Expression operand) const;
  Expression named(Expression expression);

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression filtered();
  Expression signed_value();
  Expression primary();
  Expression collection(ExpressionKind kind, std::string_view closing);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);

  std::vector<Lexeme> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace hearth::jinja
