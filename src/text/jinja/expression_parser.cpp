#include "text/jinja/expression_parser.h"

#include "text/jinja/errors.h"

namespace hearth::jinja {
namespace {

// From the loosest to the tightest. All of them group to the left, even "**".
constexpr std::array<std::string_view, 4> arithmetic_levels[] = {
    {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

constexpr std::string_view comparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

bool is_among(std::string_view word, std::span<const std::string_view> words) {
  for (const std::string_view candidate : words) {
    if (word == candidate) return true;
  }
  return false;
}

std::optional<Value> constant(std::string_view name) {
  if (name == "true" || name == "True") return Value::boolean(true);
  if (name == "false" || name == "False") return Value::boolean(false);
  if (name == "none" || name == "None") return Value::none();
  return std::nullopt;
}

[[noreturn]] void fail_on_depth(int line) {
  throw LineError(line,
                  fmt::format("the syntax is nested deeper than {} levels", max_syntax_depth));
}

}  // namespace

const Lexeme& ExpressionParser::peek(size_t offset) const {
  return tokens_[std::min(position_ + offset, tokens_.size() - 1)];
}

const Lexeme& ExpressionParser::take() {
  const Lexeme& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::accept(std::string_view spelling) {
  const bool found = at(spelling);
  if (found) take();
  return found;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) fail_expecting(fmt::format("'{}'", spelling));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != TokenKind::name) fail_expecting("a name");
  return take().spelling;
}

void ExpressionParser::fail_expecting(std::string_view wanted) const {
  throw LineError(peek().line, fmt::format("expected {}, but found '{}'", wanted, peek().spelling));
}

void ExpressionParser::descend() {
  if (++depth_ > max_syntax_depth) fail_on_depth(peek().line);
}

Expression ExpressionParser::node(ExpressionKind kind) const {
  return {.kind = kind, .line = peek().line};
}

Expression ExpressionParser::node(ExpressionKind kind, Expression operand) const {
  Expression result = node(kind);
  attach(result, std::move(operand));
  return result;
}

Expression ExpressionParser::literal(Value value) const {
  Expression result = node(ExpressionKind::literal);
  result.value = std::move(value);
  return result;
}

// A chain such as a + b + c grows the tree without any recursion here, so its height is checked.
void ExpressionParser::attach(Expression& parent, Expression operand) const {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > max_syntax_depth) fail_on_depth(parent.line);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::named(Expression expression) {
  expression.name = expect_name();
  expression.value = Value::string(expression.name);
  return expression;
}

Expression ExpressionParser::variable() {
  if (constant(peek().spelling)) fail_expecting("a variable");
  return named(node(ExpressionKind::variable));
}

Expression ExpressionParser::target() {
  if (!accept("(")) return variable();
  descend();
  Expression result = tuple(&ExpressionParser::target);
  ascend();
  expect(")");
  return result;
}

Expression ExpressionParser::target_or_attribute() {
  Expression result = target();
  if (result.kind != ExpressionKind::variable || !accept(".")) return result;
  return named(node(ExpressionKind::attribute, std::move(result)));
}

Expression ExpressionParser::tuple(Expression (ExpressionParser::*element)()) {
  Expression first = (this->*element)();
  if (!at(",")) return first;
  Expression result = node(ExpressionKind::tuple, std::move(first));
  while (accept(",") && !at(")") && !at("%}") && !at("}}")) attach(result, (this->*element)());
  return result;
}

Expression ExpressionParser::expression() {
  descend();
  Expression result = disjunction();
  while (accept("if")) {
    result = node(ExpressionKind::conditional, std::move(result));
    attach(result, disjunction());
    attach(result, accept("else") ? expression() : literal({}));
  }
  ascend();
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (accept("or")) {
    result = node(ExpressionKind::logical_or, std::move(result));
    attach(result, conjunction());
  }
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (accept("and")) {
    result = node(ExpressionKind::logical_and, std::move(result));
    attach(result, negation());
  }
  return result;
}

Expression ExpressionParser::negation() {
  size_t count = 0;
  while (accept("not")) ++count;
  Expression result = comparison();
  for (; count > 0; --count) result = node(ExpressionKind::logical_not, std::move(result));
  return result;
}

Expression ExpressionParser::comparison() {
  Expression result = arithmetic(0);
  for (bool is_first = true;; is_first = false) {
    const bool is_not_in = at("not") && peek(1).spelling == "in";
    if (!is_not_in && !is_among(peek().spelling, comparisons)) return result;
    if (is_first) result = node(ExpressionKind::comparison, std::move(result));
    const BinaryOperator compare = find_operator(is_not_in ? "not in" : peek().spelling);
    position_ += is_not_in ? 2 : 1;
    attach(result, arithmetic(0));
    result.operands.back().compared_by = compare;
  }
}

Expression ExpressionParser::arithmetic(size_t level) {
  if (level == std::size(arithmetic_levels)) return filtered();
  Expression result = arithmetic(level + 1);
  while (is_among(peek().spelling, arithmetic_levels[level])) {
    result = node(ExpressionKind::binary, std::move(result));
    result.apply = find_operator(take().spelling);
    attach(result, arithmetic(level + 1));
  }
  return result;
}

Expression ExpressionParser::filtered() {
  Expression result = signed_value();
  while (true) {
    if (accept("|")) {
      result = filter(std::move(result));
    } else if (accept("is")) {
      result = test(std::move(result));
    } else if (at("(")) {
      result = with_arguments(node(ExpressionKind::call, std::move(result)));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::signed_value() {
  if (!at("-") && !at("+")) return postfix(primary());
  const ExpressionKind kind =
      take().spelling == "-" ? ExpressionKind::negate : ExpressionKind::identity;
  descend();
  Expression result = node(kind, signed_value());
  ascend();
  return result;
}

Expression ExpressionParser::primary() {
  if (peek().kind == TokenKind::number) return literal(take().value);
  if (peek().kind == TokenKind::string) {
    Text text;
    while (peek().kind == TokenKind::string) text.append(take().value.text());
    return literal(Value::string(std::move(text)));
  }
  if (peek().kind == TokenKind::name)
    return constant(peek().spelling) ? literal(*constant(take().spelling)) : variable();
  if (accept("[")) return collection(ExpressionKind::list, "]");
  if (accept("{")) return collection(ExpressionKind::dict, "}");
  if (!accept("(")) fail_expecting("an expression");
  Expression result = at(")") ? node(ExpressionKind::tuple) : tuple();
  expect(")");
  return result;
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closing) {
  Expression result = node(kind);
  while (!accept(closing)) {
    attach(result, expression());
    if (kind == ExpressionKind::dict) {
      expect(":");
      attach(result, expression());
    }
    if (!at(closing) && !accept(",")) fail_expecting(fmt::format("',' or '{}'", closing));
  }
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (at("(")) {
      object = with_arguments(node(ExpressionKind::call, std::move(object)));
    } else if (accept("[")) {
      object = subscript(std::move(object));
    } else if (!accept(".")) {
      return object;
    } else if (peek().kind == TokenKind::number) {
      object = node(ExpressionKind::item, std::move(object));
      attach(object, literal(take().value));
    } else {
      object = named(node(ExpressionKind::attribute, std::move(object)));
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return at(":") || at("]") ? literal(Value::none()) : expression(); };
  Expression result = node(ExpressionKind::item, std::move(object));
  if (at("]")) fail_expecting("a subscript");
  attach(result, bound());
  if (accept(":")) {
    result.kind = ExpressionKind::slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : literal(Value::none()));
  }
  if (at(",")) throw LineError(peek().line, "a subscript with commas is not supported");
  expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = named(node(ExpressionKind::filter, std::move(subject)));
  result.builtin = find_filter(result.name);
  return at("(") ? with_arguments(std::move(result)) : std::move(result);
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = named(node(ExpressionKind::test, std::move(subject)));
  result.builtin = find_test(result.name);
  // One argument needs no brackets, as in `n is divisibleby 3`.
  const TokenKind next = peek().kind;
  const bool is_word = next == TokenKind::name && !at("else") && !at("or") && !at("and");
  if (at("(")) {
    result = with_arguments(std::move(result));
  } else if (is_word || next == TokenKind::string || next == TokenKind::number || at("[") ||
             at("{")) {
    if (at("is")) fail_expecting("the end of the test");
    attach(result, postfix(primary()));
  }
  return negated ? node(ExpressionKind::logical_not, std::move(result)) : std::move(result);
}

Expression ExpressionParser::with_arguments(Expression call) {
  constexpr size_t max_arguments = 1000;
  expect("(");
  while (!accept(")")) {
    if (at("*") || at("**"))
      throw LineError(peek().line, "unpacking arguments with '*' is not supported");
    if (call.operands.size() > max_arguments)
      throw LineError(peek().line, fmt::format("a call has over {} arguments", max_arguments));
    std::string keyword;
    if (peek(1).spelling == "=") {
      for (const Expression& earlier : call.operands) {
        if (at(earlier.keyword)) fail_expecting("a keyword that is not repeated");
      }
      keyword = expect_name();
      take();
    } else if (!call.operands.back().keyword.empty()) {
      fail_expecting("a keyword argument");
    }
    attach(call, expression());
    call.operands.back().keyword = std::move(keyword);
    if (!at(")") && !accept(",")) fail_expecting("',' or ')'");
  }
  return call;
}

}  // namespace hearth::jinja
