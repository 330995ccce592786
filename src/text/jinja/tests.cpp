#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace hearth::jinja {
namespace {

template <auto Predicate>
Value unary(const Value& value, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(Predicate(value));
}

template <Kind Wanted>
Value has_kind(const Value& value, const Arguments& arguments) {
  expect_no_arguments(arguments);
  return Value::boolean(value.is(Wanted));
}

bool is_defined(const Value& value) {
  return !value.is(Kind::undefined);
}

bool is_true(const Value& value) {
  return value.is(Kind::boolean) && value.is_true();
}

bool is_false(const Value& value) {
  return value.is(Kind::boolean) && !value.is_true();
}

bool is_number(const Value& value) {
  return value.is_number();
}

bool is_iterable(const Value& value) {
  return value.is_iterable() || value.is(Kind::loop);
}

// Jinja asks only for a length and items, which dicts and Undefined have too.
bool is_sequence(const Value& value) {
  return value.is_indexable() || value.is(Kind::dict) || value.is(Kind::undefined);
}

bool is_callable(const Value& value) {
  return value.is(Kind::callable) || value.is(Kind::loop) || value.is(Kind::undefined);
}

template <int Remainder>
bool has_parity(const Value& value) {
  return equal(modulo(value, Value::integer(2)), Value::integer(Remainder));
}

Value divisible_by(const Value& value, const Arguments& arguments) {
  const Value divisor = Parameters(arguments, {"num"}, 1)[0];
  return Value::boolean(equal(modulo(value, divisor), Value::integer(0)));
}

Value same_as(const Value& value, const Arguments& arguments) {
  const Value other = Parameters(arguments, {"other"}, 1)[0];
  if (value.kind() != other.kind()) return Value::boolean(false);
  if (value.is(Kind::none) || value.is(Kind::boolean)) return Value::boolean(equal(value, other));
  if (!value.is(Kind::dict) && !value.is(Kind::list) && !value.is(Kind::name_space))
    fail("'sameas' on {} is not supported", value.type_name());
  return Value::boolean(value.object() == other.object());
}

// A test that is an operator, whose symbol is spelled by the template arguments.
template <char... Symbol>
Value binary(const Value& value, const Arguments& arguments) {
  constexpr char symbol[] = {Symbol..., '\0'};
  return find_operator(symbol)(value, Parameters(arguments, {""}, 1)[0]);
}

constexpr Named<Builtin> tests[] = {
    {"defined", unary<is_defined>},
    {"undefined", has_kind<Kind::undefined>},
    {"none", has_kind<Kind::none>},
    {"boolean", has_kind<Kind::boolean>},
    {"integer", has_kind<Kind::integer>},
    {"float", has_kind<Kind::real>},
    {"string", has_kind<Kind::string>},
    {"mapping", has_kind<Kind::dict>},
    {"true", unary<is_true>},
    {"false", unary<is_false>},
    {"number", unary<is_number>},
    {"iterable", unary<is_iterable>},
    {"sequence", unary<is_sequence>},
    {"callable", unary<is_callable>},
    {"even", unary<has_parity<0>>},
    {"odd", unary<has_parity<1>>},
    {"divisibleby", divisible_by},
    {"sameas", same_as},
    {"in", binary<'i', 'n'>},
    {"==", binary<'=', '='>},
    {"eq", binary<'=', '='>},
    {"equalto", binary<'=', '='>},
    {"!=", binary<'!', '='>},
    {"ne", binary<'!', '='>},
    {"<", binary<'<'>},
    {"lt", binary<'<'>},
    {"lessthan", binary<'<'>},
    {"<=", binary<'<', '='>},
    {"le", binary<'<', '='>},
    {">", binary<'>'>},
    {"gt", binary<'>'>},
    {"greaterthan", binary<'>'>},
    {">=", binary<'>', '='>},
    {"ge", binary<'>', '='>},
};

}  // namespace

Builtin find_test(std::string_view name) {
  return find_named(tests, name);
}

}  // namespace hearth::jinja
