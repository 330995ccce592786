#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <list>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace hearth::jinja {
namespace {

[[noreturn]] void fail_on_operands(std::string_view symbol, const Value& a, const Value& b) {
  if (a.is(Kind::undefined)) a.fail_as_not("an operand");
  if (b.is(Kind::undefined)) b.fail_as_not("an operand");
  fail("'{}' cannot combine {} and {}", symbol, a.type_name(), b.type_name());
}

// Whether arithmetic on the two is done in integers. It fails unless both are numbers.
bool both_integral(std::string_view symbol, const Value& a, const Value& b) {
  if (!a.is_number() || !b.is_number()) fail_on_operands(symbol, a, b);
  return a.is_integral() && b.is_integral();
}

// Staying well inside the type keeps every sum, negation and quotient defined.
Value checked(Integer value, bool overflowed = false) {
  constexpr Integer bound = Integer{1} << 120;
  if (overflowed || value > bound || value < -bound)
    fail("an integer of more than 120 bits is not supported");
  return Value::integer(value);
}

Value product(Integer a, Integer b) {
  Integer result = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &result);
  return checked(result, overflowed);
}

Value join_strings(const Value& a, const Value& b, bool markup) {
  Text result;
  result.reserve(a.size() + b.size());
  result.append(a.text());
  result.append(b.text());
  return Value::string(std::move(result), markup);
}

Value concatenate(const Value& a, const Value& b) {
  return join_strings(to_string(a), to_string(b), false);
}

Value subtract(const Value& a, const Value& b) {
  if (both_integral("-", a, b)) return checked(a.as_integer() - b.as_integer());
  return Value::real(a.as_real() - b.as_real());
}

Value repeat(const Value& sequence, int64_t count) {
  if (sequence.size() == 0) count = 0;
  if (sequence.is(Kind::string)) {
    Text result;
    const auto times = static_cast<size_t>(std::clamp<int64_t>(count, 0, max_text_length + 1));
    result.reserve(sequence.size() * times);
    Budget::scan(times);
    for (size_t i = 0; i < times; ++i) result.append(sequence.text());
    return sequence.with_text(std::move(result));
  }
  Values result;
  for (int64_t i = 0; i < count; ++i) {
    for (const Value& item : sequence.as<Sequence>().items) push(result, item);
  }
  return Value::sequence(sequence.kind(), std::move(result));
}

Value multiply(const Value& a, const Value& b) {
  if (a.is(Kind::string) || a.is_list_or_tuple()) return repeat(a, b.as_index());
  if (b.is(Kind::string) || b.is_list_or_tuple()) return repeat(b, a.as_index());
  if (both_integral("*", a, b)) return product(a.as_integer(), b.as_integer());
  return Value::real(a.as_real() * b.as_real());
}

void check_divisor(const Value& divisor) {
  if (divisor.as_real() == 0) fail("division by zero");
}

Value divide(const Value& a, const Value& b) {
  check_divisor(b);
  return Value::real(a.as_real() / b.as_real());
}

// Python's remainder takes the sign of the divisor.
Value remainder(const Value& a, const Value& b) {
  check_divisor(b);
  if (both_integral("%", a, b)) {
    const Integer divisor = b.as_integer();
    return Value::integer((a.as_integer() % divisor + divisor) % divisor);
  }
  const double rest = std::fmod(a.as_real(), b.as_real());
  if (rest == 0) return Value::real(std::copysign(0.0, b.as_real()));
  return Value::real((rest < 0) == (b.as_real() < 0) ? rest : rest + b.as_real());
}

Value floor_divide(const Value& a, const Value& b) {
  const Value rest = remainder(a, b);
  if (rest.is_integral()) return checked((a.as_integer() - rest.as_integer()) / b.as_integer());
  const double quotient = std::round((a.as_real() - rest.as_real()) / b.as_real());
  return Value::real(std::copysign(quotient, a.as_real() / b.as_real()));
}

Value power(const Value& a, const Value& b) {
  if (both_integral("**", a, b) && b.as_integer() >= 0) {
    Value result = Value::integer(1);
    for (int64_t i = 0; i < b.as_index(); ++i) {
      Budget::spend(1);
      result = product(result.as_integer(), a.as_integer());
    }
    return result;
  }
  const double result = std::pow(a.as_real(), b.as_real());
  if (!std::isfinite(result)) fail("the result of '**' is not a finite real number");
  return Value::real(result);
}

std::partial_ordering order(const Value& a, const Value& b) {
  const Recursion level;
  if (a.is(Kind::string) && b.is(Kind::string)) return compare(a.text(), b.text()) <=> 0;
  if (a.kind() == b.kind() && a.is_list_or_tuple()) {
    for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
      if (!equal(a.at(i), b.at(i))) return order(a.at(i), b.at(i));
    }
    return a.size() <=> b.size();
  }
  if (both_integral("<", a, b)) return a.as_integer() <=> b.as_integer();
  return a.as_real() <=> b.as_real();
}

using Operand = const Value&;

constexpr Named<BinaryOperator> operators[] = {
    {"+", add},
    {"-", subtract},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", modulo},
    {"**", power},
    {"~", concatenate},
    {"==", [](Operand a, Operand b) { return Value::boolean(equal(a, b)); }},
    {"!=", [](Operand a, Operand b) { return Value::boolean(!equal(a, b)); }},
    {"<", [](Operand a, Operand b) { return Value::boolean(std::is_lt(order(a, b))); }},
    {"<=", [](Operand a, Operand b) { return Value::boolean(std::is_lteq(order(a, b))); }},
    {">", [](Operand a, Operand b) { return Value::boolean(std::is_gt(order(a, b))); }},
    {">=", [](Operand a, Operand b) { return Value::boolean(std::is_gteq(order(a, b))); }},
    {"in", [](Operand a, Operand b) { return Value::boolean(contains(b, a)); }},
    {"not in", [](Operand a, Operand b) { return Value::boolean(!contains(b, a)); }},
};

std::optional<Value> find_attribute(const Value& object, const Value& name) {
  if (object.is(Kind::loop)) return object.as<Loop>().attribute(name);
  if (!object.is(Kind::name_space)) return find_method(object, name);
  if (const Value* value = object.as<Dict>().find(name)) return *value;
  return std::nullopt;
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (object.is(Kind::undefined)) object.fail_as_not("something with items or attributes");
  if (object.is(Kind::dict) && is_hashable(key)) {
    if (const Value* value = object.as<Dict>().find(key)) return *value;
  } else if (object.is_indexable() && key.is_integral()) {
    const auto size = static_cast<int64_t>(object.size());
    const int64_t index = key.as_index() + (key.as_index() < 0 ? size : 0);
    if (index < 0 || index >= size) return std::nullopt;
    const Value item = object.at(index);
    return object.is_markup() ? object.with_text(Text(item.text())) : item;
  }
  return std::nullopt;
}

}  // namespace

BinaryOperator find_operator(std::string_view symbol) {
  return find_named(operators, symbol);
}

Value add(const Value& a, const Value& b) {
  if (a.is(Kind::string) && b.is(Kind::string)) {
    if (a.is_markup() || b.is_markup()) return join_strings(to_markup(a), to_markup(b), true);
    return join_strings(a, b, false);
  }
  if (a.kind() == b.kind() && a.is_list_or_tuple()) {
    Values items = a.as<Sequence>().items;
    for (const Value& item : b.as<Sequence>().items) push(items, item);
    return Value::sequence(a.kind(), std::move(items));
  }
  if (both_integral("+", a, b)) return checked(a.as_integer() + b.as_integer());
  return Value::real(a.as_real() + b.as_real());
}

Value negate(const Value& value) {
  return value.is_integral() ? Value::integer(-value.as_integer()) : Value::real(-value.as_real());
}

Value modulo(const Value& a, const Value& b) {
  return a.is(Kind::string) ? format_with_percent(a, b) : remainder(a, b);
}

bool less(const Value& a, const Value& b) {
  return std::is_lt(order(a, b));
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return find(container.text(), item.text()).has_value();
  if (container.is(Kind::dict)) return container.as<Dict>().find(item) != nullptr;
  for (Iterator source(container); const auto element = source.next();) {
    if (equal(*element, item)) return true;
  }
  return false;
}

Values sorted_by_key(const std::vector<Dict::Entry>& entries, bool reverse) {
  std::list<const Dict::Entry*> ranking;  // its sort is stable, and safe with NaN
  for (const Dict::Entry& entry : entries) ranking.push_back(&entry);
  ranking.sort([&](const auto* a, const auto* b) {
    return reverse ? less(b->key, a->key) : less(a->key, b->key);
  });
  Values result;
  for (const Dict::Entry* entry : ranking) push(result, entry->value);
  return result;
}

Value get_attribute(const Value& object, const Value& name) {
  if (auto attribute = find_attribute(object, name)) return std::move(*attribute);
  if (auto item = find_item(object, name)) return std::move(*item);
  return Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  if (auto item = find_item(object, key)) return std::move(*item);
  if (!key.is(Kind::string)) return {};
  return find_attribute(object, key).value_or(Value::undefined(key));
}

int64_t count_steps(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) fail("a step cannot be zero");
  const int64_t distance = step > 0 ? stop - start : start - stop;
  return distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexable()) object.fail_as_not("something to slice");
  const auto size = static_cast<int64_t>(object.size());
  const int64_t stride = step.is(Kind::none) ? 1 : step.as_index();
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto position = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.as_index() + (bound.as_index() < 0 ? size : 0), low, high);
  };
  const int64_t first = position(start, stride > 0 ? low : high);
  const int64_t count = count_steps(first, position(stop, stride > 0 ? high : low), stride);

  if (object.is(Kind::string)) {
    const TextView text = object.text();
    if (stride == 1) return object.with_text(Text(text.subspan(first, count)));
    Budget::scan(count);
    Text result;
    for (int64_t i = 0; i < count; ++i) result.push_back(text[first + i * stride]);
    return object.with_text(std::move(result));
  }
  if (object.is(Kind::range)) {
    const int64_t from = count > 0 ? object.at(first).as_index() : 0;
    return make_range(from, count > 1 ? object.as<Range>().step * stride : 1, count);
  }
  Values items;
  items.reserve(count);
  for (int64_t i = 0; i < count; ++i) items.push_back(object.at(first + i * stride));
  return Value::sequence(object.kind(), std::move(items));
}

}  // namespace hearth::jinja
